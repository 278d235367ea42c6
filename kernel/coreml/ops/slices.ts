// Slices, and the state, which is written by slice.

import { copyOf, evaluate, writeInto } from "../../graph/evaluate.js";
import { Trace } from "../../graph/trace.js";
import type { Value, View } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { slice, sliceUpdate, type SliceSpec } from "../../ops/shapes/slice.js";
import { broadcastTo, detach, reshape } from "../../ops/shapes/views.js";
import { formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { Known, type Numeric } from "../run/items.js";

function specsIn(a: Args): SliceSpec[] {
  const [stride, fromStart, toEnd, squeezes] = ["stride", "begin_mask", "end_mask", "squeeze_mask"].map((name) =>
    a.numbers(name, []),
  );
  const end = a.numbers("end");
  return a.numbers("begin").map((first, axis) => {
    if (squeezes[axis]) return fromStart[axis] ? 0 : first;
    return [fromStart[axis] ? null : first, toEnd[axis] ? null : end[axis], stride[axis] ?? 1];
  });
}

function sliced(a: Args, specs: readonly SliceSpec[]): Numeric {
  const [x, [spec]] = [a.numeric("x"), specs];
  if (!(x instanceof Known) || x.shape.length !== 1) return slice(a.viewed, specs);
  if (typeof spec === "number" && x.data.at(spec) !== undefined) return new Known(x.dtype, [], [x.data.at(spec)!]);
  if (!Array.isArray(spec) || (spec[2] ?? 1) !== 1) return slice(a.x, specs);
  const data = x.data.slice(spec[0] ?? 0, spec[1] ?? undefined);
  return new Known(x.dtype, [data.length], data);
}

/** An update may keep the axes that its slice drops. */
function fitted(update: Value, shape: Shape): Value {
  return update.size === sizeOf(shape) ? reshape(update, shape) : broadcastTo(update, shape, "slice_update");
}

/** The value, or a copy of it if it would change with one of the states. */
export function apartFrom(states: readonly Value[], value: Value): Value {
  const { buffers } = new Trace(value);
  return states.some((state) => buffers.includes(evaluate(state))) ? copyOf(value) : value;
}

/** Refuses a part that reaches past the state's end. A slice would just be cut short there. */
function checkRoom(a: Args, specs: readonly SliceSpec[], state: Value, update: Value): void {
  const dropped = specs.filter((spec) => typeof spec === "number").length;
  const lengths = update.shape.slice(update.shape.length - (specs.length - dropped));
  specs.forEach((spec, axis) => {
    const room = state.shape[axis];
    const [first, end] =
      typeof spec === "number" ? [spec, spec + 1] : (spec as readonly [number | null, number | null]);
    const needed = typeof spec === "number" ? 1 : Math.max(lengths.shift() ?? 1, 1);
    if ((end ?? 0) <= room || (first ?? 0) + needed <= room) return;
    throw new RangeError(
      `the cache is full: "${a.node.inputs.input[0]}", of shape ${formatShape(state.shape)}, has room for ${room} ` +
        `along axis ${axis}, and this step needs ${end}. Reset the state, or make a new one.`,
    );
  });
}

/** Given the bounds of a slice as well, it writes only that part. */
const writeState: Op = (a) => {
  const [state, data] = [a.tensor("input"), a.tensor("data")];
  const specs = a.has("begin") ? specsIn(a) : [];
  checkRoom(a, specs, state, data);
  const part = slice(state, specs);
  writeInto(state, part.form as View, apartFrom([state], astype(fitted(data, part.shape), state.dtype)));
  return [];
};

export const SLICES: Record<string, Op> = {
  slice_by_index: (a) => sliced(a, specsIn(a)),
  slice_by_size: (a) => {
    const [{ shape }, sizes] = [a.numeric("x"), a.numbers("size")];
    const firsts = a.numbers("begin").map((first, axis) => (first < 0 ? first + shape[axis] : first));
    return sliced(
      a,
      firsts.map((first, axis) => [first, sizes[axis] < 0 ? null : first + sizes[axis]]),
    );
  },
  slice_update: (a) => {
    const [x, specs] = [a.x, specsIn(a)];
    return sliceUpdate(x, specs, astype(fitted(a.tensor("update"), slice(x, specs).shape), x.dtype));
  },
  read_state: (a) => detach(a.tensor("input")),
  write_state: writeState,
};
