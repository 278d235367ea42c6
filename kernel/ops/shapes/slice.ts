// Reading and replacing a strided part of a value.

import { quote } from "../../base/validate.js";
import { isFloat, isInteger, promote, SPECIAL_DTYPES } from "../../graph/dtype.js";
import { inheritChecks } from "../../graph/checks.js";
import { checkSameDevice } from "../../graph/compute.js";
import { copyOf, writeInto } from "../../graph/evaluate.js";
import { tapeView } from "../../graph/tape.js";
import { constant, Value } from "../../graph/value.js";
import type { Part } from "../../graph/windows.js";
import type { Window } from "../../graph/shaders/elementwise.js";
import { contiguousStrides, formatShape, sameShape, type Shape } from "../../graph/shape.js";
import { astype, toValue, type Operand } from "../elementwise/apply.js";
import { edit, setApart, type Editor } from "./edits.js";
import { broadcastTo, reshape, restride } from "./views.js";
import { definePrimitive } from "../../graph/primitive.js";
import { stepListener } from "../../graph/steps.js";

type Bound = number | null | undefined;
/**
 * An index, which drops its axis; `[start, stop, step]`, as Python's `start:stop:step`; null for the whole axis; or
 * "..." for as many whole axes as the others leave.
 */
export type SliceSpec = Bound | "..." | readonly [start?: Bound, stop?: Bound, step?: Bound];

interface Range {
  readonly start: number;
  readonly step: number;
  /** Absent when the axis is dropped. */
  readonly length?: number;
}

function resolveRange(operation: string, spec: SliceSpec, axis: number, shape: Shape): Range {
  const length = shape[axis];
  if (typeof spec === "number" && Number.isInteger(spec)) {
    if (spec >= -length && spec < length) return { start: spec < 0 ? spec + length : spec, step: 0 };
    throw new RangeError(
      `${operation}: index ${spec} is out of range for axis ${axis} of shape ${formatShape(shape)}.`,
    );
  }
  const bounds: unknown = spec ?? [];
  if (!Array.isArray(bounds) || bounds.length > 3 || !bounds.every((bound) => Number.isInteger(bound ?? 0))) {
    const isTensor = typeof spec === "object" && "dtype" in spec!;
    throw new TypeError(
      `${operation}: give each axis an integer, [start, stop, step] or null, not ${isTensor ? "a tensor" : quote(spec)}.` +
        (isTensor ? " Use select(mask) or gather(indices)." : ""),
    );
  }
  const step: number = bounds[2] ?? 1;
  if (step === 0) throw new RangeError(`${operation}: a step cannot be 0.`);
  const [least, most] = step > 0 ? [0, length] : [-1, length - 1];
  const clamp = (bound: Bound, absent: number): number =>
    typeof bound === "number" ? Math.min(Math.max(bound < 0 ? bound + length : bound, least), most) : absent;
  const start = clamp(bounds[0], step > 0 ? least : most);
  const stop = clamp(bounds[1], step > 0 ? most : least);
  return { start, step, length: Math.max(Math.ceil((stop - start) / step), 0) };
}

interface Selection {
  readonly shape: Shape;
  within(whole: Window): Window;
}

export function resolveSpecs(operation: string, shape: Shape, given: readonly SliceSpec[]): Selection {
  const rest = given.indexOf("...");
  const specs = rest < 0 ? given : given.toSpliced(rest, 1, ...shape.slice(given.length - 1).map(() => null));
  if (specs.length > shape.length) {
    throw new RangeError(
      `${operation}: got ${specs.length} arguments, one for each axis, but the shape is ${formatShape(shape)}. ` +
        "A range is an array: slice([start, stop]).",
    );
  }
  const ranges = shape.map((_, axis) => resolveRange(operation, specs[axis], axis, shape));
  const kept = [...shape.keys()].filter((axis) => ranges[axis].length !== undefined);
  return {
    shape: kept.map((axis) => ranges[axis].length!),
    within: ({ strides, offset }) => ({
      strides: kept.map((axis) => strides[axis] * ranges[axis].step),
      offset: ranges.reduce((sum, { start }, axis) => sum + start * strides[axis], offset),
    }),
  };
}

