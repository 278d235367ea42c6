import { promote } from "../dtype.js";
import { inheritChecks } from "../graph/checks.js";
import { checkSameDevice } from "../graph/compute.js";
import { writeInto } from "../graph/evaluate.js";
import { allocate, type Value } from "../graph/value.js";
import { checkAxis, checkShape, contiguousStrides, formatShape, sameShape, type Shape } from "../shape.js";
import { astype } from "./elementwise.js";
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
  const length = parts.reduce((sum, part) => sum + part.shape[axis], 0);
  const shape = checkShape("concat", first.shape.with(axis, length));
  const dtype = parts.reduce((common, part) => promote("concat", common, part.dtype), first.dtype);

  const [result, buffer] = allocate(first.device, dtype, shape, inheritChecks(parts));
  const strides = contiguousStrides(shape);
  let offset = 0;
  for (const part of parts) {
    writeInto(astype(part, dtype), buffer, strides, offset);
    offset += part.shape[axis] * strides[axis];
  }
  return result;
}

export function stack(parts: readonly Value[], given: number): Value {
  const axis = checkAxis("stack", given, [parts.length, ...parts[0].shape]);
  checkParts("stack", parts, "must be the same", (shape) => shape);
  const widened = parts.map((part) => expandDims(part, axis));
  return concat(widened, axis);
}
