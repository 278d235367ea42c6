// Mistral is Llama with no biases, whose queries may see only a window of the latest positions.

import type { Architecture } from "./architecture.js";
import type { Config } from "./config.js";
import { readLlamaSettings, readWindows } from "./llama-settings.js";
import { llama, LlamaForCausalLM } from "./llama.js";

class MistralForCausalLM extends LlamaForCausalLM {
  constructor(config: Config) {
    const settings = readLlamaSettings(config, {
      qkvBias: false,
      outputBias: false,
      mlpBias: false,
      normsHeads: false,
      windowOf: readWindows(config, config.optionalSize("sliding_window", 4096), () => true),
      usual: { positions: 131072, keyValueHeads: 8 },
    });
    super(config, settings);
  }
}

export const mistral: Architecture = { ...llama, classes: { MistralForCausalLM, MistralModel: MistralForCausalLM } };
