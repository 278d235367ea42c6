// A row program for a GPU: each run of `p.lanes` threads holds a row in its registers.

import { acrossLanes, lanesFor, MAX_LANES } from "../../graph/shaders/lanes.js";
import { FEWEST_TO_PACK, packingFor, type Packing } from "../../graph/shaders/packs.js";
import { COOPERATIVE_GROUP } from "../../graph/shaders/shader.js";
import { combineTerms, locate, planWalk } from "../../graph/shaders/walk.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { changeOf, foldsOf, IDENTITY, linesOf, savesOf, type RowPass, type RowWork } from "./row-program.js";

const PACK_WIDTH = 4;
const MOST_LANES = MAX_LANES / 2;
/** How many elements of each input a thread holds: of a lone array, of several, and when there is little work. */
const HELD = { alone: 32, several: 16, small: 8 };
/** What does not fit is read again by each pass, this many packs at a time. */
const BATCH = 4;
/** Enough threadgroups to fill a GPU. Each leaves one row of partial column sums. */
const SUMMING_GROUPS = 512;

/** Column sums stay in registers, so the whole row has to. */
export const LONGEST_SUMMED = MOST_LANES * HELD.small;

const unrolled = (count: number, statements: string): string =>
  `#pragma unroll\nfor (uint k = 0; k < ${count}; k++) {\n${statements}\n}\n`;

/** Gives the partial sums of the columns. */
export function foldCooperatively({ shader, fused, program, shape, inputs, targets }: RowWork): Value[] {
  const { passes, output, columnSums = [] } = program;
  const [length, rows] = [shape.at(-1)!, sizeOf(shape.slice(0, -1))];
  const rowWalk = planWalk(shape, shape.slice(0, -1).keys(), fused.strides);
  const columns = planWalk(shape, [shape.length - 1], fused.strides);
  const packing = packingFor(shader, rows * length, PACK_WIDTH, columns, rowWalk);
  const { width } = packing;
  // Small work shares one shader for all lengths.
  const isSmall = rows * length < FEWEST_TO_PACK;
  const most = HELD[isSmall ? "small" : fused.strides.length > 2 ? "several" : "alone"] / width;
  const lanes = Math.max(lanesFor(length / width, most, MOST_LANES), lanesFor(length / width, 2, 32));
  const held = isSmall ? most : Math.min(Math.ceil(length / width / lanes), most);
  const mayOverflow = columnSums.length === 0 && (isSmall || held * width * lanes < length);
  const threadgroup = Math.max(lanes, COOPERATIVE_GROUP / (columnSums.length > 0 ? 1 : 2));
  const together = threadgroup / lanes;
  const turns = columnSums.length > 0 ? Math.ceil(rows / together / SUMMING_GROUPS) : 1;
  const groups = Math.ceil(rows / together / turns);
  const partials = columnSums.map((_, at) => shader.result(`partials${at}`, "float32", [groups, length]));
  shader.positions({ lanes, rows, together, turns });
  const row = locate(shader, rowWalk, "row");
  const position = combineTerms(row, locate(shader, columns, "i"));
  const { declarations, loads, rest, stores } = fused.inBatches(position, Math.max(held, BATCH), packing);

  // A thread past the end reads the last pack, so that no load waits for a branch.
  const eachPack = (count: number, first: string, statements: string): string =>
    unrolled(
      count,
      `uint column = (${first} + k * p.lanes) * ${width}, i = min(column, p.length - ${width});
      bool inside = column < p.length;
      ${statements}`,
    );
  const slot = `[k * ${width} + e]`;
  const eachHeld = (statements: string, after: string = ""): string => {
    const read = linesOf(inputs, ({ name }) => `float ${name} = held_${name}${slot};`);
    return eachPack(held, "member", `${packing.each(`${read}\n${statements}`)}${after}`);
  };
  const eachOther = (done: number, statements: string, after: string): string => {
    const read = linesOf(inputs, ({ name, element }) => `float ${name} = ${element};`);
    const changes = passes.slice(0, done).map(changeOf).join("");
    const loop = `for (uint first = member + ${held} * p.lanes; first * ${width} < p.length; first += ${BATCH} * p.lanes) {
      ${eachPack(BATCH, "first", loads)}
      ${eachPack(BATCH, "first", `${packing.each(`${rest}${read}\n${changes}${statements}`)}${after}`)}
    }`;
    return mayOverflow ? loop : "";
  };
  const storing = (statements: string): string => statements && `if (inside && wanted == row) {\n${statements}}`;
  const pass = (step: RowPass, at: number): string => {
    const folds = foldsOf(step);
    const add = linesOf(
      folds,
      ({ name, combine, term }) => `${name} = inside ? ${combine}(${name}, ${term}) : ${name};`,
    );
    return `
      ${linesOf(folds, ({ name, combine }) => `float ${name} = ${IDENTITY[combine]};`)}
      ${eachHeld(`${changeOf(step)}held_x${slot} = x;\n${add}`)}
      ${eachOther(at + 1, add, at === 0 ? storing(stores) : "")}
      ${linesOf(
        folds,
        ({ name, combine, result }, which) =>
          `${acrossLanes(name, "float", combine, `totals[${2 * at + which}]`)}\ntotal = ${name};\n${name} = ${result};`,
      )}`;
  };
  const hold = linesOf(inputs, ({ name, element }) => `held_${name}${slot} = ${element};`);
  const write = linesOf(targets, ({ pointer, type }) => `${packing.element(`to_${pointer}`)} = ${type}(${output});`);
  const store = storing(linesOf(targets, (to) => packing.store(`to_${to.pointer}`, to, position(to.array))));
  const addToSums = linesOf(columnSums, (term, at) => `if (wanted == row) sums${at}${slot} += ${term};`);
  const oneRow = `
    uint wanted = (group * p.turns + turn) * p.together + lane / p.lanes, row = min(wanted, p.rows - 1);
    ${row.setup}${declarations}
    ${linesOf(inputs, ({ name }) => `float held_${name}[${held * width}];`)}
    float total, count = float(p.length);
    ${eachPack(held, "member", loads)}
    ${eachPack(held, "member", packing.each(rest + hold) + storing(stores))}
    ${linesOf(passes, pass)}
    if (member == 0 && wanted == row) {
      ${savesOf(program)}
    }
    ${linesOf(targets, ({ pointer, type }) => `${packing.typeOf(type)} to_${pointer};`)}
    ${write || addToSums ? eachHeld(`${write}\n${addToSums}`, store) : ""}
    ${write ? eachOther(passes.length, write, store) : ""}`;
  const body = `
    threadgroup float totals[${2 * passes.length}][32];
    uint member = lane & (p.lanes - 1);
    ${columnSums.length > 0 ? overTurns(oneRow, columnSums, held, packing) : `const uint turn = 0;${oneRow}`}`;
  shader.runGroups(body, groups, threadgroup);
  return partials;
}

