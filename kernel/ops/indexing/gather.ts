// Reading and writing by index. The indices are in range: see indices.ts.

import { DTYPES, SPECIAL_DTYPES, wideFor } from "../../graph/dtype.js";
import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { asTable } from "../../graph/evaluate.js";
import { differentiable } from "../../graph/tape.js";
import { bounded, constant, positions, type Value } from "../../graph/value.js";
import { scatterRows, type Combination } from "./scatter-shader.js";
import { broadcastShapes, checkShape, contiguousStrides, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { astype, where, type Operand } from "../elementwise/apply.js";
import { eq } from "../elementwise/elementwise.js";
import { replacementFor } from "../shapes/slice.js";
import { broadcastTo, reshape } from "../shapes/views.js";
import { definePrimitive } from "../../graph/primitive.js";
import { styleOf } from "../../graph/shaders/style.js";
import { sumRows } from "./sum-rows.js";

const addressOf = ([start, index, stride]: string[]): string => `${start} + ${index} * ${stride}`;
const ADDRESS = defineCode(addressOf);
const LOOK_UP = defineCode((names, dtype) => `${DTYPES[dtype].computed}(${names[3]}[${addressOf(names)}])`);

/** Lazy, like any elementwise operation. `spread` lays the value's strides over `shape`, with 0 for `axis`. */
function lookUp(value: Value, indices: Value, axis: number, shape: Shape, spread: (of: number[]) => number[]): Value {
  const { base, strides, offset } = asTable(value);
  const starts = positions(value.device, shape, spread(strides.with(axis, 0)), offset);
  const stride = constant(value.device, starts.dtype, [], strides[axis]);
  return bounded(compute("gather", LOOK_UP, value.dtype, [starts, indices, stride], starts.dtype, base), value.bounds);
}

function zerosLike(value: Value): Value {
  return constant(value.device, wideFor(value.dtype), value.shape, 0);
}

/** NumPy's take: the axis is replaced by the axes of `indices`. */
export function gather(value: Value, indices: Value, axis: number): Value {
  const shape = checkShape("gather", value.shape.toSpliced(axis, 1, ...indices.shape));
  const forward = (): Value => {
    const aligned = reshape(indices, [...indices.shape, ...value.shape.slice(axis + 1).map(() => 1)]);
    return lookUp(value, aligned, axis, shape, (strides) => strides.toSpliced(axis, 1, ...indices.shape.map(() => 0)));
  };
  return differentiable([value, indices], forward, [
    (gradient) => gatherGradient([gradient, indices], { shape: value.shape, axis })[0],
  ]);
}

/** A much longer table is mostly zeros, which are quicker cleared than searched for. */
const MOST_ROWS_PER_INDEX = 16;

const gatherGradient = definePrimitive<{ readonly shape: Shape; readonly axis: number }>({
  name: "gather gradient",
  alsoTakes: SPECIAL_DTYPES,
  shape: ([updates], { shape }) => [{ dtype: wideFor(updates.dtype), shape }],
  gradient: ([gradient], { inputs: [, indices], params: { axis } }) => [gather(gradient!, indices, axis)],
  implementations: [
    ([updates, indices], { shape, axis }, [{ dtype }]) => {
      const suits = styleOf(updates.device) === "cooperative" && shape[axis] <= MOST_ROWS_PER_INDEX * indices.size;
      return suits && dtype === "float32" && updates.size > 0 ? [sumRows(shape, indices, updates, axis)] : undefined;
    },
    ([updates, indices], { shape, axis }, [{ dtype }]) => [
      scatterRows(constant(updates.device, dtype, shape, 0), indices, updates, axis, "add"),
    ],
  ],
});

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

/** NumPy's take_along_axis, which is PyTorch's gather. */
export function takeAlongAxis(value: Value, indices: Value, axis: number): Value {
  const shape = shapeAlong("takeAlongAxis", value, indices, axis);
  return differentiable([value, indices], () => lookUp(value, indices, axis, shape, unlessSingle(value)), [
    (gradient) => putAlongAxis(zerosLike(value), indices, gradient, axis, "add"),
  ]);
}

/** The inverse of `gather`. Where an index repeats, "replace" keeps the last update, and "add" adds them in order. */
export function scatter(
  value: Value,
  indices: Value,
  given: Operand,
  axis: number,
  how: Combination,
  operation = "scatter",
): Value {
  const shape = checkShape(operation, value.shape.toSpliced(axis, 1, ...indices.shape));
  const updates = broadcastTo(replacementFor(operation, value, given), shape, operation);
  return scatterPrimitive([value, updates, indices], { axis, how })[0];
}

const scatterPrimitive = definePrimitive<{ readonly axis: number; readonly how: Combination }>({
  name: "scatter",
  alsoTakes: SPECIAL_DTYPES,
  shape: ([value]) => [value],
  gradient([given], { inputs: [value, , indices], params: { axis, how }, wanted }) {
    const gradient = given!;
    const ofUpdates = (): Value => {
      const taken = gather(gradient, indices, axis);
      if (how === "add") return taken;
      // An update that a later one replaced had no effect.
      const order = astype(positions(value.device, indices.shape, contiguousStrides(indices.shape)), "uint32");
      const last = scatter(constant(value.device, "uint32", [value.shape[axis]], 0), indices, order, 0, how);
      const survived = eq(gather(last, indices, 0), order);
      return where(reshape(survived, [...indices.shape, ...value.shape.slice(axis + 1).map(() => 1)]), taken, 0);
    };
    const ofValue = (): Value => (how === "add" ? gradient : scatter(gradient, indices, 0, axis, how));
    return [wanted[0] ? ofValue() : undefined, wanted[1] ? ofUpdates() : undefined];
  },
  implementations: [([value, updates, indices], { axis, how }) => [scatterRows(value, indices, updates, axis, how)]],
});

/** The inverse of `takeAlongAxis`. */
export function putAlongAxis(value: Value, indices: Value, given: Operand, axis: number, how: Combination): Value {
  const shape = shapeAlong("putAlongAxis", value, indices, axis);
  const strides = contiguousStrides(value.shape);
  const starts = positions(value.device, shape, unlessSingle(value)(strides.with(axis, 0)));
  const operands = [starts, indices, constant(value.device, starts.dtype, [], strides[axis])];
  const addresses = compute("putAlongAxis", ADDRESS, "uint32", operands, starts.dtype);
  const flat = reshape(value, [sizeOf(value.shape)]);
  return reshape(scatter(flat, addresses, given, 0, how, "putAlongAxis"), value.shape);
}
