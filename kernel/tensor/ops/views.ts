// Operations that only change how stored elements are addressed.

import { quote } from "../arguments.js";
import { asView, evaluate, isContiguous } from "../graph/evaluate.js";
import { Value, type View } from "../graph/value.js";
import { broadcastShapes, broadcastStrides, checkAxes, checkShape, contiguousStrides } from "../shape.js";
import { formatShape, sameShape, sizeOf, type Shape } from "../shape.js";

type Bound = number | null | undefined;
/** An index, which drops its axis; `[start, stop, step]`, as Python's `start:stop:step`; or null for the whole axis. */
export type SliceSpec = Bound | readonly [start?: Bound, stop?: Bound, step?: Bound];

function restride(value: Value, shape: Shape, change: (view: View) => Partial<View>): Value {
  const { device, dtype, form, checks } = value;
  if (form.kind === "constant") return new Value(device, dtype, shape, form, checks);
  const view = asView(value);
  return new Value(device, dtype, shape, { ...view, ...change(view) }, checks);
}

export function reshape(value: Value, wanted: Shape): Value {
  const unknown = Array.isArray(wanted) ? wanted.indexOf(-1) : -1;
  const known = checkShape("reshape", unknown < 0 ? wanted : wanted.with(unknown, 1));
  const shape = unknown < 0 ? known : known.with(unknown, Math.floor(value.size / sizeOf(known)));
  if (sizeOf(shape) !== value.size) {
    throw new RangeError(
      `reshape: shape ${formatShape(value.shape)} has ${value.size} elements, which do not fit ${formatShape(wanted)}.`,
    );
  }
  if (sameShape(shape, value.shape)) return value;
  if (value.form.kind === "view" && !isContiguous(value.shape, value.form.strides)) evaluate(value);
  return restride(value, shape, () => ({ strides: contiguousStrides(shape) }));
}

export function transpose(value: Value, order?: readonly number[]): Value {
  const axes = order ? checkAxes("transpose", order, value.shape) : [...value.shape.keys()].reverse();
  if (axes.length !== value.shape.length) {
    throw new RangeError(`transpose: ${quote(order)} must name every axis of shape ${formatShape(value.shape)}.`);
  }
  if (axes.every((axis, index) => axis === index)) return value;
  const permute = (items: readonly number[]): number[] => axes.map((axis) => items[axis]);
  return restride(value, permute(value.shape), ({ strides }) => ({ strides: permute(strides) }));
}

export function swapAxes(value: Value, a: number, b: number): Value {
  return transpose(value, [...value.shape.keys()].with(a, b).with(b, a));
}

/** Inserts an axis of length 1, so that it becomes axis number `axis`. */
export function expandDims(value: Value, axis: number): Value {
  const shape = checkShape("expandDims", value.shape.toSpliced(axis, 0, 1));
  return restride(value, shape, ({ strides }) => ({ strides: strides.toSpliced(axis, 0, 0) }));
}

export function broadcastTo(value: Value, wanted: Shape): Value {
  const shape = checkShape("broadcastTo", wanted);
  const stretched = broadcastShapes([value.shape, shape]);
  if (!stretched || !sameShape(stretched, shape)) {
    throw new RangeError(`broadcastTo: shape ${formatShape(value.shape)} does not stretch to ${formatShape(shape)}.`);
  }
  return restride(value, shape, ({ strides }) => ({ strides: broadcastStrides(value.shape, strides, shape) }));
}

interface Range {
  readonly start: number;
  readonly step: number;
  /** Absent when the axis is dropped. */
  readonly length?: number;
}

function resolveRange(spec: SliceSpec, axis: number, shape: Shape): Range {
  const length = shape[axis];
  if (typeof spec === "number" && Number.isInteger(spec)) {
    if (spec >= -length && spec < length) return { start: spec < 0 ? spec + length : spec, step: 0 };
    throw new RangeError(`slice: index ${spec} is out of range for axis ${axis} of shape ${formatShape(shape)}.`);
  }
  const bounds: unknown = spec ?? [];
  if (!Array.isArray(bounds) || bounds.length > 3 || !bounds.every((bound) => Number.isInteger(bound ?? 0))) {
    throw new TypeError(`slice: give each axis an integer, [start, stop, step] or null, not ${quote(spec)}.`);
  }
  const step: number = bounds[2] ?? 1;
  if (step === 0) throw new RangeError("slice: a step cannot be 0.");
  const [least, most] = step > 0 ? [0, length] : [-1, length - 1];
  const clamp = (bound: Bound, absent: number): number =>
    typeof bound === "number" ? Math.min(Math.max(bound < 0 ? bound + length : bound, least), most) : absent;
  const start = clamp(bounds[0], step > 0 ? least : most);
  const stop = clamp(bounds[1], step > 0 ? most : least);
  return { start, step, length: Math.max(Math.ceil((stop - start) / step), 0) };
}

export function slice(value: Value, specs: readonly SliceSpec[]): Value {
  if (specs.length > value.shape.length) {
    throw new RangeError(
      `slice: got ${specs.length} arguments, one for each axis, but the shape is ${formatShape(value.shape)}. ` +
        "A range is an array: slice([start, stop]).",
    );
  }
  const ranges = value.shape.map((_, axis) => resolveRange(specs[axis], axis, value.shape));
  const shape = ranges.flatMap(({ length }) => length ?? []);
  return restride(value, shape, ({ strides, offset }) => ({
    strides: ranges.flatMap(({ length, step }, axis) => (length === undefined ? [] : strides[axis] * step)),
    offset: ranges.reduce((sum, { start }, axis) => sum + start * strides[axis], offset),
  }));
}
