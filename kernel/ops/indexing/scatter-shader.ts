// Writes by index without atomics, so that repeated indices combine in the same order on every run. Either a thread takes
// some columns through all of the indices in turn, or the indices are sorted, and a thread takes each run of equal ones.

import { DTYPES, isHalf, isInexact, wideFor } from "../../graph/dtype.js";
import { inheritChecks } from "../../graph/checks.js";
import { compute } from "../../graph/compute.js";
import { defineCode } from "../../graph/code.js";
import { copyOf, stored } from "../../graph/evaluate.js";
import { allocate, positions, type Value } from "../../graph/value.js";
import { sizeOf } from "../../graph/shape.js";
import { Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { passElement } from "../../graph/shaders/fuse.js";
import { astype, widen } from "../elementwise/apply.js";
import { moveAxis, reshape } from "../shapes/views.js";
import { bytesOf, sortRows } from "../sort/sort-rows.js";

/** "distinct" replaces, where it is known that no index repeats. */
export type Combination = "replace" | "add" | "distinct";

export interface Scatter {
  readonly indices: Value;
  readonly updates: Value;
  readonly axis: number;
  readonly how: Combination;
  /** The indices have the updates' shape. Otherwise each is for a whole position of the axis. */
  readonly isPerElement?: boolean;
}

const PLACE = defineCode(([index, order]) => `(ulong(${index}) << 32) | uint(${order})`);
/** How many columns a CPU thread takes: few if that makes enough threads, but whole lines of the cache. */
const COLUMNS = { least: 64, most: 1024, threads: 16 };
/** A GPU thread waits for memory at each index, so it takes only a few, unless very many threads wait together. */
const IN_TURN = { few: 32, most: 512, threads: 2 ** 16 };
/** With more indices than this for each position, a GPU thread would add up too long a run. */
const MOST_REPEATS = 64;
const FEWEST_CROWDED = 4096;

/** Whether floats are better added up in blocks, by `sumRows`. */
export function isCrowded({ device, dtype, shape }: Value, axis: number, count: number, how: Combination): boolean {
  const isFloat32 = isInexact(dtype) && wideFor(dtype) === "float32";
  return (
    how === "add" &&
    isFloat32 &&
    styleOf(device) === "cooperative" &&
    count > Math.max(MOST_REPEATS * shape[axis], FEWEST_CROWDED)
  );
}

/** For each row, each index in the high word and its position in the low one, in ascending order. They are below `length`. */
export function sortedPlaces(indices: Value, length: number): Value {
  const order = positions(indices.device, indices.shape, indices.shape.map(() => 0).with(-1, 1));
  const places = compute("scatter", PLACE, "uint64", [indices, order]);
  return sortRows(places, indices.shape.at(-1)!, bytesOf(32, Math.log2(length)));
}

/** A copy of `value`, with the updates combined into it. For `old`, see `scatterInto`. */
export function scatterCopy(value: Value, scatter: Scatter, old: Value = value): Value {
  const { indices, updates, how } = scatter;
  const isLarge =
    styleOf(value.device) === "serial" &&
    how === "add" &&
    old === value &&
    4 * updates.size >= value.size &&
    value.size > 0;
  // A CPU adds in place, and sums of halves are kept in float32.
  if (isLarge && (isHalf(value.dtype) || updates.dtype === "float16")) {
    return stored(astype(scatterCopy(widen(value), { ...scatter, updates: widen(updates) }), value.dtype));
  }
  if (how === "add" && old.form.kind !== "constant") stored(old);
  const checks = inheritChecks([value, indices, updates]);
  const result = isLarge ? allocate(value.device, value.dtype, value.shape, checks) : copyOf(value, checks);
  scatterInto(result, scatter, old, isLarge);
  return result;
}

/**
 * Replaces those positions of a stored value, or adds to what they held. That is `old`: either all of the elements, or
 * fewer, those that the indices gather. A shader may be run again after an interrupt, so a sum never starts from what it
 * wrote. A value that `isBlank` first gets all of `old`.
 */
export function scatterInto(value: Value, scatter: Scatter, old: Value | undefined, isBlank: boolean = false): void {
  const { indices, updates, axis, how, isPerElement } = scatter;
  if (updates.size === 0) return;
  const { stored: storedType, computed: type } = DTYPES[value.dtype];
  const [outer, length, width] = [
    sizeOf(value.shape.slice(0, axis)),
    value.shape[axis],
    sizeOf(value.shape.slice(axis + 1)),
  ];
  const [count, adds] = [updates.size / outer / width, how === "add"];
  const shader = new Shader(value.device, "scatter");
  const { index, serial } = shader;
  shader.input("updates", stored(updates));
  if (adds && old!.form.kind !== "constant") shader.input("original", stored(old!));
  const same = adds && old!.form.kind === "constant" && passElement(shader, "old", value.dtype, old!.form.scalar);
  const original = (to: string, from: string): string =>
    `${type}(${same || `original[${old!.size === value.size ? to : from}]`})`;
  shader.output("out", value);
  shader.positions({ length, count, width });
  const sum = (a: string, b: string): string =>
    `${type}(${isInexact(value.dtype) ? `${type}(${a}) + ${type}(${b})` : `ulong(${a}) + ulong(${b})`})`;

  if (how === "distinct" && !serial) {
    shader.input("indices", stored(indices));
    const body = `
      uint column = id % p.width, which = id / p.width % p.count, block = id / p.width / p.count;
      out[(block * p.length + uint(indices[${isPerElement ? "id" : "which"}])) * p.width + column] = ${storedType}(updates[id]);`;
    return shader.runThreads(body, updates.size);
  }

  const isBrief = count <= IN_TURN.few || (count <= IN_TURN.most && width >= 8 && outer * width >= IN_TURN.threads);
  if ((serial || (isPerElement && isBrief)) && (!adds || storedType === type)) {
    const share = 16 * Math.ceil((outer * width) / COLUMNS.threads / 16);
    const columns = serial && width > 1 ? Math.min(Math.max(share, COLUMNS.least), COLUMNS.most) : 1;
    const runs = Math.ceil(width / columns);
    shader.input("indices", stored(indices));
    shader.positions({ runs, columns });
    const eachColumn = columns === 1 ? `${index} i = first;` : "for (long i = first; i < last; i++)";
    const setEach = (element: (to: string) => string): string => {
      const to = `(block * p.length + ${index}(${isPerElement ? "indices[from + i]" : "target"})) * p.width + i`;
      return `
      for (${index} which = 0; which < p.count; which++) {
        ${index} from = (block * p.count + which) * p.width${isPerElement ? "" : `, target = ${index}(indices[which])`};
        ${eachColumn} out[${to}] = ${element(to)};
      }`;
    };
    const fill = `
      for (long row = block * p.length; row < (block + 1) * p.length; row++) {
        ${eachColumn} out[row * p.width + i] = ${isBlank && original("row * p.width + i", "")};
      }`;
    const body = `
      ${index} block = id / uint(p.runs), first = (id - block * p.runs) * p.columns, last = min(first + p.columns, p.width);
      ${isBlank ? fill : adds ? setEach((to) => original(to, "from + i")) : ""}
      ${setEach((to) => (adds ? sum(`out[${to}]`, "updates[from + i]") : `${storedType}(updates[from + i])`))}`;
    return shader.runThreads(body, outer * runs, count * Math.min(width, columns));
  }

  shader.input("sorted", sortedPlaces(isPerElement ? moveAxis(indices, axis, -1) : reshape(indices, [count]), length));
  const find = isPerElement
    ? `at = id % p.count, column = id / p.count % p.width, block = id / p.count / p.width, row = id - at`
    : `column = id % p.width, at = id / p.width % p.count, block = id / p.width / p.count, row = 0`;
  const update = "updates[(block * p.count + uint(places[at])) * p.width + column]";
  const addUp = `
    // The first of each run of equal indices does the work of all.
    if (at > 0 && uint(places[at - 1] >> 32) == target) return;
    ${type} total = ${adds && original("to", "(block * p.count + uint(places[at])) * p.width + column")};
    for (; at < p.count && uint(places[at] >> 32) == target; at++) total = ${sum("total", update)};
    out[to] = ${storedType}(total);`;
  const takeLast = `if (at + 1 == p.count || uint(places[at + 1] >> 32) != target) out[to] = ${storedType}(${update});`;
  const body = `
    ${index} ${find};
    device const ulong* places = sorted + row;
    uint target = uint(places[at] >> 32);
    ${index} to = (block * p.length + target) * p.width + column;
    ${adds ? addUp : takeLast}`;
  shader.runThreads(body, updates.size);
}
