// A value of shape [batch, channels, …] may lie in memory with its channels last, which is how convolutions are fastest.

import { contiguousStrides, type Shape } from "./shape.js";
import type { Value } from "./value.js";

export function storedShape([batch, channels, ...rest]: Shape): Shape {
  return [batch, ...rest, channels];
}

export function stridesInLayout(shape: Shape, channelsLast: boolean): number[] {
  if (!channelsLast) return contiguousStrides(shape);
  const [batch, ...rest] = contiguousStrides(storedShape(shape));
  return [batch, 1, ...rest.slice(0, -1)];
}

export function hasStrides(shape: Shape, own: readonly number[], wanted: readonly number[]): boolean {
  return shape.every((length, axis) => length === 1 || own[axis] === wanted[axis]);
}

export function layoutsDiffer(shape: Shape): boolean {
  return shape.length > 2 && shape[1] > 1 && shape.slice(2).some((length) => length > 1);
}

/** Whether the value, or one of its size that it is computed from, is dense with its channels last. */
export function liesChannelsLast(value: Value): boolean {
  const { shape, size } = value;
  if (!layoutsDiffer(shape)) return false;
  const [wanted, reached] = [stridesInLayout(shape, true), new Set([value])];
  for (const { form } of reached) {
    if (form.kind === "view" && hasStrides(shape, form.strides, wanted)) return true;
    if (form.kind === "computed") for (const operand of form.operands) if (operand.size === size) reached.add(operand);
  }
  return false;
}
