// Quantised, palettised and sparse numbers.

import { DTYPES, isFloat } from "../../graph/dtype.js";
import { copyOf, stored } from "../../graph/evaluate.js";
import { constant, Value } from "../../graph/value.js";
import { astype, where, widen } from "../../ops/elementwise/apply.js";
import { cumsum } from "../../ops/reduce/cumulative.js";
import { add, div, minimum, mul, round, sub } from "../../ops/elementwise/elementwise.js";
import { gather, scatter } from "../../ops/indexing/gather.js";
import { padWith } from "../../ops/shapes/pad.js";
import { slice } from "../../ops/shapes/slice.js";
import { broadcastTo, moveAxis, repeat, reshape } from "../../ops/shapes/views.js";
import { checkShape, formatShape, sameShape, sizeOf, type Shape } from "../../graph/shape.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { QuantizedFilters } from "../run/items.js";
import { Packed, Quantized } from "../../ops/matmul/quantized.js";
import { alongAxis, dtypeNamed } from "./elementwise.js";
import { coordinates } from "./shapes.js";

/** The elements of `shape` that are packed in `bytes`, low bits first. */
export function unpack(bytes: Value, bits: number, shape: Shape): Value {
  const needed = Math.ceil((sizeOf(checkShape("shape", shape)) * bits) / 8);
  if (bytes.dtype !== "uint8" || bytes.size < needed || !(Number.isInteger(bits) && bits >= 1 && bits <= 8)) {
    throw new RangeError(`${bytes.size} bytes do not hold ${formatShape(shape)} elements of ${bits} bits`);
  }
  return new Packed(stored(reshape(bytes, [-1])), bits, "uint8", shape).unpack();
}

/** Splits each axis in two: which block, and the place within it. */
function blocked(shape: Shape, blocks: Shape): { whole: Shape; each: Shape } {
  if (blocks.length !== shape.length || shape.some((length, axis) => length % blocks[axis] !== 0)) {
    throw new RangeError(`${formatShape(shape)} does not divide into ${formatShape(blocks)} blocks`);
  }
  return {
    whole: shape.flatMap((length, axis) => [blocks[axis], length / blocks[axis]]),
    each: blocks.flatMap((count) => [count, 1]),
  };
}

function shiftAndScale(a: Args, data: Value): Value {
  const [scale, offset] = [a.tensor("scale"), a.optional("offset")];
  const { whole, each } = blocked(data.shape, scale.shape);
  const numbers = widen(reshape(data, whole));
  const scaled = mul(offset ? sub(numbers, reshape(offset, each)) : numbers, reshape(scale, each));
  return reshape(astype(scaled, scale.dtype), data.shape);
}

/** `table` is [blocks along each axis…, entries, length of an entry]. */
function lookUp(a: Args, indices: Value, table: Value): Value {
  const { shape } = indices;
  const [blocks, [entries, length]] = [table.shape.slice(0, -2), table.shape.slice(-2)];
  const { whole, each } = blocked(shape, blocks);
  const firsts = mul(astype(coordinates(a, [sizeOf(blocks)], 0), "uint32"), entries);
  const places = add(minimum(astype(reshape(indices, whole), "uint32"), entries - 1), reshape(firsts, each));
  if (length === 1) return reshape(gather(reshape(table, [-1]), places, 0), shape);
  const axis = a.axis(shape, undefined, "vector_axis");
  const vectors = gather(reshape(table, [-1, length]), reshape(places, shape), 0);
  return reshape(moveAxis(vectors, shape.length, axis + 1), shape.with(axis, shape[axis] * length));
}

/** For each element of a mask, how many set ones there are up to it and at it, or 0 if it is not set. */
function ranksIn(mask: Value): Value {
  const isSet = astype(reshape(mask, [-1]), "bool");
  return where(isSet, astype(cumsum(isSet, 0), "uint32"), 0);
}

function toDense(elements: Value, mask: Value): Value {
  const table = padWith(reshape(elements, [-1]), [[1, 0]], 0);
  return reshape(gather(table, minimum(ranksIn(mask), elements.size), 0), mask.shape);
}

/** The mask, and the `count` elements that it marks. */
function toSparse(dense: Value, mask: Value, count: number): Value[] {
  const table = constant(dense.device, dense.dtype, [count + 1], 0);
  return [mask, slice(scatter(table, minimum(ranksIn(mask), count), reshape(dense, [-1]), 0, "replace"), [[1]])];
}

