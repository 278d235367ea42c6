import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { constant, type Value } from "../../graph/value.js";

export const UNIT_ROOT = `
// Whole quarter turns are taken away in integers, so that only a small angle is rounded.
inline float2 unit_root(long k, long n) {
  int quarters = int(4.0f * float(k) / float(n) + 0.5f);
  float rest = float(4 * k - quarters * n) / float(2 * n), c = cospi(rest), s = sinpi(rest);
  float x = (quarters & 1) != 0 ? -s : c, y = (quarters & 1) != 0 ? c : s;
  return float2((quarters & 2) != 0 ? -x : x, (quarters & 2) != 0 ? y : -y);
}`;

const OF_PRODUCT = defineCode(([j, k, n]) => `unit_root(${j} * ${k}, ${n})`, UNIT_ROOT);
const OF_ANY_PRODUCT = defineCode(([j, k, n]) => `unit_root(${j} * ${k} % ${n}, ${n})`, UNIT_ROOT);
const OF_SQUARE = defineCode(([k, n]) => `unit_root(${k} * ${k} % ${n}, ${n})`, UNIT_ROOT);

/** e^(−2πi j k / n), where j k is less than n. */
export function twiddles(j: Value, k: Value, n: number): Value {
  return compute("fft", OF_PRODUCT, "complex64", [j, k, constant(j.device, "int64", [], n)], "int64");
}

/** The same for any j k, of a small n. */
export function roots(j: Value, k: Value, n: number): Value {
  return compute("fft", OF_ANY_PRODUCT, "complex64", [j, k, constant(j.device, "uint32", [], n)], "uint32");
}

/** e^(−πi k² / n). */
export function chirp(k: Value, n: number): Value {
  return compute("fft", OF_SQUARE, "complex64", [k, constant(k.device, "int64", [], 2 * n)], "int64");
}
