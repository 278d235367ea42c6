import fs from "node:fs";
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import fc from "fast-check";
import { parseOptions } from "#kernel/cli/run-options.js";
import { formatJson, parseJson } from "#kernel/notebook/json.js";
import { codeOf } from "#kernel/notebook/notebook.js";
import { injectParameters } from "#kernel/notebook/parameters.js";
import { parseNotebook, readNotebook } from "#kernel/notebook/read.js";
import { prepareToWrite, spareName, writeNotebook } from "#kernel/notebook/write.js";
import { codeCell, notebookOf, useRunFolder } from "../support/runs.js";

const parse = (content) => parseNotebook(Buffer.from(typeof content === "string" ? content : JSON.stringify(content)));

describe("a notebook's JSON", () => {
  it("keeps every number as it was written", () => {
    const text =
      '[1.0,-0.0,1e-07,1E+400,123456789012345678901234567890,NaN,-Infinity,0.5,"1.0 \\" NaN\\\\",{"__proto__":2.50}]';
    expect(formatJson(parseJson(text)).replace(/\n */g, "").replace('": ', '":')).to.equal(text);
  });

  it("agrees with JSON.parse on any document", () => {
    const agrees = (text) => void expect(JSON.parse(formatJson(parseJson(text)))).to.deep.equal(JSON.parse(text));
    fc.assert(fc.property(fc.json({ stringUnit: "binary" }), agrees), { seed: 1, numRuns: 200 });
  });
});

describe("reading a notebook", () => {
  const plain = notebookOf("1");
  const withCell = (fields) => notebookOf({ ...codeCell("1"), ...fields });

  it("takes nbformat 4.0 to 4.5, a byte-order mark, CRLF, and any script", () => {
    for (let minor = 0; minor <= 5; minor++) {
      const cells = [codeCell(["const 名 = 'שלום';\r\n", "名 // 🙂"]), codeCell("a\r\nb")];
      const text = JSON.stringify({ ...plain, cells, nbformat_minor: minor }, null, 1).replaceAll("\n", "\r\n");
      const notebook = parse(`\ufeff${text}`);
      expect(notebook.cells.map(codeOf)).to.deep.equal(["const 名 = 'שלום';\n名 // 🙂", "a\nb"]);
      expect([notebook.nbformat_minor, "id" in notebook.cells[0]]).to.deep.equal([minor, minor === 5]);
    }
  });

  it("keeps the ids of an older notebook, and parts those that a paste has doubled", () => {
    const { cells, nbformat_minor } = parse({ ...plain, nbformat_minor: 2, cells: [...plain.cells, ...plain.cells] });
    expect([nbformat_minor, cells[0].id, cells[1].id === "c1"]).to.deep.equal([5, "c1", false]);
  });

  const refusals = [
    ["", "it is empty"],
    ["<!DOCTYPE html>", "a web page"],
    ["version https://git-lfs.github.com/spec/v1", "Git LFS"],
    ['{\n<<<<<<< HEAD\n"cells": []', "merge conflict"],
    ['{\n"a": 1.0,\n"b" 2}', "not valid JSON, on line 3"],
    ["[".repeat(100_000), "nested more than 500"],
    [{ name: "package" }, "no nbformat"],
    [{ nbformat: 3, worksheets: [] }, "nbformat 3.0"],
    [{ ...plain, nbformat_minor: 6 }, "nbformat 4.6"],
    [{ ...plain, cells: {} }, "no list of cells"],
    [{ ...plain, extra: 1 }, '"extra"'],
    [{ ...plain, metadata: { kernelspec: { name: "python3", language: "python" } } }, 'language is "python"'],
    [withCell({ source: [1] }), "source of cell 1"],
    [withCell({ cell_type: "heading" }), '"heading"'],
    [withCell({ id: "a b" }), "id of cell 1"],
    [withCell({ metadata: { tags: "parameters" } }), "tags of cell 1"],
    [withCell({ outputs: [{ output_type: "pyout" }] }), "outputs of cell 1"],
  ];
  for (const [content, cause] of refusals)
    it(`names the cause: ${cause}`, () => void expect(() => parse(content)).to.throw(cause));

  it("names UTF-16 and a missing file", () => {
    expect(() => parseNotebook(Buffer.from("\ufeff{}", "utf16le"))).to.throw("not UTF-8");
    expect(() => readNotebook("absent.ipynb")).to.throw("Cannot read absent.ipynb: there is no such file.");
  });
});

