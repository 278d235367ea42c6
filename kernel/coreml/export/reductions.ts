// Reductions, orderings and norms as MIL ops.

import { isFloat } from "../../graph/dtype.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import type { Ranking } from "../../ops/reduce/places.js";
import { reducedShape, type Folding } from "../../ops/reduce/reduce.js";
import { Var, type Builder, type Lowering } from "./builder.js";
import { log, rsqrt } from "./elementwise.js";

const numeric = (b: Builder, x: Value): Var => b.of(x, x.dtype === "bool" ? "int32" : undefined);
const inFloats = (b: Builder, x: Value): Var => b.of(x, isFloat(x.dtype) ? undefined : "float32");

function reduced(b: Builder, type: string, x: Var, folding: Folding): Var {
  const { axes, keepDims = false } = folding;
  return axes.length === 0 ? x : b.on(type, x, { axes, keep_dims: keepDims }, reducedShape(x.shape, folding));
}

const reduction =
  (type: string): Lowering =>
  (b, [{ dtype }], [x]: Value[], folding: Folding) => {
    const result = reduced(b, type, isFloat(dtype) ? inFloats(b, x) : numeric(b, x), folding);
    return dtype === "bool" ? b.cast(result, "bool") : result;
  };

/** The op takes one axis, so several are merged first. */
const position =
  (type: string): Lowering =>
  (b, [{ shape }], value: Value, { axes, keepDims = false }: Folding) => {
    const find = (x: Var, axis: number, keep_dims: boolean): Var =>
      b.op(
        type,
        { x, axis, keep_dims, output_dtype: "int32" },
        "int32",
        reducedShape(x.shape, { axes: [axis], keepDims: keep_dims }),
      );
    if (axes.length === 1) return find(numeric(b, value), axes[0], keepDims);
    const kept = [...value.shape.keys()].filter((axis) => !axes.includes(axis));
    const moved = b.transpose(numeric(b, value), [...kept, ...axes.toSorted()]);
    const rows = b.reshape(moved, [sizeOf(shape), value.size / sizeOf(shape)]);
    return b.reshape(find(rows, 1, false), shape);
  };

interface Norm {
  readonly eps: number;
  readonly centered: boolean;
}

/** Over the last axis. */
export function normalized(b: Builder, value: Value, [weight, bias]: (Value | undefined)[], norm: Norm): Var {
  const [x, axes] = [b.of(value, b.precision), [-1]];
  let [gamma, beta] = [weight, bias].map((each) => each && b.of(each, b.precision));
  let result: Var;
  if (norm.centered) {
    const areFixed = [weight, bias].every((each) => !each || b.isConstant(each));
    result = b.on("layer_norm", x, { axes, epsilon: b.scalar(x.dtype, norm.eps), ...(areFixed && { gamma, beta }) });
    if (areFixed) [gamma, beta] = [undefined, undefined];
  } else {
    // There is no op for RMS norm, and its squares reach the millions.
    const wide = b.cast(x, "float32");
    const mean = b.on("reduce_mean", b.on("square", wide), { axes, keep_dims: true }, x.shape.with(-1, 1));
    result = b.cast(b.pair("mul", wide, rsqrt(b, b.pair("add", mean, norm.eps))), x.dtype);
  }
  if (gamma) result = b.pair("mul", result, gamma);
  return beta ? b.pair("add", result, beta) : result;
}

export const REDUCTIONS: Record<string, Lowering> = {
  ...Object.fromEntries(["sum", "mean", "prod", "max", "min"].map((name) => [name, reduction(`reduce_${name}`)])),
  firstGreatest: position("reduce_argmax"),
  firstLeast: position("reduce_argmin"),
  cumsum: (b, _, [x]: Value[], axis: number) =>
    b.on("cumsum", numeric(b, x), { axis, exclusive: false, reverse: false }),
  softmax: (b, _, [x]: Value[], { axis }: { axis: number }) => b.on("softmax", inFloats(b, x), { axis }),

  log_softmax(b, _, [value]: Value[], { axis }: { axis: number }) {
    const [x, folding] = [inFloats(b, value), { axes: [axis], keepDims: true }];
    const shifted = b.pair("sub", x, reduced(b, "reduce_max", x, folding));
    return b.pair("sub", shifted, log(b, reduced(b, "reduce_sum", b.on("exp", shifted), folding)));
  },

  norm(b, _, inputs: Value[], norm: Norm & { names: string[] }) {
    return normalized(
      b,
      inputs[0],
      ["weight", "bias"].map((name) => inputs[norm.names.indexOf(name)]),
      norm,
    );
  },

  argsort: (b, [{ shape }], [x]: Value[], ranking: Ranking) =>
    b.op("argsort", { x: numeric(b, x), axis: -1, ascending: ranking !== "greatest first" }, "int32", shape),

  topK(b, [{ shape }], [rows]: Value[], k: number) {
    const x = numeric(b, rows);
    const settings = { k, axis: -1, ascending: false, sort: true, return_indices: true, output_indices_dtype: "int32" };
    return b.emit("topk", { x, ...settings }, [new Var(x.dtype, shape), new Var("int32", shape)])[1];
  },
};
