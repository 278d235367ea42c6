// Reductions, rankings and normalisations.

import { normalize, standardize, type Affine } from "../../ops/norm/norm.js";
import { isFloat } from "../../graph/dtype.js";
import type { Value } from "../../graph/value.js";
import { astype, widen } from "../../ops/elementwise/apply.js";
import { cumsum } from "../../ops/reduce/cumulative.js";
import { abs, add, div, floorDiv, log, mul, pow, rsqrt, sign, square, sub } from "../../ops/elementwise/elementwise.js";
import { takeAlongAxis } from "../../ops/indexing/along-axis.js";
import { padWith } from "../../ops/shapes/pad.js";
import * as reduce from "../../ops/reduce/reduce.js";
import { along, flip, slice } from "../../ops/shapes/slice.js";
import { softmax } from "../../ops/norm/softmax.js";
import { argsort, topK } from "../../ops/sort/sort.js";
import { reshape } from "../../ops/shapes/views.js";
import { checkAxes, formatShape } from "../../graph/shape.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { Known } from "../run/items.js";
import { alongAxis } from "./elementwise.js";
import { slidingWindows, widthsFor } from "./shapes.js";

const { sum, mean } = reduce;

/** It rounds toward zero, as a cast of the true mean would. */
const wholeMean: reduce.Reduction = (x, folding) => {
  const total = sum(astype(x, "int64"), folding);
  return mul(floorDiv(abs(total), x.size / total.size || 1), sign(total));
};

const FOLDS: Record<string, reduce.Reduction> = {
  reduce_sum: sum,
  reduce_mean: (x, folding) => (isFloat(x.dtype) ? mean(x, folding) : wholeMean(x, folding)),
  reduce_prod: reduce.prod,
  reduce_max: reduce.max,
  reduce_min: reduce.min,
  reduce_l1_norm: (x, folding) => sum(abs(x), folding),
  reduce_l2_norm: reduce.norm,
  reduce_sum_square: (x, folding) => sum(square(isFloat(x.dtype) ? widen(x) : x), folding),
  reduce_log_sum: (x, folding) => log(sum(widen(x), folding)),
  reduce_log_sum_exp: reduce.logSumExp,
};

function folding(fold: reduce.Reduction): Op {
  return (a) => {
    const { x } = a;
    const axes = checkAxes("axes", a.has("axes") ? a.numbers("axes") : undefined, x.shape);
    return fold(x, { axes, keepDims: a.flag("keep_dims") });
  };
}

function positionOf(fold: reduce.Reduction): Op {
  return (a) => fold(a.x, { axes: [a.axis(a.x.shape, -1)], keepDims: a.flag("keep_dims") });
}

const reduceProd = folding(reduce.prod);

/** To a mean of 0 and a variance of 1 over some axes. */
export function standardizeOver(x: Value, axes: readonly number[], affine: Affine, eps: number): Value {
  const center = mean(widen(x), { axes, keepDims: true });
  const variance = mean(square(sub(widen(x), center)), { axes, keepDims: true });
  return standardize(x, { mean: center, variance }, affine, eps);
}

function channelAffine(a: Args): Affine {
  const [weight, bias] = ["gamma", "beta"].map((name) => (a.has(name) ? alongAxis(a.tensor(name), a.x, 1) : undefined));
  return { weight, bias };
}

const layerNorm: Op = (a) => {
  const { x } = a;
  const axes = checkAxes("axes", a.has("axes") ? a.numbers("axes") : undefined, x.shape).sort((p, q) => p - q);
  const isTail = axes[0] === x.shape.length - axes.length;
  const shape = isTail ? x.shape.slice(axes[0]) : x.shape.map((length, axis) => (axes.includes(axis) ? length : 1));
  const [weight, bias] = ["gamma", "beta"].map((name) => (a.has(name) ? reshape(a.tensor(name), shape) : undefined));
  const eps = a.number("epsilon", 1e-5);
  if (isTail) return normalize("layer_norm", x, { weight, bias }, axes.length, eps, true);
  return standardizeOver(x, axes, { weight, bias }, eps);
};

export const REDUCTIONS: Record<string, Op> = {
  ...Object.fromEntries(Object.entries(FOLDS).map(([name, fold]) => [name, folding(fold)])),
  // The size of a shape.
  reduce_prod: (a) => {
    const x = a.item("x");
    if (!(x instanceof Known) || x.shape.length !== 1 || x.dtype !== "int32") return reduceProd(a);
    return new Known("int32", a.flag("keep_dims") ? [1] : [], [x.data.reduce(Math.imul, 1)]);
  },
  reduce_argmax: positionOf(reduce.argmax),
  reduce_argmin: positionOf(reduce.argmin),
  softmax: (a) => softmax(a.x, a.axis(a.x.shape, -1)),
  cumsum: (a) => {
    const axis = a.axis(a.x.shape, 0);
    const ordered = (x: Value): Value => (a.flag("reverse") ? flip(x, [axis]) : x);
    const x = ordered(a.x);
    const terms = a.flag("exclusive") ? slice(padWith(x, widthsFor(x, [1, 0], axis), 0), along(axis, [0, -1])) : x;
    return ordered(cumsum(terms, axis));
  },
  argsort: (a) => argsort(a.x, a.axis(a.x.shape, -1), !a.flag("ascending")),
  topk: (a) => {
    const [x, axis, k] = [a.x, a.axis(a.x.shape, -1), a.number("k", 1)];
    if (!(k >= 0 && k <= x.shape[axis]))
      throw new RangeError(`${formatShape(x.shape)} has no top ${k} along axis ${axis}`);
    const indices = a.flag("ascending")
      ? slice(argsort(x, axis, false), along(axis, [0, k]))
      : topK(x, k, axis).indices;
    return [takeAlongAxis(x, indices, axis), indices];
  },

  layer_norm: layerNorm,
  batch_norm: (a) => {
    const [center, variance] = ["mean", "variance"].map((name) => alongAxis(a.tensor(name), a.x, 1));
    return standardize(a.x, { mean: center, variance }, channelAffine(a), a.number("epsilon", 1e-5));
  },
  instance_norm: (a) =>
    standardizeOver(a.x, [...a.x.shape.keys()].slice(2), channelAffine(a), a.number("epsilon", 1e-5)),
  l2_norm: (a) => {
    const total = sum(square(a.wide), { axes: [...a.x.shape.keys()].slice(-3), keepDims: true });
    return mul(a.wide, rsqrt(add(total, a.number("epsilon", 1e-6))));
  },
  local_response_norm: (a) => {
    const [x, size] = [a.wide, a.number("size")];
    const padded = padWith(square(x), widthsFor(x, [size >> 1, (size - 1) >> 1], 1), 0);
    const energy = mean(slidingWindows(padded, 1, size, 1), { axes: [2] });
    return div(x, pow(add(mul(energy, a.number("alpha", 1e-4)), a.number("k", 1)), a.number("beta", 0.75)));
  },
};
