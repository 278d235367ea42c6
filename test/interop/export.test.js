import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { coreml } from "metalbook";
import { converter } from "../support/coreml-python.js";
import { CLI, useNotebookFolder } from "../support/notebooks.js";

const CONVERTER = fileURLToPath(new URL("../../kernel/cli/export_decoder.py", import.meta.url));
// In one process, since each spends seconds on imports.
const MAKE_EXPORT_AND_OPEN = `
import runpy, sys, coremltools, tokenizers, transformers
script, folder, output = sys.argv[1:]
config = transformers.GPT2Config(vocab_size=3, n_embd=64, n_layer=1, n_head=2, n_positions=16)
transformers.GPT2LMHeadModel(config).save_pretrained(folder)
words = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1, "c": 2}, []))
template = "{{ bos_token }}{% for message in messages %}{{ message.content }}{% endfor %}b"
transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="c", chat_template=template).save_pretrained(folder)
runpy.run_path(script)["main"](folder, output, "0", "float16")
print(coremltools.utils.load_spec(output).description.output[0].name)`;

function hashesIn(folder) {
  const names = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
  const hashOf = (name) =>
    createHash("sha256")
      .update(readFileSync(join(folder, name)))
      .digest("hex");
  return Object.fromEntries(names.map((name) => [name, hashOf(name)]));
}

describe("metalbook export", function () {
  this.timeout(600_000);
  const inFolder = useNotebookFolder();

  it("writes the same bytes each time, with no date, in a package that coremltools opens", async () => {
    const [model, first, second] = ["tiny", "first.mlpackage", "second.mlpackage"].map((name) => inFolder(name));
    expect(converter("-c", MAKE_EXPORT_AND_OPEN, CONVERTER, model, first)).to.equal("logits\n");
    execFileSync(process.execPath, [CLI, "export", model, "-o", second], { stdio: "pipe" });
    expect(hashesIn(first)).to.include.keys("Manifest.json").and.deep.equal(hashesIn(second));
    const loaded = await coreml.load(first);
    const reply = await coreml.generate(loaded, { messages: [{ role: "user", content: "aa" }], maxTokens: 1 });
    expect(reply.promptTokenIds).to.deep.equal([2, 0, 0, 1]);
    const { metadata } = loaded.description;
    expect(JSON.stringify(metadata)).to.include("coremltools.version").and.not.include("conversion_date");
  });
});
