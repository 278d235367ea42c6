import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { expect } from "chai";
import { coreml, models, tensor } from "metalbook";
import { ARCHITECTURES } from "#kernel/models/architectures.js";
import { runScript } from "../support/coreml-python.js";
import { ALL_CASES, ARCHITECTURE_CASES, exportCase, filesIn } from "../support/export-cases.js";
import { GPT2, VIT } from "../support/models.js";
import { CLI, useNotebookFolder } from "../support/notebooks.js";
import { expectClose, noise } from "../support/tensors.js";

describe("exported packages", function () {
  this.timeout(600_000);
  const inFolder = useNotebookFolder();
  const names = Object.keys(ALL_CASES);
  const pathOf = (name) => inFolder(`${names.indexOf(name)}.mlpackage`);
  const checks = {};
  before(async () => {
    for (const name of names) checks[name] = await exportCase(ALL_CASES[name], pathOf(name));
  });

  it("include every architecture", () => expect(ARCHITECTURE_CASES).to.have.keys(Object.keys(ARCHITECTURES)));

  it("pass coremltools' type inference, and are the same after it has opened them", () => {
    const before = filesIn(pathOf("llama"));
    const faults = JSON.parse(runScript("exported.py", ...names.map(pathOf)));
    expect(names.flatMap((name, at) => faults[at].map((fault) => `${name}: ${fault}`))).to.deep.equal([]);
    expect(filesIn(pathOf("llama"))).to.deep.equal(before);
  });

  for (const name of names) it(`match their source: ${name}`, () => checks[name]());
});

describe("metalbook export", function () {
  this.timeout(600_000);
  const inFolder = useNotebookFolder();
  const run = (...args) => spawnSync(process.execPath, [CLI, "export", ...args], { cwd: inFolder(), encoding: "utf8" });

  async function saved(name, config, files) {
    const model = models.fromConfig({ ...config, initializer_range: 0.15 }).eval();
    await model.save(inFolder(name));
    for (const [file, content] of Object.entries(files))
      writeFileSync(inFolder(name, file), typeof content === "string" ? content : JSON.stringify(content));
    return models.load(inFolder(name));
  }

  it("writes the same bytes each time: a language model with its cache, tokenizer and chat template", async () => {
    const source = await saved(
      "tiny",
      { ...GPT2, vocab_size: 3, eos_token_id: 2 },
      {
        "vocab.json": { a: 0, b: 1, "<|endoftext|>": 2 },
        "merges.txt": "",
        "chat_template.jinja": "{% for message in messages %}{{ message.content }}{% endfor %}b",
      },
    );
    expect(run("tiny", "--context", "8").stdout).to.include("Wrote");
    const first = filesIn(inFolder("tiny.mlpackage"));
    expect(run("tiny", "--context", "8").stderr).to.include("Pass --force");
    expect(run("tiny", "--context", "8", "--force").status).to.equal(0);
    expect(filesIn(inFolder("tiny.mlpackage"))).to.deep.equal(first);

    const loaded = await coreml.load(inFolder("tiny.mlpackage"));
    const { inputs, outputs, states, metadata } = loaded.description;
    expect(
      [...inputs, ...outputs, ...states].map(
        ({ name, dtype, shape, shapeRange }) => `${name} ${dtype} ${shapeRange?.join(" ") ?? shape}`,
      ),
    ).to.deep.equal([
      "inputIds int32 1,1 1,8",
      "causalMask float16 1,1 1,1 1,8 1,8",
      "logits float16 undefined",
      "keyCache float16 2,1,4,8,8",
      "valueCache float16 2,1,4,8,8",
    ]);
    expect(metadata.userDefined).to.deep.equal({ eos_token_id: "[2]", "co.huggingface.exporters.name": "tiny" });
    const options = { messages: [{ role: "user", content: "aa" }], maxTokens: 4, temperature: 0 };
    const reply = await coreml.generate(loaded, options);
    expect(reply.promptTokenIds).to.deep.equal([0, 0, 1]);
    expect(reply.tokenIds).to.deep.equal((await source.generate(options)).tokenIds);
  });

  it("gives an image model its processor's normalisation, and refuses an option that it has no use for", async () => {
    const processor = { size: 16, image_mean: [0.4, 0.5, 0.6], image_std: [0.2, 0.3, 0.25] };
    const config = { ...VIT, architectures: ["ViTForImageClassification"] };
    const source = await saved("vit", config, { "preprocessor_config.json": processor });
    expect(run("vit", "--context", "8").stderr).to.include("context is for a text model");
    expect(existsSync(inFolder("vit.mlpackage"))).to.equal(false);
    expect(run("vit").status).to.equal(0);
    const image = tensor(noise(768), { shape: [16, 16, 3] })
      .abs()
      .mul(255)
      .astype("uint8");
    const { logits } = (await coreml.load(inFolder("vit.mlpackage"))).predict({ image });
    expectClose(logits.data(), source.forward(await source.preprocess(image)).data(), 0.02);
  });
});
