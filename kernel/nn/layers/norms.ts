import { checkFlag } from "../../base/validate.js";
import { uninterrupted } from "../../base/interrupts.js";
import { ones, zeros } from "../../tensor/create.js";
import { checkShape, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import type { Tensor, TensorLike } from "../../tensor/tensor.js";
import { checkFraction, checkNotNegative } from "../arguments.js";
import { batchNorm, channelAxisOf, layerNorm, rmsNorm, trainBatchNorm } from "../normalization.js";
import type { Layout } from "../../ops/conv/sliding.js";
import { checkTraining } from "./calls.js";
import { checkLayer, type Placement } from "./initial.js";
import { Module } from "./module.js";

export interface NormLayerOptions extends Placement {
  /** Added to the variance, so that nothing is divided by zero. */
  readonly eps?: number;
}

/** Gives the last axes, which have this shape, mean 0 and variance 1, then applies a learnt weight and bias. */
export class LayerNorm extends Module {
  /** The scale, which starts as ones. */
  weight: Tensor;
  /** A learnt shift, which starts as zeros. */
  bias: Tensor | undefined;
  /** Added to the variance. */
  readonly eps: number;

  constructor(
    shape: Shape | number,
    options: NormLayerOptions & {
      /** A learnt shift, which starts as zeros. */
      readonly bias?: boolean;
    } = {},
  ) {
    super();
    const placement = checkLayer("LayerNorm", {}, options, ["eps", "bias"]);
    this.weight = ones(checkShape("LayerNorm", shape), placement);
    this.bias = checkFlag("LayerNorm", "bias", options.bias, true) ? zeros(shape, placement) : undefined;
    this.eps = checkNotNegative("LayerNorm", "eps", options.eps ?? 1e-5);
  }

  /** Normalises the last axes of `x`. */
  forward(x: TensorLike): Tensor {
    return layerNorm(x, { weight: this.weight, bias: this.bias, eps: this.eps });
  }
}

/** Divides the last axes, which have this shape, by their root mean square, then applies a learnt weight. */
export class RMSNorm extends Module {
  /** The scale, which starts as ones. */
  weight: Tensor;
  /** Added to the mean square. */
  readonly eps: number;

  constructor(shape: Shape | number, options: NormLayerOptions = {}) {
    super();
    this.weight = ones(checkShape("RMSNorm", shape), checkLayer("RMSNorm", {}, options, ["eps"]));
    this.eps = checkNotNegative("RMSNorm", "eps", options.eps ?? 1e-6);
  }

  /** Normalises the last axes of `x`. */
  forward(x: TensorLike): Tensor {
    return rmsNorm(x, { weight: this.weight, eps: this.eps });
  }
}

export interface BatchNormLayerOptions extends NormLayerOptions {
  /** Each batch's share in the running statistics. */
  readonly momentum?: number;
  /** Where the channels are: axis 1 by default. */
  readonly layout?: Layout;
}

abstract class BatchNorm extends Module {
  /** Each channel's scale, which starts as 1. */
  weight: Tensor;
  /** Each channel's shift, which starts as 0. */
  bias: Tensor;
  /** Each channel's mean over recent batches, which is used after `eval()`. */
  runningMean: Tensor;
  /** Each channel's variance over recent batches, which is used after `eval()`. */
  runningVar: Tensor;
  /** Added to the variance. */
  readonly eps: number;
  /** Each batch's share in the running statistics. */
  readonly momentum: number;
  /** Where the channels are. Undefined means axis 1. */
  readonly layout: Layout | undefined;
  protected override readonly buffers = ["runningMean", "runningVar"];
  protected abstract readonly ranks: readonly number[];

  constructor(channels: number, options: BatchNormLayerOptions = {}) {
    super();
    const { name } = new.target;
    const placement = checkLayer(name, { channels }, options, ["eps", "momentum", "layout"]);
    this.weight = ones(channels, placement);
    this.bias = zeros(channels, placement);
    this.runningMean = zeros(channels, { device: placement.device });
    this.runningVar = ones(channels, { device: placement.device });
    this.eps = checkNotNegative(name, "eps", options.eps ?? 1e-5);
    // PyTorch takes None to mean a plain average, so null is not the default.
    const { momentum = 0.1 } = options;
    this.momentum = checkFraction(name, "momentum", momentum);
    this.layout = options.layout;
  }

  /** While training, normalises by the batch's statistics, and updates the running ones. Otherwise it uses those. */
  forward(x: Tensor): Tensor {
    const { weight, bias, eps, layout, momentum } = this;
    const { name } = this.constructor;
    if (!this.ranks.includes(x.shape.length)) {
      throw new RangeError(
        `${name}: expected ${this.ranks.join(" or ")} axes, but the shape is ${formatShape(x.shape)}.`,
      );
    }
    const options = { mean: this.runningMean, variance: this.runningVar, weight, bias, eps, layout };
    if (!this.training) return batchNorm(x, options);

    checkTraining(this);
    checkFraction(name, "momentum", momentum);
    const axis = channelAxisOf(name, x, layout);
    const count = sizeOf(x.shape.toSpliced(axis, 1));
    if (count < 2) {
      throw new RangeError(
        `${name}: training needs several values for each channel, but the shape is ${formatShape(x.shape)}. Call eval() to infer.`,
      );
    }
    const [result, ...running] = trainBatchNorm(name, x, axis, options, momentum);
    const [runningMean, runningVar] = running.map((each) => each.evaluate());
    uninterrupted(() => Object.assign(this, { runningMean, runningVar }));
    return result;
  }
}

/** Batch norm of [batch, channels] or [batch, channels, length], which keeps running statistics for `eval()`. */
export class BatchNorm1d extends BatchNorm {
  protected readonly ranks = [2, 3];
}

/** Batch norm of images, which keeps running statistics for `eval()`. */
export class BatchNorm2d extends BatchNorm {
  protected readonly ranks = [4];
}
