import type { Value } from "../../graph/value.js";
import { where, widen } from "./apply.js";
import { magnitude } from "./complex.js";
import { add, and, eq, isFinite, isNaN, le, mul, or } from "./elementwise.js";
import { gap } from "./lerp.js";

export interface Tolerance {
  readonly rtol: number;
  readonly atol: number;
  readonly equalNaN: boolean;
}

/** NumPy's isclose, of two values of one dtype. */
export function isClose(a: Value, b: Value, { rtol, atol, equalNaN }: Tolerance): Value {
  const isNear = le(magnitude(gap(a, b)), add(mul(magnitude(widen(b)), rtol), atol));
  const result = where(isFinite(b), isNear, eq(a, b));
  return equalNaN ? or(result, and(isNaN(a), isNaN(b))) : result;
}
