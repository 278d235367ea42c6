// The functions that count, and that take whole numbers as categories.

import { checkFlag, checkInteger, isList, quote } from "../base/validate.js";
import { checkSameDevice } from "../graph/compute.js";
import { checkDType, isInteger, checkReal, type DType } from "../graph/dtype.js";
import { checkShape, formatShape, sameShape } from "../graph/shape.js";
import { checkNotTracing } from "../graph/tracing.js";
import { checkCallOptions, usageOf } from "../graph/usage.js";
import { constant, positions, scoped, type Value } from "../graph/value.js";
import { astype } from "../ops/elementwise/apply.js";
import { eq } from "../ops/elementwise/elementwise.js";
import { indicesFromDevice } from "../ops/indexing/indices.js";
import { checkShapeMayVary } from "../ops/indexing/mask.js";
import { expandDims } from "../ops/shapes/views.js";
import { bincount as countByIndex } from "../ops/statistics/bincount.js";
import { edgesBeside, evenEdges, extremesOf, histogram as countInBins } from "../ops/statistics/histogram.js";
import { deviceOf } from "./combine.js";
import { type NamedTuple, namedTuple } from "./named-tuple.js";
import { Tensor, type TensorLike } from "./tensor.js";

const MAX_BINS = 2 ** 31 - 1;
/** A histogram's edges are also on the host. */
const MAX_HISTOGRAM_BINS = 2 ** 24;

function withWeights(operation: string, x: TensorLike, given: TensorLike | undefined): [Value, Value | undefined] {
  const value = Tensor.anyValueFor(operation, x, deviceOf([x, given ?? 0]));
  checkReal(operation, value.dtype);
  if (given === undefined || given === null) return [value, undefined];
  const weights = Tensor.anyValueFor(operation, given, value.device);
  checkSameDevice(operation, [value, weights]);
  if (sameShape(weights.shape, value.shape)) return [value, weights];
  throw new RangeError(
    `${operation}: the weights have shape ${formatShape(weights.shape)}, but the data has ${formatShape(value.shape)}.`,
  );
}

/** One more than the greatest id. Waits for the device. */
function countOfIds(operation: string, ids: Value, remedy: string): number {
  checkShapeMayVary(operation, remedy);
  const [least, most] = ids.size > 0 ? extremesOf(ids) : [0, -1];
  if (least >= 0 && most < MAX_BINS && Number.isInteger(least) && Number.isInteger(most)) return most + 1;
  throw new RangeError(
    `${operation}: expected whole numbers from 0 up to 2^31, but they run from ${least} to ${most}. ` +
      "For other values, use unique or tensor.histogram.",
  );
}

function checkedIds(operation: string, ids: Value, count: number): Value {
  const numbers = ids.dtype === "bool" ? astype(ids, "uint8") : ids;
  return indicesFromDevice(operation, constant(ids.device, "bool", [count], 0), 0, numbers, false);
}

export interface BincountOptions {
  /** Add these up, in place of ones. */
  readonly weights?: TensorLike;
  /** The fewest bins. 0 by default. */
  readonly minLength?: number;
  /**
   * The exact number of bins, which spares a wait for the device, and works in `tensor.compile`. By default, one past
   * the greatest element.
   */
  readonly length?: number;
}

/** How often each whole number from 0 to the greatest occurs in a vector, as int64. */
export function bincount(x: TensorLike, options: BincountOptions = {}): Tensor {
  checkCallOptions("bincount", options, ["weights", "minLength", "length"]);
  const { length, minLength } = options;
  if (length !== undefined && minLength !== undefined)
    throw new TypeError("bincount: give length or minLength, not both.");
  const fewest = checkInteger(
    "bincount",
    length === undefined ? "minLength" : "length",
    length ?? minLength ?? 0,
    0,
    MAX_BINS,
  );
  return Tensor.build(() => {
    const [ids, weights] = withWeights("bincount", x, options.weights);
    if (ids.shape.length !== 1) {
      throw new RangeError(`bincount: expected a vector, but the shape is ${formatShape(ids.shape)}. Use flatten().`);
    }
    const bins = length ?? Math.max(countOfIds("bincount", ids, ", or pass { length }"), fewest);
    // Counting the ids has checked them.
    const isChecked = length === undefined && isInteger(ids.dtype);
    return countByIndex(isChecked ? ids : checkedIds("bincount", ids, bins), bins, weights);
  });
}

