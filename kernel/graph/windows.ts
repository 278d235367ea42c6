// Strided windows on the elements of a value, and on elementwise work that has not run.

import { computedValue } from "./compute.js";
import { stored } from "./evaluate.js";
import type { Window } from "./shaders/elementwise.js";
import { planWalk } from "./shaders/walk.js";
import { broadcastStrides, contiguousStrides, sizeOf, type Shape } from "./shape.js";
import { Value } from "./value.js";

export interface Part extends Window {
  readonly shape: Shape;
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
