import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "chai";
import { metal, puzzles } from "metalbook";
import { compareCells } from "#kernel/notebook/compare-cells.js";
import { Comparison } from "#kernel/notebook/comparison.js";
import { hasTag, isToRun } from "#kernel/notebook/notebook.js";
import { formatOf } from "#kernel/notebook/notes.js";
import { readNotebook } from "#kernel/notebook/read.js";
import { CLI, python, useNotebookFolder } from "../support/notebooks.js";

const FOLDER = new URL("../../notebooks/", import.meta.url);
const NAMES = readdirSync(FOLDER, { recursive: true })
  .filter((name) => /^(?!node_modules)[^.]*\.ipynb$/.test(name))
  .sort();
const PUZZLES = Object.keys(puzzles).filter((name) => name !== "define");
/** A learner edits these and runs a cell again, so each cell is run twice. */
const GPU_LESSONS = /^(0[02-9]|1[89])-/;

describe("the notebooks, as saved", () => {
  for (const name of NAMES) {
    it(`${name} has been run, without errors, and its links lead somewhere`, () => {
      const text = readFileSync(new URL(name, FOLDER), "utf8");
      const cells = JSON.parse(text).cells.filter((cell) => cell.cell_type === "code");
      expect(cells.map((cell) => cell.execution_count)).to.deep.equal(cells.map((_, index) => index + 1));
      expect(text).to.not.match(/"output_type": "error"|"name": "stderr"|widget-view/);
      const links = Array.from(text.matchAll(/\]\(([^):]+\.ipynb)\)/g), ([, link]) => join(dirname(name), link));
      expect(NAMES).to.include.members(links);
    });
  }

  it("set every puzzle in a lesson, by its name", () => {
    const lessons = NAMES.map((name) => readFileSync(new URL(name, FOLDER), "utf8")).join("");
    const tasks = lessons.match(/\[puzzles?\]\(puzzles\.ipynb\) [^.]+/g).join("");
    expect(Array.from(tasks.matchAll(/`(\w+)`/g), ([, name]) => name)).to.have.members(PUZZLES);
  });
});

