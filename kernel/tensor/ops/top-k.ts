import { DTYPES } from "../dtype.js";
import { evaluate } from "../graph/evaluate.js";
import { allocate, positions, type Value } from "../graph/value.js";
import { includeRanking, runOnRows } from "../shaders/ranking.js";
import { Shader } from "../shaders/shader.js";
import { astype } from "./elementwise.js";
import { slice, swapAxes } from "./views.js";

export interface Ranked {
  readonly values: Value;
  readonly indices: Value;
}

/** A row this short is quicker to sort than to select from. */
const SHORT_ROW = 32;

/** The k greatest along an axis, greatest first. Ties go to the lower index, and NaN is the greatest. */
export function topK(value: Value, k: number, axis: number): Ranked {
  const last = value.shape.length - 1;
  const rows = swapAxes(value, axis, last);
  const length = rows.shape[last];
  const selectable = k > 0 && k < length && length > SHORT_ROW && DTYPES[value.dtype].bytes <= 4;
  let ranked = selectable ? select(rows, k) : everything(rows);
  for (let width = 1; width < ranked.values.shape[last]; width *= 2) ranked = mergeRuns(ranked, width);
  const finish = (sorted: Value): Value => swapAxes(slice(sorted, [...Array(last).fill(null), [0, k]]), axis, last);
  return { values: finish(ranked.values), indices: finish(ranked.indices) };
}

function everything(rows: Value): Ranked {
  const strides = rows.shape.map(() => 0).with(-1, 1);
  return { values: rows, indices: astype(positions(rows.device, rows.shape, strides), "int32") };
}

function allocateOutputs(shader: Shader, like: Value, length: number): Ranked {
  const shape = like.shape.with(-1, length);
  const [values, valueBuffer] = allocate(like.device, like.dtype, shape, like.checks);
  const [indices, indexBuffer] = allocate(like.device, "int32", shape, like.checks);
  shader.output("out_values", DTYPES[like.dtype].stored, valueBuffer);
  shader.output("out_indices", "int", indexBuffer);
  return { values, indices };
}

/** The k greatest of each row, in no order. */
function select(rows: Value, k: number): Ranked {
  const length = rows.shape.at(-1)!;
  const shader = new Shader(rows.device, "select_greatest");
  includeRanking(shader, rows.dtype);
  shader.input("elements", DTYPES[rows.dtype].stored, evaluate(rows));
  const selected = allocateOutputs(shader, rows, k);
  shader.position("k", k);
  const body = `
  Cut cut = find(row, w, last_place(row, ~0u), 0.0f, ulong(p.k));
  if (lane == 0) put(&w->taken, 0);
  meet();
  for (uint i = lane; i < candidates(row); i += LANES) {
    uint index = candidate(row, w, i);
    if (place_of(row, index) > cut.place) continue;
    ${shader.index} slot = group * p.k + bump(&w->taken, 1);
    out_values[slot] = row.elements[index];
    out_indices[slot] = int(index);
  }`;
  runOnRows(shader, body, rows.size / length, length, length);
  return selected;
}

/** One pass of a merge sort: each element finds its slot by a binary search of the run beside its own. */
function mergeRuns({ values, indices }: Ranked, width: number): Ranked {
  const { stored, computed } = DTYPES[values.dtype];
  const length = values.shape.at(-1)!;
  const shader = new Shader(values.device, "merge_runs");
  shader.input("values", stored, evaluate(values));
  shader.input("indices", "int", evaluate(indices));
  const merged = allocateOutputs(shader, values, length);
  shader.scalar("length", "uint", length);
  shader.scalar("width", "uint", width);
  const body = `
  uint at = id % p.length, row = id - at, other = (at - at % p.width) ^ p.width;
  uint begin = min(other, p.length), low = begin, high = begin + min(p.width, p.length - begin);
  ${computed} mine = ${computed}(values[id]);
  while (low < high) {
    uint middle = low + (high - low) / 2;
    ${computed} theirs = ${computed}(values[row + middle]);
    bool tied = theirs == mine || (theirs != theirs && mine != mine);
    if (tied ? indices[row + middle] < indices[id] : theirs > mine || theirs != theirs) low = middle + 1;
    else high = middle;
  }
  uint slot = row + (at & ~p.width) + (low - begin);
  out_values[slot] = values[id];
  out_indices[slot] = indices[id];`;
  shader.runThreads(body, values.size, 16);
  return merged;
}
