// The factorisations that give a triangle: Cholesky's and QR.

import { definePrimitive } from "../../graph/primitive.js";
import type { Value } from "../../graph/value.js";
import { add, mul, sub } from "../elementwise/elementwise.js";
import { sum } from "../reduce/reduce.js";
import { concat } from "../shapes/concat.js";
import { slice } from "../shapes/slice.js";
import { triangle } from "../shapes/triangle.js";
import { isWide, lengthsOf, orZeros, product, transposed } from "./matrices.js";
import { blameOfGradient, factorise, outlinesFor, roomToReflect, type Blame } from "./routines.js";
import { solve } from "./solve.js";

/** The symmetric matrix with the lower triangle of `a`. */
const mirrored = (a: Value): Value => add(triangle("tril", a, 0), transposed(triangle("tril", a, -1)));

const factorOfCholesky = definePrimitive<Blame>({
  name: "cholesky",
  alsoTakes: ["float64"],
  shape: ([a]) => [a],
  gradient([gradient], { outputs: [lower], params }) {
    const divided = (a: Value): Value => solve(transposed(lower), a, blameOfGradient(params));
    return [divided(transposed(divided(mul(mirrored(product(transposed(lower), gradient!)), 0.5))))];
  },
  implementations: [([a], blame, outputs) => factorise("cholesky", [a], outputs, blame).map(transposed)],
});

export function cholesky(a: Value, blame: Blame): Value {
  return factorOfCholesky([a], blame)[0];
}

/** Q and R of matrices that are not wide, with no gradient. Unless it `wantsQ`, that has no columns. */
export function reflected(a: Value, blame: Blame, wantsQ: boolean): Value[] {
  const [rows, columns] = lengthsOf(a);
  const work = (rows + 1) * columns + roomToReflect(columns, rows);
  const outputs = outlinesFor(a, [columns, columns], [wantsQ ? columns : 0, rows], [work]);
  const [r, q] = factorise("qr", [a], outputs, blame, Number(wantsQ));
  return [transposed(q), transposed(r)];
}

const qrOfTall = definePrimitive<Blame>({
  name: "qr",
  alsoTakes: ["float64"],
  shape: ([a]) => outlinesFor(a, lengthsOf(a), [a.shape.at(-1)!, a.shape.at(-1)!]),
  gradient(gradients, { outputs: [q, r], params }) {
    const [ofQ, ofR] = [orZeros(gradients[0], q), orZeros(gradients[1], r)];
    const inner = mirrored(sub(product(r, transposed(ofR)), product(transposed(ofQ), q)));
    return [transposed(solve(r, transposed(add(ofQ, product(q, inner))), blameOfGradient(params)))];
  },
  implementations: [([a], blame) => reflected(a, blame, true)],
});

/** The reduced Q and R. */
export function qr(a: Value, blame: Blame): readonly Value[] {
  if (!isWide(a)) return qrOfTall([a], blame);
  const [rows] = lengthsOf(a);
  const rest = slice(a, ["...", [rows, null]]);
  // Zeros, or NaN where the rest is not finite, which the factorisation of the square would miss.
  const taint = sum(mul(rest, 0), { axes: [a.shape.length - 1], keepDims: true });
  const [q, r] = qrOfTall([add(slice(a, ["...", [0, rows]]), taint)], blame);
  return [q, concat([r, product(transposed(q), rest)], -1)];
}