describe("writing a notebook", () => {
  const folder = useRunFolder();

  it("goes through links, keeps the mode, and leaves nothing else", () => {
    folder.write("real", "old");
    fs.chmodSync(folder.path("real"), 0o640);
    fs.symlinkSync("real", folder.path("link"));
    fs.symlinkSync("later/new", folder.path("dangling"));
    for (const name of ["link", "dangling"]) {
      prepareToWrite(folder.path(name));
      writeNotebook(folder.path(name), notebookOf(name));
      expect(fs.lstatSync(folder.path(name)).isSymbolicLink()).to.equal(true);
    }
    expect(["real", "later/new"].map((name) => folder.read(name).cells[0].source)).to.deep.equal(["link", "dangling"]);
    expect(fs.statSync(folder.path("real")).mode & 0o777).to.equal(0o640);
    expect(fs.readdirSync(folder.root).sort()).to.deep.equal(["dangling", "later", "link", "real"]);
  });

  it("replaces the file, so that a reader never sees half of it", () => {
    folder.write("a", "old");
    const reader = fs.openSync(folder.path("a"));
    writeNotebook(folder.path("a"), notebookOf("1"));
    expect(fs.readFileSync(reader, "utf8")).to.equal("old");
    fs.closeSync(reader);
  });

  it("finds a spare name that is not taken", () => {
    folder.write("a.failed.ipynb", "earlier");
    expect(spareName(folder.path("a.ipynb"), "failed")).to.equal(folder.path("a.failed-2.ipynb"));
  });
});

describe("parameters", () => {
  function inject(defaults, name, text, isRaw = false) {
    return codeOf(injectParameters(notebookOf(codeCell(defaults, "parameters")), [{ name, text, isRaw }]));
  }
  const valueOf = (...args) => runInNewContext(`${inject(...args)}x`);

  it("are data, whatever the text", () => {
    const unit = fc.constantFrom(..."\"'`\\\n\r\u2028${}/*;%!x", "\ud800");
    const survives = (text) => valueOf("const x = ''", "x", text, true) === text;
    fc.assert(fc.property(fc.string({ unit }), survives), { seed: 1, numRuns: 100 });
  });

  it("have papermill's types", () => {
    const values = {
      7: 7,
      "-1e-3": -0.001,
      True: true,
      None: null,
      true: "true",
      "0x10": "0x10",
      "": "",
      "-inf": -Infinity,
    };
    for (const [text, value] of Object.entries(values)) expect(valueOf("let x = 0", "x", text)).to.equal(value);
    expect(valueOf("let x = 0", "x", "18446744073709551615")).to.equal(2n ** 64n - 1n);
  });

  it("are JSON where the default is a boolean, an array or an object", () => {
    expect(valueOf("const x: boolean = true", "x", "false")).to.equal(false);
    expect(Object.keys(valueOf("const x = {}", "x", '{"__proto__": [1.0]}'))).to.deep.equal(["__proto__"]);
    expect(() => inject("const x = [1]", "x", "[process.exit()]")).to.throw("is not JSON");
  });

  it("need a name that the notebook uses", () => {
    for (const name of ["x = 1; y", "class", "1x", ""])
      expect(() => inject(name, name, "1")).to.throw("cannot be the name");
    expect(() => inject("const seed = 1", "see", "1")).to.throw("Check its spelling");
  });

  it("go first if no cell is tagged, unless a default would undo them", () => {
    const [free, declared] = [notebookOf("x + 1"), notebookOf("1", "const x = 0")];
    injectParameters(free, [{ name: "x", text: "2" }]);
    expect(free.cells.map(codeOf)).to.deep.equal(["// Parameters\nlet x = 2;\n", "x + 1"]);
    expect(() => injectParameters(declared, [{ name: "x", text: "2" }])).to.throw("Cell 2 declares x");
  });

  it("replace those of an earlier run", () => {
    const notebook = notebookOf("0", codeCell("let x = 1", "parameters"), "x");
    for (const text of ["2", "3"]) injectParameters(notebook, [{ name: "x", text }]);
    expect(notebook.cells.map(codeOf)).to.deep.equal(["0", "let x = 1", "// Parameters\nlet x = 3;\n", "x"]);
  });
});

describe("the options of metalbook run", () => {
  const mistakes = {
    "a -p x": "-p needs a name and a value",
    "a b": "Name the output with -o",
    "a -o --check": "needs a file name",
    "a --timeout soon": "--timeout must be",
    "a --seed 1.5": "--seed must be an integer",
    "a --tolerance 0": "is for --check",
    "a --chek": "no option --chek",
  };
  for (const [line, message] of Object.entries(mistakes)) {
    it(`refuse ${line}`, () => void expect(() => parseOptions(line.split(" "))).to.throw(message));
  }
});
