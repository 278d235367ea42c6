// Small helpers for stacks of matrices, whose last two axes are their rows and columns.

import type { Shape } from "../../graph/shape.js";
import { constant, positions, type Value } from "../../graph/value.js";
import { add, eq } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { expandDims, swapAxes } from "../shapes/views.js";

export const batchOf = ({ shape }: Value): Shape => shape.slice(0, -2);
export const lengthsOf = ({ shape }: Value): Shape => shape.slice(-2);
export const isWide = ({ shape }: Value): boolean => shape.at(-2)! < shape.at(-1)!;

export const transposed = (a: Value): Value => swapAxes(a, -1, -2);
export const asRow = (vectors: Value): Value => expandDims(vectors, vectors.shape.length - 1);
export const asColumn = (vectors: Value): Value => expandDims(vectors, vectors.shape.length);
export const product = (...factors: Value[]): Value => factors.reduce((left, right) => matmul(left, right));

/** The sum of the terms that are there, of which there is at least one. */
export const total = (...terms: (Value | undefined)[]): Value =>
  terms.filter((term) => term !== undefined).reduce((sum, term) => add(sum, term));

export const orZeros = (gradient: Value | undefined, { device, dtype, shape }: Value): Value =>
  gradient ?? constant(device, dtype, shape, 0);

/** True on the diagonal of a square matrix with as many columns as `a`. */
export function diagonalOf({ device, shape }: Value): Value {
  const square = [shape.at(-1)!, shape.at(-1)!];
  return eq(positions(device, square, [1, 0]), positions(device, square, [0, 1]));
}
