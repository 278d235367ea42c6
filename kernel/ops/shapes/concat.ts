import { quote } from "../../base/validate.js";
import { promote, SPECIAL_DTYPES } from "../../graph/dtype.js";
import { staysChannelsLast, viewInLayout } from "../../graph/channels-last.js";
import { inheritChecks } from "../../graph/checks.js";
import { checkSameDevice } from "../../graph/compute.js";
import { fill, evaluate, runsOnce, wholeBase, writeInto } from "../../graph/evaluate.js";
import { storedShape, stridesInLayout } from "../../graph/memory-order.js";
import { definePrimitive } from "../../graph/primitive.js";
import { allocate, type Value } from "../../graph/value.js";
import { checkAxis, checkShape, contiguousStrides, formatShape, type Shape } from "../../graph/shape.js";
import { usageOf } from "../../graph/usage.js";
import { astype } from "../elementwise/apply.js";
import { isSmallPart, noteEdit } from "./edits.js";
import { along, slice } from "./slice.js";
import { expandDims } from "./views.js";

/** Their shapes may differ along `free`. */
function checkParts(operation: string, parts: readonly Value[], free?: number): void {
  checkSameDevice(operation, parts);
  const { shape } = parts[0];
  for (const { shape: other } of parts) {
    if (other.length === shape.length && other.every((length, axis) => axis === free || length === shape[axis]))
      continue;
    const rule = free === undefined ? "must be the same" : `may differ only along axis ${free}`;
    throw new RangeError(`${operation}: shapes ${formatShape(shape)} and ${formatShape(other)} ${rule}.`);
  }
}

/** Checks that the parts fit together. */
export function joinedShape(parts: readonly Value[], given: number): { axis: number; shape: Shape } {
  const axis = checkAxis("concat", given, parts[0].shape);
  checkParts("concat", parts, axis);
  return { axis, shape: shapeOf(parts, axis) };
}

export function concat(parts: readonly Value[], given: number): Value {
  const axis = checkAxis("concat", given, parts[0].shape);
  checkParts("concat", parts, axis);
  const [joined] = concatenate(parts, axis);
  return runsOnce() ? joined : noteEdit(joined, parts[0], joined.size - parts[0].size);
}

function shapeOf(parts: readonly Value[], axis: number): Shape {
  const length = parts.reduce((sum, { shape }) => sum + shape[axis], 0);
  return checkShape("concat", parts[0].shape.with(axis, length));
}

/** Where each part starts, and then where the last one ends. */
function startsOf(parts: readonly Value[], axis: number): number[] {
  const starts = [0];
  for (const part of parts) starts.push(starts.at(-1)! + part.shape[axis]);
  return starts;
}

const concatenate = definePrimitive<number>({
  name: "concat",
  alsoTakes: SPECIAL_DTYPES,
  shape: (parts, axis) => [
    {
      shape: shapeOf(parts, axis),
      dtype: parts.reduce((common, part) => promote("concat", common, part.dtype), parts[0].dtype),
    },
  ],
  gradient([gradient], { inputs, params: axis, wanted }) {
    const starts = startsOf(inputs, axis);
    return wanted.map((wants, at) => (wants ? slice(gradient!, along(axis, [starts[at], starts[at + 1]])) : undefined));
  },
  fuses: true,
  implementations: [
    (parts, axis, [{ dtype, shape }]) => {
      if (axis !== 1 || shape.length < 4 || !parts.some(staysChannelsLast)) return undefined;
      const result = allocate(parts[0].device, dtype, storedShape(shape), inheritChecks(parts));
      const [strides, starts] = [stridesInLayout(shape, true), startsOf(parts, axis)];
      parts.forEach((part, at) => writeInto(result, { strides, offset: starts[at] }, astype(part, dtype)));
      return [viewInLayout(result, shape, true)];
    },
    (parts, axis, [{ dtype, shape }]) => {
      const result = allocate(parts[0].device, dtype, shape, inheritChecks(parts));
      const [strides, starts] = [contiguousStrides(shape), startsOf(parts, axis)];
      const [first] = parts;
      // A plan can drop a plain copy of the first part, so that growing in a loop costs only what is added.
      const isPrefix = first.dtype === dtype && first.size === starts[1] * strides[axis] && wholeBase(first);
      const grows = isPrefix && isSmallPart(result.size - first.size, first);
      if (grows) fill(evaluate(result), first);
      parts.forEach((part, at) => {
        if (at > 0 || !grows) writeInto(result, { strides, offset: starts[at] * strides[axis] }, astype(part, dtype));
      });
      return [result];
    },
  ],
});

export function stack(parts: readonly Value[], given: number): Value {
  const axis = checkAxis("stack", given, [parts.length, ...parts[0].shape]);
  checkParts("stack", parts);
  const widened = parts.map((part) => expandDims(part, axis));
  return concat(widened, axis);
}

/** Each part is an object on JavaScript's heap. */
export const MAX_PARTS = 1_000_000;

/** NumPy's split: into so many equal parts, or at these indices. */
export function split(value: Value, parts: number | readonly number[], axis: number): Value[] {
  const length = value.shape[axis];
  const equal = typeof parts === "number";
  if ((equal ? parts : parts?.length + 1) > MAX_PARTS) {
    throw new RangeError("split: that is past the limit of a million parts. Take each with slice() as you need it.");
  }
  const isValid = equal
    ? Number.isInteger(parts) && parts > 0 && length % parts === 0
    : Array.isArray(parts) && [...parts].every(Number.isInteger);
  if (!isValid) {
    const problem = equal ? `has no ${parts} equal parts` : `cannot be cut at ${quote(parts)}`;
    throw new RangeError(`split: axis ${axis} of shape ${formatShape(value.shape)} ${problem}.${usageOf("split")}`);
  }
  const cuts = equal ? Array.from({ length: parts - 1 }, (_, cut) => ((cut + 1) * length) / parts) : parts;
  return [0, ...cuts].map((start, index) => slice(value, along(axis, [start, cuts[index]])));
}
