// Operations that only change how stored elements are addressed.

import { quote } from "../../base/validate.js";
import { asView, keep } from "../../graph/evaluate.js";
import { isTaping, tape, tapeView } from "../../graph/tape.js";
import { Value, type View } from "../../graph/value.js";
import {
  broadcastShapes,
  broadcastStrides,
  checkAxes,
  checkAxis,
  checkShape,
  contiguousStrides,
} from "../../graph/shape.js";
import { formatShape, MAX_RANK, sameShape, sizeOf, type Shape } from "../../graph/shape.js";
import { usageOf } from "../../graph/usage.js";
import type { Part } from "../../graph/windows.js";
import { stepListener } from "../../graph/steps.js";

/** The same memory through another window. The tape does not see this. */
export function restride(value: Value, shape: Shape, change: (view: View) => Partial<View>): Value {
  if (stepListener.current) return stepListener.current.note("restride", restride, value, shape, change);
  const { device, dtype, form, checks } = value;
  if (form.kind === "constant") return new Value(device, dtype, shape, form, checks);
  const view = asView(value);
  const { strides = view.strides, offset = view.offset } = change(view);
  const result = new Value(device, dtype, shape, { kind: "view", base: view.base, strides, offset }, checks);
  result.bounds = value.bounds;
  return result;
}

/** The same elements as another value, which the tape does not connect with this one. */
export function detach(value: Value): Value {
  if (stepListener.current) return stepListener.current.note("detach", detach, value);
  if (value.form.kind !== "computed" || value.isKept) return restride(value, value.shape, () => ({}));
  return new Value(value.device, value.dtype, value.shape, value.form, value.checks);
}

/** The strides that give a window another shape, unless that would merge axes that are not evenly spaced. */
function restridden(from: Shape, strides: readonly number[], to: Shape): number[] | undefined {
  const result = contiguousStrides(to);
  if (sizeOf(from) <= 1) return result;
  let axis = to.length - 1;
  for (let old = from.length - 1; old >= 0; old--) {
    if (from[old] === 1) continue;
    const step = strides[old];
    let run = from[old];
    for (; old > 0 && (from[old - 1] === 1 || strides[old - 1] === step * run); old--) run *= from[old - 1];
    let covered = 1;
    for (; covered < run; covered *= to[axis--]) result[axis] = step * covered;
    if (covered !== run) return undefined;
  }
  return result;
}

export function reshape(value: Value, wanted: Shape): Value {
  if (stepListener.current) return stepListener.current.note("reshape", reshape, value, wanted);
  const unknown = Array.isArray(wanted) && wanted.length <= MAX_RANK ? wanted.indexOf(-1) : -1;
  const known = checkShape("reshape", unknown < 0 ? wanted : wanted.with(unknown, 1));
  const shape = unknown < 0 ? known : known.with(unknown, Math.floor(value.size / sizeOf(known)));
  if (sizeOf(shape) !== value.size) {
    throw new RangeError(
      `reshape: shape ${formatShape(value.shape)} has ${value.size} elements, which do not fit ${formatShape(unknown < 0 ? known : wanted)}.`,
    );
  }
  if (sameShape(shape, value.shape)) return value;
  const view = value.form.kind === "view" && !value.isKept ? value.form : undefined;
  const strides = view && restridden(value.shape, view.strides, shape);
  if (view && !strides) keep(value);
  const result = restride(value, shape, () => ({ strides: strides ?? contiguousStrides(shape) }));
  const part = (): Part => ({ shape, strides: contiguousStrides(shape), offset: 0 });
  return tapeView(result, value, part, (gradient) => reshape(gradient, value.shape));
}

export function transpose(value: Value, order?: readonly number[]): Value {
  const axes = order !== undefined ? checkAxes("transpose", order, value.shape) : [...value.shape.keys()].reverse();
  if (axes.length !== value.shape.length) {
    throw new RangeError(
      `transpose: ${quote(order)} must name every axis of shape ${formatShape(value.shape)}.${usageOf("transpose")}`,
    );
  }
  return permuted(value, axes);
}

