// Reading and writing with an index for each element. The indices are in range: see indices.ts.

import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { SPECIAL_DTYPES, wideFor } from "../../graph/dtype.js";
import { definePrimitive } from "../../graph/primitive.js";
import {
  broadcastShapes,
  checkShape,
  contiguousStrides,
  formatShape,
  sameShape,
  sizeOf,
  type Shape,
} from "../../graph/shape.js";
import { constant, positions, type Value } from "../../graph/value.js";
import { stepListener } from "../../graph/steps.js";
import { astype, where, type Operand } from "../elementwise/apply.js";
import { eq } from "../elementwise/elementwise.js";
import { isSmallPart } from "../shapes/edits.js";
import { replacementFor } from "../shapes/slice.js";
import { broadcastTo, reshape } from "../shapes/views.js";
import { addressOf, lookedUp, lookUp, scatter, type Scattering } from "./gather.js";
import { isCrowded, scatterCopy, type Combination } from "./scatter-shader.js";

const ADDRESS = defineCode(addressOf);

function shapeAlong(operation: string, value: Value, indices: Value, axis: number): Shape {
  const sameRank = indices.shape.length === value.shape.length;
  const shape = sameRank && broadcastShapes([value.shape.with(axis, 1), indices.shape]);
  if (shape) return checkShape(operation, shape);
  throw new RangeError(
    `${operation}: shapes ${formatShape(value.shape)} and ${formatShape(indices.shape)} must have as many axes, ` +
      `and broadcast along all but axis ${axis}.`,
  );
}

const unlessSingle = (value: Value) => (strides: number[]) =>
  strides.map((stride, axis) => (value.shape[axis] === 1 ? 0 : stride));

/** NumPy's take_along_axis, which is PyTorch's gather. The gradient is quicker if the indices along the axis are "distinct". */
export function takeAlongAxis(value: Value, indices: Value, axis: number, kind?: "distinct"): Value {
  if (stepListener.current)
    return stepListener.current.note("takeAlongAxis", takeAlongAxis, value, indices, axis, kind);
  const shape = shapeAlong("takeAlongAxis", value, indices, axis);
  const forward = (): Value => lookUp(value, indices, axis, shape, unlessSingle(value));
  return lookedUp(value, indices, forward, (gradient, earlier) =>
    earlier
      ? putAlongAxis(earlier, indices, gradient, axis, "add")
      : putAlongAxis(
          constant(value.device, kind ? gradient.dtype : wideFor(value.dtype), value.shape, 0),
          indices,
          gradient,
          axis,
          kind ?? "add",
        ),
  );
}

/** The inverse of `takeAlongAxis`. */
export function putAlongAxis(value: Value, indices: Value, given: Operand, axis: number, how: Combination): Value {
  const shape = shapeAlong("putAlongAxis", value, indices, axis);
  const isWhole = sameShape(shape.with(axis, 1), value.shape.with(axis, 1)) && !isSmallPart(sizeOf(shape), value);
  if (isWhole && !isCrowded(value, axis, shape[axis], how)) {
    const updates = broadcastTo(replacementFor("putAlongAxis", value, given), shape, "putAlongAxis");
    return putElements([value, updates, broadcastTo(indices, shape)], { axis, how })[0];
  }
  const strides = contiguousStrides(value.shape);
  const starts = positions(value.device, shape, unlessSingle(value)(strides.with(axis, 0)));
  const operands = [starts, indices, constant(value.device, starts.dtype, [], strides[axis])];
  const addresses = compute("putAlongAxis", ADDRESS, "uint32", operands, starts.dtype);
  const flat = reshape(value, [sizeOf(value.shape)]);
  return reshape(scatter(flat, addresses, given, 0, how, "putAlongAxis"), value.shape);
}

/** The updates and the indices have the value's shape, but for the axis. */
const putElements = definePrimitive<Scattering>({
  name: "putAlongAxis",
  alsoTakes: SPECIAL_DTYPES,
  shape: ([value]) => [value],
  gradient([given], { inputs: [value, , indices], params: { axis, how }, wanted }) {
    const gradient = given!;
    const ofUpdates = (): Value => {
      const taken = takeAlongAxis(gradient, indices, axis);
      if (how !== "replace") return taken;
      // An update that a later one replaced had no effect.
      const order = astype(positions(value.device, indices.shape, indices.shape.map(() => 0).with(axis, 1)), "uint32");
      const last = putAlongAxis(constant(value.device, "uint32", value.shape, 0), indices, order, axis, how);
      return where(eq(takeAlongAxis(last, indices, axis), order), taken, 0);
    };
    const ofValue = (): Value => (how === "add" ? gradient : putAlongAxis(gradient, indices, 0, axis, how));
    return [wanted[0] ? ofValue() : undefined, wanted[1] ? ofUpdates() : undefined];
  },
  implementations: [
    ([value, updates, indices], { axis, how }) => [
      scatterCopy(value, { indices, updates, axis, how, isPerElement: true }),
    ],
  ],
});
