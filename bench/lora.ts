// A LoRA step on a model of SmolLM2-135M's shape, beside PyTorch with PEFT. METALBOOK_PYTHON names a Python that has
// both, and METALBOOK_BENCH is a pattern that picks rows.
import { metal } from "metalbook";
import { compareSteps } from "./training.js";
import type { Case } from "./training/models.js";

const config = {
  architectures: ["LlamaForCausalLM"],
  model_type: "llama",
  vocab_size: 49152,
  hidden_size: 576,
  intermediate_size: 1536,
  num_hidden_layers: 30,
  num_attention_heads: 9,
  num_key_value_heads: 3,
  tie_word_embeddings: true,
};

const CASES: Case[] = [
  { batch: 4, positions: 32, targets: ["q_proj", "v_proj"] },
  { batch: 2, positions: 256, targets: "all-linear" },
].flatMap((sizes) =>
  (["float32", "bfloat16"] as const).map((weights) => ({
    name: `${sizes.batch} × ${sizes.positions}, ${Array.isArray(sizes.targets) ? "q and v" : "all"}, ${weights}`,
    model: { kind: "LoRA", config, weights, ...sizes },
    // No autocast: the weights' own dtype decides.
    dtype: "float32",
  })),
);

export async function run(): Promise<void> {
  const wanted = new RegExp(process.env.METALBOOK_BENCH ?? "");
  console.log(metal.device.name);
  await compareSteps(CASES.filter(({ name }) => wanted.test(name)));
}
