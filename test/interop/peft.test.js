// LoRA against PEFT, and nn.inspect against transformers, on tiny random models.
import { readFileSync, writeFileSync } from "node:fs";
import { expect } from "chai";
import { models, nn, tensor } from "metalbook";
import { python, useNotebookFolder } from "../support/notebooks.js";
import { expectClose } from "../support/tensors.js";

const SHARED = { vocab_size: 40, initializer_range: 0.2, bos_token_id: null, eos_token_id: null };
const CONFIGS = {
  llama: {
    ...SHARED,
    model_type: "llama",
    architectures: ["LlamaForCausalLM"],
    hidden_size: 32,
    intermediate_size: 64,
    num_hidden_layers: 2,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    attention_bias: true,
    tie_word_embeddings: true,
  },
  gpt2: { ...SHARED, model_type: "gpt2", architectures: ["GPT2LMHeadModel"], n_embd: 32, n_layer: 2, n_head: 4 },
};
const TASK = {
  ids: [
    [5, 9, 2, 30, 17, 8],
    [3, 21, 4, 11, 0, 0],
  ],
  mask: [
    [1, 1, 1, 1, 1, 1],
    [1, 1, 1, 1, 0, 0],
  ],
  labels: [
    [-100, -100, -100, 30, 17, 8],
    [-100, -100, 4, 11, -100, -100],
  ],
  lr: 0.01,
  steps: 5,
};
const [FIRST] = TASK.ids;
const TOLERANCE = 2e-4;
const QUIET = { HF_HUB_DISABLE_PROGRESS_BARS: "1", PYTHONWARNINGS: "ignore", TRANSFORMERS_VERBOSITY: "error" };

