// Ops that rearrange elements, or make them from a shape.

import { isFloat } from "../../graph/dtype.js";
import { constant, positions, type Value } from "../../graph/value.js";
import { astype, where } from "../../ops/elementwise/apply.js";
import { concat, split, stack } from "../../ops/shapes/concat.js";
import { add, eq, mul } from "../../ops/elementwise/elementwise.js";
import { pad, padWith, type Widths } from "../../ops/shapes/pad.js";
import { flip, slice } from "../../ops/shapes/slice.js";
import { triangle } from "../../ops/shapes/triangle.js";
import { isTracked } from "../../graph/tape.js";
import { gather } from "../../ops/indexing/gather.js";
import { expandDims, reshape, restride, tile, transpose } from "../../ops/shapes/views.js";
import { checkAxes, checkAxis, checkShape, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { Known, MAX_KNOWN, rounderTo, type Numeric } from "../run/items.js";

function withShape(x: Numeric, wanted: Shape): Numeric {
  if (!(x instanceof Known)) return reshape(x, wanted);
  const shape = wanted.map((length) => (length === -1 ? x.data.length / -sizeOf(wanted) : length));
  if (sizeOf(shape) !== x.data.length || !shape.every((length) => Number.isInteger(length) && length >= 0)) {
    throw new RangeError(`shape ${formatShape(x.shape)} does not fit ${formatShape(wanted)}`);
  }
  return x.resident ? reshape(x.resident, shape) : new Known(x.dtype, shape, x.data);
}

/** A 0 copies the input's length, with the axes counted from the right. */
export function targetShape(from: Shape, given: Shape): Shape {
  if (sizeOf(from) === 0 && !given.includes(-1)) return given;
  return given.map((length, axis) => (length === 0 ? (from[axis + from.length - given.length] ?? 1) : length));
}

export function withAxesAdded(shape: Shape, axes: readonly number[]): Shape {
  const ones = [...shape, ...axes].map(() => 1);
  const added = checkAxes("axes", axes, ones);
  let next = 0;
  return ones.map((_, axis) => (added.includes(axis) ? 1 : shape[next++]));
}

/** An axis that is longer than 1 stays, as in PyTorch. */
export function withAxesSqueezed(shape: Shape, axes: readonly number[] | undefined): Shape {
  const named = checkAxes("axes", axes, shape);
  return shape.filter((length, axis) => length !== 1 || !named.includes(axis));
}

export function flattenedAt(shape: Shape, axis: number): Shape {
  return [sizeOf(shape.slice(0, axis)), sizeOf(shape.slice(axis))];
}

function reshaping(shapeOf: (shape: Shape, a: Args) => Shape): Op {
  return (a) => {
    const x = a.numeric("x");
    return withShape(x, shapeOf(x.shape, a));
  };
}

/** The parts, if all are known and have this many axes. */
function knownParts(a: Args, rank: number): Known[] | undefined {
  const parts = a.items("values");
  return parts.every((part) => part instanceof Known && part.shape.length <= rank) ? (parts as Known[]) : undefined;
}

function joinKnown(parts: readonly Known[]): Known {
  const data: number[] = [];
  for (const part of parts) for (const number of part.data) data.push(number);
  return new Known(parts[0].dtype, [data.length], data);
}

export function interleave(parts: readonly Value[], given: number): Value {
  const [{ shape }] = parts;
  const axis = checkAxis("axis", given, shape);
  return reshape(stack(parts, axis + 1), shape.with(axis, shape[axis] * parts.length));
}

export function splitBySizes(x: Value, sizes: readonly number[], axis: number): Value[] {
  let end = 0;
  const ends = sizes.map((size) => (end += size));
  if (end !== x.shape[axis]) throw new RangeError(`parts of ${formatShape(sizes)} do not fit ${formatShape(x.shape)}`);
  return split(x, ends.slice(0, -1), axis);
}

/** Pairs of numbers for some of the axes, from `first` on. */
export function widthsFor(
  { shape }: Value,
  numbers: readonly number[],
  first: number = shape.length - numbers.length / 2,
): Widths {
  return shape.map((_, axis) => [numbers[2 * (axis - first)] ?? 0, numbers[2 * (axis - first) + 1] ?? 0]);
}

export function cropBy(x: Value, widths: Widths): Value {
  return slice(
    x,
    widths.map(([before, after], axis) => [before, Math.max(x.shape[axis] - after, 0)]),
  );
}

/** Views `x` in the shape `parts`, reorders those axes, and merges them into `shape`. */
function regroup(x: Value, parts: Shape, order: readonly number[], shape: Shape): Value {
  return reshape(transpose(reshape(x, parts), order), shape);
}

/** From channels to blocks of pixels. `channelsFirst` is PyTorch's order of the channels, and the other TensorFlow's. */
export function spreadChannels(x: Value, size: number, channelsFirst: boolean): Value {
  const [n, c, h, w] = x.shape.with(1, x.shape[1] / size ** 2);
  const shape = [n, c, h * size, w * size];
  if (channelsFirst) return regroup(x, [n, c, size, size, h, w], [0, 1, 4, 2, 5, 3], shape);
  return regroup(x, [n, size, size, c, h, w], [0, 3, 4, 1, 5, 2], shape);
}

export function foldPixels(x: Value, size: number, channelsFirst: boolean): Value {
  const [n, c, h, w] = x.shape.map((length, axis) => (axis < 2 ? length : length / size));
  const order = channelsFirst ? [0, 1, 3, 5, 2, 4] : [0, 3, 5, 1, 2, 4];
  return regroup(x, [n, c, h, size, w, size], order, [n, c * size ** 2, h, w]);
}

export function slidingWindows(x: Value, axis: number, size: number, stride: number): Value {
  const count = Math.floor((x.shape[axis] - size) / stride) + 1;
  if (!(count > 0 && size > 0 && stride > 0)) throw new RangeError(`no window of ${size} fits ${formatShape(x.shape)}`);
  // A view that repeats elements has no gradient.
  if (isTracked(x)) {
    const [starts, steps] = [0, 1].map((own) => coordinates(x, [count, size], own));
    return gather(x, add(mul(starts, stride), steps), axis);
  }
  return restride(x, checkShape("windows", x.shape.toSpliced(axis, 1, count, size)), ({ strides }) => ({
    strides: strides.toSpliced(axis, 1, strides[axis] * stride, strides[axis]),
  }));
}

export function bandPart(x: Value, lower: number, upper: number): Value {
  const below = upper < 0 ? x : triangle("tril", x, upper);
  return lower < 0 ? below : triangle("triu", below, -lower);
}

/** Each element's coordinate along one axis. */
export function coordinates(beside: Pick<Value, "device">, shape: Shape, axis: number): Value {
  return astype(positions(beside.device, checkShape("shape", shape), shape.map(() => 0).with(axis, 1)), "int32");
}

export function oneHot(indices: Value, size: number, given: number, on: Value | number, off: Value | number): Value {
  const axis = checkAxis("axis", given, [...indices.shape, size]);
  const classes = coordinates(indices, indices.shape.toSpliced(axis, 0, size), axis);
  return where(eq(expandDims(indices, axis), classes), on, off);
}

function filled(a: Args, shape: Shape): Numeric {
  const value = a.has("value") ? a.numeric("value") : new Known("float32", [], [0]);
  const [{ dtype }, size, number] = [value, sizeOf(checkShape("shape", shape)), a.number("value", 0)];
  const isShape = !isFloat(dtype) && shape.length <= 1 && size <= MAX_KNOWN;
  return isShape ? new Known(dtype, shape, Array(size).fill(number)) : constant(a.device, dtype, shape, number);
}

const range: Op = (a) => {
  const [start, end, step] = ["start", "end", "step"].map((name) => a.number(name));
  const [{ dtype }, [count]] = [
    a.numeric("start"),
    checkShape("range", [Math.max(Math.ceil((end - start) / step), 0)]),
  ];
  if (count > MAX_KNOWN)
    return add(mul(astype(coordinates(a, [count], 0), isFloat(dtype) ? "float32" : dtype), step), start);
  const round = rounderTo(dtype);
  return new Known(
    dtype,
    [count],
    Array.from({ length: count }, (_, index) => round(start + index * step)),
  );
};

const PAD_MODES = { constant: "constant", reflect: "reflect", replicate: "edge" } as const;

export const SHAPES: Record<string, Op> = {
  identity: (a) => a.item("x"),
  shape: (a) => Known.integers(a.numeric("x").shape),
  reshape: reshaping((shape, a) => targetShape(shape, a.numbers("shape"))),
  expand_dims: reshaping((shape, a) => withAxesAdded(shape, a.numbers("axes"))),
  squeeze: reshaping((shape, a) => withAxesSqueezed(shape, a.has("axes") ? a.numbers("axes") : undefined)),
  flatten2d: reshaping((shape, a) => flattenedAt(shape, a.number("axis", 1))),
  reshape_like: reshaping((_, a) => {
    const [begins, ends, toEnd] = ["begins", "ends", "end_masks"].map((name) => a.numbers(name));
    return a
      .tensors("ref_tensors")
      .flatMap(({ shape }, at) => shape.slice(begins[at], toEnd[at] ? undefined : ends[at]));
  }),
  transpose: (a) => transpose(a.viewed, a.numbers("perm")),
  reverse: (a) => flip(a.x, checkAxes("axes", a.has("axes") ? a.numbers("axes") : undefined, a.x.shape)),
  tile: (a) => tile(a.x, a.numbers("reps")),
  concat: (a) => {
    if (a.flag("interleave")) return interleave(a.tensors("values"), a.number("axis"));
    const known = knownParts(a, 1);
    if (known) return joinKnown(known);
    const parts = a.tensors("values").map((part) => (part.shape.length > 0 ? part : reshape(part, [1])));
    return concat(parts, a.number("axis"));
  },
  stack: (a) => {
    const known = knownParts(a, 0);
    return known ? joinKnown(known) : stack(a.tensors("values"), a.number("axis"));
  },
  split: (a) => {
    const [x, axis] = [a.viewed, a.axis(a.x.shape)];
    return a.has("split_sizes")
      ? splitBySizes(x, a.numbers("split_sizes"), axis)
      : split(x, a.number("num_splits"), axis);
  },
  pad: (a) =>
    pad(a.x, widthsFor(a.x, a.numbers("pad")), {
      mode: a.choice("mode", PAD_MODES, "constant"),
      value: a.number("constant_val", 0),
    }),
  crop: (a) => cropBy(a.x, widthsFor(a.x, [...a.numbers("crop_height"), ...a.numbers("crop_width")])),
  depth_to_space: (a) => spreadChannels(a.x, a.number("block_size"), false),
  pixel_shuffle: (a) => spreadChannels(a.x, a.number("upscale_factor"), true),
  space_to_depth: (a) => foldPixels(a.x, a.number("block_size"), false),
  pixel_unshuffle: (a) => foldPixels(a.x, a.number("downscale_factor"), true),
  space_to_batch: (a) => {
    const x = padWith(a.x, widthsFor(a.x, a.numbers("paddings")), 0);
    const [[tall, wide], [n, c, h, w]] = [a.numbers("block_shape"), x.shape];
    return regroup(
      x,
      [n, c, h / tall, tall, w / wide, wide],
      [3, 5, 0, 1, 2, 4],
      [n * tall * wide, c, h / tall, w / wide],
    );
  },
  batch_to_space: (a) => {
    const [[tall, wide], [, c, h, w]] = [a.numbers("block_shape"), a.x.shape];
    const whole = regroup(a.x, [tall, wide, -1, c, h, w], [2, 3, 4, 0, 5, 1], [-1, c, h * tall, w * wide]);
    return cropBy(whole, widthsFor(whole, a.numbers("crops")));
  },
  sliding_windows: (a) => slidingWindows(a.x, a.axis(a.x.shape), a.number("size"), a.number("stride", 1)),
  band_part: (a) => bandPart(a.x, a.number("lower", -1), a.number("upper", -1)),
  fill: (a) => filled(a, a.numbers("shape")),
  fill_like: (a) => filled(a, a.numeric("ref_tensor").shape),
  range_1d: range,
  one_hot: (a) =>
    oneHot(
      a.tensor("indices"),
      a.number("one_hot_vector_size"),
      a.number("axis", -1),
      a.optional("on_value") ?? 1,
      a.optional("off_value") ?? 0,
    ),
};
