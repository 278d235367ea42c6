// The layers that see their last three axes as channels, height and width.

import { applyAffine } from "../../ops/norm/norm.js";
import type { Value } from "../../graph/value.js";
import { concat, split } from "../../ops/shapes/concat.js";
import { add, div, mul, sub } from "../../ops/elementwise/elementwise.js";
import { mean, norm, sum } from "../../ops/reduce/reduce.js";
import { along, slice } from "../../ops/shapes/slice.js";
import { moveAxis, reshape, tile, transpose } from "../../ops/shapes/views.js";
import { checkAxes, checkAxis, sizeOf, type Shape } from "../../graph/shape.js";
import type { Message } from "../format/message.js";
import { alongAxis } from "../ops/elementwise.js";
import { standardizeOver } from "../ops/reductions.js";
import { GRIDS, resize } from "../../ops/resize/resize.js";
import { scaledLengths } from "../ops/resizing.js";
import { cropBy, foldPixels, spreadChannels, widthsFor } from "../ops/shapes.js";
import {
  bordersOf,
  call,
  callForValue,
  like,
  listOr,
  onImages,
  overImages,
  type Layer,
  type Settings,
} from "./layer.js";

const CHANNELS = -3;
export const SAMPLING_MODES = ["strict_align_corners", "align_corners", "default", "offset_corners"] as const;

function paddingOf(p: Message): Settings {
  if (p.has("same")) return { pad_type: p.child("same").member("asymmetryMode", ["same", "same_lower"]) };
  return { pad_type: "custom", pad: bordersOf(p.child("valid").child("paddingAmounts")) };
}

const convolution: Layer = (p, read) => {
  const [filters, channels, groups] = [
    p.number("outputChannels"),
    p.number("kernelChannels"),
    p.number("nGroups") || 1,
  ];
  const [kernel, isTransposed] = [listOr(p, "kernelSize", [3, 3]), p.flag("isDeconvolution")];
  const shape = isTransposed ? [channels, filters / groups, ...kernel] : [filters, channels, ...kernel];
  const settings = {
    ...paddingOf(p),
    groups,
    strides: listOr(p, "stride", [1, 1]),
    dilations: listOr(p, "dilationFactor", [1, 1]),
    output_shape: p.numbers("outputShape"),
    weight: p.child("weights").choice() ? read(p.child("weights"), shape, Number(isTransposed)) : undefined,
    bias: p.flag("hasBias") ? read(p.child("bias"), [filters]) : undefined,
  };
  return (a) => {
    const weight = settings.weight ?? reshape(a.tensor("y"), shape);
    return onImages(isTransposed ? "conv_transpose" : "conv", { ...settings, weight })(a);
  };
};

const pooling: Layer = (p) => {
  const type = p.member("type", ["max_pool", "avg_pool", "l2_pool"]);
  const whole = { max_pool: "reduce_max", avg_pool: "reduce_mean", l2_pool: "reduce_l2_norm" }[type];
  if (p.flag("globalPooling")) return (a) => call(a, whole, { axes: [-2, -1], keep_dims: true });
  const pad = listOr(p.child("includeLastPixel"), "paddingAmounts", [0, 0]).flatMap((width) => [width, width]);
  return onImages(type, {
    ...(p.has("includeLastPixel") ? { pad_type: "custom", pad, ceil_mode: true } : paddingOf(p)),
    kernel_sizes: listOr(p, "kernelSize", [3, 3]),
    strides: listOr(p, "stride", [1, 1]),
    exclude_padding_from_average: p.flag("avgPoolExcludePadding"),
  });
};

const batchnorm: Layer = (p, read) => {
  const vector = (name: string): Value => read(p.child(name), [p.number("channels")]);
  const settings = { gamma: vector("gamma"), beta: vector("beta"), epsilon: p.number("epsilon") || 1e-5 };
  if (!p.flag("computeMeanVar"))
    return onImages("batch_norm", { ...settings, mean: vector("mean"), variance: vector("variance") });
  const axes = p.flag("instanceNormalization") ? [2, 3] : [0, 2, 3];
  return (a) =>
    overImages(a.x, (x) => {
      const [weight, bias] = [settings.gamma, settings.beta].map((numbers) => alongAxis(numbers, x, 1));
      return standardizeOver(x, axes, { weight, bias }, settings.epsilon);
    });
};

const upsample: Layer = (p) => {
  const factors = listOr(p, "fractionalScalingFactor", listOr(p, "scalingFactor", [1, 1]));
  const isNearest = p.member("mode", [true, false]);
  const grid = isNearest
    ? GRIDS.default
    : p.member("linearUpsampleMode", [GRIDS.default, GRIDS.strict_align_corners, GRIDS.unalign_corners]);
  return (a) => resize(a.x, scaledLengths(a.x, factors), grid, isNearest ? Math.floor : undefined);
};

/** Reshapes the last three axes, taking the elements with the channels either first or last. */
function reshapeImages(x: Value, lead: Shape, [c, h, w]: Shape, mode: Message): Value {
  if (mode.member("mode", [true, false])) return reshape(x, [...lead, c, h, w]);
  return moveAxis(reshape(moveAxis(x, x.shape.length + CHANNELS, -1), [...lead, h, w, c]), lead.length + 2, CHANNELS);
}

const REDUCTIONS = ["sum", "mean", "prod", "log_sum", "sum_square", "l1_norm", "l2_norm", "max", "min", "argmax"];

