// Strided windows on the elements of a value, and on elementwise work that has not run.

import { computedValue } from "./compute.js";
import { stored } from "./evaluate.js";
import { hasStrides } from "./memory-order.js";
import type { Window } from "./shaders/elementwise.js";
import { planWalk } from "./shaders/walk.js";
import { broadcastStrides, contiguousStrides, sameShape, sizeOf, type Shape } from "./shape.js";
import { Value } from "./value.js";

export interface Part extends Window {
  readonly shape: Shape;
}

export const samePart = (a: Part, b: Part): boolean =>
  a.offset === b.offset && sameShape(a.shape, b.shape) && hasStrides(a.shape, a.strides, b.strides);

/** The least and greatest remainder that a part's positions have, divided by `period`, if they do not wrap around. */
export function spanOf({ shape, strides, offset }: Part, period: number): [least: number, most: number] | undefined {
  let [least, most] = [offset % period, offset % period];
  shape.forEach((length, axis) => {
    const reach = strides[axis] % period === 0 ? 0 : strides[axis] * (length - 1);
    if (reach < 0) least += reach;
    else most += reach;
  });
  return least >= 0 && most < period ? [least, most] : undefined;
}

/** The periods whose remainders may tell a part from others like it, as a row's length tells columns apart. */
export const periodsOf = ({ strides }: Part): number[] => [
  Infinity,
  ...new Set(strides.map(Math.abs).filter((stride) => stride > 1)),
];

export function mayOverlap(a: Part, b: Part): boolean {
  return periodsOf(a).every((period) => {
    const [first, second] = [spanOf(a, period), spanOf(b, period)];
    return !first || !second || (first[0] <= second[1] && second[0] <= first[1]);
  });
}

/**
 * `part` picks among the row-major elements of `whole`. Gives where those lie in what `whole` is a window on, unless no
 * strides can say so.
 */
export function composeWindows(whole: Part, part: Part): Part | undefined {
  let size = sizeOf(whole.shape);
  if (size === 0 || sizeOf(part.shape) === 0) return undefined;
  let offset = whole.offset;
  const axes = planWalk(whole.shape, whole.shape.keys(), [whole.strides]).map(({ length, strides: [stride] }) => {
    size /= length;
    const first = Math.floor(part.offset / size) % length;
    offset += first * stride;
    return { length, stride, spacing: size, least: first, most: first };
  });
  const strides: number[] = [];
  for (const [at, length] of part.shape.entries()) {
    const axis = length > 1 ? axes.find(({ spacing }) => spacing <= Math.abs(part.strides[at])) : undefined;
    const step = axis ? part.strides[at] / axis.spacing : 0;
    if (!Number.isInteger(step)) return undefined;
    if (axis) axis[step > 0 ? "most" : "least"] += step * (length - 1);
    strides.push(axis?.stride ? step * axis.stride : 0);
  }
  const fits = axes.every(({ length, least, most }) => least >= 0 && most < length);
  return fits ? { shape: part.shape, strides, offset } : undefined;
}

/** A part of a computed value, as the same operations on parts of what it reads. Undefined if one has no such part. */
export function computePart(root: Value, part: Part): Value | undefined {
  const parts = new Map<Value, Value | undefined>();
  const make = (value: Value): Value | undefined => {
    if (value.isShared) stored(value);
    const { device, dtype, form, checks } = value;
    if (form.kind === "constant") return new Value(device, dtype, [], form, checks);
    if (form.kind === "computed") {
      const operands = form.operands.map(partOf);
      if (!operands.every((operand) => operand !== undefined)) return undefined;
      return computedValue(form.name, form.code, dtype, part.shape, operands, form.operandDType, form.table);
    }
    const view = form.kind === "view" ? form : { base: value, strides: contiguousStrides(value.shape), offset: 0 };
    const stretched = broadcastStrides(value.shape, view.strides, root.shape);
    const found = composeWindows({ shape: root.shape, strides: stretched, offset: view.offset }, part);
    if (!found) return undefined;
    const { strides, offset } = found;
    const shape = part.shape.map((length, axis) => (strides[axis] === 0 ? 1 : length));
    return new Value(device, dtype, shape, { kind: "view", base: view.base, strides, offset }, checks);
  };
  const partOf = (value: Value): Value | undefined => {
    if (!parts.has(value)) parts.set(value, make(value));
    return parts.get(value);
  };
  return partOf(root);
}