/** Runs `oneRow` for each of a threadgroup's turns, and then adds up the sums of the threads that share a column. */
function overTurns(oneRow: string, columnSums: readonly string[], held: number, { width, each }: Packing): string {
  const barrier = "threadgroup_barrier(mem_flags::mem_threadgroup);";
  const deliver = `
    ${each(linesOf(columnSums, (_, at) => `gathered[${at}][lane * ${width} + e] = sums${at}[k * ${width} + e];`))}
    ${barrier}
    uint span = p.lanes * ${width};
    for (uint at = lane; at < span && k * span + at < p.length; at += p.lanes * p.together) {
      ${linesOf(columnSums, (_, at) => `float sum${at} = 0.0f;`)}
      for (uint other = 0; other < p.together; other++) {
        ${linesOf(columnSums, (_, at) => `sum${at} += gathered[${at}][other * span + at];`)}
      }
      ${linesOf(columnSums, (_, at) => `partials${at}[group * p.length + k * span + at] = sum${at};`)}
    }
    ${barrier}`;
  return `
    threadgroup float gathered[${columnSums.length}][${MOST_LANES * width}];
    ${linesOf(columnSums, (_, at) => `float sums${at}[${held * width}] = {};`)}
    for (uint turn = 0; turn < p.turns; turn++) {
      ${oneRow}
      if (p.lanes > 32) ${barrier}
    }
    ${unrolled(held, deliver)}`;
}
