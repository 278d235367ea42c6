import { checkChoice, checkInteger, checkOptions } from "../base/validate.js";
import { checkSameDevice, cutResidualStream } from "../graph/compute.js";
import { floatFor } from "../graph/dtype.js";
import { scoped, type Value } from "../graph/value.js";
import { astype } from "../ops/elementwise/apply.js";
import { reshape } from "../ops/shapes/views.js";
import { formatShape, sizeOf } from "../graph/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { checkNotNegative, onValue, optional } from "./arguments.js";
import { checkPerChannel, perChannel } from "../ops/conv/conv.js";
import { normalizeBatch } from "../ops/norm/batch-norm.js";
import { applyAffine, normalize, standardize } from "../ops/norm/norm.js";
import type { Layout } from "../ops/conv/sliding.js";

export interface NormOptions {
  /** What the normalised values are multiplied by. */
  readonly weight?: TensorLike;
  /** What is added after that. */
  readonly bias?: TensorLike;
  /** Added to the variance. 1e-5 by default, and 1e-6 for `rmsNorm`. */
  readonly eps?: number;
}

export interface LayerNormOptions extends NormOptions {
  /** How many of the last axes to normalise over. By default, as many as the weight has, or else one. */
  readonly axes?: number;
}

export interface BatchNormOptions extends NormOptions {
  /** Each channel's mean. Without it and `variance`, the batch's own are used, as in training. */
  readonly mean?: TensorLike;
  /** Each channel's variance. Give it with `mean`. */
  readonly variance?: TensorLike;
  /** By default the channels are axis 1. */
  readonly layout?: Layout;
}

function overLastAxes(
  name: string,
  x: TensorLike,
  options: LayerNormOptions,
  usualEps: number,
  centered: boolean,
): Tensor {
  checkOptions(name, options, ["weight", "bias", "eps", "axes"]);
  const eps = checkNotNegative(name, "eps", options.eps ?? usualEps);
  return onValue(name, x, (value) => {
    const [weight, bias] = [options.weight, options.bias].map((given) => optional(name, value, given));
    const rank = value.shape.length;
    if (rank === 0) throw new RangeError(`${name}: shape [] has no axis to normalise.`);
    const usual = Math.min((weight ?? bias)?.shape.length || 1, rank);
    cutResidualStream(value);
    return normalize(
      name,
      value,
      { weight, bias },
      checkInteger(name, "axes", options.axes ?? usual, 1, rank),
      eps,
      centered,
    );
  });
}

/** Gives the last axis mean 0 and variance 1, then scales and shifts it. */
export function layerNorm(x: TensorLike, options: LayerNormOptions = {}): Tensor {
  return overLastAxes("layerNorm", x, options, 1e-5, true);
}

/** Divides the last axis by its root mean square, then scales it. */
export function rmsNorm(x: TensorLike, options: LayerNormOptions = {}): Tensor {
  return overLastAxes("rmsNorm", x, options, 1e-6, false);
}

export function channelAxisOf(operation: string, { shape }: Value | Tensor, layout: Layout | undefined): number {
  if (shape.length < 2) throw new RangeError(`${operation}: shape ${formatShape(shape)} is not [batch, channels, …].`);
  if (layout === undefined) return 1;
  checkChoice(operation, "layout", layout, ["NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC"]);
  const missing = layout.length - shape.length;
  if (missing === 0 || missing === 1) return layout.indexOf("C") - missing;
  throw new RangeError(`${operation}: shape ${formatShape(shape)} is not ${layout}, with or without N.`);
}

type Channelwise = Partial<Record<"weight" | "bias" | "mean" | "variance", Value>>;

/** Those that are given, checked, and shaped to broadcast against the value unless they are to stay `flat`. */
function channelwise(name: string, value: Value, axis: number, options: BatchNormOptions, flat = false): Channelwise {
  const entries = (["weight", "bias", "mean", "variance"] as const).map((option) => {
    const given = optional(name, value, options[option]);
    if (!given) return [option, undefined];
    checkSameDevice(name, [value, given]);
    checkPerChannel(name, option, given, value, axis);
    return [option, flat ? given : perChannel(name, option, given, value, axis)];
  });
  return Object.fromEntries(entries);
}

/** Gives each channel mean 0 and variance 1, then scales and shifts it. */
export function batchNorm(x: TensorLike, options: BatchNormOptions = {}): Tensor {
  checkOptions("batchNorm", options, ["mean", "variance", "weight", "bias", "eps", "layout"]);
  const eps = checkNotNegative("batchNorm", "eps", options.eps ?? 1e-5);
  return onValue("batchNorm", x, (value) => {
    const axis = channelAxisOf("batchNorm", value, options.layout);
    const isOwn = (options.mean ?? options.variance ?? undefined) === undefined;
    const { mean, variance, ...affine } = channelwise("batchNorm", value, axis, options, isOwn);
    if (mean && variance) return standardize(value, { mean, variance }, affine, eps);
    if (!isOwn) throw new TypeError("batchNorm: give both mean and variance, or neither.");
    if (value.size === 0) return astype(value, floatFor(value.dtype));
    return normalizeBatch(value, affine, { axis, eps, momentum: 0 }).result;
  });
}

/** Normalises by the batch's own statistics. Gives the result, and then `mean` and `variance` with the batch's blended in. */
export function trainBatchNorm(
  name: string,
  x: Tensor,
  axis: number,
  options: BatchNormOptions & { readonly eps: number },
  momentum: number,
): Tensor[] {
  const eps = checkNotNegative(name, "eps", options.eps);
  return scoped(() => {
    const value = Tensor.valueFor(name, x);
    const { mean, variance, ...affine } = channelwise(name, value, axis, options, true);
    if (!mean || !variance) throw new TypeError(`${name}: runningMean and runningVar must be tensors.`);
    const { result, running } = normalizeBatch(value, affine, { axis, eps, momentum }, { mean, variance });
    return [result, running!.mean, running!.variance].map((each) => Tensor.of(each));
  });
}

/** Normalises each group of channels of each item of [batch, channels, …]. One channel a group is instance norm. */
export function groupNorm(x: TensorLike, groups: number, options: NormOptions = {}): Tensor {
  checkOptions("groupNorm", options, ["weight", "bias", "eps"]);
  const eps = checkNotNegative("groupNorm", "eps", options.eps ?? 1e-5);
  return onValue("groupNorm", x, (value) => {
    const { shape } = value;
    const channels = shape[channelAxisOf("groupNorm", value, undefined)];
    if (channels % checkInteger("groupNorm", "groups", groups, 1, 2 ** 31) !== 0) {
      throw new RangeError(`groupNorm: the channels of ${formatShape(shape)} do not divide into ${groups} groups.`);
    }
    const rows = reshape(value, [shape[0], groups, sizeOf(shape.slice(1)) / groups]);
    const normal = reshape(normalize("groupNorm", rows, {}, 1, eps, true), shape);
    return astype(applyAffine(normal, channelwise("groupNorm", value, 1, options)), normal.dtype);
  });
}
