// A value of shape [batch, channels, …] may lie in memory with its channels last, which is how convolutions are fastest.
// Elementwise work on such values is stored in the same order, so a network never transposes between its layers.

import { stored, writeInto } from "./evaluate.js";
import { contiguousStrides, type Shape } from "./shape.js";
import { Trace } from "./trace.js";
import { allocate, Value, type View } from "./value.js";

function storedShape([batch, channels, ...rest]: Shape): Shape {
  return [batch, ...rest, channels];
}

export function stridesInLayout(shape: Shape, channelsLast: boolean): number[] {
  if (!channelsLast) return contiguousStrides(shape);
  const [batch, ...rest] = contiguousStrides(storedShape(shape));
  return [batch, 1, ...rest.slice(0, -1)];
}

/** Shows the dense elements of a stored value as `shape`. */
export function viewInLayout(base: Value, shape: Shape, channelsLast: boolean): Value {
  const strides = stridesInLayout(shape, channelsLast);
  return new Value(base.device, base.dtype, shape, { kind: "view", base, strides, offset: 0 }, base.checks);
}

function hasStrides(shape: Shape, own: readonly number[], wanted: readonly number[]): boolean {
  return shape.every((length, axis) => length === 1 || own[axis] === wanted[axis]);
}

function layoutsDiffer(shape: Shape): boolean {
  return shape.length > 2 && shape[1] > 1 && shape.slice(2).some((length) => length > 1);
}

/** Whether the value, or one of its size that it is computed from, is dense with its channels last. */
export function liesChannelsLast(value: Value): boolean {
  const { shape, size } = value;
  if (!layoutsDiffer(shape)) return false;
  const wanted = stridesInLayout(shape, true);
  return new Trace(value).steps.some(
    ({ form, size: own }) => form.kind === "view" && own === size && hasStrides(shape, form.strides, wanted),
  );
}

/** A stored value that holds exactly these elements, in this layout. A value that had to be computed keeps them. */
export function storedInLayout(value: Value, channelsLast: boolean): Value {
  if (!channelsLast || !layoutsDiffer(value.shape)) return stored(value);
  value.graph?.resolve(value);
  const { device, dtype, shape, form, checks } = value;
  const strides = stridesInLayout(shape, true);
  if (form.kind === "view" && form.base?.size === value.size && hasStrides(shape, form.strides, strides))
    return form.base;
  const base = allocate(device, dtype, storedShape(shape), checks);
  writeInto(base, { strides, offset: 0 }, value);
  if (form.kind !== "stored") value.settleAsView({ kind: "view", base, strides, offset: 0 });
  return base;
}

/** Stores a value in the layout of what it is computed from. */
export function storeAsItLies(value: Value): void {
  storedInLayout(value, liesChannelsLast(value));
}

/** A view that only reorders or broadcasts the axes of `base`, as a view of what `base` is itself a view of. */
export function viewThrough(base: Value, shape: Shape, view: View): View | undefined {
  if (base.form.kind !== "view" || view.offset !== 0) return undefined;
  const [unused, own, strides] = [contiguousStrides(base.shape), base.form.strides, shape.map(() => 0)];
  for (const [axis, length] of shape.entries()) {
    if (length === 1 || view.strides[axis] === 0) continue;
    const match = unused.findIndex((stride, at) => stride === view.strides[axis] && base.shape[at] === length);
    if (match < 0) return undefined;
    [strides[axis], unused[match]] = [own[match], NaN];
  }
  return { ...base.form, strides };
}
