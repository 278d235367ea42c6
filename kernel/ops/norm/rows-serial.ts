// A row program for a CPU: a loop for each pass and each result, over a row that stays in the cache.

import { foldHalves } from "../../graph/shaders/lanes.js";
import { SERIAL_BATCH } from "../../graph/shaders/shader.js";
import { combineTerms, locate, planWalk } from "../../graph/shaders/walk.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { changeOf, foldsOf, IDENTITY, linesOf, savesOf, type RowPass, type RowWork } from "./row-program.js";

const ACCUMULATORS = 32;
/** A thread adds up this many elements at a time, which keeps a long row's sum accurate. */
const BLOCK = 8192;
/** The fewest rows that share one row of partial column sums. */
const FEWEST_TURNS = 16;

/** Gives the partial sums of the columns. */
export function foldSerially(work: RowWork): Value[] {
  const { shader, fused, program, shape, inputs, isComputed, targets, isOutWide } = work;
  const { passes, output, columnSums = [] } = program;
  const [length, rows] = [shape.at(-1)!, sizeOf(shape.slice(0, -1))];
  const turns = columnSums.length > 0 ? Math.max(Math.ceil(SERIAL_BATCH / 2 / length), FEWEST_TURNS) : 1;
  const jobs = Math.ceil(rows / turns);
  const partials = columnSums.map((_, at) => shader.result(`partials${at}`, "float32", [jobs, length]));
  if (turns > 1) shader.positions({ rows, turns });
  const row = locate(shader, planWalk(shape, shape.slice(0, -1).keys(), fused.strides), "row");
  const columns = planWalk(shape, [shape.length - 1], fused.strides);
  const { before, inside } = fused.aroundLoop(combineTerms(row, locate(shader, columns, "i")), columns[0].strides);

  // A float32 output doubles as the working copy of `x`, once that differs from what is in memory.
  const copies = ({ change }: RowPass, at: number): boolean => isOutWide && (!!change || (isComputed && at === 0));
  const read = (done: number): string => `
    ${inside}${linesOf(inputs, ({ name, element }) => `float ${name} = ${element};`)}
    ${passes.slice(0, done).some(copies) ? "x = out[row * p.length + i];" : passes.slice(0, done).map(changeOf).join("")}`;
  const pass = (step: RowPass, at: number): string => {
    const folds = foldsOf(step);
    const add = `
      long i = first + k;
      ${read(at)}${changeOf(step)}
      ${copies(step, at) ? "out[row * p.length + i] = x;" : ""}
      ${linesOf(folds, ({ name, combine, term }) => `${name}_parts[k] = ${combine}(${name}_parts[k], ${term});`)}`;
    return `
      ${linesOf(folds, ({ name, combine }) => `float ${name} = ${IDENTITY[combine]};`)}
      for (long first = 0; first < p.length;) {
        long last = p.length - first < ${BLOCK} ? p.length : first + ${BLOCK};
        ${linesOf(
          folds,
          ({ name, combine }) => `float ${name}_parts[${ACCUMULATORS}];
          for (long k = 0; k < ${ACCUMULATORS}; k++) ${name}_parts[k] = ${IDENTITY[combine]};`,
        )}
        for (; first + ${ACCUMULATORS} <= last; first += ${ACCUMULATORS}) {
          for (long k = 0; k < ${ACCUMULATORS}; k++) {${add}
          }
        }
        for (long k = 0; k < last - first && k < ${ACCUMULATORS}; k++) {${add}
        }
        first = last;
        ${linesOf(
          folds,
          ({ name, combine }) =>
            `${foldHalves(`${name}_parts`, ACCUMULATORS, combine)}${name} = ${combine}(${name}, ${name}_parts[0]);`,
        )}
      }
      ${linesOf(folds, ({ name, result }) => `total = ${name};\n${name} = ${result};`)}`;
  };
  const eachColumn = (statement: string): string => `
    for (long i = 0; i < p.length; i++) {
      ${read(passes.length)}
      ${statement}
    }`;
  const partial = (at: number): string => `partials${at}[id * p.length + i]`;
  // A loop of one turn would take registers from the loops inside it.
  const eachRow =
    turns > 1
      ? "for (long row = id * p.turns; row < (long(id) + 1) * p.turns && row < p.rows; row++)"
      : "long row = id;";
  const body = `
    ${linesOf(columnSums, (_, at) => `for (long i = 0; i < p.length; i++) ${partial(at)} = 0.0f;`)}
    ${eachRow} {
      ${row.setup}${before}
      float total, count = float(p.length);
      ${linesOf(passes, pass)}
      ${savesOf(program)}
      ${linesOf(columnSums, (term, at) => eachColumn(`${partial(at)} += ${term};`))}
      ${linesOf(targets, ({ pointer, type }) => eachColumn(`${pointer}[row * p.length + i] = ${type}(${output});`))}
    }`;
  shader.runThreads(body, jobs, 4 * length * turns);
  return partials;
}
