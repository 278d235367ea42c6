import { cpSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { models, nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { GPT2, LLAMA } from "../support/models.js";
import { expectNear, expectOutputAndGradients, useTransformers } from "../support/transformers.js";

const [MISTRAL, QWEN2, QWEN3] = ["mistral", "qwen2", "qwen3"].map((model_type) => ({ ...LLAMA, model_type }));
/** Heads of 16 have pairs on each side of every threshold, and the texts outgrow the trained length. */
const scaled = (rope_scaling, more) => ({ ...LLAMA, head_dim: 16, rope_theta: 100, rope_scaling, ...more });
const factors = (step) => Array.from({ length: 8 }, (_, pair) => 1 + pair * step);

/** As transformers 4 saves them. */
const CONFIGS = {
  "GPT-2": GPT2,
  "GPT-2 with an untied head, its own inner width, and scores scaled by layer": {
    ...GPT2,
    tie_word_embeddings: false,
    n_inner: 40,
    scale_attn_by_inverse_layer_idx: true,
    reorder_and_upcast_attn: true,
    activation_function: "gelu",
    layer_norm_epsilon: 0.01,
  },
  "GPT-2 with unscaled scores": { ...GPT2, scale_attn_weights: false, activation_function: "quick_gelu" },
  Llama: LLAMA,
  "Llama with biases, a tied head, wide heads and a padding id": {
    ...LLAMA,
    attention_bias: true,
    mlp_bias: true,
    tie_word_embeddings: true,
    head_dim: 16,
    num_key_value_heads: null,
    pad_token_id: 3,
    hidden_act: "relu2",
    rms_norm_eps: 0.01,
  },
  "Llama with linear RoPE": scaled({ type: "linear", factor: 4 }),
  "Llama with dynamic RoPE": scaled({ type: "dynamic", factor: 3 }, { max_position_embeddings: 8 }),
  "Llama with Llama 3's RoPE": scaled({
    rope_type: "llama3",
    factor: 8,
    low_freq_factor: 1,
    high_freq_factor: 4,
    original_max_position_embeddings: 32,
  }),
  "Llama with YaRN": scaled({ rope_type: "yarn", factor: 4, original_max_position_embeddings: 16 }),
  "Llama with YaRN's options": scaled({
    rope_type: "yarn",
    factor: 2,
    beta_fast: 4,
    beta_slow: 0.5,
    truncate: false,
    mscale: 3,
    mscale_all_dim: 0.5,
  }),
  "Llama with LongRoPE": scaled({
    rope_type: "longrope",
    short_factor: factors(0.1),
    long_factor: factors(2),
    original_max_position_embeddings: 8,
  }),
  "Llama with LongRoPE, whose prompt outgrows the short factors only in its second part": scaled(
    {
      rope_type: "longrope",
      short_factor: factors(0.1),
      long_factor: factors(2),
      original_max_position_embeddings: 520,
    },
    { max_position_embeddings: 1024 },
  ),
  "Mistral with a window": { ...MISTRAL, sliding_window: 4, head_dim: 16 },
  "Mistral with none": { ...MISTRAL, sliding_window: null, num_key_value_heads: 1 },
  "Qwen2 with a window that is not in use": { ...QWEN2, sliding_window: 4, max_window_layers: 1 },
  "Qwen2 with a window in its later layers": {
    ...QWEN2,
    use_sliding_window: true,
    sliding_window: 4,
    max_window_layers: 1,
    tie_word_embeddings: true,
  },
  Qwen3: { ...QWEN3, head_dim: 16 },
  "Qwen3 with biases and layer types": {
    ...QWEN3,
    head_dim: 16,
    attention_bias: true,
    use_sliding_window: true,
    sliding_window: 3,
    layer_types: ["sliding_attention", "full_attention"],
  },
};

const CLASSES = {
  gpt2: "GPT2LMHeadModel",
  llama: "LlamaForCausalLM",
  mistral: "MistralForCausalLM",
  qwen2: "Qwen2ForCausalLM",
  qwen3: "Qwen3ForCausalLM",
};

const IDS = [
  [5, 3, 17, 42, 8, 30, 3, 11, 26, 9, 49, 20],
  [7, 21, 3, 14, 33, 6, 45, 19, 0, 0, 0, 0],
  [0, 0, 0, 12, 40, 4, 28, 16, 37, 10, 23, 31],
];
const promptFor = (config) =>
  Array.from({ length: config.max_position_embeddings > 64 ? 530 : 5 }, (_, at) => (at * at + 3) % 47);
const MAX_TOKENS = 12;

const REAL = { "HuggingFaceTB/SmolLM2-135M-Instruct": "llama", "openai-community/gpt2": "gpt2" };
const TEXT = "The lighthouse keeper climbed the stairs at dusk, and";

const asIds = (rows) => tensor(rows, { dtype: "int32" });
const greedy = async (model, prompt) =>
  (await model.generate({ prompt, maxTokens: MAX_TOKENS, topK: 1, endTokens: [] })).tokenIds;

/** Folders that we write, and the model that each holds. */
const SAVED = {
  "a fine-tuned GPT-2": () => trained(models.fromConfig(GPT2, { seed: 1 })),
  "a Llama whose tied head has merged an adapter": () => {
    const model = models.fromConfig({ ...LLAMA, tie_word_embeddings: true }, { seed: 2 });
    nn.lora(model, { rank: 2, targets: ["lm_head", "q_proj"] });
    nn.mergeLora(trained(model));
    return model;
  },
  "a quantised GPT-2": () => models.fromConfig(GPT2, { seed: 3, weights: "int4" }),
};

function trained(model) {
  const optimizer = new nn.SGD(model, { lr: 1 });
  optimizer.step(tensor.grad(() => model.forward(asIds(IDS)).logSoftmax().mean().neg())(model));
  return model;
}

describe("decoders, against transformers", () => {
  const loaded = {};
  const answerTo = useTransformers(async (root) => {
    const mask = asIds(IDS).ne(0).astype("int32");
    const inputs = { input_ids: asIds(IDS), attention_mask: mask, position_ids: mask.cumsum(1).sub(1).maximum(0) };
    const cases = {};
    for (const [name, config] of Object.entries(CONFIGS)) {
      const type = CLASSES[config.model_type];
      cases[name] = {
        class: type,
        config,
        inputs,
        prompt: promptFor(config),
        maxTokens: MAX_TOKENS,
        shardBytes: 20_000,
      };
    }
    for (const [name, make] of Object.entries(SAVED)) {
      const [model, source] = [make(), join(root, name)];
      await model.save(source);
      loaded[name] = model;
      cases[name] = { class: model.constructor.name, source, inputs: { input_ids: asIds(IDS) }, gradients: false };
    }
    for (const [source, type] of Object.entries(REAL)) {
      loaded[source] = await models.load(`hf:${source}`, { dtype: "float32" });
      const prompt = loaded[source].tokenizer.encode(TEXT);
      const inputs = { input_ids: asIds([prompt]) };
      cases[source] = { class: CLASSES[type], source, inputs, gradients: false, prompt, maxTokens: MAX_TOKENS };
    }
    return cases;
  });

  onEveryDevice(() => {
    for (const [name, config] of Object.entries(CONFIGS)) {
      it(`${name}: logits, gradients and greedy text`, async () => {
        const answer = await answerTo(name);
        const { folder, inputs } = answer;
        expect(readdirSync(folder)).to.include("model.safetensors.index.json");
        const model = await models.load(folder);
        const forward = (each = model) => each.forward(inputs.input_ids, { mask: inputs.attention_mask });
        expectOutputAndGradients(model, forward, answer);
        expect(await greedy(model, promptFor(config))).to.deep.equal(answer.greedy);

        // That config was as transformers 5 saves it.
        const older = `${folder}-older`;
        cpSync(folder, older, { recursive: true });
        writeFileSync(join(older, "config.json"), JSON.stringify(config));
        expect(forward(await models.load(older)).data()).to.deep.equal(forward().data());
      });
    }
  });

  for (const name of Object.keys(SAVED)) {
    it(`saves ${name} as a folder that both open`, async () => {
      const { folder, inputs, output } = await answerTo(name);
      expectNear(
        "our logits",
        loaded[name].forward(inputs.input_ids),
        output,
        name.includes("quantised") ? 0.02 : 1e-4,
      );
      const again = await models.load(join(folder, "..", name));
      expectNear("the logits after loading", again.forward(inputs.input_ids), output);
    });
  }

  for (const source of Object.keys(REAL)) {
    it(`${source}: logits and greedy text`, async () => {
      const { inputs, output, greedy: expected } = await answerTo(source);
      expectNear("the logits", loaded[source].forward(inputs.input_ids), output);
      expect(await greedy(loaded[source], TEXT)).to.deep.equal(expected);
    });
  }

  it("runs SmolLM2 in its own bfloat16", async () => {
    const [source] = Object.keys(REAL);
    const { inputs, output } = await answerTo(source);
    const logits = (await models.load(`hf:${source}`)).forward(inputs.input_ids);
    expectNear("the logits", logits.astype("float32"), output, 0.05);
  });
});