const reduce: Layer = (p) => {
  const [type, axes] = [p.member("mode", REDUCTIONS), p.member("axis", [[-3, -2, -1], [-2, -1], [-3], [-2], [-1]])];
  // Unlike the op, this adds up the logarithms.
  if (type !== "log_sum") return (a) => call(a, `reduce_${type}`, { axes, axis: axes[0], keep_dims: true });
  return (a) =>
    call(a, "reduce_sum", {
      x: callForValue(a, "log", { epsilon: p.number("epsilon") || 1e-6 }),
      axes,
      keep_dims: true,
    });
};

/** A shape of [1] or [channels] stands for channels of one pixel. */
const asImage = (shape: Shape): Shape => (shape.length === 1 ? [...shape, 1, 1] : shape);

export const IMAGE_LAYERS: Record<string, Layer> = {
  convolution,
  pooling,
  batchnorm,
  upsample,
  reduce,
  softmax: like("softmax", () => ({ axis: CHANNELS })),
  l2normalize: like("l2_norm", (p) => ({ epsilon: p.number("epsilon") || 1e-6 })),
  lrn: (p) =>
    onImages("local_response_norm", {
      size: p.number("localSize"),
      alpha: p.number("alpha"),
      beta: p.number("beta"),
      k: p.number("k") || 1,
    }),
  mvn: (p) => (a) =>
    overImages(a.x, (x) => {
      const axes = p.flag("acrossChannels") ? [1, 2, 3] : [2, 3];
      if (p.flag("normalizeVariance")) return standardizeOver(x, axes, {}, p.number("epsilon") || 1e-6);
      return sub(x, mean(x, { axes, keepDims: true }));
    }),
  padding: like("pad", (p) => ({
    pad: bordersOf(p.child("paddingAmounts")),
    mode: p.has("reflection") ? "reflect" : p.has("replication") ? "replicate" : "constant",
    constant_val: p.child("constant").number("value"),
  })),
  crop: (p) => (a) => {
    if (!a.has("y")) return cropBy(a.x, widthsFor(a.x, bordersOf(p.child("cropAmounts"))));
    const [offsets, lengths] = [listOr(p, "offset", [0, 0]), a.tensor("y").shape.slice(-2)];
    return slice(a.x, ["...", ...offsets.map((first, axis) => [first, first + lengths[axis]] as const)]);
  },
  resizeBilinear: (p) => (a) =>
    resize(a.x, listOr(p, "targetSize", [1, 1]), GRIDS[p.child("mode").member("samplingMethod", SAMPLING_MODES)]),
  scale: (p, read) => {
    const weight = read(p.child("scale"), asImage(p.numbers("shapeScale")));
    const bias = p.flag("hasBias") ? read(p.child("bias"), asImage(p.numbers("shapeBias"))) : undefined;
    return (a) => applyAffine(a.x, { weight, bias });
  },
  bias: (p, read) => {
    const bias = read(p.child("bias"), asImage(p.numbers("shape")));
    return (a) => add(a.x, bias);
  },
  loadConstant: (p, read) => {
    const data = read(p.child("data"), [1, 1, ...p.numbers("shape")], 2);
    return () => data;
  },
  dot: (p) => (a) => {
    const [x, y] = a.tensors("values");
    const folding = { axes: checkAxes("dot", CHANNELS, x.shape), keepDims: true };
    const product = sum(mul(x, y), folding);
    return p.flag("cosineSimilarity") ? div(product, mul(norm(x, folding), norm(y, folding))) : product;
  },
  flatten: (p) => (a) => reshapeImages(a.x, a.x.shape.slice(0, CHANNELS), [sizeOf(a.x.shape.slice(CHANNELS)), 1, 1], p),
  reshape: (p) => (a) => {
    const target = p.numbers("targetShape");
    const lead = a.x.shape.slice(0, CHANNELS);
    return reshapeImages(a.x, target.length === 4 ? [target[0], ...lead.slice(1)] : lead, target.slice(CHANNELS), p);
  },
  // Its axes are those of [sequence, channels, height, width]. The batch stays second.
  permute: (p) => (a) =>
    transpose(
      a.x,
      listOr(p, "axis", [0, 1, 2, 3])
        .map((axis) => axis && axis + 1)
        .toSpliced(1, 0, 1),
    ),
  concat: (p) => (a) => concat(a.tensors("values"), p.flag("sequenceConcat") ? -5 : CHANNELS),
  split: (p) => (a) =>
    split(a.x, a.node.outputs.length || p.number("nOutputs"), checkAxis("split", CHANNELS, a.x.shape)),
  sequenceRepeat: (p) => (a) => tile(a.x, [p.number("nRepetitions") || 1, 1, 1, 1, 1]),
  slice: (p) => (a) => {
    const axis = checkAxis("slice", p.member("axis", [-3, -2, -1]), a.x.shape);
    return slice(a.x, along(axis, [p.number("startIndex"), p.number("endIndex"), p.number("stride") || 1]));
  },
  reorganizeData: (p) => {
    const [mode, size] = [p.member("mode", ["fold", "spread", "shuffle"]), p.number("blockSize")];
    return (a) =>
      overImages(a.x, (x) =>
        mode === "fold" ? foldPixels(x, size, false) : spreadChannels(x, size, mode === "shuffle"),
      );
  },
};
