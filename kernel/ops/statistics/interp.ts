import { floatFor, promote } from "../../graph/dtype.js";
import { keep } from "../../graph/evaluate.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype, where } from "../elementwise/apply.js";
import { add, div, gt, isNaN, lt, maximum, minimum, mod, sub } from "../elementwise/elementwise.js";
import { gap, lerp } from "../elementwise/lerp.js";
import { gather } from "../indexing/gather.js";
import { concat } from "../shapes/concat.js";
import { slice } from "../shapes/slice.js";
import { searchSorted } from "../sort/search.js";
import { argsort } from "../sort/sort.js";

export interface InterpOptions {
  /** The result before the first point; its value by default. */
  readonly left?: number;
  /** The result after the last point; its value by default. */
  readonly right?: number;
  /**
   * The positions repeat after this much, as angles do. They then need not be in order. By default they do not repeat.
   */
  readonly period?: number;
}

/** One period in order, with a point from the period before and one from the period after. */
function onePeriod(xp: Value, fp: Value, period: number): [xp: Value, fp: Value] {
  const wrapped = mod(xp, period);
  const order = argsort(wrapped, 0, false);
  const extended = (value: Value, shift: number): Value => {
    const sorted = gather(value, order, 0);
    return concat([sub(slice(sorted, [[-1, null]]), shift), sorted, add(slice(sorted, [[0, 1]]), shift)], 0);
  };
  return [extended(wrapped, period), extended(fp, 0)];
}

/** NumPy's interp. `x` and `xp` have one dtype. */
export function interp(x: Value, xp: Value, fp: Value, { left, right, period }: InterpOptions): Value {
  if (xp.shape.length !== 1 || xp.size === 0 || !sameShape(xp.shape, fp.shape)) {
    throw new RangeError(
      `interp: xp and fp must be vectors of one length, and not empty, but are ${formatShape(xp.shape)} and ${formatShape(fp.shape)}.`,
    );
  }
  if (period !== undefined) {
    // The point before the period is negative.
    const signed = (value: Value): Value => (value.dtype.startsWith("u") ? astype(value, "int64") : value);
    return interp(mod(signed(x), period), ...onePeriod(signed(xp), fp, period), {});
  }
  const after = searchSorted(keep(xp), keep(x), "right");
  const [low, high] = [maximum(sub(after, 1), 0), minimum(after, xp.size - 1)].map(keep);
  const start = gather(xp, low, 0);
  // Outside the points, both ends are the nearest one.
  const isInside = lt(low, high);
  const share = div(where(isInside, gap(x, start), 0), where(isInside, gap(gather(xp, high, 0), start), 1));
  let result = where(isNaN(x), NaN, lerp(gather(fp, low, 0), gather(fp, high, 0), share));
  if (left !== undefined) result = where(lt(x, slice(xp, [0])), left, result);
  if (right !== undefined) result = where(gt(x, slice(xp, [-1])), right, result);
  return astype(result, promote("interp", floatFor(x.dtype), floatFor(fp.dtype)));
}
