// Gathering and scattering.

import { constant, type Value } from "../../graph/value.js";
import { astype, where } from "../../ops/elementwise/apply.js";
import { add, lt, mul, neg, sub } from "../../ops/elementwise/elementwise.js";
import { gather, scatter } from "../../ops/indexing/gather.js";
import { takeAlongAxis } from "../../ops/indexing/along-axis.js";
import { indicesFromDevice, indicesFromHost } from "../../ops/indexing/indices.js";
import { scatterReduce } from "../../ops/indexing/scatter-reduce.js";
import { concat } from "../../ops/shapes/concat.js";
import { along, slice } from "../../ops/shapes/slice.js";
import { broadcastTo, moveAxis, reshape } from "../../ops/shapes/views.js";
import { contiguousStrides, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { Known, type Numeric } from "../run/items.js";
import { Quantized } from "../../ops/matmul/quantized.js";
import { alongAxis } from "./elementwise.js";
import { coordinates } from "./shapes.js";

/** Negative ones count from the end. One that is out of range is an error: at once if known, or else at a read. */
export function safeIndices(x: Value, axis: number, indices: Numeric): Value {
  if (!(indices instanceof Known)) return indicesFromDevice("A model's gather or scatter", x, axis, indices);
  return reshape(indicesFromHost("index", x, axis, indices.data), indices.shape);
}

/** `indices` are safe. The first `batchRank` axes of both are paired. */
function gatherBatched(x: Value, indices: Value, axis: number, batchRank: number): Value {
  if (batchRank === 0) return gather(x, indices, axis);
  const [batch, before, after] = [x.shape.slice(0, batchRank), x.shape.slice(batchRank, axis), x.shape.slice(axis + 1)];
  const own = indices.shape.slice(batchRank);
  const rows = reshape(x, [sizeOf(batch), sizeOf(before), x.shape[axis], sizeOf(after)]);
  const taken = takeAlongAxis(rows, reshape(indices, [sizeOf(batch), 1, sizeOf(own), 1]), 2);
  return reshape(taken, [...batch, ...before, ...own, ...after]);
}

/** Merges the axes of `x` that each tuple of `indices` names, from `first` on, and gives positions along the result. */
function mergeIndexed(x: Value, tuples: Value, first: number): { merged: Value; indices: Value } {
  const depth = tuples.shape.at(-1)!;
  const lengths = x.shape.slice(first, first + depth);
  if (lengths.length !== depth) throw new RangeError(`${depth} indices are too many for ${formatShape(x.shape)}`);
  const terms = contiguousStrides(lengths).map((stride, at) =>
    mul(safeIndices(x, first + at, slice(tuples, ["...", at])), stride),
  );
  return {
    merged: reshape(x, x.shape.toSpliced(first, depth, sizeOf(lengths))),
    indices: terms.reduce((sum, term) => add(sum, term)),
  };
}

export function gatherNd(x: Value, tuples: Value, batchRank: number): Value {
  const { merged, indices } = mergeIndexed(x, tuples, batchRank);
  return gatherBatched(merged, indices, batchRank, batchRank);
}

export function gatherAlongAxis(x: Value, indices: Numeric, axis: number): Value {
  const within = x.shape.map((length, at) => [0, at === axis ? length : indices.shape[at]] as const);
  return takeAlongAxis(slice(x, within), safeIndices(x, axis, indices), axis);
}

/** The ranges that a list of indices consists of, if there are only one or two. That is how coremltools writes a roll. */
function runsIn({ shape, data }: Known, length: number): [number, number][] | undefined {
  if (shape.length !== 1 || data.length < 3 || !data.every((index) => index >= 0 && index < length)) return undefined;
  const starts = [...data.keys()].filter((at) => data[at] !== data[at - 1] + 1);
  if (starts.length > 2) return undefined;
  return starts.map((start, run) => [data[start], data[(starts[run + 1] ?? data.length) - 1] + 1]);
}

type Scatter = (data: Value, indices: Value, updates: Value) => Value;

/** Each works along the first axis. */
export const SCATTERS: Record<string, Scatter> = {
  update: (data, indices, updates) => scatter(data, indices, updates, 0, "replace"),
  add: (data, indices, updates) => scatter(data, indices, updates, 0, "add"),
  sub: (data, indices, updates) => scatter(data, indices, neg(updates), 0, "add"),
  mul: (...operands) => scatterReduce(...operands, "mul"),
  div: (...operands) => scatterReduce(...operands, "div"),
  max: (...operands) => scatterReduce(...operands, "max"),
  min: (...operands) => scatterReduce(...operands, "min"),
};

function scatterRows(a: Args, data: Value, indices: Value, updates: Value): Value {
  const shape: Shape = [indices.size, ...data.shape.slice(1)];
  const rows = astype(reshape(updates, shape), data.dtype);
  return a.choice("mode", SCATTERS, "add")(data, reshape(indices, [indices.size]), rows);
}

export const INDEXING: Record<string, Op> = {
  gather: (a) => {
    const matrix = a.item("x");
    if (matrix instanceof Quantized && a.axis(matrix.shape, 0) === 0) {
      return matrix.expand(safeIndices(constant(a.device, "bool", matrix.shape, 0), 0, a.numeric("indices")));
    }
    const [x, indices] = [a.numeric("x"), a.numeric("indices")];
    if (x instanceof Known && indices instanceof Known && x.shape.length === 1) {
      const data = indices.data.map((index) => x.data.at(index)!);
      if (!data.includes(undefined!)) return new Known(x.dtype, indices.shape, data);
    }
    const [table, axis] = [a.x, a.axis(x.shape, 0)];
    const runs = indices instanceof Known && a.number("batch_dims", 0) === 0 && runsIn(indices, table.shape[axis]);
    if (runs) {
      const parts = runs.map((run) => slice(a.viewed, along(axis, run)));
      return parts.length === 1 ? parts[0] : concat(parts, axis);
    }
    return gatherBatched(table, safeIndices(table, axis, indices), axis, a.number("batch_dims", 0));
  },
  gather_along_axis: (a) => gatherAlongAxis(a.x, a.numeric("indices"), a.axis(a.x.shape, 0)),
  gather_nd: (a) => gatherNd(a.x, a.tensor("indices"), a.number("batch_dims", 0)),
  scatter: (a) => {
    const data = a.tensor("data");
    const axis = a.axis(data.shape, 0);
    const indices = safeIndices(data, axis, a.numeric("indices"));
    const updates = reshape(a.tensor("updates"), data.shape.with(axis, indices.size));
    return moveAxis(scatterRows(a, moveAxis(data, axis, 0), indices, moveAxis(updates, axis, 0)), 0, axis);
  },
  scatter_along_axis: (a) => {
    const data = a.tensor("data");
    const axis = a.axis(data.shape, 0);
    const indices = safeIndices(data, axis, a.numeric("indices"));
    const { shape } = indices;
    if (shape.length !== data.shape.length || shape.some((length, at) => at !== axis && length > data.shape[at])) {
      throw new RangeError(`indices of ${formatShape(shape)} do not fit data of ${formatShape(data.shape)}`);
    }
    const addresses = contiguousStrides(data.shape).reduce(
      (sum, stride, at) =>
        add(sum, mul(at === axis ? indices : astype(coordinates(data, shape, at), "uint32"), stride)),
      constant(data.device, "uint32", shape, 0),
    );
    return reshape(scatterRows(a, reshape(data, [data.size]), addresses, a.tensor("updates")), data.shape);
  },
  scatter_nd: (a) => {
    const data = a.tensor("data");
    const { merged, indices } = mergeIndexed(data, a.tensor("indices"), 0);
    return reshape(scatterRows(a, merged, indices, a.tensor("updates")), data.shape);
  },
  reverse_sequence: (a) => {
    const { x } = a;
    const axis = a.axis(x.shape, 0, "seq_axis");
    const lengths = alongAxis(a.tensor("lengths"), x, a.axis(x.shape, 0, "batch_axis"));
    const steps = coordinates(x, x.shape, axis);
    return gatherAlongAxis(
      x,
      broadcastTo(where(lt(steps, lengths), sub(sub(lengths, 1), steps), steps), x.shape),
      axis,
    );
  },
  non_zero: (a) => {
    const [{ shape }, elements] = [a.numeric("x"), a.numbers("x")];
    const strides = contiguousStrides(shape);
    const data = elements.flatMap((x, at) =>
      x === 0 ? [] : strides.map((step, axis) => Math.floor(at / step) % shape[axis]),
    );
    return new Known("int32", [data.length / shape.length, shape.length], data);
  },
};
