// Finishes the column sums of a row program.

import { Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import type { Value } from "../../graph/value.js";
import { sum } from "../reduce/reduce.js";
import { linesOf } from "./row-program.js";

/** A threadgroup takes this many columns, and this many of its threads share each. */
const [COLUMNS, SHARING] = [8, 32];
const IN_FLIGHT = 8;

/** Adds up the rows of each of some stored float32 matrices of one shape. A GPU does all in one launch. */
export function sumPartials(partials: readonly Value[]): Value[] {
  if (partials.length === 0 || styleOf(partials[0].device) === "serial") {
    return partials.map((partial) => sum(partial, { axes: [0] }));
  }
  const [rows, columns] = partials[0].shape;
  const shader = new Shader(partials[0].device, "sum_partials");
  partials.forEach((partial, at) => shader.input(`in${at}`, partial));
  const results = partials.map((_, at) => shader.result(`out${at}`, "float32", [columns]));
  shader.positions({ rows, columns });
  const forEach = (line: (at: number) => string): string => linesOf(partials, (_, at) => line(at));
  const body = `
    threadgroup float totals[${partials.length}][${COLUMNS * SHARING}];
    uint wanted = group * ${COLUMNS} + lane % ${COLUMNS}, column = min(wanted, p.columns - 1);
    ${forEach((at) => `float total${at} = 0.0f;`)}
    for (uint first = lane / ${COLUMNS}; first < p.rows; first += ${IN_FLIGHT * SHARING}) {
      #pragma unroll
      for (uint k = 0; k < ${IN_FLIGHT}; k++) {
        uint row = first + k * ${SHARING}, at = min(row, p.rows - 1) * p.columns + column;
        ${forEach((at) => `float part${at} = in${at}[at];\ntotal${at} += row < p.rows ? part${at} : 0.0f;`)}
      }
    }
    ${forEach((at) => `totals[${at}][lane] = total${at};`)}
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (lane < ${COLUMNS} && wanted == column) {
      for (uint other = 1; other < ${SHARING}; other++) {
        ${forEach((at) => `total${at} += totals[${at}][other * ${COLUMNS} + lane];`)}
      }
      ${forEach((at) => `out${at}[column] = total${at};`)}
    }`;
  shader.runGroups(body, Math.ceil(columns / COLUMNS), COLUMNS * SHARING);
  return results;
}
