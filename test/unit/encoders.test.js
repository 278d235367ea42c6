import { expect } from "chai";
import { models, tensor } from "metalbook";
import { batchesOf } from "#kernel/models/encoders/text-batches.js";
import { useModelFolders } from "../support/coreml.js";
import { BERT, DISTILBERT, GPT2, RESNET, VIT, WORDPIECE_FILES } from "../support/models.js";
import { rejection } from "../support/tensors.js";

describe("encoders", () => {
  const write = useModelFolders();
  const folders = {};
  async function load(config, files = {}, options = {}) {
    const texts = Object.entries(files).map(([name, each]) => [
      name,
      typeof each === "string" ? each : JSON.stringify(each),
    ]);
    const folder = write({ ...WORDPIECE_FILES, ...Object.fromEntries(texts) }, "encoder");
    await (folders[JSON.stringify(config)] ??= models.fromConfig(config)).save(folder);
    return models.load(folder, options);
  }
  const modulesOf = (...types) => ({
    "modules.json": types.map((type, at) => ({
      path: at ? `${at}_${type}` : "",
      type: `sentence_transformers.models.${type}`,
    })),
    "1_Pooling/config.json": { pooling_mode_mean_tokens: true },
  });
  const messageOf = (work) => rejection((async () => work())());

  it("refuse a folder that asks for something they would not do", async () => {
    const pooled = modulesOf("Transformer", "Pooling");
    const dense = { "2_Dense/config.json": { in_features: 32, out_features: 4 } };
    for (const [config, files, message] of [
      [BERT, modulesOf("Transformer", "Pooling", "LSTM"), "sentence_transformers.models.LSTM as module 2"],
      [BERT, { ...pooled, "1_Pooling/config.json": { pooling_mode: "median" } }, "pooling_mode is 'median'"],
      [
        BERT,
        { ...pooled, "sentence_bert_config.json": { query_length: 32 } },
        "query_length is 32, and would be ignored",
      ],
      [BERT, { ...modulesOf("Transformer", "Pooling", "Dense"), ...dense }, "no 2_Dense/model.safetensors"],
      [VIT, { "preprocessor_config.json": { image_processor_type: "CLIPImageProcessor" } }, "is CLIPImageProcessor"],
      [VIT, { "preprocessor_config.json": { do_flip_channel_order: true } }, "do_flip_channel_order"],
    ]) {
      expect(await messageOf(() => load(config, files))).to.include(message);
    }
    expect(() => models.fromConfig({ ...BERT, position_embedding_type: "relative_key" })).to.throw(
      "position_embedding_type",
    );
    expect(() => models.fromConfig({ ...BERT, is_decoder: true })).to.throw("is_decoder");
    expect(
      await messageOf(() => load(BERT, {}, { config: { architectures: ["BertForSequenceClassification"] } })),
    ).to.include("lacks classifier.weight");
  });

  it("say what to write in place of bad input", async () => {
    const [bert, distilbert] = [await load(BERT), models.fromConfig(DISTILBERT)];
    const vit = await load(VIT, { "preprocessor_config.json": { size: 16 } }, { labels: ["a", "b"] });
    for (const [work, message] of [
      [() => bert.forward("a cat"), "tokenizer.batch"],
      [() => bert.forward([Array(25).fill(1)]), "maxLength: 24"],
      [() => bert.forward([[1, 2]], { mask: [[1]] }), "mask has shape [1, 1]"],
      [() => distilbert.forward([[1]], { tokenTypes: [[0]] }), 'no option "tokenTypes"'],
      [() => distilbert.embed("a"), "no tokenizer"],
      [() => bert.embed(["a", null]), "found null"],
      [() => bert.embed("a", { promptName: "query" }), "no prompt named 'query'"],
      [() => bert.encode(["a"]), "model.embed(texts)"],
      [() => bert.classify("a"), "{ labels:"],
      [() => vit.embed("a"), "needs an encoder of text"],
      [() => vit.forward(tensor.zeros([1, 3, 8, 8])), "[batch, 3, 16, 16]"],
      [() => vit.classify(tensor.zeros([3, 16, 16])), "transpose(1, 2, 0)"],
      [() => vit.classify(Buffer.from("<html>")), "web page"],
      [() => vit.classify([{}]), "found {}"],
      [() => vit.classify([], { topK: 0 }), "topK"],
      [() => models.fromConfig(RESNET).preprocess("a.png"), "no preprocessor_config.json"],
      [() => load(BERT, {}, { labels: ["a", "a"] }), "different names"],
      [() => load(GPT2, {}, { labels: ["a"] }), "to an encoder"],
    ]) {
      expect(await messageOf(work), String(work)).to.include(message);
    }
    expect([bert.embed([]).shape, await vit.classify([])]).to.deep.equal([[0, 32], []]);
  });

  it("put every text in one batch, of a bounded size", () => {
    const rows = Array.from({ length: 3000 }, (_, at) => Array(2 + ((at * at) % 511)));
    const batches = batchesOf(rows, { backend: "cpu" });
    expect(batches.flat().sort((a, b) => a - b)).to.deep.equal([...rows.keys()]);
    for (const batch of batches)
      expect(batch.length * Math.max(...batch.map((at) => rows[at].length))).to.be.at.most(1024);
  });
});