describe("experiments, against PEFT and transformers", function () {
  this.timeout(180_000);
  const inFolder = useNotebookFolder();
  const base = (name, options) => models.fromConfig(CONFIGS[name], { seed: 1, ...options });
  const logitsOf = (model) => model.forward(FIRST).data();
  const x = tensor.randn([2, 3, 16], { seed: 2 });
  const alignment = (layer) => layer.forward(x).mul(x).mean();
  const nextTokens = (model) =>
    nn.nextTokenLoss(model.forward(TASK.ids, { mask: TASK.mask }), TASK.ids, { mask: TASK.mask, promptLength: [3, 2] });

  function stepOf(model, lossOf = nextTokens) {
    const optimizer = new nn.AdamW(model, { lr: TASK.lr, weightDecay: 0 });
    const step = tensor.compile(() => {
      const [loss, gradients] = tensor.valueAndGrad(lossOf)(model);
      optimizer.step(gradients);
      return loss;
    });
    return { optimizer, run: (steps = TASK.steps) => Array.from({ length: steps }, () => step().item()) };
  }

  let expected, encoder, mixed;
  before(async () => {
    tensor.seed(3);
    for (const name of Object.keys(CONFIGS)) {
      await base(name).save(inFolder(name, "base"));
      await nn.saveLora(inFolder(name, "start"), nn.lora(base(name), { rank: 4, alpha: 8 }));
    }
    mixed = nn.lora(base("llama"), { rank: 2, alpha: 5, targets: ["q_proj", "lm_head"] });
    stepOf(nn.lora(mixed, { rank: 4, targets: "1.mlp" }).unfreeze(["model.norm", "*.q_proj.bias"])).run(2);
    await nn.saveLora(inFolder("llama/mixed"), mixed);

    encoder = new nn.TransformerEncoderLayer(16, 2);
    const inTorch = ([name, t]) => [name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`), t];
    await tensor.save(
      inFolder("encoder/base.safetensors"),
      Object.fromEntries(Object.entries(encoder.state()).map(inTorch)),
    );
    await tensor.save(inFolder("encoder/input.safetensors"), { x });
    stepOf(nn.lora(encoder, { rank: 4 }), alignment).run(2);
    await nn.saveLora(inFolder("encoder/start"), encoder);

    writeFileSync(inFolder("task.json"), JSON.stringify(TASK));
    expected = python(readFileSync(new URL("peft_reference.py", import.meta.url), "utf8"), inFolder(), QUIET);
  });

  for (const name of Object.keys(CONFIGS)) {
    it(`trains ${name} to PEFT's losses, from adapters that PEFT opens`, async () => {
      const model = await nn.loadLora(inFolder(name, "start"), base(name));
      const losses = stepOf(model).run();
      expectClose(losses, expected[name].losses, TOLERANCE);
      expect(losses.at(-1)).to.be.below(0.8 * losses[0]);
    });

    it(`opens and merges the adapters that PEFT trained for ${name}`, async () => {
      const model = await nn.loadLora(inFolder(name, "trained"), base(name));
      expectClose(logitsOf(model), expected[name].logits, TOLERANCE);
      expectClose(logitsOf(nn.mergeLora(model)), expected[name].logits, TOLERANCE);
    });
  }

  it("adapts MultiHeadAttention as PEFT does", async () => {
    expectClose(stepOf(encoder, alignment).run(), expected.encoder.losses, TOLERANCE);
    await nn.loadLora(inFolder("encoder/old"), encoder);
    expectClose(encoder.forward(x).data(), expected.oldEncoder, TOLERANCE);
    await nn.loadLora(inFolder("encoder/trained"), nn.removeLora(encoder));
    expectClose(encoder.forward(x).data(), expected.encoder.output, TOLERANCE);
    const { selfAttn } = encoder;
    expectClose(selfAttn.forward(x, { context: x }).data(), selfAttn.forward(x).data(), TOLERANCE);
    expectClose(nn.mergeLora(encoder).forward(x).data(), expected.encoder.output, TOLERANCE);
  });

  it("reads PEFT's options, and writes mixed ranks and other trained tensors", async () => {
    const model = await nn.loadLora(inFolder("llama/every-option"), base("llama"));
    expectClose(logitsOf(model), expected.everyOption, TOLERANCE);
    expectClose(logitsOf(mixed), expected.mixed, TOLERANCE);
    await nn.mergeLora(mixed).save(inFolder("llama/untied"));
    expectClose(logitsOf(await models.load(inFolder("llama/untied"))), expected.mixed, TOLERANCE);
  });

  it("trains through quantised layers nearly as through floats", async () => {
    const model = await nn.loadLora(inFolder("llama/start"), base("llama", { weights: "int8" }));
    expectClose(stepOf(model).run(), expected.llama.losses, 0.02);
    expect(() => nn.mergeLora(model)).to.throw("is quantised");
  });

  it("resumes from a checkpoint, to the last bit", async () => {
    const begin = () => {
      const model = nn.lora(base("llama"), { rank: 4, dropout: 0.1 }).train();
      return { model, ...stepOf(model) };
    };
    const [{ run, ...first }, { run: resume, ...second }] = [begin(), begin()];
    run(2);
    await nn.saveCheckpoint(inFolder("run.safetensors"), first);
    const losses = run(2);
    await nn.loadCheckpoint(inFolder("run.safetensors"), second);
    expect(resume(2)).to.deep.equal(losses);
  });

  it("generates with the adapters that the model has now", async () => {
    const model = base("llama");
    const write = async () => (await model.generate({ prompt: FIRST.slice(0, 3), maxTokens: 3, topK: 1 })).tokenIds;
    const before = await write();
    const { run } = stepOf(nn.lora(model, { rank: 4 }));
    expect(await write())
      .to.deep.equal(before)
      .and.not.deep.equal(FIRST.slice(3));
    run(40);
    expect(await write()).to.deep.equal(FIRST.slice(3));
    nn.removeLora(model);
    expect(await write()).to.deep.equal(before);
  });

  it("sees transformers' attention weights, and ablates a head, also while generating", async () => {
    const model = base("llama");
    const run = () => model.forward(FIRST);
    const { result, activations } = nn.inspect(model, run, { keep: "*.pattern" });
    expectClose(result.data(), logitsOf(model), 0);
    expectClose(
      Object.values(activations).flatMap((t) => [...t.data()]),
      expected.inside.patterns.flat(),
      TOLERANCE,
    );
    const edit = { "model.layers.0.self_attn.pattern": (t) => t.mul([[[1]], [[0]], [[1]], [[1]]]) };
    expectClose(nn.inspect(model, run, { edit }).result.data(), expected.inside.ablated, TOLERANCE);

    const write = () => model.generate({ prompt: FIRST, maxTokens: 4, topK: 1 });
    await write();
    const steps = await nn.inspect(model, write, { keep: "lm_head", edit });
    const whole = nn.inspect(model, () => model.forward([...FIRST, ...steps.result.tokenIds]), { edit }).result;
    const logits = steps.history.lm_head.slice(0, 4).flatMap((t) => [...t.data()]);
    expectClose(logits, whole.slice(0, [FIRST.length - 1, -1]).data(), TOLERANCE);
  });
});
