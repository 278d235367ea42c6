// What a config of the Llama family says.

import { readActivation, type ActivationFunction } from "./activations.js";
import type { Config } from "./config.js";
import { readRotary, type Rotary } from "./rotary.js";

const MOST_HEAD_SIZE = 65536;

/** Where the members of the family differ. */
export interface Variant {
  readonly qkvBias: boolean;
  readonly outputBias: boolean;
  readonly mlpBias: boolean;
  /** Whether each head of the queries and keys has an RMS norm. */
  readonly normsHeads: boolean;
  windowOf(layer: number): number | undefined;
  /** For fields that the config leaves out. */
  readonly usual: { readonly positions: number; readonly headSize?: number; readonly keyValueHeads?: number };
}

export interface LlamaSettings extends Omit<Variant, "usual"> {
  readonly vocabulary: number;
  readonly width: number;
  readonly innerWidth: number;
  readonly layers: number;
  readonly heads: number;
  readonly keyValueHeads: number;
  readonly headSize: number;
  readonly eps: number;
  readonly attentionDropout: number;
  readonly paddingId: number | undefined;
  readonly activation: ActivationFunction;
  readonly rotary: Rotary;
}

function llamaVariant(config: Config): Variant {
  const bias = config.flag("attention_bias", false);
  return {
    qkvBias: bias,
    outputBias: bias,
    mlpBias: config.flag("mlp_bias", false),
    normsHeads: false,
    windowOf: readWindows(config, undefined, () => false),
    usual: { positions: 2048 },
  };
}

export function readLlamaSettings(config: Config, variant: Variant = llamaVariant(config)): LlamaSettings {
  const { usual, ...differences } = variant;
  const [vocabulary, width, heads] = ["vocab_size", "hidden_size", "num_attention_heads"].map((name) =>
    config.size(name),
  );
  const keyValueHeads = config.optionalSize("num_key_value_heads", usual.keyValueHeads) ?? heads;
  if (heads % keyValueHeads !== 0) {
    throw config.fault("num_key_value_heads", `is ${keyValueHeads}, which does not divide the ${heads} heads`);
  }
  const headSize = config.size("head_dim", usual.headSize ?? Math.floor(width / heads));
  if (headSize === 0 || headSize % 2 !== 0 || headSize > MOST_HEAD_SIZE) {
    const field = config.has("head_dim") ? "head_dim" : "hidden_size";
    throw config.fault(field, `gives heads of ${headSize}, but RoPE needs an even size, at most ${MOST_HEAD_SIZE}`);
  }
  // Published configs carry these over from the code that trained them.
  config.ignore("is_llama_config", "is_decoder", "pretraining_tp", "max_sequence_length");
  config.choice("rope_interleaved", [false], false);
  config.choice("attention_bias", [variant.qkvBias, variant.outputBias], variant.qkvBias);
  config.choice("mlp_bias", [variant.mlpBias], variant.mlpBias);
  return {
    ...differences,
    vocabulary,
    width,
    innerWidth: config.size("intermediate_size"),
    layers: config.depth("num_hidden_layers"),
    heads,
    keyValueHeads,
    headSize,
    eps: config.number("rms_norm_eps", 1e-6),
    attentionDropout: config.probability("attention_dropout", 0),
    paddingId: config.tokenId("pad_token_id", vocabulary),
    activation: readActivation(config, "hidden_act", "silu"),
    rotary: readRotary(config, headSize, config.size("max_position_embeddings", usual.positions)),
  };
}

/** Each layer's window, by `layer_types`, or else by `usuallySlides`. */
export function readWindows(
  config: Config,
  window: number | undefined,
  usuallySlides: (layer: number) => boolean,
): Variant["windowOf"] {
  const isType = (type: unknown): type is string => type === "full_attention" || type === "sliding_attention";
  const types = config.list("layer_types", '"full_attention" and "sliding_attention"', isType, null);
  const layers = config.depth("num_hidden_layers");
  if (types && types.length !== layers)
    throw config.fault("layer_types", `lists ${types.length} layers, not ${layers}`);
  if (window === undefined && types?.includes("sliding_attention")) {
    throw config.fault("layer_types", "has sliding_attention, but no sliding window is in use");
  }
  return (layer) => ((types ? types[layer] === "sliding_attention" : usuallySlides(layer)) ? window : undefined);
}
