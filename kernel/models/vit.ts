// The Vision Transformer: an image is cut into patches, and each patch is a token.

import { Conv2d, Dropout, Linear } from "../nn/layers/basic.js";
import { blankOn, normal } from "../nn/layers/initial.js";
import { Module } from "../nn/layers/module.js";
import { LayerNorm } from "../nn/layers/norms.js";
import { concat } from "../tensor/combine.js";
import type { Tensor, TensorLike } from "../tensor/tensor.js";
import { readActivation } from "./activations.js";
import type { Architecture } from "./architecture.js";
import { isSize, type Config } from "./config.js";
import { ImageEncoder } from "./encoders/image-encoder.js";
import { ActivatedLinear, LayerStack, Pooler, SelfAttention } from "./encoders/layers.js";

const widthOf = (config: Config): number => config.size("hidden_size", 768);
const dropoutOf = (config: Config): Dropout => new Dropout(config.probability("hidden_dropout_prob", 0));
const normOf = (config: Config): LayerNorm =>
  new LayerNorm(widthOf(config), { eps: config.number("layer_norm_eps", 1e-12) });

/** A height and a width, which one number may stand for. */
function sidesOf(config: Config, field: string, usual: number): readonly number[] {
  const isSides = (value: unknown): value is number | number[] =>
    Array.isArray(value) ? value.length === 2 && value.every(isSize) : isSize(value);
  const sides = config.read(field, "a size, or a height and a width", isSides, usual);
  return typeof sides === "number" ? [sides, sides] : sides;
}

class ViTPatchEmbeddings extends Module {
  readonly projection: Conv2d;

  constructor(config: Config, patch: readonly number[]) {
    super();
    this.projection = new Conv2d(config.size("num_channels", 3), widthOf(config), patch, { stride: patch });
  }

  forward(pixels: Tensor): Tensor {
    return this.projection.forward(pixels).flatten(2).swapAxes(1, 2);
  }
}

class ViTEmbeddings extends Module {
  cls_token: Tensor;
  position_embeddings: Tensor;
  readonly patch_embeddings: ViTPatchEmbeddings;
  readonly dropout: Dropout;
  readonly imageSize: readonly number[];

  constructor(config: Config) {
    super();
    const [image, patch] = [sidesOf(config, "image_size", 224), sidesOf(config, "patch_size", 16)];
    const patches = Math.floor(image[0] / patch[0]) * Math.floor(image[1] / patch[1]);
    this.cls_token = normal([1, 1, widthOf(config)], { device: blankOn.current });
    this.position_embeddings = normal([1, 1 + patches, widthOf(config)], { device: blankOn.current });
    this.patch_embeddings = new ViTPatchEmbeddings(config, patch);
    this.dropout = dropoutOf(config);
    this.imageSize = image;
  }

  forward(pixels: Tensor): Tensor {
    const patches = this.patch_embeddings.forward(pixels);
    const tokens = concat([this.cls_token.broadcastTo(patches.shape.with(1, 1)), patches], 1);
    return this.dropout.forward(tokens.add(this.position_embeddings));
  }
}

/** Ends each part of a layer: back to the model's width, and a shortcut if it is given one. */
class ViTOutput extends Module {
  readonly dense: Linear;
  readonly dropout: Dropout;

  constructor(config: Config, inputs: number) {
    super();
    this.dense = new Linear(inputs, widthOf(config));
    this.dropout = dropoutOf(config);
  }

  forward(x: Tensor, shortcut?: Tensor): Tensor {
    const projected = this.dropout.forward(this.dense.forward(x));
    return shortcut ? projected.add(shortcut) : projected;
  }
}

class ViTAttention extends Module {
  readonly attention: SelfAttention;
  readonly output: ViTOutput;

  constructor(config: Config) {
    super();
    this.attention = new SelfAttention(config, widthOf(config), {
      dropout: config.probability("attention_probs_dropout_prob", 0),
      bias: config.flag("qkv_bias", true),
    });
    this.output = new ViTOutput(config, widthOf(config));
  }

