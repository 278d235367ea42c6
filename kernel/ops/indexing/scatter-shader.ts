// Writes rows by index without atomics, so that repeated indices combine in the same order on every run.

import { DTYPES, isInexact } from "../../graph/dtype.js";
import { inheritChecks } from "../../graph/checks.js";
import { compute } from "../../graph/compute.js";
import { defineCode } from "../../graph/code.js";
import { copyOf, stored } from "../../graph/evaluate.js";
import { positions, type Value } from "../../graph/value.js";
import { contiguousStrides, sizeOf } from "../../graph/shape.js";
import { Shader } from "../../graph/shaders/shader.js";
import { sortRows } from "../sort/shader.js";
import { passElement } from "../../graph/shaders/fuse.js";

export type Combination = "replace" | "add";

const PLACE = defineCode(([index, order]) => `(ulong(${index}) << 32) | uint(${order})`);
const COLUMNS_PER_THREAD = 1024;

/** Each index in the high word and its position in the low one, in ascending order. */
export function sortedPlaces(indices: Value): Value {
  const order = positions(indices.device, indices.shape, contiguousStrides(indices.shape));
  return sortRows(compute("scatter", PLACE, "uint64", [indices, order]), indices.size);
}

/** A copy of `value`, with the `updates` for each of `indices` combined into that position of the axis. */
export function scatterRows(
  value: Value,
  indices: Value,
  updates: Value,
  axis: number,
  how: Combination,
  old: Value = value,
): Value {
  if (how === "add" && old.form.kind !== "constant") stored(old);
  const result = copyOf(value, inheritChecks([value, indices, updates]));
  scatterInto(result, indices, updates, axis, how === "add" ? old : undefined);
  return result;
}

/**
 * Replaces those positions of a stored value, or adds to what they held. That is `old`: either all of the elements, or
 * fewer, those that `indices` gather. A shader may be run again after an interrupt, so a sum never starts from what it wrote.
 */
export function scatterInto(value: Value, indices: Value, updates: Value, axis: number, old: Value | undefined): void {
  if (updates.size === 0) return;
  const { stored: storedType, computed: type } = DTYPES[value.dtype];
  const [outer, width] = [sizeOf(value.shape.slice(0, axis)), sizeOf(value.shape.slice(axis + 1))];
  const shader = new Shader(value.device, "scatter");
  shader.input("updates", stored(updates));
  if (old && old.form.kind !== "constant") shader.input("original", stored(old));
  const same = old?.form.kind === "constant" && passElement(shader, "old", value.dtype, old.form.scalar);
  const original = (to: string, from: string): string =>
    `${type}(${same || `original[${old!.size === value.size ? to : from}]`})`;
  shader.output("out", value);
  shader.positions({ length: value.shape[axis], count: indices.size, width });
  const sum = (a: string, b: string): string =>
    isInexact(value.dtype) ? `${type}(${a}) + ${type}(${b})` : `ulong(${a}) + ulong(${b})`;
  const combine = (total: string, update: string): string => `${type}(${old ? sum(total, update) : update})`;

  // Halves go the other way, which keeps each sum in float32.
  if (shader.serial && storedType === type) {
    const runs = Math.ceil(width / COLUMNS_PER_THREAD);
    shader.input("indices", stored(indices));
    shader.position("runs", runs);
    const setEach = (element: string): string => `
      for (long which = 0; which < p.count; which++) {
        long to = (block * p.length + long(indices[which])) * p.width, from = (block * p.count + which) * p.width;
        for (long i = first; i < last; i++) out[to + i] = ${element};
      }`;
    const body = `
      long block = id / p.runs, first = id % p.runs * ${COLUMNS_PER_THREAD};
      long last = p.width - first < ${COLUMNS_PER_THREAD} ? p.width : first + ${COLUMNS_PER_THREAD};
      ${old ? setEach(original("to + i", "from + i")) : ""}
      ${setEach(combine("out[to + i]", "updates[from + i]"))}`;
    shader.runThreads(body, outer * runs, indices.size * Math.min(width, COLUMNS_PER_THREAD));
    return;
  }

  shader.input("places", sortedPlaces(indices));
  const { index } = shader;
  const body = `
    ${index} column = id % p.width, at = id / p.width % p.count, block = id / p.width / p.count;
    uint target = uint(places[at] >> 32);
    // The first of each run of equal indices does the work of all.
    if (at > 0 && uint(places[at - 1] >> 32) == target) return;
    ${index} to = (block * p.length + target) * p.width + column;
    ${type} total = ${old ? original("to", "id") : `${type}(updates[id])`};
    for (; at < p.count && uint(places[at] >> 32) == target; at++) {
      total = ${combine("total", "updates[(block * p.count + uint(places[at])) * p.width + column]")};
    }
    out[to] = ${storedType}(total);`;
  shader.runThreads(body, updates.size);
}
