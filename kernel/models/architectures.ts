import type { Architecture } from "./architecture.js";
import { bert } from "./bert.js";
import { distilbert } from "./distilbert.js";
import { gpt2 } from "./gpt2.js";
import { llama } from "./llama.js";
import { mistral } from "./mistral.js";
import { qwen2, qwen3 } from "./qwen.js";
import { resnet } from "./resnet.js";
import { vit } from "./vit.js";

/** By a config's `model_type`. */
export const ARCHITECTURES: Readonly<Record<string, Architecture>> = {
  gpt2,
  llama,
  mistral,
  qwen2,
  qwen3,
  bert,
  distilbert,
  vit,
  resnet,
};