  forward(x: Tensor): Tensor {
    return this.output.forward(this.attention.forward(x));
  }
}

class ViTLayer extends Module {
  readonly layernorm_before: LayerNorm;
  readonly attention: ViTAttention;
  readonly layernorm_after: LayerNorm;
  readonly intermediate: ActivatedLinear;
  readonly output: ViTOutput;

  constructor(config: Config) {
    super();
    const innerWidth = config.size("intermediate_size", 3072);
    this.layernorm_before = normOf(config);
    this.attention = new ViTAttention(config);
    this.layernorm_after = normOf(config);
    this.intermediate = new ActivatedLinear(widthOf(config), innerWidth, readActivation(config, "hidden_act", "gelu"));
    this.output = new ViTOutput(config, innerWidth);
  }

  forward(x: Tensor): Tensor {
    const attended = this.attention.forward(this.layernorm_before.forward(x)).add(x);
    return this.output.forward(this.intermediate.forward(this.layernorm_after.forward(attended)), attended);
  }
}

class ViTModel extends ImageEncoder {
  readonly embeddings: ViTEmbeddings;
  readonly encoder: LayerStack;
  readonly layernorm: LayerNorm;
  /** For a head that needs it. `forward` does not run it. */
  readonly pooler: Pooler | undefined;

  constructor(config: Config, hasPooler: boolean = true) {
    super(config, "ViT");
    this.embeddings = new ViTEmbeddings(config);
    this.encoder = new LayerStack(config.size("num_hidden_layers", 12), () => new ViTLayer(config));
    this.layernorm = normOf(config);
    const pooling = [
      config.size("pooler_output_size", widthOf(config)),
      readActivation(config, "pooler_act", "tanh"),
    ] as const;
    this.pooler = hasPooler ? new Pooler(widthOf(config), ...pooling) : undefined;
    // Only the head for masked images has a stride.
    config.ignore("encoder_stride");
  }

  protected get stem(): Conv2d {
    return this.embeddings.patch_embeddings.projection;
  }

  /** The hidden states, as [batch, 1 + patches, features]. */
  forward(pixels: TensorLike): Tensor {
    const { embeddings, encoder, layernorm } = this;
    return this.runLayers(pixels, embeddings.imageSize, (x) =>
      layernorm.forward(encoder.forward(embeddings.forward(x))),
    );
  }
}

class ViTForImageClassification extends ImageEncoder {
  protected override readonly classifies = true;
  readonly vit: ViTModel;
  readonly classifier: Linear;

  constructor(config: Config) {
    super(config, "ViT");
    this.vit = new ViTModel(config, false);
    this.classifier = new Linear(widthOf(config), this.countLabels(config));
  }

  protected get stem(): Conv2d {
    return this.vit.embeddings.patch_embeddings.projection;
  }

  /** Logits, as [batch, labels]. */
  forward(pixels: TensorLike): Tensor {
    return this.classifier.forward(this.vit.forward(pixels).slice(null, 0));
  }
}

/** transformers 5 has other names in memory than in its files, and a `state_dict()` shows those. */
const FILE_NAMES: [RegExp, string][] = [
  [/\blayers\./, "encoder.layer."],
  [/q_proj/, "attention.query"],
  [/k_proj/, "attention.key"],
  [/v_proj/, "attention.value"],
  [/o_proj/, "output.dense"],
  [/mlp\.fc1/, "intermediate.dense"],
  [/mlp\.fc2/, "output.dense"],
];

export const vit: Architecture = {
  classes: { ViTModel, ViTForImageClassification },
  basePrefix: "vit",
  optional: ["pooler"],
  unused: /^(pooler\.|embeddings\.mask_token$)/,
  rename: (name) => FILE_NAMES.reduce((renamed, [from, to]) => renamed.replace(from, to), name),
};
