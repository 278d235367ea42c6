// Qwen2 is Llama with biases for its queries, keys and values. Qwen3 instead norms each head of the queries and keys.

import type { Architecture } from "./architecture.js";
import type { Config } from "./config.js";
import { readLlamaSettings, readWindows, type Variant } from "./llama-settings.js";
import { llama, LlamaForCausalLM } from "./llama.js";

/** The layers from `max_window_layers` on have the window, if it is in use. */
function readQwenWindows(config: Config): Variant["windowOf"] {
  const window = config.optionalSize("sliding_window", 4096);
  const first = config.number("max_window_layers", 28);
  return readWindows(config, config.flag("use_sliding_window", false) ? window : undefined, (layer) => layer >= first);
}

class Qwen2ForCausalLM extends LlamaForCausalLM {
  constructor(config: Config) {
    config.choice("use_mrope", [false], false);
    const settings = readLlamaSettings(config, {
      qkvBias: true,
      outputBias: false,
      mlpBias: false,
      normsHeads: false,
      windowOf: readQwenWindows(config),
      usual: { positions: 32768, keyValueHeads: 32 },
    });
    super(config, settings);
  }
}

class Qwen3ForCausalLM extends LlamaForCausalLM {
  constructor(config: Config) {
    const bias = config.flag("attention_bias", false);
    const settings = readLlamaSettings(config, {
      qkvBias: bias,
      outputBias: bias,
      mlpBias: false,
      normsHeads: true,
      windowOf: readQwenWindows(config),
      usual: { positions: 32768, keyValueHeads: 32, headSize: 128 },
    });
    super(config, settings);
  }
}

export const qwen2: Architecture = { ...llama, classes: { Qwen2ForCausalLM, Qwen2Model: Qwen2ForCausalLM } };
export const qwen3: Architecture = { ...llama, classes: { Qwen3ForCausalLM, Qwen3Model: Qwen3ForCausalLM } };
