// Operations that make, move or pick elements, as MIL ops.

import type { Device } from "../../device/device.js";
import { DTYPES, isFloat, type Scalar } from "../../graph/dtype.js";
import { contiguousStrides, sizeOf, type Shape } from "../../graph/shape.js";
import { positions, Value, type View } from "../../graph/value.js";
import type { Scattering } from "../../ops/indexing/gather.js";
import type { Widths } from "../../ops/shapes/pad.js";
import type { Sequence } from "../../ops/shapes/sequence.js";
import { resolveSpecs, type SliceSpec } from "../../ops/shapes/slice.js";
import { restride } from "../../ops/shapes/views.js";
import { MOST_AXES, type Argument, type Builder, type Lowering, type Var } from "./builder.js";
import { Inexpressible } from "./problems.js";

/** The parameters of slice_by_index and slice_update. */
export function boundsOf(rank: number, given: readonly SliceSpec[]): Record<string, Argument> {
  const rest = given.indexOf("...");
  const specs = rest < 0 ? given : given.toSpliced(rest, 1, ...Array(rank - given.length + 1).fill(null));
  const ranges = Array.from({ length: rank }, (_, axis) => {
    const spec = specs[axis] as Exclude<SliceSpec, "...">;
    return typeof spec === "number" ? [spec, spec === -1 ? null : spec + 1] : (spec ?? []);
  });
  const inInt32 = (bound: number | null | undefined): number => Math.max(Math.min(bound ?? 0, 2 ** 31 - 1), -(2 ** 31));
  return {
    begin: ranges.map(([start]) => inInt32(start)),
    end: ranges.map(([, stop]) => inInt32(stop)),
    stride: ranges.map(([, , step]) => step ?? 1),
    begin_mask: ranges.map(([start]) => typeof start !== "number"),
    end_mask: ranges.map(([, stop]) => typeof stop !== "number"),
    squeeze_mask: ranges.map((_, axis) => typeof specs[axis] === "number"),
  };
}

export function sliced(b: Builder, x: Var, specs: readonly SliceSpec[], shape: Shape): Var {
  return x.shape.length === 0 ? x : b.on("slice_by_index", x, boundsOf(x.shape.length, specs), shape);
}

export function padded(b: Builder, given: Var, widths: Widths, filler: number = 0): Var {
  if (widths.flat().every((width) => width === 0)) return given;
  // The op takes only floats.
  const x = given.dtype === "float16" ? given : b.cast(given, "float32");
  const shape = x.shape.map((length, axis) => widths[axis][0] + length + widths[axis][1]);
  const settings = { pad: widths.flat(), mode: "constant", constant_val: b.scalar(x.dtype, filler) };
  return b.cast(b.on("pad", x, settings, shape), given.dtype);
}

/** True where a column's index, less its row's, is at most `diagonal`. */
export function atOrBelow(b: Builder, rows: number, columns: number, diagonal: number): Var {
  return b.pair("less_equal", b.range(0, columns), b.pair("add", b.reshape(b.range(0, rows), [rows, 1]), diagonal));
}

export function gathered(b: Builder, x: Var, indices: Var, axis: number): Var {
  const [shape, run] = [x.shape.toSpliced(axis, 1, ...indices.shape), b.runs.get(indices)];
  if (run && axis === 0)
    return b.reshape(sliced(b, x, [[run.start, run.end]], x.shape.with(0, run.end - run.start)), shape);
  return b.on("gather", x, { indices, axis, batch_dims: 0, validate_indices: false }, shape);
}

/** For more axes than Core ML has: brings one axis at a time to its place. */
function transposedInSteps(b: Builder, flat: Var, shape: Shape, axes: readonly number[]): Var {
  let order = [...shape.keys()];
  return axes.reduce((x, axis, to) => {
    const [from, lengths] = [order.indexOf(axis), order.map((each) => shape[each])];
    if (from === to) return x;
    order = order.toSpliced(from, 1).toSpliced(to, 0, axis);
    const cuts = [0, to, from, from + 1, shape.length];
    const parts = cuts.slice(1).map((end, at) => sizeOf(lengths.slice(cuts[at], end)));
    return b.transpose(b.reshape(x, parts), [0, 2, 1, 3]);
  }, flat);
}

function broadcastInSteps(b: Builder, flat: Var, from: Shape, to: Shape): Var {
  const own = [...to.slice(from.length).map(() => 1), ...from];
  return to.reduce((x, length, axis) => {
    if (length === own[axis]) return x;
    const parts = [sizeOf(to.slice(0, axis)), 1, sizeOf(own.slice(axis + 1))];
    return b.broadcast(b.reshape(x, parts), parts.with(1, length));
  }, flat);
}

/** The variables of these values, in the one type that they have or else in the program's usual one. */
function inOneType(b: Builder, values: readonly Value[], { dtype }: Value): Var[] {
  const areWide = isFloat(dtype) && values.every((value) => b.isConstant(value) || b.of(value).dtype === "float32");
  return values.map((value) => b.of(value, areWide ? "float32" : b.elementFor(dtype)));
}

const scattered = (b: Builder, type: string, [data, updates]: Var[], indices: Var, { axis, how }: Scattering): Var => {
  const mode = how === "add" ? "add" : "update";
  return b.op(type, { data, indices, updates, axis, mode, validate_indices: false }, data.dtype, data.shape);
};