/** A scale or a zero point: one for all, or one for each index along the axis. */
function perAxis(a: Args, name: string, x: Value): Value | number {
  const numbers = a.optional(name);
  return !numbers ? 0 : numbers.size === 1 ? reshape(numbers, []) : alongAxis(numbers, x, a.axis(x.shape));
}

function dequantize(a: Args, x: Value): Value {
  return mul(sub(widen(x), perAxis(a, "zero_point", x)), perAxis(a, "scale", x));
}

/** A block is a whole number of these, which is what `project` reads at a time. */
const BLOCK_UNIT = 32;

/** The matrix that a dequantising op makes, still as levels, if they are laid out as `Quantized` needs. */
export function keepQuantized(a: Args): Quantized | undefined {
  const isAffine = a.node.type === "constexpr_affine_dequantize";
  if (!isAffine && a.node.type !== "constexpr_blockwise_shift_scale") return undefined;
  const [levels, scale] = [a.item(isAffine ? "quantized_data" : "data"), a.tensor("scale")];
  const isBytes = levels instanceof Value && DTYPES[levels.dtype].bytes === 1;
  if (!(isBytes || (levels instanceof Packed && levels.bits === 4))) return undefined;
  const [matrix, kernel] = [levels.shape.slice(0, 2), levels.shape.slice(2)];
  if (matrix.length !== 2 || sizeOf(kernel) !== 1) return undefined;
  const shape = [levels.shape[0], isAffine ? 1 : scale.shape[1]];
  const offset = a.optional(isAffine ? "zero_point" : "offset");
  const isByRow = (table: Value): boolean =>
    isAffine
      ? table.size === 1 || (table.size === shape[0] && a.number("axis") === 0)
      : sameShape(table.shape, [...shape, ...kernel]);
  if (
    !isFloat(scale.dtype) ||
    !isByRow(scale) ||
    (offset && !isByRow(offset)) ||
    levels.shape[1] % (shape[1] * BLOCK_UNIT) !== 0
  )
    return undefined;
  const [scales, offsets] = [scale, offset].map(
    (table) => table && copyOf(broadcastTo(reshape(table, [-1, shape[1]]), shape)),
  );
  if (kernel.length === 0) return new Quantized(levels, scales!, offsets);
  const rows =
    levels instanceof Packed ? new Packed(levels.bytes, levels.bits, levels.dtype, matrix) : reshape(levels, matrix);
  return new QuantizedFilters(new Quantized(rows, scales!, offsets), levels.shape);
}

export const COMPRESSION: Record<string, Op> = {
  quantize: (a) => {
    const x = a.tensor("input");
    const levels = add(round(div(widen(x), perAxis(a, "scale", x))), perAxis(a, "zero_point", x));
    return astype(levels, dtypeNamed(a.text("output_dtype")));
  },
  dequantize: (a) => dequantize(a, a.tensor("input")),
  constexpr_cast: (a) => astype(a.tensor("source_val"), dtypeNamed(a.text("output_dtype"))),
  constexpr_affine_dequantize: (a) => dequantize(a, a.tensor("quantized_data")),
  constexpr_blockwise_shift_scale: (a) => shiftAndScale(a, a.tensor("data")),
  constexpr_lut_to_dense: (a) => {
    const [indices, table] = [a.tensor("indices"), a.tensor("lut")];
    if (!a.has("shape")) return lookUp(a, indices, table);
    return gather(table, unpack(indices, Math.log2(table.size), a.numbers("shape")), 0);
  },
  constexpr_sparse_to_dense: (a) => {
    const mask = a.tensor("mask");
    return toDense(a.tensor("nonzero_data"), a.has("shape") ? unpack(mask, 1, a.numbers("shape")) : mask);
  },
  constexpr_lut_to_sparse: (a) => {
    const [mask, indices, table] = [a.tensor("indices_mask"), a.tensor("indices_nonzero_data"), a.tensor("lut")];
    const length = table.shape.at(-1)!;
    const longer = length === 1 ? mask : repeat(mask, length, a.axis(mask.shape, undefined, "vector_axis"));
    return toSparse(lookUp(a, toDense(indices, mask), table), longer, indices.size * length);
  },
  constexpr_sparse_blockwise_shift_scale: (a) => {
    const [mask, data] = [a.tensor("data_mask"), a.tensor("nonzero_data")];
    return toSparse(shiftAndScale(a, toDense(data, mask)), mask, data.size);
  },
};