export interface HistogramOptions {
  /** How many equal bins, 10 by default, or their edges in ascending order. */
  readonly bins?: TensorLike;
  /** What equal bins span; from the least element to the greatest by default. */
  readonly range?: readonly [least: number, most: number];
  /** Add these up, in place of ones. */
  readonly weights?: TensorLike;
  /** Scale the result so that its integral is 1. */
  readonly density?: boolean;
}

function listedEdges(bins: TensorLike): Float64Array {
  const { elements, shape } = Tensor.numbersOf("histogram", bins);
  const edges = Float64Array.from(elements as ArrayLike<number | bigint>, Number);
  if (shape.length === 1 && edges.length > 1 && edges.every((edge, at) => edge >= edges[Math.max(at - 1, 0)]))
    return edges;
  throw new RangeError(
    `histogram: bins must be a count, or two or more edges in ascending order, but is ${quote(bins)}.`,
  );
}

function edgesFor(value: Value, { bins = 10, range }: HistogramOptions): Float64Array {
  if (isList(bins) || bins instanceof Tensor) {
    if (range !== undefined) throw new TypeError("histogram: the edges in bins already give the range. Leave one out.");
    return listedEdges(bins);
  }
  const count = checkInteger("histogram", "bins", bins, 1, MAX_HISTOGRAM_BINS);
  if (range === undefined)
    checkNotTracing("histogram", "its edges depend on the data. Call it outside, or pass { range }");
  const span = range ?? (value.size > 0 ? extremesOf(value) : [0, 1]);
  if (Array.isArray(span) && span.length === 2 && [...span].every(Number.isFinite) && span[0] <= span[1]) {
    return evenEdges([span[0], span[1]], count, value.dtype);
  }
  throw new RangeError(
    range === undefined
      ? "histogram: the data has NaN or an infinity, and so no range. Pass { range }, or t.select(t.isFinite())."
      : `histogram: range must be two finite numbers in order, but is ${quote(range)}.${usageOf("histogram")}`,
  );
}

/** Counts all the elements in bins. Each holds its left edge, and the last also its right one. */
export function histogram(
  x: TensorLike,
  options: HistogramOptions = {},
): NamedTuple<{
  /** How many elements each bin has. */
  counts: Tensor;
  /** The edges of the bins, of which there is one more. */
  edges: Tensor;
}> {
  checkCallOptions("histogram", options, ["bins", "range", "weights", "density"]);
  const isDensity = checkFlag("histogram", "density", options.density);
  return scoped(() => {
    const [value, weights] = withWeights("histogram", x, options.weights);
    const edges = edgesFor(value, options);
    return namedTuple({
      counts: Tensor.of(countInBins(value, edges, weights, isDensity)),
      edges: Tensor.of(edgesBeside(value, edges)),
    });
  });
}

/** Adds a last axis, with 1 at each id and 0 elsewhere, as float32. `classes` is one past the greatest id by default. */
export function oneHot(
  ids: TensorLike,
  classes?: number,
  options: {
    /** Of the result. */
    readonly dtype?: DType;
  } = {},
): Tensor {
  checkCallOptions("oneHot", options, ["dtype"]);
  const dtype = checkDType("oneHot", options.dtype ?? "float32");
  return Tensor.build(() => {
    const value = Tensor.valueFor("oneHot", ids);
    const count = checkInteger(
      "oneHot",
      "classes",
      classes ?? countOfIds("oneHot", value, ", or pass the number of classes"),
      0,
      MAX_BINS,
    );
    checkShape("oneHot", [...value.shape, count]);
    const column = expandDims(checkedIds("oneHot", value, count), value.shape.length);
    return astype(eq(column, positions(value.device, [count], [1])), dtype);
  });
}
