// Llama, and so SmolLM2. Mistral and Qwen are the same layers with other settings.

import { Embedding, Linear } from "../nn/layers/basic.js";
import { Module } from "../nn/layers/module.js";
import { RMSNorm } from "../nn/layers/norms.js";
import type { Tensor } from "../tensor/tensor.js";
import type { ActivationFunction } from "./activations.js";
import type { Architecture } from "./architecture.js";
import { CausalModel, unpadded, type Context } from "./causal-model.js";
import type { Config } from "./config.js";
import { mergeHeads, splitHeads } from "./heads.js";
import { readLlamaSettings, type LlamaSettings } from "./llama-settings.js";

class LlamaAttention extends Module {
  readonly q_proj: Linear;
  readonly k_proj: Linear;
  readonly v_proj: Linear;
  readonly o_proj: Linear;
  readonly q_norm: RMSNorm | undefined;
  readonly k_norm: RMSNorm | undefined;

  constructor(
    private readonly settings: LlamaSettings,
    /** How many positions a query sees, its own included, if not all. */
    readonly window: number | undefined,
  ) {
    super();
    const { width, heads, keyValueHeads, headSize, qkvBias: bias, eps } = settings;
    this.q_proj = new Linear(width, heads * headSize, { bias });
    this.k_proj = new Linear(width, keyValueHeads * headSize, { bias });
    this.v_proj = new Linear(width, keyValueHeads * headSize, { bias });
    this.o_proj = new Linear(heads * headSize, width, { bias: settings.outputBias });
    if (!settings.normsHeads) return;
    this.q_norm = new RMSNorm(headSize, { eps });
    this.k_norm = new RMSNorm(headSize, { eps });
  }

  forward(x: Tensor, context: Context = unpadded(x)): Tensor {
    const { headSize, rotary, attentionDropout } = this.settings;
    const [q, k, v] = [this.q_proj, this.k_proj, this.v_proj].map((layer) => splitHeads(layer.forward(x), headSize));
    const queries = rotary.rotate(this.q_norm?.forward(q) ?? q, context);
    const keys = rotary.rotate(this.k_norm?.forward(k) ?? k, context);
    const dropout = this.training ? attentionDropout : 0;
    return this.o_proj.forward(mergeHeads(context.attend(queries, keys, v, { window: this.window, dropout })));
  }
}

class LlamaMLP extends Module {
  readonly gate_proj: Linear;
  readonly up_proj: Linear;
  readonly down_proj: Linear;
  readonly activation: ActivationFunction;

  constructor({ width, innerWidth, mlpBias: bias, activation }: LlamaSettings) {
    super();
    this.gate_proj = new Linear(width, innerWidth, { bias });
    this.up_proj = new Linear(width, innerWidth, { bias });
    this.down_proj = new Linear(innerWidth, width, { bias });
    this.activation = activation;
  }

  forward(x: Tensor): Tensor {
    return this.down_proj.forward(this.activation(this.gate_proj.forward(x)).mul(this.up_proj.forward(x)));
  }
}

class LlamaDecoderLayer extends Module {
  readonly self_attn: LlamaAttention;
  readonly mlp: LlamaMLP;
  readonly input_layernorm: RMSNorm;
  readonly post_attention_layernorm: RMSNorm;

  constructor(settings: LlamaSettings, index: number) {
    super();
    this.self_attn = new LlamaAttention(settings, settings.windowOf(index));
    this.mlp = new LlamaMLP(settings);
    this.input_layernorm = new RMSNorm(settings.width, { eps: settings.eps });
    this.post_attention_layernorm = new RMSNorm(settings.width, { eps: settings.eps });
  }

  forward(x: Tensor, context: Context = unpadded(x)): Tensor {
    const attended = x.add(this.self_attn.forward(this.input_layernorm.forward(x), context));
    return attended.add(this.mlp.forward(this.post_attention_layernorm.forward(attended)));
  }
}

class LlamaModel extends Module {
  readonly embed_tokens: Embedding;
  readonly layers: LlamaDecoderLayer[];
  readonly norm: RMSNorm;

  constructor(settings: LlamaSettings) {
    super();
    this.embed_tokens = new Embedding(settings.vocabulary, settings.width, { paddingId: settings.paddingId });
    this.layers = Array.from({ length: settings.layers }, (_, index) => new LlamaDecoderLayer(settings, index));
    this.norm = new RMSNorm(settings.width, { eps: settings.eps });
  }

  forward(ids: Tensor, context: Context = unpadded(ids)): Tensor {
    let x = this.embed_tokens.forward(ids);
    for (const layer of this.layers) x = layer.forward(x, context);
    return this.norm.forward(x);
  }
}

export class LlamaForCausalLM extends CausalModel {
  readonly model: LlamaModel;
  readonly lm_head: Linear;

  constructor(config: Config, settings: LlamaSettings = readLlamaSettings(config)) {
    super(config, settings.rotary.capacity);
    this.model = new LlamaModel(settings);
    this.lm_head = new Linear(settings.width, settings.vocabulary, { bias: false });
    if (config.flag("tie_word_embeddings", false)) this.lm_head.weight = this.model.embed_tokens.weight;
  }

  hiddenStates(ids: Tensor, context: Context): Tensor {
    return this.model.forward(ids, context);
  }

  logits(hidden: Tensor): Tensor {
    return this.lm_head.forward(hidden);
  }
}

export const llama: Architecture = {
  // With a tied head, the model without one holds the same weights.
  classes: { LlamaForCausalLM, LLaMAForCausalLM: LlamaForCausalLM, LlamaModel: LlamaForCausalLM },
  basePrefix: "model",
  unused: /\brotary_emb\.inv_freq$/,
};
