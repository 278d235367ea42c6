import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "chai";
import { models, nn, tensor } from "metalbook";
import { useModelFolders } from "../support/coreml.js";
import { MockHub } from "../support/mock-hub.js";
import { GPT2, LLAMA } from "../support/models.js";
import { useInterrupts } from "../support/pretend-interrupts.js";
import { noise, rejection } from "../support/tensors.js";
import { TOKENIZER } from "../support/tokenizers.js";

const TIED = { ...LLAMA, tie_word_embeddings: true };
const mapValues = (record, f) =>
  Object.fromEntries(Object.entries(record).map(([key, each], at) => [key, f(each, at)]));
const mapKeys = (record, f) => Object.fromEntries(Object.entries(record).map(([key, each]) => [f(key), each]));
const numbersOf = (record) => mapValues(record, (each) => each.data());
const without = (record, name) => Object.fromEntries(Object.entries(record).filter(([key]) => key !== name));

/** A tied weight is listed once. */
const weightsFor = (config) =>
  mapValues(models.fromConfig(config).parameters(), ({ shape, size }, at) => tensor(noise(size, at + 1), { shape }));

describe("models.load", () => {
  const write = useModelFolders();

  async function folderOf(config, weights = weightsFor(config), files = {}) {
    const folder = write({ "config.json": JSON.stringify(config), ...files }, "model");
    if (weights) await tensor.save(join(folder, "model.safetensors"), weights);
    return folder;
  }

  async function inShards(config, weights) {
    const names = Object.keys(weights);
    const weight_map = Object.fromEntries(names.map((name, at) => [name, `${at % 2}.safetensors`]));
    const folder = await folderOf(config, null, { "model.safetensors.index.json": JSON.stringify({ weight_map }) });
    for (const shard of ["0.safetensors", "1.safetensors"]) {
      const own = names.filter((name) => weight_map[name] === shard).map((name) => [name, weights[name]]);
      await tensor.save(join(folder, shard), Object.fromEntries(own));
    }
    return folder;
  }

  const failureOf = async (config, weights, options) =>
    rejection(models.load(await folderOf(config, weights), options));

  it("gives a model in eval mode, with the file's numbers, and draws nothing", async () => {
    const weights = weightsFor(GPT2);
    const folder = await folderOf(GPT2, weights);
    const draw = async (between) => (tensor.seed(1), await between(), tensor.randn(3).data());
    let model;
    expect(await draw(async () => (model = await models.load(folder)))).to.deep.equal(await draw(() => {}));
    expect(numbersOf(model.parameters())).to.deep.equal(numbersOf(weights));
    expect(model).to.be.instanceOf(nn.Module).and.to.include({ training: false, tokenizer: undefined });
    expect(model.lm_head.weight).to.equal(model.transformer.wte.weight);
    expect(model.config).to.deep.equal(GPT2);
    expect(Object.isFrozen(model.config)).to.equal(true);
  });

  it("takes shards, names without the base prefix or with torch.compile's, and old buffers", async () => {
    const weights = weightsFor(GPT2);
    const bare = mapKeys(weights, (name) => name.replace("transformer.", ""));
    const buffers = { "h.0.attn.bias": tensor([[true]]), "h.0.attn.masked_bias": tensor(-1e4) };
    const compiled = mapKeys(weights, (name) => `_orig_mod.${name}`);
    for (const folder of [await inShards(GPT2, { ...bare, ...buffers }), await folderOf(GPT2, compiled)])
      expect(numbersOf((await models.load(folder)).parameters())).to.deep.equal(numbersOf(weights));
  });

  it("finds a tied weight under either name or both, and keeps two that differ", async () => {
    const [name, weights] = ["model.embed_tokens.weight", weightsFor(TIED)];
    const table = weights[name];
    for (const rest of [weights, without(weights, name)]) {
      const model = await models.load(await folderOf(TIED, { ...rest, "lm_head.weight": table }));
      expect(model.lm_head.weight).to.equal(model.model.embed_tokens.weight);
      expect(model.lm_head.weight.data()).to.deep.equal(table.data());
    }
    const head = weightsFor(LLAMA)["lm_head.weight"];
    const apart = await models.load(await folderOf(TIED, { ...weights, "lm_head.weight": head }));
    expect(numbersOf(apart.state())).to.deep.include(numbersOf({ [name]: table, "lm_head.weight": head }));
  });

  it("names a weight that is missing, surplus, misshapen or no float", async () => {
    const [name, weights] = ["model.layers.1.mlp.up_proj.weight", weightsFor(LLAMA)];
    expect(await failureOf(LLAMA, without(weights, name))).to.include(`lacks ${name}.`);
    expect(await failureOf({ ...LLAMA, num_hidden_layers: 1 }, weights)).to.match(/has model\.layers\.1\..*5 more/);
    expect(await failureOf(LLAMA, { ...weights, [name]: tensor.zeros([32, 48]) })).to.include(
      `${name} has shape [32, 48], but the config asks for [48, 32]`,
    );
    expect(await failureOf(LLAMA, { ...weights, [name]: tensor.zeros([48, 32], { dtype: "int8" }) })).to.include(
      `${name} is int8`,
    );
    const sharded = await inShards(LLAMA, weights);
    rmSync(join(sharded, "1.safetensors"));
    expect(await rejection(models.load(sharded))).to.include("it has no 1.safetensors");
  });

  it("refuses to overflow float16", async () => {
    const weights = { ...weightsFor(LLAMA), "model.norm.weight": tensor(Array(32).fill(1e5)) };
    expect(await failureOf(LLAMA, weights, { dtype: "float16" })).to.include(
      "model.norm.weight has a number that is too large",
    );
  });

  const REFUSED = [
    [{ model_type: "mamba", architectures: ["MambaForCausalLM"] }, "mamba (MambaForCausalLM), an unknown architecture"],
    [{ model_type: "constructor" }, "an unknown architecture"],
    [{ model_type: null }, "model_type is missing"],
    [{ architectures: ["LlamaForQuestionAnswering"] }, "LlamaForQuestionAnswering, an unknown architecture"],
    [{ attn_logit_softcapping: 50 }, "attn_logit_softcapping is 50, and would be ignored"],
    [{ rope_thetta: 5 }, 'Did you mean "rope_theta"?'],
    [{ sliding_window: 8 }, "sliding_window is 8"],
    [{ rope_scaling: { type: "mrope" } }, "rope_scaling.type is 'mrope'"],
    [{ rope_scaling: { type: "linear" } }, "rope_scaling.factor is missing"],
    [{ rope_scaling: { type: "linear", factor: 2, beta_fast: 8 } }, "rope_scaling.beta_fast is 8"],
    [{ rope_scaling: { type: "linear", factor: 2 }, rope_parameters: { rope_theta: 9 } }, "rope_parameters"],
    [{ partial_rotary_factor: 0.5 }, "partial_rotary_factor is 0.5"],
    [{ rope_interleaved: true }, "rope_interleaved is true"],
    [{ hidden_act: "xielu" }, "hidden_act is 'xielu'"],
    [{ hidden_size: "32" }, "hidden_size is '32', but must be a whole number"],
    [{ num_hidden_layers: 1e9 }, "num_hidden_layers is 1000000000"],
    [{ head_dim: 2e9 }, "head_dim gives heads of 2000000000"],
    [{ num_key_value_heads: 3 }, "does not divide the 4 heads"],
    [{ pruned_heads: { 0: [1] } }, "pruned_heads.0"],
    [{ add_cross_attention: true }, "add_cross_attention is true"],
    [{ model_type: "mistral", attention_bias: true }, "attention_bias is true"],
    [{ model_type: "qwen2", layer_types: ["full_attention"] }, "lists 1 layers, not 2"],
    [{ model_type: "qwen2", layer_types: ["full_attention", "sliding_attention"] }, "no sliding window is in use"],
    [
      { quantization_config: { quant_method: "gptq", bits: 4 } },
      "quantization_config says that the checkpoint is quantised by gptq",
    ],
    [{ eos_token_id: "</s>" }, "eos_token_id is '</s>'"],
  ];
  for (const [fields, message] of REFUSED) {
    it(`refuses ${JSON.stringify(fields)} before it looks for weights`, async () =>
      expect(await failureOf({ ...LLAMA, ...fields }, null)).to.include(message));
  }

  it("passes fields that change nothing, and changes those that it is given", async () => {
    const inert = { _name_or_path: "a", pretraining_tp: 2, use_cache: false, rope_scaling: null, pruned_heads: {} };
    const folder = await folderOf({ ...LLAMA, ...inert, pad_token_id: -1, top_k: 50, mine: 1 }, weightsFor(LLAMA));
    expect(await rejection(models.load(folder))).to.include("load with { config: { mine: null } }");
    const { config } = await models.load(folder, { config: { mine: null, rope_theta: 7 } });
    expect(config.rope_theta).to.equal(7);
  });

  it("says what a location is, if it is no model", async () => {
    const folder = await folderOf(LLAMA, null, { "pytorch_model.bin": "" });
    const adapter = write({ "adapter_config.json": '{ "base_model_name_or_path": "org/base" }' }, "adapter");
    const mistakes = [
      [folder, "pytorch_model.bin can run code"],
      [join(folder, "pytorch_model.bin"), "it is one file"],
      [adapter, "only an adapter. Load its base model, 'org/base',"],
      [write({ "notes.txt": "" }, "notes"), "it has no config.json"],
      [write({ "config.json": "{" }, "cut"), "config.json: it is not JSON"],
      ["org/model", 'write "hf:org/model"'],
      ["https://huggingface.co/org/model/tree/main", 'write "hf:org/model"'],
      ["hf:gpt2", "write hf:owner/repo"],
    ];
    for (const [location, message] of mistakes) expect(await rejection(models.load(location))).to.include(message);
    expect(await rejection(models.load(folder, { dtype: "int8" }))).to.include('write { weights: "int8" }');
  });

  it("saves the tokenizer and the end tokens too, even over its own folder", async () => {
    const files = {
      "tokenizer.json": JSON.stringify(TOKENIZER),
      "generation_config.json": '{ "eos_token_id": [4, 9] }',
    };
    const weights = weightsFor(GPT2);
    const folder = await folderOf({ ...GPT2, eos_token_id: 1 }, weights, files);
    const model = await models.load(folder);
    for (const target of [folder, join(folder, "new/copy")]) {
      await model.save(target);
      const again = await models.load(target);
      expect(again.endTokens).to.deep.equal([4, 9]);
      expect(again.tokenizer.encode("a cat")).to.deep.equal([1, 3, 5, 2]);
      expect(numbersOf(await tensor.load(join(target, "model.safetensors")))).to.deep.equal(numbersOf(weights));
    }
  });

  it("saves nothing that would not open", async () => {
    const [model, folder] = [models.fromConfig(LLAMA), join(write({}), "out")];
    expect(await rejection(model.save(`${folder}.safetensors`))).to.include("saved as a folder");
    model.model.layers.push(new nn.Linear(2, 2));
    expect(await rejection(model.save(folder))).to.include("does not describe model.layers.2.weight");
    model.model.layers.length = 1;
    expect(await rejection(model.save(folder))).to.include("no longer has model.layers.1.self_attn.q_proj.weight");
    expect(existsSync(folder)).to.equal(false);
  });

  it("takes a tokenizer's batch, and lets a layer be called by itself", async () => {
    const model = await models.load(await folderOf(LLAMA, undefined, { "tokenizer.json": JSON.stringify(TOKENIZER) }));
    const batch = model.tokenizer.batch(["a cat", "the cat sat"], { paddingSide: "left" });
    const { ids, mask } = batch;
    expect(model.forward(batch).data()).to.deep.equal(model.forward(ids, { mask }).data());
    expect(model.logits(model.model.forward(ids)).data()).to.deep.equal(model.forward(ids).data());
    expect(() => model.forward("a cat")).to.throw("expected ids, but got text");
  });

  describe("when its cell is interrupted", () => {
    const interrupt = useInterrupts();
    it("stops, and can be run again", async () => {
      const weights = weightsFor(LLAMA);
      const folder = await folderOf(LLAMA, weights);
      // Each try goes further, until the load wins.
      for (let turns = 0, model; !model; turns += 5) {
        const loading = models.load(folder).catch(({ message }) => void expect(message).to.include("was interrupted"));
        for (let turn = 0; turn < turns; turn++) await stat(folder);
        interrupt();
        model = await loading;
        if (model) expect([turns > 0, numbersOf(model.parameters())]).to.deep.equal([true, numbersOf(weights)]);
      }
    });
  });

  it("prints layers that are alike once", () => {
    const model = models.fromConfig({ ...TIED, num_hidden_layers: 3 }).freeze("model.layers.1.mlp");
    const text = String(model);
    expect(text).to.match(/^LlamaForCausalLM with 24,864 parameters, 4,608 of them frozen\n/);
    expect(text).to.match(/model\.layers\.0-2\.self_attn\.k_proj\.weight +float32 \[16, 32\]\n/);
    expect(text).to.match(/model\.layers\.0,2\.mlp\.up_proj\.weight +float32 \[48, 32\]\n/);
    expect(text).to.match(/model\.layers\.1\.mlp\.up_proj\.weight +float32 \[48, 32\] {2}frozen/);
  });

  describe("from the Hub", () => {
    let hub, saved;
    beforeEach(async () => {
      hub = await MockHub.start();
      saved = process.env;
      process.env = { ...hub.env };
    });
    afterEach(() => {
      process.env = saved;
      hub.stop();
    });
    const serve = (folder) =>
      (hub.files = Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))])));

    it("asks about a cached model once, and needs no network even with no note of what it lacks", async () => {
      const weights = weightsFor(LLAMA);
      serve(await inShards(LLAMA, weights));
      const check = async () =>
        expect(numbersOf((await models.load("hf:org/model")).parameters())).to.deep.equal(numbersOf(weights));
      await check();
      hub.requests = [];
      await check();
      expect(hub.requests.map(({ url }) => url)).to.deep.equal(["/org/model/resolve/main/config.json"]);
      rmSync(hub.inRepo(".no_exist"), { recursive: true });
      process.env.HF_HUB_OFFLINE = "1";
      await check();
    });

    it("downloads no weights that it could not use", async () => {
      const weights = weightsFor(LLAMA);
      serve(await inShards(LLAMA, without(weights, "model.norm.weight")));
      expect(await rejection(models.load("hf:org/model"))).to.include("lacks model.norm.weight");
      expect(hub.count("storage", "GET")).to.equal(0);
      process.env.HF_HUB_OFFLINE = "1";
      expect(await rejection(models.load("hf:org/other"))).to.include("not in the cache: HF_HUB_OFFLINE is set");
    });
  });
});
