// The blocks of convolutional networks.

import { checkFlag } from "../../base/validate.js";
import type { Tensor } from "../../tensor/tensor.js";
import { resolveActivation, type Activation } from "../activations.js";
import { CONV_OPTIONS } from "../convolution.js";
import { perAxis, type Layout, type PerAxis } from "../../ops/conv/sliding.js";
import { Conv2d, Sequential, type ConvLayerOptions } from "./basic.js";
import { checkLayer, type Placement } from "./initial.js";
import { Module } from "./module.js";
import { BatchNorm2d } from "./norms.js";
import { skipPrivateFields } from "./private-fields.js";

export interface ConvBlockOptions extends ConvLayerOptions {
  /** Whether to have batch norm, which makes a bias needless. True by default. */
  readonly norm?: boolean;
  /** What follows the norm: a name or a function. */
  readonly activation?: Activation;
}

/**
 * Convolution, batch norm and an activation. By default it pads by half the window on each side. It has a bias only if
 * it has no norm, unless `bias` says otherwise.
 */
export class ConvBlock extends Module {
  /** The convolution. */
  conv: Conv2d;
  /** The batch norm, unless it was made without one. */
  norm: BatchNorm2d | undefined;
  readonly #activate: (x: Tensor) => Tensor;

  constructor(channels: number, filters: number, size: PerAxis = 3, options: ConvBlockOptions = {}) {
    super();
    const placement = checkLayer("ConvBlock", { channels, filters }, options, [...CONV_OPTIONS, "norm", "activation"]);
    const { norm = true, activation = "relu", ...settings } = options;
    checkFlag("ConvBlock", "norm", norm, true);
    const dilation = perAxis("ConvBlock", "dilation", options.dilation ?? 1, 2, 1);
    const halves = perAxis("ConvBlock", "size", size, 2, 1).map(
      (length, axis) => Math.floor((length - 1) / 2) * dilation[axis],
    );
    this.conv = new Conv2d(channels, filters, size, {
      ...settings,
      padding: options.padding ?? halves,
      bias: options.bias ?? !norm,
    });
    this.norm = norm ? new BatchNorm2d(filters, { ...placement, layout: options.layout }) : undefined;
    this.#activate = resolveActivation("ConvBlock", activation);
  }

  /** Convolves, normalises and activates a batch of images. */
  forward(x: Tensor): Tensor {
    const convolved = this.conv.forward(x);
    return this.#activate(this.norm?.forward(convolved) ?? convolved);
  }
}

export interface ResidualBlockOptions extends Placement {
  /** Of the first convolution, and of the shortcut. */
  readonly stride?: number;
  /** What follows the first norm, and the sum: a name or a function. */
  readonly activation?: Activation;
  /** Where the channels are. Channels first by default. */
  readonly layout?: Layout;
}

/** ResNet's basic block, with torchvision's names: two 3 × 3 convolutions, and a shortcut around them. */
export class ResidualBlock extends Module {
  /** The first convolution. */
  conv1: Conv2d;
  /** The batch norm after `conv1`. */
  bn1: BatchNorm2d;
  /** The second convolution. */
  conv2: Conv2d;
  /** The batch norm after `conv2`. */
  bn2: BatchNorm2d;
  /** Present when the shortcut has to change the shape. */
  downsample: Sequential | undefined;
  readonly #activate: (x: Tensor) => Tensor;

  constructor(channels: number, filters: number = channels, options: ResidualBlockOptions = {}) {
    super();
    const placement = checkLayer("ResidualBlock", { channels, filters }, options, ["stride", "activation", "layout"]);
    const { stride = 1, activation = "relu", layout } = options;
    const conv = (from: number, size: number, step: number): Conv2d =>
      new Conv2d(from, filters, size, { ...placement, layout, stride: step, padding: size >> 1, bias: false });
    const norm = (): BatchNorm2d => new BatchNorm2d(filters, { ...placement, layout });
    [this.conv1, this.bn1, this.conv2, this.bn2] = [conv(channels, 3, stride), norm(), conv(filters, 3, 1), norm()];
    this.downsample =
      stride !== 1 || channels !== filters ? new Sequential(conv(channels, 1, stride), norm()) : undefined;
    this.#activate = resolveActivation("ResidualBlock", activation);
  }

  /** Runs both convolutions on a batch of images, adds the shortcut, and activates. */
  forward(x: Tensor): Tensor {
    const inner = this.#activate(this.bn1.forward(this.conv1.forward(x)));
    return this.#activate(this.bn2.forward(this.conv2.forward(inner)).add(this.downsample?.forward(x) ?? x));
  }
}

skipPrivateFields(ConvBlock);
skipPrivateFields(ResidualBlock);
