import { isWideInteger } from "../../graph/dtype.js";
import type { Value } from "../../graph/value.js";
import { where, widen } from "./apply.js";
import { difference } from "./difference.js";
import { add, eq, isFinite, mul, sub } from "./elementwise.js";

/** a − b, of two values of one dtype, in `wideFor` that dtype. Integers are subtracted before they are rounded. */
export function gap(a: Value, b: Value): Value {
  return isWideInteger(a.dtype) ? difference(a, b) : sub(widen(a), widen(b));
}

/** The point that is `share` of the way from one value to the other, with 0 ≤ share < 1. Either may be infinite. */
export function lerp(from: Value, to: Value, share: Value): Value {
  const [start, span] = [widen(from), gap(to, from)];
  const weighed = where(eq(share, 0), start, add(mul(start, sub(1, share)), mul(widen(to), share)));
  return where(isFinite(span), add(start, mul(span, share)), weighed);
}