const rowMajor = ({ shape, within }: Selection, whole: Shape): Part => ({
  shape,
  ...within({ strides: contiguousStrides(whole), offset: 0 }),
});

const isForward = (spec: SliceSpec): boolean => !Array.isArray(spec) || (spec[2] ?? 1) > 0;

export function slice(value: Value, specs: readonly SliceSpec[]): Value {
  if (stepListener.current) return stepListener.current.note("slice", slice, value, specs);
  const part = resolveSpecs("slice", value.shape, specs);
  if (sameShape(part.shape, value.shape) && specs.every(isForward)) return value;
  const result = tapeView(restride(value, part.shape, part.within), value, () => rowMajor(part, value.shape));
  return setApart(result, value);
}

/** The specs that take `spec` of one axis, and all of the others. */
export function along(axis: number, spec: SliceSpec): SliceSpec[] {
  return [...Array(axis).fill(null), spec];
}

export function flip(value: Value, axes: readonly number[]): Value {
  return slice(
    value,
    value.shape.map((_, axis) => (axes.includes(axis) ? [null, null, -1] : null)),
  );
}

/** New elements for `target`, in its dtype. An integer is never silently cut down to fit. */
export function replacementFor(operation: string, target: Value, given: Operand): Value {
  const { dtype } = target;
  const fits =
    given instanceof Value
      ? (isFloat(dtype) && given.dtype !== "complex64") ||
        ((dtype === "complex64" || !isFloat(given.dtype)) && promote(operation, dtype, given.dtype) === dtype)
      : !isInteger(dtype) || Number.isInteger(Number(given));
  if (!fits) {
    const what = given instanceof Value ? given.dtype : given;
    throw new TypeError(`${operation}: ${dtype} cannot hold ${what}. Convert one with astype().`);
  }
  const value = toValue(operation, given, dtype, target);
  checkSameDevice(operation, [target, value]);
  return astype(value, dtype);
}

/** A window on the row-major elements of `whole`. */
export function partOf(whole: Value, part: Part): Value {
  const flat = reshape(whole, [whole.size]);
  const result = restride(flat, part.shape, ({ strides: [step], offset }) => ({
    strides: part.strides.map((stride) => stride * step),
    offset: offset + part.offset * step,
  }));
  return setApart(
    tapeView(result, flat, () => part),
    whole,
  );
}

const updateSlice = definePrimitive<Part>({
  name: "sliceUpdate",
  alsoTakes: SPECIAL_DTYPES,
  shape: ([value]) => [value],
  gradient([given], { params: part, wanted }) {
    const gradient = given!;
    // The part first, so that nothing needs this version of the whole after its update.
    const ofUpdate = wanted[1] ? partOf(gradient, part) : undefined;
    const zeros = constant(gradient.device, gradient.dtype, part.shape, 0);
    return [wanted[0] ? replacePart(gradient, part, zeros) : undefined, ofUpdate];
  },
  fuses: true,
  implementations: [
    ([value, update], part) => {
      const target = copyOf(value, inheritChecks([value, update]));
      writeInto(target, part, update);
      return [target];
    },
  ],
});

const PARTS: Editor<Part> = {
  copy: (value, update, part) => updateSlice([value, update], part)[0],
  read: partOf,
  window: (part) => part,
  write: (target, update, part) => writeInto(target, part, update),
};

/** `part` is among the row-major elements, and `update` has its shape and the value's dtype. */
export function replacePart(value: Value, part: Part, update: Value): Value {
  return edit(PARTS, value, update, part);
}

/** A copy with one part replaced. `given` is broadcast to the part. */
export function sliceUpdate(value: Value, specs: readonly SliceSpec[], given: Operand): Value {
  if (stepListener.current) return stepListener.current.note("replaceSlice", sliceUpdate, value, specs, given);
  const part = rowMajor(resolveSpecs("sliceUpdate", value.shape, specs), value.shape);
  const update = broadcastTo(replacementFor("sliceUpdate", value, given), part.shape, "sliceUpdate");
  return replacePart(value, part, update);
}
