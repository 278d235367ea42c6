import { quote } from "../../base/validate.js";
import { promote } from "../../graph/dtype.js";
import { inheritChecks } from "../../graph/checks.js";
import { checkSameDevice } from "../../graph/compute.js";
import { writeInto } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { allocate, type Value } from "../../graph/value.js";
import { checkAxis, checkShape, contiguousStrides, formatShape, sameShape, type Shape } from "../../graph/shape.js";
import { usageOf } from "../../graph/usage.js";
import { astype } from "../elementwise/apply.js";
import { along, slice } from "./slice.js";
import { expandDims } from "./views.js";

function checkParts(operation: string, parts: readonly Value[], rule: string, compared: (shape: Shape) => Shape): void {
  checkSameDevice(operation, parts);
  const { shape } = parts[0];
  const odd = parts.find(
    (part) => part.shape.length !== shape.length || !sameShape(compared(part.shape), compared(shape)),
  );
  if (odd) throw new RangeError(`${operation}: shapes ${formatShape(shape)} and ${formatShape(odd.shape)} ${rule}.`);
}

export function concat(parts: readonly Value[], given: number): Value {
  const [first] = parts;
  const axis = checkAxis("concat", given, first.shape);
  checkParts("concat", parts, `may differ only along axis ${axis}`, (shape) => shape.with(axis, 0));
  return concatenate(parts, axis)[0];
}

/** Where each part starts, and then where the last one ends. */
function startsOf(parts: readonly Value[], axis: number): number[] {
  const starts = [0];
  for (const part of parts) starts.push(starts.at(-1)! + part.shape[axis]);
  return starts;
}

const concatenate = definePrimitive<number>({
  name: "concat",
  shape: (parts, axis) => [
    {
      shape: checkShape("concat", parts[0].shape.with(axis, startsOf(parts, axis).at(-1)!)),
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
      const result = allocate(parts[0].device, dtype, shape, inheritChecks(parts));
      const [strides, starts] = [contiguousStrides(shape), startsOf(parts, axis)];
      parts.forEach((part, at) =>
        writeInto(result, { strides, offset: starts[at] * strides[axis] }, astype(part, dtype)),
      );
      return [result];
    },
  ],
});

export function stack(parts: readonly Value[], given: number): Value {
  const axis = checkAxis("stack", given, [parts.length, ...parts[0].shape]);
  checkParts("stack", parts, "must be the same", (shape) => shape);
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