describe("the notebooks, under nbclient", function () {
  this.timeout(600_000);
  const inFolder = useNotebookFolder();
  before(() => execFileSync(process.execPath, [CLI, "install", "--prefix", inFolder("prefix")]));
  const cache = () => ({ HF_HUB_CACHE: inFolder("hub") });

  const savedProvenance = (name) => readNotebook(inFolder(name)).notebook.metadata.metalbook.provenance;
  /** Another processor or compiler rounds in another way. */
  function needSavedDevice(test, name) {
    const [saved] = savedProvenance(name).devices;
    const { backend } = metal.device;
    const present = metal.about().devices.find((device) => device.backend === backend);
    // Other vectors stay within the tolerance, except where a text is sampled from float16 logits, or after long training.
    const facts = ["backend", "name", "compiler", ...(/^(1[236]|20)-/.test(name) ? ["instructions"] : [])];
    if (facts.some((fact) => saved[fact] !== present[fact])) test.skip();
  }

  /** The text of every output. An error or a type warning in any cell fails the run. */
  function execute(name, lastCell = "") {
    const program = `
import json, nbclient, nbformat
notebook = nbformat.read(${JSON.stringify(name)}, as_version=4)
again = lambda cell: nbformat.v4.new_code_cell(cell.source, metadata={"again": True})
repeats = lambda cell: ${Number(GPU_LESSONS.test(name))} and cell.cell_type == "code" and not cell.source.startswith("%%metal")
notebook.cells = [each for cell in notebook.cells for each in [cell, again(cell)][: 1 + repeats(cell)]]
notebook.cells.append(nbformat.v4.new_code_cell(${JSON.stringify(lastCell)}))
nbclient.execute(notebook, timeout=500)
nbformat.write(notebook, ${JSON.stringify(`${name}.twice`)})
notebook.cells = [cell for cell in notebook.cells if not cell.metadata.get("again")]
nbformat.validate(notebook)
nbformat.write(notebook, ${JSON.stringify(`${name}.again`)})
outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
print(json.dumps([output.get("text") or output.data["text/plain"] for output in outputs]))`;
    const METALBOOK_SEED = String(savedProvenance(name).seeds.default);
    const outputs = python(program, inFolder(), {
      JUPYTER_PATH: inFolder("prefix/share/jupyter"),
      METALBOOK_SEED,
      METALBOOK_NOTES_FORMAT: String(formatOf(readNotebook(inFolder(name)).notebook)),
      ...cache(),
    });
    expect(outputs.filter((text) => text.includes("Type warning"))).to.deep.equal([]);
    readNotebook(inFolder(`${name}.twice`)).notebook.cells.forEach((cell, at, cells) => {
      if (!cell.metadata.again || hasTag(cells[at - 1], "ignore-output")) return;
      expect(compareCells(cells[at - 1], cell, new Comparison(1e-4)), `run twice: ${cell.source}`).to.equal(undefined);
    });
    return outputs;
  }

  /** Tests a notebook's outputs. Those that have no such test are only run. */
  const tested = new Set();
  function itRuns(name, claim, test, lastCell) {
    tested.add(name);
    it(`runs ${name}, ${claim}`, () => {
      const outputs = execute(name, lastCell);
      test(outputs.join("\n"), outputs);
    });
    // What `--check` does, without a second run. `metalbook run` on the notebook brings it up to date.
    it(`gets the outputs that ${name} was saved with`, function () {
      needSavedDevice(this, name);
      if (!existsSync(inFolder(`${name}.again`))) execute(name);
      const [saved, again] = [name, `${name}.again`].map((file) => readNotebook(inFolder(file)).notebook.cells);
      saved.forEach((cell, at) => {
        if (!isToRun(cell) || hasTag(cell, "ignore-output")) return;
        expect(compareCells(cell, again[at], new Comparison(1e-4)), `cell ${at + 1}`).to.equal(undefined);
      });
    });
  }

  itRuns(
    "00-tour.ipynb",
    "whose pond matches NumPy's",
    (text) => {
      expect(text).to.include("4 of 9 tokens kept").and.include("[120, 376]").and.include("numbers[30]");
      const error = python(
        `
import numpy as np
y, x = np.mgrid[:128, :320]
expected = sum(np.cos(2 * np.pi * r / 16) * np.exp(-r / 200) for r in (np.hypot(x - c, y - 64) for c in (130, 190)))
print(np.abs(np.load("water.npy") - expected).max())`,
        inFolder(),
      );
      expect(error).to.be.below(1e-4);
    },
    'await tensor.save("water.npy", water)',
  );

  itRuns(
    "01-embeddings.ipynb",
    "which downloads with a progress bar, and scores as NumPy does",
    (text, outputs) => {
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
        { ...cache(), HF_HUB_OFFLINE: "1" },
      );
      expect(error).to.be.below(1e-5);
      expect(text).to.match(/model\.safetensors █+ 353 MB of 353 MB/);
      const [neighbours, analogy] = outputs
        .filter((text) => text.startsWith("Distribution"))
        .map((text) => text.split("\n"));
      expect(neighbours.slice(2, 7).map((line) => line.split(" ")[0])).to.deep.equal(nearest);
      expect(analogy[2]).to.include("Tokyo");
    },
    'await tensor.save("scores.npy", scores)',
  );

  itRuns("03-memory.ipynb", "in which a copy down columns wastes three quarters of its traffic", (text) => {
    expect(text)
      .to.include("1111, 2111")
      .and.match(/read from +100%[^]*read from +25%/);
  });

  itRuns("04-barriers.ipynb", "in which a barrier mends the race", (text) => {
    expect(text).to.match(/device reads +4 +48[^]*race, line[^]*patient: no problems[^]*device reads +1 to 2 +15/);
    expect(text).to.include("[6, 10, 14, 18, 22, 26, 30, 34, 38, 42, 46, 50]");
  });

  itRuns(
    "05-reductions.ipynb",
    "whose sums agree with a loop's",
    (_, outputs) => {
      for (const error of JSON.parse(outputs.at(-1))) expect(error).to.be.closeTo(0, 1e-4);
    },
    "const exact = (numbers.data() as Float32Array).reduce((a, b) => a + b);\n[sums.sum().item() / exact - 1, total.item() / exact - 1]",
  );

  itRuns("06-matmul.ipynb", "whose three kernels are right", (text) => {
    const errors = Array.from(text.matchAll(/'largest error': ([^,]+),\s+checker: 'passes'/g), ([, x]) => Number(x));
    expect(errors.map((error) => error < 1e-4)).to.deep.equal([true, true, true]);
  });

  itRuns(
    "07-image-filters.ipynb",
    "which shrinks a picture as NumPy does",
    () => {
      const error = python(
        `
import numpy as np
ours = np.load("pictures.npz")
print(np.abs(ours["original"].reshape(190, 3, 280, 3, 4).mean((1, 3)) - ours["scene"].reshape(190, 280, 4)).max())`,
        inFolder(),
      );
      expect(error).to.be.below(0.51);
    },
    'await tensor.save("pictures.npz", { original: tensor(original.read()), scene: tensor(scene.read()) })',
  );

  itRuns("08-finding-bugs.ipynb", "whose bugs are all found", (text, outputs) => {
    const kinds = outputs.slice(0, -1).map((output) => /^[\w-]+(?=,)|no problems/.exec(output)[0]);
    expect(kinds.join()).to.equal("out-of-bounds,race,no problems,race,no problems,uninitialized,divergent-barrier");
    expect(text).to.include("1 NaN");
  });

  itRuns(
    "10-gpt2.ipynb",
    "whose logits match those of PyTorch's own layers, with the cache and without",
    (_, outputs) => {
      expect(outputs).to.include("true");
      const error = python(
        `
import numpy as np, torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
weights = load_file(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
w = lambda name: weights["transformer." + name]
norm = lambda x, name: F.layer_norm(x, (768,), w(name + ".weight"), w(name + ".bias"))
linear = lambda x, name: F.linear(x, w(name + ".weight").T, w(name + ".bias"))
ids = torch.tensor(np.load("ids.npy")).long()
x = w("wte.weight")[ids] + w("wpe.weight")[: len(ids)]
for h in (f"h.{layer}." for layer in range(6)):
    q, k, v = linear(norm(x, h + "ln_1"), h + "attn.c_attn").view(-1, 3, 12, 64).permute(1, 2, 0, 3)
    x = x + linear(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(0, 1).flatten(1), h + "attn.c_proj")
    x = x + linear(F.gelu(linear(norm(x, h + "ln_2"), h + "mlp.c_fc"), approximate="tanh"), h + "mlp.c_proj")
print(np.abs((w("wte.weight") @ norm(x, "ln_f")[-1]).numpy() - np.load("logits.npy")).max())`,
        inFolder(),
        { ...cache(), HF_HUB_OFFLINE: "1" },
      );
      expect(error).to.be.below(2e-3);
    },
    `const cached = ids.slice(-4).reduce((last, id) => gpt2([id], last.layers), gpt2(ids.slice(0, -4)));
    await tensor.save("logits.npy", tensor.stack([logits, cached.logits])); await tensor.save("ids.npy", tensor(ids))`,
  );

  itRuns("11-training.ipynb", "which learns, after skipping some steps", (text) => {
    expect(text)
      .to.match(/skippedSteps: [1-9]/)
      .and.include("100% of the points");
  });

  itRuns("12-core-ml.ipynb", "which writes the same text with the cache as without", (text) => {
    const texts = Array.from(text.matchAll(/text: '(.+)'/g), ([, written]) => written.trim());
    expect(texts).to.deep.equal(Array(2).fill("The lighthouse keeper climbed the stairs at dusk and lit the lamp"));
  });

  itRuns("13-train-a-gpt.ipynb", "which learns to add", (text) => {
    expect(Number(/(\d+) of 100 sums are right/.exec(text)[1])).to.be.at.least(90);
  });

  itRuns(
    "14-chat.ipynb",
    "which reuses its cache, and writes without the letter e",
    (text, outputs) => {
      const [reused, all] = /(\d+) of the prompt's (\d+) tokens were in/.exec(text).slice(1).map(Number);
      expect(all - reused).to.be.below(20);
      expect(text).to.match(/repetition penalty 1.3 changed[^]*logitsProcessor changed/);
      expect(outputs.at(-1)).to.match(/^[^eE]{10,}$/);
    },
    "lipogram.text",
  );

  itRuns("15-inside-a-model.ipynb", "whose findings are those that it describes", (text) => {
    expect(text).to.match(/h\.3 .*␣Hilton.*␣not\n.*h\.4 .*␣Tokyo\n/);
    const [none, others, one, twin, both] = ["nothing", "heads 4 and 5", "head 10", "head 2", "heads 2 and 10"].map(
      (name) => Number(new RegExp(`^${name}: ([\\d.]+)$`, "m").exec(text)[1]),
    );
    expect(others).to.be.closeTo(none, 0.1);
    expect(both - none).to.be.above(2 * (one + twin - 2 * none));
    expect(text)
      .to.match(/whole: +cloud pencil tiger/)
      .and.not.match(/ablated: +cloud pencil/);
  });

  itRuns("16-lora.ipynb", "which answers as a pirate only with its adapters, apart or merged", (_, outputs) => {
    const quizzes = outputs.filter((text) => text.includes("capital of Italy"));
    expect(quizzes.map((text) => text.match(/Arr! That be [\w ]+, matey!/g)?.length ?? 0)).to.deep.equal([0, 3, 0, 3]);
    expect(quizzes[1]).to.include("Rome").and.include("honey").and.equal(quizzes[3]);
  });

  itRuns(
    "17-data.ipynb",
    "whose fits, components and spectrogram are NumPy's",
    (text) => {
      const { slopes, share, errors, pitches } = python(
        `
import json, numpy as np
rows = [list(row.values()) for row in json.load(open("node_modules/vega-datasets/data/penguins.json"))]
rows = [row for row in rows if None not in row[2:6]]
table, kinds = np.array([row[2:6] for row in rows]), np.array([row[0] for row in rows])
fits = [np.ones((len(rows), 1)), kinds[:, None] == np.unique(kinds)]
values, vectors = np.linalg.eigh(np.corrcoef(table.T))
points = (table - table.mean(0)) / table.std(0) @ vectors[:, [3, 2]]
ours = np.load("data.npz")
sizes = abs(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(ours["sound"], 512)[::96] * np.hanning(513)[:-1]))
levels = 20 * np.log10(np.maximum(sizes / sizes.max(), 1e-4))
print(json.dumps({
    "slopes": [np.linalg.lstsq(np.c_[table[:, 0], ones], table[:, 1])[0][0] for ones in fits],
    "share": values[3] / 4,
    "errors": [float(abs(abs(points) - abs(ours["points"])).max()), float(abs(levels - ours["levels"]).max())],
    "pitches": [2 * (150 + int(abs(np.fft.rfft(note))[150:top].argmax())) for note, top in zip(ours["sound"].reshape(4, -1), (400, 400, 500, 500))],
}))`,
        inFolder(),
      );
      for (const slope of slopes) expect(text).to.include(`slope ${slope.toFixed(3)}`);
      expect(text)
        .to.include(`PC1, ${Math.round(100 * share)}%`)
        .and.not.include("can be named");
      expect(errors[0]).to.be.below(1e-4);
      expect(errors[1]).to.be.below(0.05);
      [440, 523, 659, 880].forEach((hertz, note) => expect(pitches[note] / hertz).to.be.closeTo(1, 0.02));
    },
    'await tensor.save("data.npz", { points, sound, levels })',
  );

  itRuns(
    "18-debugging.ipynb",
    "whose bugs are where it says, and whose answers solve its puzzles",
    (text, outputs) => {
      expect(text)
        .to.include("in threads 3, 5, 6: x = 1, 2, 3")
        .and.include("64 of 64 numbers are NaN")
        .and.include("what `pull` returns, on line 5, in thread 0")
        .and.match(/total: no problems found[^]*partial = 8, 4, 4, 2[^]*cut short after 14 steps/);
      expect(text.match(/not solved yet\n✗ answers/g)).to.have.length(2);
      expect(outputs.at(-1)).to.equal("[ true, true ]");
    },
    `const { cells } = JSON.parse(require("node:fs").readFileSync("18-debugging.ipynb", "utf8"));
    const [shader, answers] = ["void smooth", "The answers"].map((word) => cells.map((cell: any) => cell.source.join("")).find((text: string) => text.includes(word)));
    const [left, share] = Array.from(answers.matchAll(/Write .(.+).\\./g), (match: any) => match[1]);
    const mended = metal.compile(shader.replace("%%metal", "using namespace metal;").replace("clamp(i - 1, 0u, n - 1)", left).replace("1 / (k + 1)", share));
    [smoothing.grade(mended.kernel("smooth")).ok, spreading.grade(mended.kernel("spread")).ok]`,
  );

  itRuns("20-export.ipynb", "whose package guesses until its overflow is found and mended", (text) => {
    const [trained, broken, mended] = Array.from(text.matchAll(/(\d+) of 60 are right/g), ([, count]) => Number(count));
    expect([trained > 55, broken < 30, mended]).to.deep.equal([true, true, trained]);
    expect(text).to.match(/overflow: The reduce_sum[^]*Diagnosis: ok/);
  });

  itRuns("19-attention.ipynb", "whose kernels all agree with nn.attention, with the traffic that it claims", (text) => {
    expect(text.match(/agrees with nn|differs from nn/g)).to.deep.equal(Array(6).fill("agrees with nn"));
    const [n, d] = [64, 8];
    const elements = {
      "three kernels": (4 * d + 5) * n * n + n * d,
      "two passes": 3 * d * n * n + 2 * n * d,
      online: 2 * d * n * n + 2 * n * d,
      "tiles of 16": (2 * d * n * n) / 16 + 2 * n * d,
      "tiles of 64": 4 * n * d,
    };
    for (const [name, count] of Object.entries(elements))
      expect(text).to.include(`${name}: ${Number(((4 * count) / 1000).toPrecision(4))}`);
    expect(text).to.include("tiled: no problems found");
  });

  itRuns("puzzles.ipynb", "in which nothing is solved", (text) => {
    expect(text.match(/: (not solved yet|solved)$/gm)).to.deep.equal(
      Array(PUZZLES.length + 1).fill(": not solved yet"),
    );
  });

  itRuns("solutions/puzzles.ipynb", "in which every puzzle is", (text) => {
    expect(new Set(text.match(/^.*: solved$/gm)).size).to.equal(PUZZLES.length);
  });

  for (const name of NAMES.filter((name) => !tested.has(name))) {
    itRuns(name, "to its end", (_, outputs) => expect(outputs.at(-1)).to.equal("'end'"), "'end'");
  }

  it("passes metalbook run --check on the tour", function () {
    needSavedDevice(this, "00-tour.ipynb");
    const args = [CLI, "run", inFolder("00-tour.ipynb"), "--check"];
    expect(execFileSync(process.execPath, args, { encoding: "utf8", stdio: "pipe" })).to.match(/^\d+ cells match/);
  });

  it("exports each picture to sanitised HTML and to LaTeX, with no markup as text", function () {
    needSavedDevice(this, "00-tour.ipynb");
    if (!existsSync(inFolder("00-tour.ipynb.again"))) execute("00-tour.ipynb");
    const [pictures, html, tex] = python(
      `import json, nbconvert, nbformat
notebook = nbformat.read("00-tour.ipynb.again", 4)
# Markdown would need pandoc.
notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
data = [output.get("data", {}) for cell in notebook.cells for output in cell.outputs]
exporters = nbconvert.HTMLExporter(sanitize_html=True), nbconvert.LatexExporter()
pictures = [each["image/png"] for each in data if "image/png" in each]
print(json.dumps([pictures, *(exporter.from_notebook_node(notebook)[0] for exporter in exporters)]))`,
      inFolder(),
    );
    // A heatmap, a distribution and a trace, at least.
    expect(pictures.length).to.be.at.least(3);
    for (const png of pictures) expect(html.includes(`src="data:image/png;base64,${png}"`)).to.equal(true);
    expect(html.match(/&lt;\/?(img|th|details|summary)\b/g)).to.equal(null);
    expect(html).to.match(/topP<\/span> 0\.85/);
    expect(tex.match(/\\adjustimage.*\.png/g)).to.have.length(pictures.length);
  });
});
