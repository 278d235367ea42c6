// Runs each page's examples in order, as the cells of one notebook. `expression; // gives value` is checked.
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import sharp from "sharp";
import { PAGES, ROOT, cellsOf, readPage } from "../support/manual.js";
import { notebookOf, useRunFolder } from "../support/runs.js";

const SHARED = process.env.METALBOOK_SHARED;

const checked = (code) => code.replace(/^(.*); \/\/ gives (.*)$/gm, 'require("node:assert").deepStrictEqual($1, $2);');

describe("the manual's examples", function () {
  this.timeout(900_000);
  const folder = useRunFolder();

  async function run(cells) {
    folder.write("page.ipynb", notebookOf(...cells));
    return folder.run("page.ipynb", "-o", "out.ipynb");
  }

  async function provideClassifier() {
    copyFileSync(join(SHARED, "models/mnist-small/MNIST.mlmodel"), folder.path("MNIST.mlmodel"));
    const { digits } = JSON.parse(readFileSync(join(SHARED, "models/mnist-digits.json"), "utf8"));
    const pixels = Uint8Array.from(digits.find(({ label }) => label === 7).pixels);
    await sharp(pixels, { raw: { width: 28, height: 28, channels: 1 } }).toFile(folder.path("seven.png"));
  }

  async function provideLanguageModel() {
    const [, command] = /^metalbook (export .*?) *#/m.exec(readPage("coreml-generation.md"));
    const { status, text } = await folder.start(command.split(" ")).done;
    expect(status, text).to.equal(0);
  }

  for (const page of PAGES.filter((name) => cellsOf(name).length > 0)) {
    it(`run on ${page}`, async function () {
      if (["coreml.md", "coreml-precision.md"].includes(page)) await (SHARED ? provideClassifier() : this.skip());
      if (page === "coreml-generation.md") await provideLanguageModel();
      copyFileSync(join(ROOT, "docs/images/tensor.png"), folder.path("photo.png"));
      const { status, text } = await run(cellsOf(page).map(checked));
      expect(status, text).to.equal(0);
    });
  }

  it("would fail if one gave something else", async () => {
    expect((await run([checked("1 + 1; // gives 3")])).text).to.include("AssertionError");
  });
});
