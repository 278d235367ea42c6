import { execFileSync } from "node:child_process";
import { expect } from "chai";
import { CLI, python, useNotebookFolder } from "../support/notebooks.js";

describe("the notebooks, under nbclient", function () {
  this.timeout(600_000);
  const inFolder = useNotebookFolder();
  before(() => execFileSync(process.execPath, [CLI, "install", "--prefix", inFolder("prefix")]));

  /** The text of every output. An error in any cell fails the run. */
  function execute(name, lastCell = "", env = {}) {
    const program = `
import json, nbclient, nbformat
notebook = nbformat.read(${JSON.stringify(name)}, as_version=4)
notebook.cells.append(nbformat.v4.new_code_cell(${JSON.stringify(lastCell)}))
nbclient.execute(notebook, timeout=500)
nbformat.validate(notebook)
outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
print(json.dumps([output.get("text") or output.data["text/plain"] for output in outputs]))`;
    return python(program, inFolder(), { JUPYTER_PATH: inFolder("prefix/share/jupyter"), ...env });
  }

  it("runs the tour, whose pond matches NumPy's", () => {
    const text = execute("00-tour.ipynb", 'await tensor.save("water.npy", water)').join("\n");
    expect(text).to.include("4 of 9 tokens kept").and.include("[2016, 6112, 10208, 14304]");
    const error = python(
      `
import numpy as np
y, x = np.mgrid[:128, :320]
expected = sum(np.cos(2 * np.pi * r / 16) * np.exp(-r / 200) for r in (np.hypot(x - c, y - 64) for c in (130, 190)))
print(np.abs(np.load("water.npy") - expected).max())`,
      inFolder(),
    );
    expect(error).to.be.below(1e-4);
  });

  it("downloads the embeddings with a progress bar, and scores them as NumPy does", () => {
    const cache = { HF_HUB_CACHE: inFolder("hub") };
    const outputs = execute("01-embeddings.ipynb", 'await tensor.save("scores.npy", scores)', cache);
    // Offline, so the Hub's own library must find the files in the cache that the kernel filled.
    const { error, nearest } = python(
      `
import json, numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
fetch = lambda name: hf_hub_download("distilbert/distilgpt2", name)
vocabulary = json.load(open(fetch("tokenizer.json"), encoding="utf8"))["model"]["vocab"]
rows = safe_open(fetch("model.safetensors"), "np").get_tensor("transformer.wte.weight").astype(np.float64)
rows /= np.linalg.norm(rows, axis=1, keepdims=True)
expected = rows @ rows[vocabulary["Ġguitar"]]
names = {index: name.replace("Ġ", "␣") for name, index in vocabulary.items()}
nearest = [names[index] for index in np.argsort(-expected)[1:6]]
print(json.dumps({"error": np.abs(np.load("scores.npy") - expected).max(), "nearest": nearest}))`,
      inFolder(),
      { ...cache, HF_HUB_OFFLINE: "1" },
    );
    expect(error).to.be.below(1e-5);
    expect(outputs.join("\n")).to.match(/model\.safetensors █+ 353 MB of 353 MB/);
    const [neighbours, analogy] = outputs
      .filter((text) => text.startsWith("Distribution"))
      .map((text) => text.split("\n"));
    expect(neighbours.slice(2, 7).map((line) => line.split(" ")[0])).to.deep.equal(nearest);
    expect(analogy[2]).to.include("Tokyo");
  });
});
