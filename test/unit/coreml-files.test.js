import { renameSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect } from "chai";
import { coreml, metal } from "metalbook";
import { parseProgram } from "#kernel/coreml/format/program-text.js";
import { draw } from "#kernel/display/views/draw.js";
import {
  adderPackage,
  arrayFeature,
  decoderFiles,
  encodeModel,
  floatBytes,
  milText,
  useModelFolders,
} from "../support/coreml.js";
import { generator, noise } from "../support/tensors.js";

const MODEL = "Data/com.apple.CoreML/model.mlmodel";
const WEIGHTS = "Data/com.apple.CoreML/weights/weight.bin";
const POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n";

const refusal = (path, options) =>
  coreml.load(path, options).then(
    () => expect.fail("it loaded"),
    (error) => error.message,
  );
const sums = (model) => model.predict({ x: Array(20).fill(1) }).y.toArray();
const SUMS = Array.from({ length: 20 }, (_, i) => i + 1);

const dense = (layers) => ({
  description: { input: [arrayFeature("x", 2)], output: [arrayFeature("y", 2)] },
  neuralNetwork: { layers },
});
const NETWORK = dense([
  {
    input: ["x"],
    output: ["y"],
    innerProduct: { inputChannels: 2, outputChannels: 2, weights: { floatValue: floatBytes([1, 2, 3, 4]) } },
  },
]);
const leaf = (nodeId, evaluationValue) => ({ nodeId, nodeBehavior: 6, evaluationInfo: [{ evaluationValue }] });
const tree = (trueChildNodeId) => ({
  description: { input: [arrayFeature("x", 1)], output: [{ name: "y", type: { doubleType: {} } }] },
  treeEnsembleRegressor: {
    treeEnsemble: {
      numPredictionDimensions: 1,
      nodes: [{ branchFeatureValue: 0.1, trueChildNodeId, falseChildNodeId: 2 }, leaf(1, 5), leaf(2, 7)],
    },
  },
});

