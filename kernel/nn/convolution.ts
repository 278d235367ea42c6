// Convolution and pooling, as users call them.

import { checkFlag, checkOptions } from "../base/validate.js";
import { astype } from "../ops/elementwise/apply.js";
import { add } from "../ops/elementwise/elementwise.js";
import type { Tensor, TensorLike } from "../tensor/tensor.js";
import { resolveActivation, type Activation } from "./activations.js";
import { beside, onValue, optional } from "./arguments.js";
import { batchNorm, type BatchNormOptions } from "./normalization.js";
import { conv, convTranspose, perChannel, type ConvSettings } from "../ops/conv/conv.js";
import { adaptiveAvgPool, avgPool, maxPool, type PoolSettings } from "../ops/conv/pool.js";
import { channelsFirst, type Layout, type PerAxis } from "../ops/conv/sliding.js";

interface Laid {
  /** Where the input's and the result's channels are. Channels first by default. */
  readonly layout?: Layout;
}

export interface ConvTransposeOptions extends ConvSettings, Laid {
  /** A number to add for each filter. */
  readonly bias?: TensorLike;
}
export type ConvOptions = Omit<ConvTransposeOptions, "outputPadding">;
export type MaxPoolOptions = Omit<PoolSettings, "countIncludePad"> & Laid;
export type AvgPoolOptions = Omit<PoolSettings, "dilation"> & Laid;

export const CONV_OPTIONS = ["bias", "stride", "padding", "dilation", "groups", "layout"];

function convolution(name: string, rank: number, operation: typeof conv, ...extra: string[]) {
  return (x: TensorLike, weight: TensorLike, options: ConvTransposeOptions = {}): Tensor => {
    checkOptions(name, options, [...CONV_OPTIONS, ...extra]);
    return onValue(name, x, (value) => {
      const result = channelsFirst(name, value, rank, options.layout, (input, channelsLast) =>
        operation(name, input, beside(name, input, weight), options, channelsLast),
      );
      const bias = optional(name, value, options.bias);
      const axis = result.shape.length - 1 - (options.layout?.endsWith("C") ? 0 : rank);
      return bias ? astype(add(result, perChannel(name, "bias", bias, result, axis)), result.dtype) : result;
    });
  };
}

function pooling(name: string, rank: number, operation: typeof maxPool, extra: string) {
  return (x: TensorLike, size: PerAxis, options: PoolSettings & Laid = {}): Tensor => {
    checkOptions(name, options, ["stride", "padding", extra, "ceilMode", "layout"]);
    checkFlag(name, "ceilMode", options.ceilMode, false);
    checkFlag(name, "countIncludePad", options.countIncludePad, true);
    return onValue(name, x, (value) =>
      channelsFirst(name, value, rank, options.layout, (input) => operation(name, input, size, options)),
    );
  };
}

type Conv<Options> = (x: TensorLike, weight: TensorLike, options?: Options) => Tensor;
type Pool<Options> = (x: TensorLike, size: PerAxis, options?: Options) => Tensor;

/** Convolves [batch, channels, length] with a weight of [filters, channels / groups, length]. */
export const conv1d: Conv<ConvOptions> = convolution("conv1d", 1, conv);
/** Convolves [batch, channels, height, width] with a weight of [filters, channels / groups, height, width]. */
export const conv2d: Conv<ConvOptions> = convolution("conv2d", 2, conv);
/** Convolves [batch, channels, depth, height, width]. */
export const conv3d: Conv<ConvOptions> = convolution("conv3d", 3, conv);
/** The transpose of `conv1d`, with a weight of [channels, filters / groups, length]. */
export const convTranspose1d: Conv<ConvTransposeOptions> = convolution(
  "convTranspose1d",
  1,
  convTranspose,
  "outputPadding",
);
/** The transpose of `conv2d`, with a weight of [channels, filters / groups, height, width]. */
export const convTranspose2d: Conv<ConvTransposeOptions> = convolution(
  "convTranspose2d",
  2,
  convTranspose,
  "outputPadding",
);

/** The greatest element of each window of [batch, channels, length]. */
export const maxPool1d: Pool<MaxPoolOptions> = pooling("maxPool1d", 1, maxPool, "dilation");
/** The greatest element of each window of [batch, channels, height, width]. */
export const maxPool2d: Pool<MaxPoolOptions> = pooling("maxPool2d", 2, maxPool, "dilation");
/** The mean of each window of [batch, channels, length]. */
export const avgPool1d: Pool<AvgPoolOptions> = pooling("avgPool1d", 1, avgPool, "countIncludePad");
/** The mean of each window of [batch, channels, height, width]. */
export const avgPool2d: Pool<AvgPoolOptions> = pooling("avgPool2d", 2, avgPool, "countIncludePad");

/** Averages each image down to `size`, whatever its own. */
export function adaptiveAvgPool2d(x: TensorLike, size: PerAxis, options: Laid = {}): Tensor {
  const name = "adaptiveAvgPool2d";
  checkOptions(name, options, ["layout"]);
  return onValue(name, x, (value) =>
    channelsFirst(name, value, 2, options.layout, (input) => adaptiveAvgPool(name, input, size)),
  );
}

export interface ConvNormActivationOptions extends ConvOptions {
  /** As for `batchNorm`. */
  readonly norm?: Omit<BatchNormOptions, "layout">;
  /** What follows the norm, by name or as a function: "relu" by default. */
  readonly activation?: Activation;
}

/** `conv2d`, batch norm and an activation. The bias, the norm and the activation are one shader. */
export function convNormActivation(x: TensorLike, weight: TensorLike, options: ConvNormActivationOptions = {}): Tensor {
  checkOptions("convNormActivation", options, [...CONV_OPTIONS, "norm", "activation"]);
  const { norm, activation = "relu", ...settings } = options;
  if (norm !== undefined)
    checkOptions("convNormActivation's norm", norm, ["mean", "variance", "weight", "bias", "eps"]);
  const activate = resolveActivation("convNormActivation", activation);
  const convolved = conv2d(x, weight, settings);
  return activate(norm ? batchNorm(convolved, { ...norm, layout: options.layout ?? "NCHW" }) : convolved);
}
