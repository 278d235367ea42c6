import { DTYPES, floatFor, integerRange, isFloat, type DType } from "../dtype.js";
import { compute, noteUse } from "../graph/compute.js";
import { constant, positions, type Value } from "../graph/value.js";
import { reduceChunks, type Reducer } from "../shaders/reduce.js";
import { contiguousStrides, formatShape, sizeOf, type Shape } from "../shape.js";
import { apply, astype, OPERATIONS } from "./elementwise.js";
import { reshape } from "./views.js";

/** `axes` are distinct and not negative. */
export type Reduction = (value: Value, axes: readonly number[], keepDims: boolean) => Value;

function reducedShape(shape: Shape, axes: readonly number[], keepDims: boolean): Shape {
  return shape.flatMap((length, axis) => (axes.includes(axis) ? (keepDims ? 1 : []) : length));
}

function countOf({ shape }: Value, axes: readonly number[]): number {
  return sizeOf(axes.map((axis) => shape[axis]));
}

function fold(value: Value, axes: readonly number[], keepDims: boolean, reducer: Reducer): Value {
  const shape = reducedShape(value.shape, axes, keepDims);
  if (value.size === 0) return constant(value.device, reducer.dtype, shape, reducer.identity);
  noteUse(value);
  const ascending = axes.toSorted((a, b) => a - b);
  let partials = reduceChunks(value, ascending, reducer);
  while (partials.shape[0] > 1) partials = reduceChunks(partials, [0], reducer);
  return reshape(partials, shape);
}

function adding(dtype: DType): Reducer {
  return { dtype, identity: 0, combine: OPERATIONS.add.msl };
}

/** Halves add up in float32, and integers in 64 bits. */
function totalDType(dtype: DType): DType {
  if (isFloat(dtype)) return "float32";
  return dtype === "uint64" ? dtype : "int64";
}

function narrowed(result: Value, original: DType): Value {
  return isFloat(original) ? astype(result, original) : result;
}

function extreme(which: "maximum" | "minimum", dtype: DType): Reducer {
  const [least, most] = isFloat(dtype) ? [-Infinity, Infinity] : integerRange(dtype);
  const identity = which === "maximum" ? least : most;
  return {
    dtype: isFloat(dtype) ? "float32" : dtype,
    identity: DTYPES[dtype].bytes === 8 ? identity : Number(identity),
    combine: OPERATIONS[which].msl,
  };
}

function checkNotEmpty(operation: string, value: Value, axes: readonly number[]): void {
  if (countOf(value, axes) === 0) {
    throw new RangeError(`${operation}: there is nothing to choose from in shape ${formatShape(value.shape)}.`);
  }
}

function extremeReduction(operation: string, which: "maximum" | "minimum"): Reduction {
  return (value, axes, keepDims) => {
    checkNotEmpty(operation, value, axes);
    return narrowed(fold(value, axes, keepDims, extreme(which, value.dtype)), value.dtype);
  };
}

/** The first position that holds the extreme, counted row-major over `axes`. NaN wins, as in NumPy. */
function positionReduction(operation: string, which: "maximum" | "minimum"): Reduction {
  return (value, axes, keepDims) => {
    checkNotEmpty(operation, value, axes);
    const best = fold(value, axes, true, extreme(which, value.dtype));
    const counted = value.shape.map((length, axis) => (axes.includes(axis) ? length : 1));
    const dtype = sizeOf(counted) < 2 ** 31 ? "int32" : "int64";
    const type = DTYPES[dtype].computed;
    const candidates = compute(
      operation,
      dtype,
      [value, best, positions(value.device, counted, contiguousStrides(counted))],
      ([x, wanted, at]) => `${x} == ${wanted} || ${x} != ${x} ? ${type}(${at}) : ${type}(${integerRange(dtype)[1]})`,
    );
    return fold(candidates, axes, keepDims, extreme("minimum", dtype));
  };
}

function average(value: Value, axes: readonly number[], keepDims: boolean): Value {
  const dtype = DTYPES[value.dtype].bytes === 8 ? "float32" : totalDType(value.dtype);
  return apply("div", astype(fold(value, axes, keepDims, adding(dtype)), "float32"), countOf(value, axes));
}

function variance(value: Value, axes: readonly number[], keepDims: boolean): Value {
  return average(apply("square", apply("sub", value, average(value, axes, true))), axes, keepDims);
}

export const REDUCTIONS = {
  sum: (value, axes, keepDims) => narrowed(fold(value, axes, keepDims, adding(totalDType(value.dtype))), value.dtype),
  prod: (value, axes, keepDims) => {
    const reducer = { dtype: totalDType(value.dtype), identity: 1, combine: OPERATIONS.mul.msl };
    return narrowed(fold(value, axes, keepDims, reducer), value.dtype);
  },
  mean: (value, axes, keepDims) => astype(average(value, axes, keepDims), floatFor(value.dtype)),
  var: (value, axes, keepDims) => astype(variance(value, axes, keepDims), floatFor(value.dtype)),
  std: (value, axes, keepDims) => astype(apply("sqrt", variance(value, axes, keepDims)), floatFor(value.dtype)),
  max: extremeReduction("max", "maximum"),
  min: extremeReduction("min", "minimum"),
  argmax: positionReduction("argmax", "maximum"),
  argmin: positionReduction("argmin", "minimum"),
  any: (value, axes, keepDims) => fold(astype(value, "bool"), axes, keepDims, extreme("maximum", "bool")),
  all: (value, axes, keepDims) => fold(astype(value, "bool"), axes, keepDims, extreme("minimum", "bool")),
} satisfies Record<string, Reduction>;

function belowMaximum(value: Value, axis: number): Value {
  const wide = astype(value, "float32");
  return apply("sub", wide, fold(wide, [axis], true, extreme("maximum", "float32")));
}

export function softmax(value: Value, axis: number): Value {
  const weights = apply("exp", belowMaximum(value, axis));
  return astype(apply("div", weights, REDUCTIONS.sum(weights, [axis], true)), floatFor(value.dtype));
}

export function logSoftmax(value: Value, axis: number): Value {
  const shifted = belowMaximum(value, axis);
  const total = REDUCTIONS.sum(apply("exp", shifted), [axis], true);
  return astype(apply("sub", shifted, apply("log", total)), floatFor(value.dtype));
}
