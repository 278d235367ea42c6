// test/interop/tokenizers.test.js holds the same against Python's tokenizers.
import { pathToFileURL } from "node:url";
import { expect } from "chai";
import { coreml, sampling, tensor } from "metalbook";
import { DECODER, decoderFiles, rejection, useModelFolders } from "../support/coreml.js";
import { noise } from "../support/tensors.js";
import { TOKENIZER } from "../support/tokenizers.js";

const HELLO = [{ role: "user", content: "a" }];

describe("a tokenizer", () => {
  const write = useModelFolders();
  let encode, decode, tokenizer;
  before(async () => {
    tokenizer = await sampling.loadTokenizer(pathToFileURL(write({ "tokenizer.json": JSON.stringify(TOKENIZER) })));
    ({ encode, decode } = tokenizer);
  });

  it("gives a row for each text", () => {
    const rows = [
      [1, 3, 2],
      [1, 5, 6, 2],
    ];
    expect(encode(["a", "cats"])).to.deep.equal(rows);
    expect(["a", "cats"].map(encode)).to.deep.equal(rows);
    expect(encode([])).to.deep.equal([]);
  });

  it("obeys its options, in either spelling", () => {
    expect(encode("a b", { addSpecialTokens: false })).to.deep.equal([3, 4]);
    expect(encode(["a"], { add_special_tokens: false })).to.deep.equal([[3]]);
    expect(decode([1, 3, 7, 2])).to.equal("[CLS] a . [SEP]");
    expect(decode([1, 3, 7, 2], { skipSpecialTokens: true })).to.equal("a .");
    expect(decode([1, 3, 7, 2], { skip_special_tokens: true, cleanUpTokenizationSpaces: true })).to.equal("a.");
    expect(decode([1, 2], { skipSpecialTokens: true })).to.equal("");
  });

  it("decodes ids in any form", () => {
    const ids = [5, 6];
    const forms = [Uint16Array.from(ids), BigInt64Array.of(5n, 6n), [5n, 6], ids.map((id) => tensor(id))];
    for (const form of [...forms, ...["int32", "int64", "float32"].map((dtype) => tensor(ids, { dtype }))])
      expect(decode(form)).to.equal("cats");
    for (const one of [5, 5n, tensor(5)]) expect(decode(one)).to.equal("cat");
    expect(decode([])).to.equal("");
  });

  it("decodes rows to a text each", () => {
    expect(decode(tensor([3, 4, 5, 6], { dtype: "int32", shape: [2, 2] }))).to.deep.equal(["a b", "cats"]);
    expect(decode([[3], [], Int32Array.of(4), tensor([5, 6])])).to.deep.equal(["a", "", "b", "cats"]);
  });

  it("gives padded tensors, whose mask hides a pad token that it had to choose", () => {
    const { ids, mask, tokenTypes } = tokenizer.batch(["a", "cats"], { textPair: ["b", "b"], paddingSide: "left" });
    expect([ids, mask, tokenTypes].map((each) => each.toArray().join(" "))).to.deep.equal([
      "0,1,3,2,4,2 1,5,6,2,4,2",
      "0,1,1,1,1,1 1,1,1,1,1,1",
      "0,0,0,0,1,1 0,0,0,0,1,1",
    ]);
    expect(tokenizer("a", { max_length: 2 }).input_ids.toArray()).to.deep.equal([[1, 2]]);
    expect(tokenizer.batch([]).ids.shape).to.deep.equal([0, 0]);
  });

  it("gives a string for each id", () => {
    expect(tokenizer.tokens("cats")).to.deep.equal(["[CLS]", "cat", "##s", "[SEP]"]);
    expect(tokenizer.tokens(tokenizer.batch(["a"]).ids)).to.deep.equal([["[CLS]", "a", "[SEP]"]]);
  });

  it("opens a folder with only vocab.txt, and says what to do with any other", async () => {
    const words = Object.keys(TOKENIZER.model.vocab).join("\r\n");
    expect((await sampling.loadTokenizer(write({ "vocab.txt": words }))).encode("Cáts")).to.deep.equal([1, 5, 6, 2]);
    const other = { "vocab.txt": words, "tokenizer_config.json": '{ "tokenizer_class": "MPNetTokenizer" }' };
    for (const files of [other, { "tokenizer.model": "" }])
      expect(await rejection(sampling.loadTokenizer(write(files)))).to.match(/no tokenizer.json.*save_pretrained/);
  });

  it("refuses what it cannot take as it is", () => {
    const cases = [
      [() => encode(5), "expected a string"],
      [() => encode(["a", null]), "found null"],
      [() => encode([["a", "b"]]), "expected a string"],
      [() => encode("a", "b"), "several texts go in an array"],
      [() => encode("a", { max_len: 3 }), 'no option "max_len"'],
      [() => encode("a", { maxLength: 1 }), "text 0 has 3 tokens, maxLength is 1"],
      [() => encode("a b", { maxLength: 3, truncation: false }), "truncation is off"],
      [() => encode("a", { padding: "max_length" }), "give a maxLength"],
      [() => encode(["a", "b"], { textPair: "a" }), "a text for each of 2"],
      [() => tokenizer.batch(["a", "a b"], { padding: false }), "they need padding"],
      [() => tokenizer("a", { return_tensors: "pt" }), "leave out return_tensors"],
      [() => tokenizer.batch_decode([[3]]), "Write tokenizer.decode(rows)"],
      [() => tokenizer.applyChatTemplate(HELLO), "has no chat template"],
      [() => tokenizer.applyChatTemplate([{ role: "user", text: "a" }]), "message 0 must be like"],
      [() => tokenizer.applyChatTemplate(HELLO, { chatTemplate: "{{ 1 }}", tools: [] }), 'no use of "tools"'],
      [() => tokenizer.applyChatTemplate(HELLO, { chatTemplate: "{{ raise_exception('No') }}" }), "failed: No"],
      [() => decode([3], true), "expected options such as { skipSpecialTokens"],
      [() => decode([3], { skipSpecialTokens: "no" }), "must be true or false"],
      [() => decode([3], { skipSpecialTokens: true, skip_special_tokens: false }), "two spellings"],
      [() => decode([3, 11]), "no token 11. The ids run from 0 to 10"],
      [() => decode([3, -100]), "no token -100"],
      [() => decode([3, 4.5]), "whole number, not 4.5"],
      [() => decode("34"), "whole number, not '34'"],
      [() => decode([3, [4]]), "whole number"],
      [() => decode(), "not undefined"],
      [() => decode(tensor.zeros([1, 2, 3])), "argmax(-1)"],
    ];
    for (const [call, message] of cases) expect(call).to.throw(message);
  });

  it("serves a model whose logits are padded past its ids", async () => {
    const model = await coreml.load(write(decoderFiles(noise(DECODER.vocabulary * DECODER.width))));
    const vocab = Object.fromEntries(Object.entries(TOKENIZER.model.vocab).slice(0, 4));
    const folder = write({ "tokenizer.json": JSON.stringify({ ...TOKENIZER, model: { ...TOKENIZER.model, vocab } }) });
    const generation = await coreml.generate(model, { prompt: "a", tokenizer: folder, maxTokens: 1, seed: 1 });
    const { likeliest } = generation.alternatives(DECODER.vocabulary)[0];
    expect(likeliest.filter(({ id }) => id >= 4).map(({ text }) => text)).to.deep.equal(Array(7).fill(""));
  });

  it("labels a distribution whose logits are padded past its ids", () => {
    const logits = Array.from({ length: 12 }, (_, id) => id);
    expect(String(sampling.distribution(logits, { labels: tokenizer }))).to.match(/^.*\b11\b[^]*\bon\b/m);
  });
});
