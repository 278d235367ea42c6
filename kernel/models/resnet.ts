// ResNet: stages of convolutions, with a shortcut around every two or three.

import { adaptiveAvgPool2d, maxPool2d } from "../nn/convolution.js";
import { Conv2d, Linear, Sequential } from "../nn/layers/basic.js";
import { Module } from "../nn/layers/module.js";
import type { Tensor, TensorLike } from "../tensor/tensor.js";
import { readActivation, type ActivationFunction } from "./activations.js";
import type { Architecture } from "./architecture.js";
import { isSize, type Config } from "./config.js";
import { BatchNorm } from "./encoders/batch-norm.js";
import { ImageEncoder } from "./encoders/image-encoder.js";

const relu: ActivationFunction = (x) => x.relu();
const widthsOf = (config: Config): readonly number[] =>
  config.list("hidden_sizes", "sizes", isSize, [256, 512, 1024, 2048]);

class ResNetConvLayer extends Module {
  readonly convolution: Conv2d;
  readonly normalization: BatchNorm;

  constructor(
    channels: number,
    filters: number,
    size: number,
    stride: number,
    readonly activation?: ActivationFunction,
  ) {
    super();
    this.convolution = new Conv2d(channels, filters, size, { stride, padding: size >> 1, bias: false });
    this.normalization = new BatchNorm(filters);
  }

  forward(x: Tensor): Tensor {
    const normal = this.normalization.forward(this.convolution.forward(x));
    return this.activation?.(normal) ?? normal;
  }
}

class ResNetEmbeddings extends Module {
  readonly embedder: ResNetConvLayer;

  constructor(config: Config, filters: number) {
    super();
    const activation = readActivation(config, "hidden_act", "relu");
    this.embedder = new ResNetConvLayer(config.size("num_channels", 3), filters, 7, 2, activation);
  }

  forward(pixels: Tensor): Tensor {
    return maxPool2d(this.embedder.forward(pixels), 3, { stride: 2, padding: 1 });
  }
}

class ResNetBlock extends Module {
  /** Present when the shortcut has to change the shape. */
  readonly shortcut: ResNetConvLayer | undefined;
  readonly layer: Sequential;
  readonly activation: ActivationFunction;

  constructor(config: Config, channels: number, filters: number, stride: number) {
    super();
    const isBasic = config.choice("layer_type", ["basic", "bottleneck"], "bottleneck") === "basic";
    const [first, second] = config.flag("downsample_in_bottleneck", false) ? [stride, 1] : [1, stride];
    const narrow = Math.floor(filters / 4);
    this.shortcut = channels !== filters || stride > 1 ? new ResNetConvLayer(channels, filters, 1, stride) : undefined;
    this.layer = new Sequential(
      isBasic
        ? [new ResNetConvLayer(channels, filters, 3, stride, relu), new ResNetConvLayer(filters, filters, 3, 1)]
        : [
            new ResNetConvLayer(channels, narrow, 1, first, relu),
            new ResNetConvLayer(narrow, narrow, 3, second, relu),
            new ResNetConvLayer(narrow, filters, 1, 1),
          ],
    );
    this.activation = readActivation(config, "hidden_act", "relu");
  }

  forward(x: Tensor): Tensor {
    const shortcut = this.shortcut?.forward(x) ?? x;
    return this.activation(this.layer.forward(x).add(shortcut));
  }
}

/** Its first block changes the width, and the image's size. */
class ResNetStage extends Module {
  readonly layers: Sequential;

  constructor(config: Config, channels: number, filters: number, stride: number, depth: number) {
    super();
    const others = Array.from({ length: depth - 1 }, () => new ResNetBlock(config, filters, filters, 1));
    this.layers = new Sequential(new ResNetBlock(config, channels, filters, stride), others);
  }

  forward(x: Tensor): Tensor {
    return this.layers.forward(x);
  }
}

class ResNetEncoder extends Module {
  readonly stages: ResNetStage[];

  constructor(config: Config, channels: number) {
    super();
    const [widths, depths] = [widthsOf(config), config.list("depths", "sizes", isSize, [3, 4, 6, 3])];
    if (depths.length === 0 || depths.length !== widths.length) {
      throw config.fault("depths", `has ${depths.length} stages, and hidden_sizes has ${widths.length}`);
    }
    const firstStride = config.flag("downsample_in_first_stage", false) ? 2 : 1;
    this.stages = widths.map(
      (width, at) => new ResNetStage(config, widths[at - 1] ?? channels, width, at === 0 ? firstStride : 2, depths[at]),
    );
  }

  forward(x: Tensor): Tensor {
    return this.stages.reduce((hidden, stage) => stage.forward(hidden), x);
  }
}

class ResNetModel extends ImageEncoder {
  readonly embedder: ResNetEmbeddings;
  readonly encoder: ResNetEncoder;

  constructor(config: Config) {
    super(config, "ConvNext");
    const channels = config.size("embedding_size", 64);
    this.embedder = new ResNetEmbeddings(config, channels);
    this.encoder = new ResNetEncoder(config, channels);
    // These choose the stages that a detector takes.
    config.ignore("out_features", "out_indices", "stage_names");
  }

  protected get stem(): Conv2d {
    return this.embedder.embedder.convolution;
  }

  /** The last stage's features, as [batch, channels, height, width]. */
  forward(pixels: TensorLike): Tensor {
    const { embedder, encoder } = this;
    return this.runLayers(pixels, undefined, (x) => encoder.forward(embedder.forward(x)));
  }
}

class ResNetForImageClassification extends ImageEncoder {
  protected override readonly classifies = true;
  readonly resnet: ResNetModel;
  readonly classifier: Sequential;

  constructor(config: Config) {
    super(config, "ConvNext");
    this.resnet = new ResNetModel(config);
    const head = new Linear(widthsOf(config).at(-1)!, this.countLabels(config));
    this.classifier = new Sequential((x) => x.flatten(1), head);
  }

  protected get stem(): Conv2d {
    return this.resnet.embedder.embedder.convolution;
  }

  /** Logits, as [batch, labels]. */
  forward(pixels: TensorLike): Tensor {
    return this.classifier.forward(adaptiveAvgPool2d(this.resnet.forward(pixels), 1));
  }
}

export const resnet: Architecture = {
  classes: { ResNetModel, ResNetForImageClassification },
  basePrefix: "resnet",
};
