// Square systems, inverses and determinants, all from one elimination.

import { definePrimitive, type Primitive } from "../../graph/primitive.js";
import { constant, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { mul, neg } from "../elementwise/elementwise.js";
import { broadcastTo } from "../shapes/views.js";
import { asColumn, diagonalOf, lengthsOf, product, total, transposed } from "./matrices.js";
import { blameOfGradient, factorise, outlinesFor, type Blame } from "./routines.js";

/** "nudge" replaces a pivot of zero with a tiny one, so that determinant × inverse is still the adjugate. */
const ON_SINGULAR = ["refuse", "allow", "nudge"] as const;

interface Params {
  readonly blame: Blame;
  readonly onSingular: (typeof ON_SINGULAR)[number];
}

const identityLike = (a: Value): Value => broadcastTo(astype(diagonalOf(a), a.dtype), a.shape);
const asMatrices = (numbers: Value): Value => asColumn(asColumn(numbers));

/** Gives the solution of a × x = b, and the determinant of `a`, its sign, and the logarithm of its size. */
const eliminate: Primitive<Params> = definePrimitive<Params>({
  name: "solve",
  alsoTakes: ["float64"],
  shape: ([a, b]) => outlinesFor(a, lengthsOf(b), [], [], []),
  gradient([ofSolution, ofDeterminant, , ofLogarithm], { inputs: [a], outputs: [x], params }) {
    const blame = blameOfGradient(params.blame);
    const cofactors = (): Value => {
      const [inverse, determinant] = eliminate([a, identityLike(a)], { blame, onSingular: "nudge" });
      return mul(transposed(inverse), asMatrices(determinant));
    };
    const ofB = ofSolution && eliminate([transposed(a), ofSolution], params)[0];
    const terms = [
      ofB && neg(product(ofB, transposed(x))),
      ofDeterminant && mul(cofactors(), asMatrices(ofDeterminant)),
      ofLogarithm && mul(transposed(inv(a, blame)), asMatrices(ofLogarithm)),
    ];
    return [terms.some(Boolean) ? total(...terms) : undefined, ofB];
  },
  implementations: [
    ([a, b], { blame, onSingular }, outputs) => {
      const [size] = lengthsOf(a);
      const work = outlinesFor(a, [size + 2, size]);
      return factorise("lu", [a, b], [...outputs, ...work], blame, ON_SINGULAR.indexOf(onSingular)).slice(0, -1);
    },
  ],
});

/** The two have the same leading axes. */
export function solve(a: Value, b: Value, blame: Blame): Value {
  return eliminate([a, b], { blame, onSingular: "refuse" })[0];
}

export function inv(a: Value, blame: Blame): Value {
  return solve(a, identityLike(a), blame);
}

/** The determinant, its sign, and the logarithm of its size. */
export function determinants(a: Value, blame: Blame): readonly Value[] {
  const noSides = constant(a.device, a.dtype, a.shape.with(-1, 0), 0);
  return eliminate([a, noSides], { blame, onSingular: "allow" }).slice(1);
}
