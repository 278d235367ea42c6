// The gradient of a lookup, on a GPU. An id may be very frequent, so its rows are first added up in blocks. The order of
// the additions depends only on the ids.

import { stored } from "../../graph/evaluate.js";
import { Shader } from "../../graph/shaders/shader.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { reshape } from "../shapes/views.js";
import { sortedPlaces } from "./scatter-shader.js";

const BLOCK = 32;
const IN_FLIGHT = 8;
/** Up to here a thread takes one column, to fill the GPU. Past it, four share a search. */
const SMALL_TABLE = 2 ** 18;

const updateAt = (at: string, column: string): string =>
  `float(updates[(outer * p.count + uint(places[${at}])) * p.width + ${column}])`;

/** Each block of sorted places that all have one id gets the sum of their rows. */
const SUM_BLOCKS = `
  uint column = id % p.width, first = id / p.width % p.blocks * ${BLOCK}, outer = id / p.width / p.blocks;
  if (places[first] >> 32 != places[first + ${BLOCK - 1}] >> 32) return;
  float total = 0;
  #pragma unroll
  for (uint k = 0; k < ${BLOCK}; k++) total += ${updateAt("first + k", "column")};
  sums[id] = total;`;

/** Each thread finds the places of its row, and adds up so many columns of them. */
function sumRuns(columns: number): string {
  const eachColumn = (statement: string): string => `
  #pragma unroll
  for (uint e = 0; e < ${columns}; e++) ${statement}`;

  const addUp = (first: string, end: string, element: string): string => `
  for (uint next = ${first}; next < ${end}; next += ${IN_FLIGHT}) {
    float some[${IN_FLIGHT}][${columns}];
    #pragma unroll
    for (uint k = 0; k < ${IN_FLIGHT}; k++) {
      uint at = min(next + k, ${end} - 1);${eachColumn(`some[k][e] = ${element};`)}
    }
    #pragma unroll
    for (uint k = 0; k < ${IN_FLIGHT}; k++) {${eachColumn(`totals[e] += next + k < ${end} ? some[k][e] : 0.0f;`)}
    }
  }`;

  return `
  uint member = id % p.members, row = id / p.members, target = row % p.length, outer = row / p.length;
  uint columns[${columns}], begin = 0, end = 0;${eachColumn("columns[e] = min(member + e * p.members, p.width - 1);")}
  for (uint step = p.reach; step > 0; step /= 2) {
    uint a = uint(places[min(begin + step, p.count) - 1] >> 32), b = uint(places[min(end + step, p.count) - 1] >> 32);
    if (begin + step <= p.count && a < target) begin += step;
    if (end + step <= p.count && b <= target) end += step;
  }
  uint head = min((begin + ${BLOCK - 1}) / ${BLOCK} * ${BLOCK}, end), tail = max(end / ${BLOCK} * ${BLOCK}, head);
  float totals[${columns}] = {};
  ${addUp("begin", "head", updateAt("at", "columns[e]"))}
  ${addUp(`head / ${BLOCK}`, `tail / ${BLOCK}`, "sums[(outer * p.blocks + at) * p.width + columns[e]]")}
  ${addUp("tail", "end", updateAt("at", "columns[e]"))}
  ${eachColumn(`if (member + e * p.members < p.width) out[row * p.width + columns[e]] = totals[e];`)}`;
}

/** Zeros of `shape` in float32, with the `updates` for each of `indices` added to that position of the axis. */
export function sumRows(shape: Shape, indices: Value, updates: Value, axis: number): Value {
  const [outer, width] = [sizeOf(shape.slice(0, axis)), sizeOf(shape.slice(axis + 1))];
  const [places, count] = [sortedPlaces(reshape(indices, [indices.size]), shape[axis]), indices.size];
  const blocks = Math.floor(count / BLOCK);
  const start = (name: string): Shader => {
    const shader = new Shader(updates.device, name);
    shader.input("updates", stored(updates));
    shader.input("places", places);
    shader.positions({ count, width, blocks });
    return shader;
  };
  const first = start("sum_blocks");
  const sums = first.result("sums", "float32", [outer, blocks, width]);
  first.runThreads(SUM_BLOCKS, sums.size);

  const second = start("sum_runs");
  second.input("sums", sums);
  const result = second.result("out", "float32", shape);
  const columns = result.size <= SMALL_TABLE ? 1 : 4;
  const members = Math.ceil(width / columns);
  second.positions({ members, length: shape[axis], reach: 2 ** Math.floor(Math.log2(count)) });
  second.runThreads(sumRuns(columns), outer * shape[axis] * members);
  return result;
}