export const SHAPES: Record<string, Lowering> = {
  constant(b, [{ dtype, shape }], scalar: Scalar) {
    const value = b.scalar(isFloat(dtype) ? "float32" : b.elementFor(dtype), Number(scalar));
    return b.broadcast(value, shape);
  },

  positions(b, [{ shape }], strides: readonly number[], offset: number) {
    const total = strides.reduce(
      (sum, stride, axis) => {
        if (stride === 0) return sum;
        const along = b.reshape(b.range(0, shape[axis]), shape.map(() => 1).with(axis, shape[axis]));
        return b.pair("add", b.pair("mul", along, stride), sum);
      },
      b.scalar("int32", offset),
    );
    return b.broadcast(total, shape);
  },

  arange(b, [{ dtype }], _: string, { start, step, count }: Sequence) {
    const [first, by] = [Number(start), Number(step)];
    if (Number.isInteger(first) && Number.isInteger(by)) {
      const range = b.range(first, first + by * count, by);
      return isFloat(dtype) ? b.cast(range, "float32") : range;
    }
    return b.pair("add", b.pair("mul", b.cast(b.range(0, count), "float32"), by), first);
  },

  lowerTriangle: (b, _, _device: Device, shape: Shape, diagonal: number) =>
    b.broadcast(atOrBelow(b, shape.at(-2)!, shape.at(-1)!, diagonal), shape),

  stored() {
    throw new Inexpressible("a tensor made in JavaScript that follows a flexible length. Derive it from tensor.arange");
  },

  detach: (b, _, x: Value) => b.flat(x),
  reshape: (b, [{ shape }], x: Value) => b.reshape(b.flat(x), shape),

  transpose: (b, [{ shape }], x: Value, axes: readonly number[]) =>
    shape.length <= MOST_AXES
      ? b.transpose(b.of(x), axes)
      : b.reshape(transposedInSteps(b, b.flat(x), x.shape, axes), shape),

  broadcastTo: (b, [{ shape }], x: Value) =>
    shape.length <= MOST_AXES
      ? b.broadcast(b.of(x), shape)
      : b.reshape(broadcastInSteps(b, b.flat(x), x.shape, shape), shape),

  /** A diagonal, or sliding windows: each element is looked up by its position. */
  restride(b, [{ shape, size }], x: Value, _: Shape, change: (view: View) => Partial<View>) {
    const places = (): Value => restride(positions(x.device, x.shape, contiguousStrides(x.shape)), shape, change);
    const indices = b.derived(x, `places ${b.ops.length}`, "int32", [size], places);
    return b.reshape(gathered(b, b.reshape(b.flat(x), [x.size]), indices, 0), shape);
  },

  slice: (b, [{ shape }], x: Value, specs: readonly SliceSpec[]) => sliced(b, b.of(x), specs, shape),
  pad: (b, _, x: Value, widths: Widths, filler: Scalar) => padded(b, b.of(x), widths, Number(filler)),

  replaceSlice(b, [result], whole: Value, specs: readonly SliceSpec[], given: Value | Scalar) {
    const [x, part] = inOneType(b, given instanceof Value ? [whole, given] : [whole], result);
    const update = b.broadcast(
      part ?? b.scalar(x.dtype, Number(given)),
      resolveSpecs("sliceUpdate", whole.shape, specs).shape,
    );
    return b.on("slice_update", x, { update, ...boundsOf(x.shape.length, specs) });
  },

  concat(b, [result], parts: readonly Value[], axis: number) {
    return b.concat(
      inOneType(
        b,
        parts.filter(({ size }) => size > 0),
        result,
      ),
      axis,
    );
  },

  /** Core ML takes no index from the end. */
  checkIndices(b, _, [given]: Value[], { shape, axis, wraps }: { shape: Shape; axis: number; wraps: boolean }) {
    const indices = b.of(given, "int32");
    if (!wraps || DTYPES[given.dtype].kind === "unsigned") return indices;
    return b.select(b.pair("greater_equal", indices, 0), indices, b.pair("add", indices, shape[axis]));
  },

  gather(b, _, table: Value, indices: Value, axis: number) {
    const isEmbedding = b.isConstant(table) && table.shape.length === 2 && axis === 0;
    return gathered(b, isEmbedding ? b.weight(table) : b.of(table), b.of(indices, "int32"), axis);
  },

  takeAlongAxis(b, [{ shape }], value: Value, places: Value, axis: number) {
    const x = b.broadcast(b.of(value), shape.with(axis, value.shape[axis]));
    const indices = b.broadcast(b.of(places, "int32"), shape);
    return b.on("gather_along_axis", x, { indices, axis, validate_indices: false }, shape);
  },

  scatter(b, [result], [value, given, indices]: Value[], scattering: Scattering) {
    const [data, updates] = inOneType(b, [value, given], result);
    const rows = b.reshape(updates, value.shape.with(scattering.axis, indices.size));
    return scattered(b, "scatter", [data, rows], b.reshape(b.of(indices, "int32"), [indices.size]), scattering);
  },

  putAlongAxis: (b, [result], [value, updates, indices]: Value[], scattering: Scattering) =>
    scattered(b, "scatter_along_axis", inOneType(b, [value, updates], result), b.of(indices, "int32"), scattering),
};
