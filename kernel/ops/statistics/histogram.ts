// The edges are worked out on the host, in float64, and the elements are put between them on the device.

import { DTYPES, integerRange, isFloat, type DType } from "../../graph/dtype.js";
import { download, keep, upload } from "../../graph/evaluate.js";
import { decode } from "../../graph/host/elements.js";
import { untaped } from "../../graph/tape.js";
import { fractionsBeside } from "../../graph/host/upload.js";
import { constant, type Value } from "../../graph/value.js";
import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { div, le } from "../elementwise/elementwise.js";
import { max, min, sum } from "../reduce/reduce.js";
import { stack } from "../shapes/concat.js";
import { slice } from "../shapes/slice.js";
import { searchSorted } from "../sort/search.js";
import { bincount } from "./bincount.js";

/** The least and the greatest element of a value that is not empty. Waits for the device. */
export function extremesOf(value: Value): [least: number, most: number] {
  const axes = [...value.shape.keys()];
  // Computed again in another shader, an element might round to just outside them.
  const both = untaped(() => stack([min(keep(value), { axes }), max(value, { axes })], 0));
  const [least, most] = decode(download(both), both.dtype);
  return [Number(least), Number(most)];
}

const inFloat32 = (numbers: Float64Array): Float64Array => new Float64Array(new Float32Array(numbers));

/** As NumPy finds them. They are rounded as floats of `dtype` will be compared with them. */
export function evenEdges([least, most]: readonly [number, number], bins: number, dtype: DType): Float64Array {
  const [first, last] = least === most ? [least - 0.5, most + 0.5] : [least, most];
  const step = (last - first) / bins;
  const edges = new Float64Array(bins + 1).fill(last);
  for (let at = 0; at < bins; at++) edges[at] = first + at * step;
  const rounded = isFloat(dtype) && dtype !== "float64" ? inFloat32(edges) : edges;
  if (rounded.every((edge, at) => at === 0 || edge > rounded[at - 1])) return rounded;
  throw new RangeError(`histogram: ${dtype} cannot tell ${bins} bins apart from ${first} to ${last}. Use fewer.`);
}

/** In the dtype of the value's fractions, or as int64 where that would change whole edges between integers. */
export function edgesBeside(value: Value, edges: Float64Array): Value {
  if (isFloat(value.dtype)) return fractionsBeside(value, edges);
  const rounded = inFloat32(edges);
  if (rounded.every((edge, at) => edge === edges[at])) return fractionsBeside(value, edges);
  if (edges.every(Number.isSafeInteger))
    return upload(value.device, "int64", [edges.length], BigInt64Array.from(edges, BigInt));
  if (rounded.every((edge, at) => edge !== rounded[at - 1] || edges[at] === edges[at - 1]))
    return fractionsBeside(value, edges);
  throw new RangeError(
    `histogram: float32 cannot tell the edges apart from ${edges[0]} to ${edges.at(-1)}. ` +
      'Give whole edges in { bins }, subtract the least element first, or use astype("float64").',
  );
}

const FROM_GUESS = defineCode(
  ([x, first, scale, last, edges]) => `bin_of(${x}, ${first}, ${scale}, ${last}, ${edges})`,
  `inline int bin_of(float x, float first, float scale, float last, device const float* edges) {
    float far = (x - first) * scale;
    int guess = int(far > 0 ? (far < last ? far : last) : 0.0f), bin = guess + (x >= edges[guess] ? 1 : 0);
    int next = bin + (((x >= edges[guess + 1]) & (guess < int(last))) ? 1 : 0);
    return x <= edges[int(last) + 1] ? next : 0;
  }`,
);

/** `binsOf` for float32, if the edges are so even that a division misses no bin by more than one. */
function evenBinsOf(x: Value, given: Float64Array): Value | undefined {
  const edges = new Float32Array(given);
  const [first, bins] = [edges[0], edges.length - 1];
  const scale = Math.fround(bins / (edges[bins] - first));
  const isNear = (edge: number, at: number): boolean => Math.abs(Math.fround(edge - first) * scale - at) < 0.5;
  if (x.dtype !== "float32" || !edges.every(isNear)) return undefined;
  const settings = [first, scale, bins - 1].map((number) => constant(x.device, "float32", [], number));
  return compute(
    "histogram",
    FROM_GUESS,
    "int32",
    [x, ...settings],
    undefined,
    keep(upload(x.device, "float32", [bins + 1], edges)),
  );
}

/** Each element's bin, counted from 1, or 0 if it is in none. Integers are compared as integers, with all their digits. */
function binsOf(value: Value, edges: Float64Array): Value {
  const [starts, end] = [edges.subarray(0, -1), edges.at(-1)!];
  if (isFloat(value.dtype)) {
    const even = evenBinsOf(widen(value), edges);
    if (even) return even;
    const x = keep(widen(value));
    const inRange = le(x, value.dtype === "float64" ? end : Math.fround(end));
    return where(inRange, searchSorted(fractionsBeside(value, starts), x, "right"), 0);
  }
  const dtype = value.dtype === "uint64" ? value.dtype : "int64";
  const [least, most] = integerRange(dtype);
  const whole = Array.from(starts, (edge) => (edge < least ? least : edge > most ? most : BigInt(Math.ceil(edge))));
  const sorted = upload(
    value.device,
    dtype,
    [whole.length],
    (DTYPES[dtype].array as BigInt64ArrayConstructor).from(whole),
  );
  return where(le(value, end), searchSorted(sorted, astype(value, dtype), "right"), 0);
}

/** A bin holds its left edge, and the last one its right edge too. */
export function histogram(value: Value, edges: Float64Array, weights: Value | undefined, isDensity: boolean): Value {
  const counts = slice(bincount(binsOf(value, edges), edges.length, weights), [[1, null]]);
  if (!isDensity) return counts;
  const widths = fractionsBeside(
    value,
    edges.subarray(1).map((edge, at) => edge - edges[at]),
  );
  return div(div(counts, widths), sum(counts, { axes: [0] }));
}
