import { execFileSync } from "node:child_process";
import { chmodSync, cpSync } from "node:fs";
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import { compareCells } from "#kernel/notebook/compare-cells.js";
import { Comparison } from "#kernel/notebook/comparison.js";
import { codeOf } from "#kernel/notebook/notebook.js";
import { injectParameters } from "#kernel/notebook/parameters.js";
import { useKernelspec } from "../support/kernelspec.js";
import { blocksOf, readPage } from "../support/manual.js";
import { CLI, python } from "../support/notebooks.js";
import { codeCell, notebookOf, shownBy, useRunFolder } from "../support/runs.js";

const examples = (page, wanted) =>
  blocksOf(readPage(page)).flatMap(({ language, code }) => (language === wanted ? [code] : []));

describe("metalbook run, beside Jupyter's own tools", function () {
  this.timeout(300_000);
  const folder = useRunFolder();
  const jupyter = useKernelspec();

  it("writes what nbformat accepts in every version, and loses nothing", async () => {
    python(
      `
import json
from nbformat import v4
for minor in range(6):
    cells = [v4.new_markdown_cell("![](attachment:图.png)", attachments={"图.png": {"image/png": "AAAA"}}),
             v4.new_raw_cell("raw\\r\\n", metadata={"format": "text/latex"}),
             v4.new_code_cell("const n = 1", metadata={"tags": ["parameters"], "mine": {"weight": 2.0}}),
             v4.new_code_cell("console.log('\\\\ud800é'); display({ 'application/json': [n], 'image/png': new Uint8Array(3) }, { raw: true }); [n]"),
             v4.new_code_cell("null.x"), v4.new_code_cell("1")]
    if minor < 5:
        for cell in cells: del cell["id"]
    odd = {"big": 10**30, "whole": 1.0, "tiny": 1e-7, "zero": -0.0, "far": float("inf"), "__proto__": {"1": None}}
    notebook = {"nbformat": 4, "nbformat_minor": minor, "metadata": {"odd": odd}, "cells": cells}
    with open(f"{minor}.ipynb", "w", encoding="utf-8-sig", newline="\\r\\n") as file:
        json.dump(notebook, file, indent=2, ensure_ascii=False)`,
      folder.root,
    );
    const runs = [0, 1, 2, 3, 4, 5].map((minor) =>
      folder.run(`${minor}.ipynb`, "-o", `out${minor}.ipynb`, "-p", "n", "2"),
    );
    for (const { text } of await Promise.all(runs)) expect(text).to.include("cell 6").and.include("Wrote");
    const kinds = python(
      `
import json, warnings, nbformat
warnings.simplefilter("error")
warnings.simplefilter("ignore", ResourceWarning)
for minor in range(6):
    before = json.load(open(f"{minor}.ipynb", encoding="utf-8-sig"))
    after = json.load(open(f"out{minor}.ipynb", encoding="utf-8"))
    nbformat.validate(after)
    assert after["nbformat_minor"] == minor and repr(after["metadata"]["odd"]) == repr(before["metadata"]["odd"])
    del after["cells"][3]
    kept = lambda cells: repr([{**cell, "outputs": 0, "execution_count": 0} for cell in cells])
    assert kept(after["cells"]) == kept(before["cells"])
print(json.dumps([output["output_type"] for cell in after["cells"] for output in cell.get("outputs", [])]))`,
      folder.root,
    );
    expect(kinds).to.deep.equal(["stream", "display_data", "execute_result", "error"]);
  });

  it("checks every kind of display that nbclient saved by the values behind it", async () => {
    const displays = [
      "x",
      "({ layer: { x } })",
      "display.plot(x.flatten())",
      "display.histogram(x)",
      "display.image(x)",
      "display.row([x, 1])",
      "display(0).update(x)",
      "display.interact({ n: [1, 5] }, () => x)",
      "metal.device.buffer(x.data())",
      'metal.device.texture({ width: 100, height: 100, format: "r32Float", data: x.data() })',
    ];
    const source = (nudge) => `const data = tensor.rand([10_000]).data(); data[4321] += ${nudge};
const x = tensor(data, { shape: [100, 100] });`;
    folder.write("a.ipynb", notebookOf(source(0), ...displays));
    const program = `
import nbclient, nbformat
notebook = nbformat.read("a.ipynb", as_version=4)
nbformat.write(nbclient.execute(notebook, kernel_name="metalbook"), "a.ipynb")`;
    python(program, folder.root, jupyter.env);
    const same = await folder.run("a.ipynb", "--check");
    expect(same.text)
      .to.include("11 cells match exactly")
      .and.include("provenance is the same")
      .and.not.include("in part");

    const stored = folder.read("a.ipynb");
    folder.write("b.ipynb", { ...stored, cells: stored.cells.with(0, { ...stored.cells[0], source: source(0.001) }) });
    const { status, text } = await folder.run("b.ipynb", "--check", "-o", "c.ipynb");
    expect([status, text.includes("cell 2 (id c2) differs")], text).to.deep.equal([1, true]);
    const { cells } = folder.read("c.ipynb");
    displays.forEach((code, at) => {
      expect(compareCells(stored.cells[at + 1], cells[at + 1], new Comparison(1e-4)), code).to.match(
        / between |other elements/,
      );
    });
  });

  it("gives parameters the values that papermill gives them", () => {
    const defaults = "const any = 0, other = 1;\nlet flag: boolean = true; // a switch\nconst list = [\n1];";
    const texts = [
      "1",
      "-007",
      "1_000",
      "1__0",
      " 2 ",
      "٤٢",
      "𝟡",
      "1.",
      ".5e-7",
      "1e400",
      "-0.0",
      "9007199254740993",
      "1e21",
    ]
      .concat([
        "nan",
        "-Infinity",
        "0x10",
        "1n",
        "True",
        "true",
        "None",
        "",
        "[1]",
        "🙂\u2028\x07",
        '"); process.exit("',
        "a\\",
      ])
      .map((text) => ["any", text]);
    const cases = [
      ...texts,
      ["flag", "false"],
      ["flag", "False"],
      ["list", '[1.0, {"__proto__": null}, 18446744073709551615, NaN]'],
    ];
    execFileSync(process.execPath, [CLI, "papermill", "--target", folder.path("site")]);
    folder.write("a.ipynb", {
      ...notebookOf(codeCell(defaults, "parameters")),
      metadata: { language_info: { name: "typescript" } },
    });
    folder.write("cases.json", JSON.stringify(cases));
    const { sources, found, refusal } = python(
      `
import json, papermill
from papermill.cli import _resolve_type
prepare = lambda name, value: papermill.execute_notebook("a.ipynb", "b.ipynb", {name: value}, prepare_only=True, kernel_name="metalbook")
sources = [prepare(name, _resolve_type(text)).cells[1].source for name, text in json.load(open("cases.json", encoding="utf8"))]
try: prepare("x = 1; y", 1)
except papermill.PapermillException as error: refusal = str(error)
notebook = json.load(open("a.ipynb")); notebook["metadata"]["kernelspec"] = {"name": "metalbook", "display_name": ""}
json.dump(notebook, open("a.ipynb", "w"))
print(json.dumps({"sources": sources, "found": papermill.inspect_notebook("a.ipynb"), "refusal": refusal}))`,
      folder.root,
      { PYTHONPATH: folder.path("site") },
    );
    cases.forEach(([name, text], at) => {
      const ours = codeOf(injectParameters(notebookOf(codeCell(defaults, "parameters")), [{ name, text }]));
      const [mine, theirs] = [ours, sources[at]].map((source) => runInNewContext(source + name));
      expect(mine, text).to.deep.equal(theirs);
      expect(ours.split("=")[0]).to.equal(sources[at].split("=")[0]);
    });
    expect(found.flag).to.deep.equal({
      name: "flag",
      inferred_type_name: "boolean",
      default: "true",
      help: "a switch",
    });
    expect(refusal).to.include("cannot be the name of a variable");
  });

  it("runs the commands of its page, whose sweep under papermill agrees with its own", async () => {
    // An environment of its own, whose papermill is a link, so that the translator is installed there and nowhere else.
    python(
      `
import importlib.util, os, pathlib, site, sysconfig, venv
venv.create("venv", symlinks=True)
own = pathlib.Path(sysconfig.get_path("purelib", vars={"base": "venv"}))
(own / "rest.pth").write_text("\\n".join(site.getsitepackages()))
(own / "papermill").symlink_to(os.path.dirname(importlib.util.find_spec("papermill").origin))`,
      folder.root,
    );
    const commands = { metalbook: `"${process.execPath}" "${CLI}"`, papermill: "python3 -m papermill" };
    for (const [name, command] of Object.entries(commands)) {
      folder.write(`venv/bin/${name}`, `#!/bin/sh\nexec ${command} "$@"\n`);
      chmodSync(folder.path("venv/bin", name), 0o755);
    }
    cpSync(new URL("../../notebooks/sweep.ipynb", import.meta.url), folder.path("sweep.ipynb"));
    const env = {
      ...jupyter.env,
      JUPYTER_DATA_DIR: folder.path("data"),
      PATH: `${folder.path("venv/bin")}:${process.env.PATH}`,
    };
    const [first, sweep] = examples("running.md", "sh").map((script) =>
      execFileSync("sh", ["-ec", script], { cwd: folder.root, env, encoding: "utf8", stdio: "pipe" }),
    );
    expect(first).to.include("match exactly");
    const results = sweep.match(/^seed .*/gm);
    const [cold1, hot1, cold2, hot2] = results.map((line) => Number(/([\d.]+)%/.exec(line)[1]));
    expect([cold1 > hot1 + 20, cold2 > hot2 + 20, cold1 === cold2]).to.deep.equal([true, true, false]);
    expect(results[4]).to.equal(results[2]);
    expect((await folder.run("runs/2-0.5.ipynb", "--check")).text).to.include("match exactly");

    folder.write("page.ipynb", notebookOf(...examples("reproducibility.md", "ts")));
    await folder.run("page.ipynb");
    expect(shownBy(folder.read("page.ipynb").cells[0])).to.match(/seeds given: 7\nnoise.npy: 528 bytes, sha256 \w{64}/);
  });
});
