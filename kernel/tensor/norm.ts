// tensor.linalg.norm.

import { checkFlag, quote } from "../base/validate.js";
import { floatFor } from "../graph/dtype.js";
import { checkAxes, formatShape, type Axes } from "../graph/shape.js";
import { checkCallOptions } from "../graph/usage.js";
import type { Value } from "../graph/value.js";
import { astype, widen } from "../ops/elementwise/apply.js";
import { magnitude } from "../ops/elementwise/complex.js";
import { ne, pow } from "../ops/elementwise/elementwise.js";
import { max, min, norm, sum } from "../ops/reduce/reduce.js";
import { reshape, transpose } from "../ops/shapes/views.js";
import { Tensor, type TensorLike } from "./tensor.js";

export interface NormOptions {
  /**
   * Of vectors, any number, or ±Infinity. Of matrices, "fro", "nuc", ±1, ±2 or ±Infinity. By default, the Euclidean
   * length.
   */
  readonly ord?: number | "fro" | "nuc";
  /** One axis for vectors, or two for matrices. All by default. */
  readonly axis?: Axes;
  /** Leave each reduced axis in place, with length 1. */
  readonly keepDims?: boolean;
}

const NAME = "linalg.norm";

/** Along one axis of numbers that are not negative. */
function ofVectors(sizes: Value, ord: number, axis: number): Value {
  const folding = { axes: [axis], keepDims: true };
  if (Math.abs(ord) === Infinity) return (ord > 0 ? max : min)(sizes, folding);
  if (ord === 0) return sum(ne(sizes, 0), folding);
  if (ord === 2) return norm(sizes, folding);
  return ord === 1 ? sum(sizes, folding) : pow(sum(pow(sizes, ord), folding), 1 / ord);
}

/** `singularValues` works on the last two axes. */
export function normOf(x: TensorLike, options: NormOptions, singularValues: (matrices: Tensor) => Tensor): Tensor {
  checkCallOptions(NAME, options, ["ord", "axis", "keepDims"]);
  const { ord } = options;
  const keepDims = checkFlag(NAME, "keepDims", options.keepDims);
  return Tensor.build(() => {
    const value = Tensor.anyValueFor(NAME, x);
    const { shape } = value;
    const axes = checkAxes(NAME, options.axis, shape);
    const sizes = magnitude(widen(value));
    const measure = (): Value => {
      if (ord === undefined || (ord === "fro" && axes.length === 2)) return norm(sizes, { axes });
      if (axes.length === 1 && typeof ord === "number" && !Number.isNaN(ord)) return ofVectors(sizes, ord, axes[0]);
      const size = typeof ord === "number" ? Math.abs(ord) : ord;
      const extreme = (ord as number) * Infinity;
      if (axes.length === 2 && (size === 1 || size === Infinity)) {
        const [summed, compared] = size === 1 ? axes : axes.toReversed();
        return ofVectors(ofVectors(sizes, 1, summed), extreme, compared);
      }
      if (axes.length === 2 && (size === 2 || size === "nuc")) {
        const others = [...shape.keys()].filter((axis) => !axes.includes(axis));
        using matrices = Tensor.of(transpose(widen(value), [...others, ...axes]));
        using s = singularValues(matrices);
        return ofVectors(Tensor.anyValueFor(NAME, s), size === 2 ? extreme : 1, others.length);
      }
      throw new RangeError(
        `${NAME}: there is no norm ${quote(ord)} over ${axes.length} of the axes of shape ${formatShape(shape)}. ` +
          'One axis takes any number, and two take "fro", "nuc", ±1, ±2 or ±Infinity.',
      );
    };
    const kept = shape.flatMap((length, axis) => (!axes.includes(axis) ? [length] : keepDims ? [1] : []));
    return reshape(astype(measure(), value.dtype === "complex64" ? "float32" : floatFor(value.dtype)), kept);
  });
}
