// GPT-2: learned positions, layer norms, and weights of [inputs, outputs].

import { Dropout, Embedding, Linear, TransposedLinear } from "../nn/layers/basic.js";
import { Module } from "../nn/layers/module.js";
import { LayerNorm } from "../nn/layers/norms.js";
import type { Tensor } from "../tensor/tensor.js";
import { readActivation, type ActivationFunction } from "./activations.js";
import type { Architecture } from "./architecture.js";
import { CausalModel, unpadded, type Context } from "./causal-model.js";
import type { Config } from "./config.js";
import { mergeHeads, readHeadSize, splitHeads } from "./heads.js";

class GPT2Attention extends Module {
  readonly c_attn: TransposedLinear;
  readonly c_proj: TransposedLinear;
  readonly resid_dropout: Dropout;
  readonly headSize: number;
  readonly scale: number;
  readonly dropout: number;

  constructor(config: Config, width: number, index: number) {
    super();
    this.headSize = readHeadSize(config, "n_head", width);
    this.c_attn = new TransposedLinear(width, 3 * width);
    this.c_proj = new TransposedLinear(width, width);
    this.resid_dropout = new Dropout(config.probability("resid_pdrop", 0.1));
    this.scale = config.flag("scale_attn_weights", true) ? this.headSize ** -0.5 : 1;
    if (config.flag("scale_attn_by_inverse_layer_idx", false)) this.scale /= index + 1;
    this.dropout = config.probability("attn_pdrop", 0.1);
  }

  forward(x: Tensor, context: Context = unpadded(x)): Tensor {
    const [q, k, v] = splitHeads(this.c_attn.forward(x), this.headSize).split(3, 1);
    const attended = context.attend(q, k, v, { scale: this.scale, dropout: this.training ? this.dropout : 0 });
    return this.resid_dropout.forward(this.c_proj.forward(mergeHeads(attended)));
  }
}

class GPT2MLP extends Module {
  readonly c_fc: TransposedLinear;
  readonly c_proj: TransposedLinear;
  readonly dropout: Dropout;
  readonly activation: ActivationFunction;

  constructor(config: Config, width: number) {
    super();
    const innerWidth = config.size("n_inner", 4 * width);
    this.c_fc = new TransposedLinear(width, innerWidth);
    this.c_proj = new TransposedLinear(innerWidth, width);
    this.dropout = new Dropout(config.probability("resid_pdrop", 0.1));
    this.activation = readActivation(config, "activation_function", "gelu_new");
  }

  forward(x: Tensor): Tensor {
    return this.dropout.forward(this.c_proj.forward(this.activation(this.c_fc.forward(x))));
  }
}

const layerNorm = (config: Config, width: number): LayerNorm =>
  new LayerNorm(width, { eps: config.number("layer_norm_epsilon", 1e-5) });

class GPT2Block extends Module {
  readonly ln_1: LayerNorm;
  readonly attn: GPT2Attention;
  readonly ln_2: LayerNorm;
  readonly mlp: GPT2MLP;

  constructor(config: Config, width: number, index: number) {
    super();
    this.ln_1 = layerNorm(config, width);
    this.attn = new GPT2Attention(config, width, index);
    this.ln_2 = layerNorm(config, width);
    this.mlp = new GPT2MLP(config, width);
  }

  forward(x: Tensor, context: Context = unpadded(x)): Tensor {
    const attended = x.add(this.attn.forward(this.ln_1.forward(x), context));
    return attended.add(this.mlp.forward(this.ln_2.forward(attended)));
  }
}

class GPT2Model extends Module {
  readonly wte: Embedding;
  readonly wpe: Embedding;
  readonly drop: Dropout;
  readonly h: GPT2Block[];
  readonly ln_f: LayerNorm;

  constructor(config: Config, vocabulary: number, positions: number, width: number) {
    super();
    this.wte = new Embedding(vocabulary, width);
    this.wpe = new Embedding(positions, width);
    this.drop = new Dropout(config.probability("embd_pdrop", 0.1));
    this.h = Array.from({ length: config.depth("n_layer", 12) }, (_, index) => new GPT2Block(config, width, index));
    this.ln_f = layerNorm(config, width);
  }

  forward(ids: Tensor, context: Context = unpadded(ids)): Tensor {
    let x = this.drop.forward(this.wte.forward(ids).add(this.wpe.forward(context.positions)));
    for (const block of this.h) x = block.forward(x, context);
    return this.ln_f.forward(x);
  }
}

class GPT2LMHeadModel extends CausalModel {
  readonly transformer: GPT2Model;
  readonly lm_head: Linear;

  constructor(config: Config) {
    const positions = config.size("n_positions", 1024);
    super(config, positions);
    const [vocabulary, width] = [config.size("vocab_size", 50257), config.size("n_embd", 768)];
    this.transformer = new GPT2Model(config, vocabulary, positions, width);
    this.lm_head = new Linear(width, vocabulary, { bias: false });
    if (config.flag("tie_word_embeddings", true)) this.lm_head.weight = this.transformer.wte.weight;
    // Attention always adds up its scores in float32. The others belong to older code, or to other heads.
    config.ignore(
      "reorder_and_upcast_attn",
      "is_decoder",
      "n_ctx",
      "n_vocab",
      "line_by_line",
      "predict_special_tokens",
      /^summary_/,
    );
    config.choice("n_special", [0], 0);
  }

  hiddenStates(ids: Tensor, context: Context): Tensor {
    return this.transformer.forward(ids, context);
  }

  logits(hidden: Tensor): Tensor {
    return this.lm_head.forward(hidden);
  }
}

export const gpt2: Architecture = {
  // With a tied head, the model without one holds the same weights.
  classes: { GPT2LMHeadModel, GPT2Model: GPT2LMHeadModel },
  basePrefix: "transformer",
  unused: /\.attn\.(masked_)?bias$/,
};
