// Keys are unsigned integers that run from the greatest element to the least.

import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";
import type { Shader } from "../../graph/shaders/shader.js";

export const FLOAT_KEYS = `
// Masks stand in for branches, which a CPU would mispredict on every other sign.
inline uint zero_unless(bool condition, uint x) { return x & (0u - uint(condition)); }
inline uint flip(uint bits) { return bits ^ (((bits >> 31) - 1u) >> 1); }
// NaN is the greatest of all, with key 0, and -0 equals 0.
inline uint float_key(float x) {
  uint bits = as_type<uint>(x), magnitude = bits & 0x7FFFFFFFu;
  return zero_unless(magnitude <= 0x7F800000u, flip(zero_unless(magnitude != 0, bits)));
}
inline float float_of_key(uint key) { return as_type<float>(flip(key)); }
#define PLUS_INFINITY_KEY 0x007FFFFFu
#define MINUS_INFINITY_KEY 0xFF800000u`;

export const DOUBLE_KEYS = `
inline ulong double_key(double x) {
  ulong bits = x == 0 ? 0ul : as_type<ulong>(x);
  return x != x ? 0ul : bits ^ (((bits >> 63) - 1ul) >> 1);
}`;

/** Defines `Element` and `key_of`, for elements of at most 32 bits. */
export function includeKeys(shader: Shader, dtype: DType): void {
  const { kind, stored } = DTYPES[dtype];
  const integerKey = kind === "signed" ? "uint(int(x)) ^ 0x7FFFFFFFu" : "~uint(x)";
  shader.include(FLOAT_KEYS);
  shader.include(`typedef ${stored} Element;
    inline uint key_of(Element x) { return ${isFloat(dtype) ? "float_key(float(x))" : integerKey}; }`);
}
