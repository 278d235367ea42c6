// A value of shape [batch, channels, …] may lie in memory with its channels last, which is how convolutions are fastest.

import { contiguousStrides, sameShape, type Shape } from "./shape.js";
import { inputsOf, type Value } from "./value.js";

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

/** Less work than this is not worth a look at its layout. */
const FEWEST_TO_KEEP_ORDER = 2 ** 11;

/** Dense strides in the order that all the arrays of a computed value's size lie in, unless that is row-major. */
export function stridesAsItLies(value: Value): number[] | undefined {
  const { shape, size } = value;
  const isStored = (operand: Value): boolean => operand.form.kind === "stored" && operand.size === size;
  if (size < FEWEST_TO_KEEP_ORDER || shape.length < 2 || inputsOf(value.form).some(isStored)) return undefined;
  const reached = new Set([value]);
  let order: number[] | undefined;
  for (const { form, shape: own } of reached) {
    if (form.kind === "stored" || own.length !== shape.length || (form.kind === "computed" && form.table))
      return undefined;
    if (form.kind === "computed") for (const operand of form.operands) if (operand.size === size) reached.add(operand);
    if (form.kind !== "view" || !form.base || form.base.size < size) continue;
    const found = [...shape.keys()].sort((a, b) => Math.abs(form.strides[b]) - Math.abs(form.strides[a]));
    if (order && !sameShape(order, found)) return undefined;
    order = found;
  }
  if (!order) return undefined;
  const dense = contiguousStrides(order.map((axis) => shape[axis]));
  const strides = shape.map((_, axis) => dense[order.indexOf(axis)]);
  return hasStrides(shape, strides, contiguousStrides(shape)) ? undefined : strides;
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
