// The pseudo-inverse, and the least-squares solution of least length.

import { definePrimitive } from "../../graph/primitive.js";
import type { Value } from "../../graph/value.js";
import { where } from "../elementwise/apply.js";
import { add, gt, mul, reciprocal, sub } from "../elementwise/elementwise.js";
import { sum } from "../reduce/reduce.js";
import { concat } from "../shapes/concat.js";
import { slice } from "../shapes/slice.js";
import { asRow, isWide, lengthsOf, product, transposed } from "./matrices.js";
import { outlinesFor, type Blame } from "./routines.js";
import { svd } from "./spectral.js";
import { compressed } from "./tall.js";

export interface Cutoff {
  readonly blame: Blame;
  /** A singular value counts as zero unless it is more than this share of the greatest. */
  readonly rcond: number;
}

/** Which of some singular values, in descending order, do not count as zero. */
export const areSignificant = (s: Value, rcond: number): Value => gt(s, mul(slice(s, ["...", [0, 1]]), rcond));

const pinvOfTall = definePrimitive<Cutoff>({
  name: "pinv",
  alsoTakes: ["float64"],
  shape: ([a]) => outlinesFor(a, lengthsOf(a).toReversed()),
  // It holds wherever the rank stays the same, even if singular values repeat. No product is as large as rows × rows.
  gradient([gradient], { inputs: [a], outputs: [p] }) {
    const [g, pt] = [transposed(gradient!), transposed(p)];
    const [x, y] = [product(g, product(p, pt)), product(pt, product(p, g))];
    const outside = add(sub(x, product(a, product(p, x))), sub(y, product(y, product(p, a))));
    return [sub(outside, product(pt, product(gradient!, pt)))];
  },
  implementations: [
    ([a], { blame, rcond }) => {
      const [u, s, vh] = svd(a, blame);
      return [product(mul(transposed(vh), asRow(where(areSignificant(s, rcond), reciprocal(s), 0))), transposed(u))];
    },
  ],
});

export function pinv(a: Value, cutoff: Cutoff): Value {
  return isWide(a) ? transposed(pinv(transposed(a), cutoff)) : pinvOfTall([a], cutoff)[0];
}

/** Reflections of the rows of [a, b] change no residual, and leave only a small triangle to solve. */
function byCompressing([a, b]: readonly Value[], cutoff: Cutoff): Value[] | undefined {
  const [[rows, columns], [, sides]] = [lengthsOf(a), lengthsOf(b)];
  if (rows <= columns + sides || sides > columns) return undefined;
  const top = slice(compressed(concat([a, b], -1), cutoff.blame, false).square, ["...", [0, columns], null]);
  return [product(pinv(slice(top, ["...", [0, columns]]), cutoff), slice(top, ["...", [columns, null]]))];
}

function byPinv([a, b]: readonly Value[], cutoff: Cutoff): Value[] {
  // Only the matrix is factorised, and so checked. This is 0, or NaN if b is not finite.
  const taint = sum(mul(b, 0), { axes: [b.shape.length - 2, b.shape.length - 1], keepDims: true });
  return [product(pinv(add(a, taint), cutoff), b)];
}

const leastSquares = definePrimitive<Cutoff>({
  name: "lstsq",
  alsoTakes: ["float64"],
  shape: ([a, b]) => outlinesFor(a, [a.shape.at(-1)!, b.shape.at(-1)!]),
  gradient: "fallback",
  implementations: [byCompressing, byPinv],
});

/** The two have the same leading axes. */
export function lstsq(a: Value, b: Value, { blame, rcond }: Cutoff): Value {
  const subject = "the matrix or the right-hand side";
  const advice = "To leave those rows out, write lstsq(a.select(ok), b.select(ok)), with a mask such as b.isFinite().";
  return leastSquares([a, b], { blame: { ...blame, subject, advice }, rcond })[0];
}