describe("Core ML files", () => {
  // On a Mac, the default would be Apple's runtime.
  let usual;
  before(() => ([usual] = [metal.device, metal.use("cpu")]));
  after(() => metal.use(usual));
  const write = useModelFolders();
  const writePackage = (changes, options) => write({ ...adderPackage(options), ...changes }, "Adder.mlpackage");
  const writeModel = (model) => join(write({ "m.mlmodel": encodeModel(model) }), "m.mlmodel");

  it("loads a package by its folder, with or without a slash, or by the model inside", async () => {
    const folder = writePackage();
    for (const path of [folder, `${folder}/`, join(folder, MODEL)])
      expect(sums(await coreml.load(path))).to.deep.equal(SUMS);
    const { description, weightBytes, operationCounts } = await coreml.load(folder);
    expect(description.inputs).to.deep.equal([{ name: "x", type: "multiArray", shape: [20], dtype: "float32" }]);
    expect([weightBytes, operationCounts]).to.deep.equal([80, { add: 1 }]);
  });

  it("downloads a package from the Hub, and loads it again from the cache's links", async () => {
    const [files, commit] = [adderPackage(), "c".repeat(40)];
    const server = createServer((request, response) => {
      const name = decodeURIComponent(request.url).split("/Adder.mlpackage/")[1];
      if (!files[name]) return response.writeHead(404, { "x-error-code": "EntryNotFound" }).end();
      const etag = `"tag${Object.keys(files).indexOf(name)}"`;
      response
        .writeHead(200, { "x-repo-commit": commit, etag, "content-length": Buffer.byteLength(files[name]) })
        .end(files[name]);
    });
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    const [saved, cache] = [{ ...process.env }, write({ empty: "" }, "hub")];
    Object.assign(process.env, {
      HF_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
      HF_HUB_CACHE: cache,
      HF_HUB_OFFLINE: "0",
      HF_TOKEN: "hf_test",
      no_proxy: "*",
    });
    try {
      expect(sums(await coreml.load("hf:owner/repo/Adder.mlpackage"))).to.deep.equal(SUMS);
      expect(
        sums(await coreml.load(join(cache, "models--owner--repo/snapshots", commit, "Adder.mlpackage"))),
      ).to.deep.equal(SUMS);
      expect(await refusal("hf:owner/repo/Other.mlpackage")).to.include("has no file Other.mlpackage/Manifest.json");
      expect(await refusal("hf:owner/repo")).to.include("hf:owner/repo/Model.mlpackage");
    } finally {
      server.close();
      for (const name of ["HF_ENDPOINT", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "no_proxy"])
        delete process.env[name];
      Object.assign(process.env, saved);
    }
  });

  it("reads both dialects of MIL text, and hexadecimal floats", () => {
    const constants = [
      ['tensor<string, []>("a\\"b")', ['a"b']],
      ['string("c")', ["c"]],
      ["tensor<fp16, [2, 2]>([[0x1.8p+1, -0x1p-2], [-inf, 0x0p+0]])", [3, -0.25, -Infinity, 0]],
      ["tensor<bool, [2]>([true, false])", [1, 0]],
      ["fp32(1e-05)", [1e-5]],
      ['list<string, 2>(["x", "y"])', ["x", "y"]],
    ];
    const body = constants
      .map(([text], index) => `int32 c${index} = const()[name = string("c"), val = ${text}];`)
      .join("\r\n");
    const { operations } = parseProgram(milText("", body, "")).get("main");
    expect(operations.map(({ inputs }) => inputs.get("val")[0].content.elements)).to.deep.equal(
      constants.map(([, elements]) => elements),
    );
  });

  it("runs a tree in float64, and refuses one that loops", async () => {
    const model = await coreml.load(writeModel(tree(1)));
    expect([0.05, 0.2].map((x) => model.predict({ x: [x] }).y)).to.deep.equal([5, 7]);
    expect(await refusal(writeModel(tree(0)))).to.match(/one of its trees/);
    const doubles = tree(1);
    doubles.description.input[0].type.multiArrayType.dataType = 65600;
    // As a float32, 0.1 would be above the threshold.
    expect((await coreml.load(writeModel(doubles))).predict({ x: [0.1] }).y).to.equal(5);
  });

  it("lists every unsupported op, layer and stage at once", async () => {
    expect(await refusal(writePackage({}, { types: ["warp", "add", "blend", "warp"] }))).to.match(
      /not supported: blend, warp\.$/,
    );
    const models = [dense([{ custom: {} }]), { linkedModel: {} }, { supportVectorRegressor: {} }];
    expect(await refusal(writeModel({ pipeline: { models } }))).to.match(
      /not supported: custom, linkedModel, supportVectorRegressor\.$/,
    );
  });

  it("refuses damaged files, with the cause", async () => {
    const files = adderPackage();
    const cases = [
      [writePackage({ [MODEL]: files[MODEL].subarray(0, -9) }), /truncated/],
      [
        writePackage({ [WEIGHTS]: files[WEIGHTS].subarray(0, 150) }),
        /ends at byte 208, is out of range of weights\/weight.bin, which has 150 bytes/,
      ],
      [writePackage({ "Manifest.json": files["Manifest.json"].slice(0, 30) }), /Manifest.json is truncated/],
      [writePackage({ [MODEL]: POINTER }), /model.mlmodel is a Git LFS pointer/],
      [writePackage({ [WEIGHTS]: POINTER }), /weight.bin is a Git LFS pointer/],
      [writePackage({ [WEIGHTS]: "" }), /weight.bin is empty/],
      [writePackage({}, { offset: 2 ** 40 }), /offset 1099511627776 is out of range/],
      [writePackage({}, { offset: 128 }), /no weight starts at offset 128/],
      [writePackage({}, { fileName: "@model_path/other.bin" }), /has no file Data\/com.apple.CoreML\/other.bin/],
      [write({ "model.mil": milText("", "", "").slice(0, -5) }), /model.mil is truncated/],
      [write({ "model.mil": milText("", "int32 y = relu(x = z);", "y") }), /uses the value "z" before/],
      [
        write({ "model.mil": milText("", `int32 y = const()[val = tensor<fp32, [999999999]>([1])];`, "y") }),
        /has 1 elements/,
      ],
      [
        write({ "model.mil": milText("", `int32 y = const()[val = int32(${"[".repeat(1e5)})];`, "y") }),
        /levels of nesting/,
      ],
      [write({ "coremldata.bin": "data", "model.espresso.net": "{}" }), /Load the .mlmodel or .mlpackage/],
      [join(write({ "m.zip": "PK\x03\x04" }), "m.zip"), /zip archive/],
      [write({ "notes.txt": "" }), /no Manifest.json/],
      ["no-such.mlpackage", /no such file or folder/],
    ];
    for (const [path, cause] of cases) expect(await refusal(path)).to.match(cause);
    expect(await refusal(writePackage(), { functionName: "other" })).to.include(
      'no function "other". Its functions are: main',
    );
  });

  it("reads no weights from outside the package", async () => {
    const outside = (folder) => join(folder, "../outside.bin");
    for (const fileName of ["@model_path/../../../outside.bin", "/etc/hostname", "@model_path//tmp/outside.bin"]) {
      expect(await refusal(writePackage({ "../outside.bin": adderPackage()[WEIGHTS] }, { fileName }))).to.include(
        "leaves the model's folder",
      );
    }
    const folder = writePackage();
    renameSync(join(folder, WEIGHTS), outside(folder));
    symlinkSync(outside(folder), join(folder, WEIGHTS));
    expect(await refusal(folder)).to.include("leaves the model's folder");
  });

  it("loads a mutated file, or refuses it in its own words", async () => {
    const next = generator(6);
    const below = (limit) => Math.floor(next() * limit);
    const mutate = (content) => {
      const bytes = Buffer.from(content);
      const [at, other] = [below(bytes.length), below(bytes.length)];
      if (next() < 0.3)
        return Buffer.concat([bytes.subarray(0, at), bytes.subarray(next() < 0.3 ? bytes.length : other)]);
      bytes[at] = next() < 0.5 ? below(256) : bytes[other];
      return bytes;
    };
    const originals = [
      adderPackage(),
      decoderFiles(noise(88)),
      ...[NETWORK, tree(1)].map((model) => ({ "m.mlmodel": encodeModel(model) })),
    ];
    let refused = 0;
    for (let round = 0; round < Number(process.env.METALBOOK_FUZZ_ROUNDS ?? 600); round++) {
      const files = originals[round % originals.length];
      const name = Object.keys(files)[below(Object.keys(files).length)];
      const folder = write({ ...files, [name]: mutate(files[name]) });
      const error = await coreml.load(name === "m.mlmodel" ? join(folder, name) : folder).then(
        (model) => model.dispose(),
        (thrown) => thrown,
      );
      if (!error) continue;
      refused++;
      expect(error.cause.constructor, `round ${round}: ${error.cause.stack}`).to.equal(Error);
    }
    expect(refused).to.be.above(200);
  });

  it("draws a card in which the model's text stays text", async () => {
    const card = draw(await coreml.load(writePackage()));
    expect(card["text/plain"]).to.include("input  x: float32 [20]").and.include("80 B of weights; add 1");
    expect(card["text/html"])
      .to.include("Someone")
      .and.include("Adder.mlpackage")
      .and.not.match(/<b>Someone|<img/);
  });
});