function permuted(value: Value, axes: readonly number[]): Value {
  if (stepListener.current) return stepListener.current.note("transpose", permuted, value, axes);
  if (axes.every((axis, index) => axis === index)) return value;
  const permute = (items: readonly number[]): number[] => axes.map((axis) => items[axis]);
  const result = restride(value, permute(value.shape), ({ strides }) => ({ strides: permute(strides) }));
  if (!isTaping()) return result;
  const inverse = (): number[] => axes.map((_, axis) => axes.indexOf(axis));
  const part = (): Part => ({ shape: result.shape, strides: permute(contiguousStrides(value.shape)), offset: 0 });
  return tapeView(result, value, part, (gradient) => transpose(gradient, inverse()));
}

/** Negative axes count from the end. */
export function swapAxes(value: Value, a: number, b: number): Value {
  const [first, second] = [checkAxis("swapAxes", a, value.shape), checkAxis("swapAxes", b, value.shape)];
  return permuted(
    value,
    value.shape.map((_, axis) => (axis === first ? second : axis === second ? first : axis)),
  );
}

export function moveAxis(value: Value, from: number, to: number): Value {
  const rank = value.shape.length;
  return transpose(value, [...value.shape.keys()].toSpliced(from, 1).toSpliced((to + rank) % rank, 0, from));
}

/** Inserts an axis of length 1, so that it becomes axis number `axis`. */
export function expandDims(value: Value, axis: number): Value {
  return reshape(value, checkShape("expandDims", value.shape.toSpliced(axis, 0, 1)));
}

export function squeeze(value: Value, axes: readonly number[]): Value {
  const long = axes.find((axis) => value.shape[axis] !== 1);
  if (long !== undefined) {
    throw new RangeError(`squeeze: axis ${long} of shape ${formatShape(value.shape)} does not have length 1.`);
  }
  return reshape(
    value,
    value.shape.filter((_, axis) => !axes.includes(axis)),
  );
}

export function broadcastTo(value: Value, wanted: Shape, operation: string = "broadcastTo"): Value {
  if (stepListener.current) return stepListener.current.note("broadcastTo", broadcastTo, value, wanted, operation);
  const shape = checkShape(operation, wanted);
  if (sameShape(shape, value.shape)) return value;
  const stretched = broadcastShapes([value.shape, shape]);
  if (!stretched || !sameShape(stretched, shape)) {
    throw new RangeError(`${operation}: shape ${formatShape(value.shape)} does not stretch to ${formatShape(shape)}.`);
  }
  const result = restride(value, shape, ({ strides }) => ({ strides: broadcastStrides(value.shape, strides, shape) }));
  return tape(result, [value], [(gradient) => gradient]);
}

/** Repeats the whole along each axis, as NumPy's tile does. */
export function tile(value: Value, given: Shape): Value {
  const counts = checkShape("tile", given);
  const rank = Math.max(counts.length, value.shape.length);
  const [times, own] = [counts, value.shape].map((shape) => [...Array(rank - shape.length).fill(1), ...shape]);
  const spread = reshape(
    value,
    own.flatMap((length) => [1, length]),
  );
  const repeated = broadcastTo(
    spread,
    own.flatMap((length, axis) => [times[axis], length]),
    "tile",
  );
  return reshape(
    repeated,
    own.map((length, axis) => length * times[axis]),
  );
}

/** Repeats each element along an axis, as NumPy's repeat does. */
export function repeat(value: Value, count: number, axis: number): Value {
  const repeated = broadcastTo(expandDims(value, axis + 1), value.shape.toSpliced(axis + 1, 0, count), "repeat");
  return reshape(repeated, value.shape.with(axis, value.shape[axis] * count));
}
