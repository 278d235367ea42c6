// The Fourier transform as a matrix product, for the large prime factors of a length.

import { keep } from "../../graph/evaluate.js";
import { sizeOf } from "../../graph/shape.js";
import { positions, type Value } from "../../graph/value.js";
import { conj } from "../elementwise/apply.js";
import { complex, imag, real } from "../elementwise/complex.js";
import { mul, neg } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { concat } from "../shapes/concat.js";
import { slice } from "../shapes/slice.js";
import { reshape, swapAxes } from "../shapes/views.js";
import { roots } from "./roots.js";
import { stockham, type Transform } from "./stockham.js";

/** Past this, a convolution is quicker. */
export const LONGEST_DENSE = 400;

/** Takes out the `radices` as usual, and then all that is left of the length at once. */
export function endingInProduct(x: Value, transform: Transform, radices: readonly number[]): Value {
  const [{ device, shape }, { axis, isInverse, scale }] = [x, transform];
  const length = shape[axis] / sizeOf(radices);
  const begun = radices.length > 0 ? stockham(x, transform, radices) : isInverse ? conj(x) : x;
  const rows = swapAxes(reshape(begun, [sizeOf(shape.slice(0, axis)), length, -1]), 1, 2);
  const [j, k] = [
    [1, 0],
    [0, 1],
  ].map((strides) => positions(device, [length, length], strides));
  const matrix = keep(roots(j, k, length));
  const [cosines, sines] = [real(matrix), imag(matrix)];
  const ofReal = concat([cosines, sines], 1);
  const product =
    rows.dtype === "complex64"
      ? matmul(concat([real(rows), imag(rows)], 2), concat([ofReal, concat([neg(sines), cosines], 1)], 0))
      : matmul(keep(rows), ofReal);
  const part = (first: number): Value => slice(swapAxes(product, 1, 2), [null, [first, first + length]]);
  return reshape(complex(mul(part(0), scale), mul(part(length), isInverse ? -scale : scale)), shape);
}
