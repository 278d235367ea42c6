import { checkInteger } from "../../base/validate.js";
import type { Window } from "../../graph/shaders/elementwise.js";
import { checkAxes, checkShape, contiguousStrides, formatShape } from "../../graph/shape.js";
import { tapeView } from "../../graph/tape.js";
import type { Value } from "../../graph/value.js";
import { where } from "../elementwise/apply.js";
import { padWith } from "./pad.js";
import { band } from "./triangle.js";
import { restride } from "./views.js";

const checkOffset = (operation: string, offset: number): number =>
  checkInteger(operation, "offset", offset, -(2 ** 32), 2 ** 32);

/** NumPy's diagonal, as a view. It takes the place of the two axes, after all the others. */
export function diagonal(operation: string, value: Value, offset: number, axis1: number, axis2: number): Value {
  checkOffset(operation, offset);
  if (value.shape.length < 2) {
    const remedy = operation === "diagonal" ? " To make a diagonal matrix, write tensor.diag(t)." : "";
    throw new RangeError(`${operation}: shape ${formatShape(value.shape)} has fewer than two axes.${remedy}`);
  }
  const [down, across] = checkAxes(operation, [axis1, axis2], value.shape);
  const [top, left] = [Math.max(-offset, 0), Math.max(offset, 0)];
  const length = Math.max(Math.min(value.shape[down] - top, value.shape[across] - left), 0);
  const others = (items: readonly number[]): number[] => items.filter((_, axis) => axis !== down && axis !== across);
  const shape = [...others(value.shape), length];
  const within = ({ strides, offset: start }: Window): Window => ({
    strides: [...others(strides), strides[down] + strides[across]],
    offset: length === 0 ? start : start + top * strides[down] + left * strides[across],
  });
  return tapeView(restride(value, shape, within), value, () => ({
    shape,
    ...within({ strides: contiguousStrides(value.shape), offset: 0 }),
  }));
}

/** NumPy's diag: a matrix from its diagonal, or the diagonal of a matrix. */
export function diag(value: Value, offset: number): Value {
  if (value.shape.length === 2) return diagonal("diag", value, offset, 0, 1);
  if (value.shape.length !== 1) {
    throw new RangeError(
      `diag: shape ${formatShape(value.shape)} is neither a vector nor a matrix. For a stack, write t.diagonal(0, -2, -1).`,
    );
  }
  const side = value.size + Math.abs(checkOffset("diag", offset));
  const onDiagonal = band(value.device, checkShape("diag", [side, side]), offset, 1);
  return where(onDiagonal, padWith(value, [[Math.max(offset, 0), Math.max(-offset, 0)]], 0), false);
}
