// Eigenvalues of symmetric matrices, and singular values.

import { definePrimitive } from "../../graph/primitive.js";
import type { Value } from "../../graph/value.js";
import { where } from "../elementwise/apply.js";
import { add, and, div, eq, mul, square, sub } from "../elementwise/elementwise.js";
import { asColumn, asRow, diagonalOf, isWide, lengthsOf, product, total, transposed } from "./matrices.js";
import { factorise, outlinesFor, roomToReflect, type Blame } from "./routines.js";
import { compressed } from "./tall.js";

/** basisᵀ × gradient, less its transpose. */
function twistOf(basis: Value, gradient: Value): Value {
  const overlaps = product(transposed(basis), gradient);
  return sub(overlaps, transposed(overlaps));
}

/** Divides element [i, j] by values[j] − values[i]. Equal values do no harm if the loss uses neither of their vectors. */
function overGaps(twist: Value, values: Value): Value {
  const gaps = sub(asRow(values), asColumn(values));
  return div(twist, where(and(eq(twist, 0), eq(gaps, 0)), 1, gaps));
}

const onDiagonal = (values: Value): Value => where(diagonalOf(values), asRow(values), 0);

const ofSymmetric = definePrimitive<Blame>({
  name: "eigh",
  alsoTakes: ["float64"],
  shape: ([a]) => outlinesFor(a, [a.shape.at(-1)!], lengthsOf(a)),
  gradient([ofValues, ofVectors], { outputs: [values, vectors] }) {
    const turning = ofVectors && overGaps(mul(twistOf(vectors, ofVectors), 0.5), values);
    return [product(vectors, total(ofValues && onDiagonal(ofValues), turning), transposed(vectors))];
  },
  implementations: [
    ([a], blame, outputs) => {
      const [size] = lengthsOf(a);
      const work = outlinesFor(a, [(size + 2) * size + roomToReflect(size, size)]);
      const [values, rows] = factorise("eigh", [a], [...outputs, ...work], blame);
      return [values, transposed(rows)];
    },
  ],
});

/** The values in ascending order, and the vectors as columns. */
export function eigh(a: Value, blame: Blame): readonly Value[] {
  return ofSymmetric([a], blame);
}

const svdOfTall = definePrimitive<Blame>({
  name: "svd",
  alsoTakes: ["float64"],
  shape: ([a]) => outlinesFor(a, lengthsOf(a), [a.shape.at(-1)!], [a.shape.at(-1)!, a.shape.at(-1)!]),
  gradient([ofU, ofS, ofVh], { outputs: [u, s, vh] }) {
    const twists = [
      ofU && mul(twistOf(u, ofU), asRow(s)),
      ofVh && mul(asColumn(s), twistOf(transposed(vh), transposed(ofVh))),
    ];
    const inner = total(ofS && onDiagonal(ofS), (ofU || ofVh) && overGaps(total(...twists), square(s)));
    const within = product(u, inner);
    const [rows, columns] = lengthsOf(u);
    if (!ofU || rows === columns) return [product(within, vh)];
    const outside = sub(ofU, product(u, product(transposed(u), ofU)));
    return [product(add(within, div(outside, where(and(eq(outside, 0), eq(asRow(s), 0)), 1, asRow(s)))), vh)];
  },
  implementations: [
    ([a], blame) => {
      const { square: r, expand } = compressed(a, blame, true);
      const [size] = lengthsOf(r);
      const work = (2 * size + 3) * size + roomToReflect(size, size);
      const [left, s, vh] = factorise("svd", [r], outlinesFor(r, [size, size], [size], [size, size], [work]), blame);
      return [expand(transposed(left)), s, vh];
    },
  ],
});

/** The reduced U, the singular values in descending order, and Vᵀ. */
export function svd(a: Value, blame: Blame): readonly Value[] {
  if (!isWide(a)) return svdOfTall([a], blame);
  const [v, s, uh] = svdOfTall([transposed(a)], blame);
  return [transposed(uh), s, transposed(v)];
}
