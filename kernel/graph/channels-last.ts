// Elementwise work on values whose channels lie last is stored in the same order, so a network never transposes between
// its layers.

import { keep, stored, storeWith } from "./evaluate.js";
import { hasStrides, layoutsDiffer, liesChannelsLast, storedShape, stridesInLayout } from "./memory-order.js";
import { styleOf } from "./shaders/style.js";
import { contiguousStrides, type Shape } from "./shape.js";
import { Value, type View } from "./value.js";

/** Shows the dense elements of a stored value as `shape`. */
export function viewInLayout(base: Value, shape: Shape, channelsLast: boolean): Value {
  const strides = stridesInLayout(shape, channelsLast);
  return new Value(base.device, base.dtype, shape, { kind: "view", base, strides, offset: 0 }, base.checks);
}

/** A stored value that holds exactly these elements, in this layout. A value that had to be computed keeps them. */
export function storedInLayout(value: Value, channelsLast: boolean): Value {
  if (!channelsLast || !layoutsDiffer(value.shape)) return stored(value);
  value.graph?.resolve(value);
  const { shape, form } = value;
  const strides = stridesInLayout(shape, true);
  if (form.kind === "view" && form.base?.size === value.size && hasStrides(shape, form.strides, strides))
    return form.base;
  return storeWith(value, strides, storedShape(shape));
}

/** Stores a value in the layout of what it is computed from. */
export function storeAsItLies(value: Value): void {
  storedInLayout(value, liesChannelsLast(value));
}

/** Whether a CPU should leave the value's channels last. Other devices lose little by a transposition. */
export function staysChannelsLast(value: Value): boolean {
  return styleOf(value.device) === "serial" && !value.graph && liesChannelsLast(value);
}

/** `keep` for a computed value, which would put its channels first. So would a view of it. */
export function keepAsItLies(value: Value): Value {
  if (value.form.kind !== "computed") return value;
  if (!staysChannelsLast(value)) return keep(value);
  storedInLayout(value, true);
  return value;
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
