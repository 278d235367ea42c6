import { mkdirSync } from "node:fs";
import { expect } from "chai";
import { experiment, tensor } from "metalbook";
import { bundleOf } from "#kernel/display/core/bundle.js";
import { Library } from "#kernel/jupyter/library.js";
import { codeCell, notebookOf, useRunFolder } from "../support/runs.js";

describe("an experiment", () => {
  const folder = useRunFolder();
  const { warn } = console;
  let warnings;
  beforeEach(() => {
    warnings = [];
    console.warn = (text) => warnings.push(text);
  });
  afterEach(() => (console.warn = warn));

  const scrap = (name, data, more) => ({
    output_type: "display_data",
    metadata: {},
    data: { "application/scrapbook.scrap.json+json": { name, data, encoder: "json", version: 1, ...more } },
  });
  const ran = (code, outputs = [], ...tags) => ({ ...codeCell(code, ...tags), execution_count: 1, outputs });

  it("gives back what a run recorded, with its parameters, and is checked by those values", async () => {
    const code = `for (let step = 1; step <= 500; step++) experiment.record("loss", tensor(rate).div(step));
      const list = [NaN, -Infinity, 2n ** 63n, 3n, 2 ** 60, undefined];
      experiment.record("list", list);
      list.length = 0;
      display.clear();
      experiment.record("text", "12");
      experiment.record("nested", new Map([["__proto__", { at: new Date(0), ids: Uint8Array.of(1) }]]));
      experiment.record("status", null);`;
    const defaults = "const rate = 1, sizes = [2 ** 3, -1] as number[], name = `a`, circle = Math.PI, on = true;";
    folder.write("in.ipynb", notebookOf(codeCell(defaults, "parameters"), code));
    await folder.run("in.ipynb", "-o", "out.ipynb", "-p", "rate", "125", "-p", "on", "False");
    expect(folder.read("out.ipynb").cells[2].outputs).to.have.length(5);

    const runs = await experiment.collect(folder.path("o*"));
    const parameters = { rate: 125, sizes: [8, -1], name: "a", on: false };
    const records = {
      loss: 0.25,
      list: [NaN, -Infinity, 2n ** 63n, 3, 2 ** 60, null],
      text: "12",
      nested: { ["__proto__"]: { at: "1970-01-01T00:00:00.000Z", ids: [1] } },
    };
    const path = folder.path("out.ipynb");
    expect(runs).to.eql([{ path, ...parameters, ...records, "records.status": null, status: "finished" }]);
    expect([runs[0].parameters, runs[0].records]).to.eql([parameters, { ...records, status: null }]);
    expect(bundleOf(runs, new Library().draw)["text/html"]).to.include(">0.25</td>");

    expect((await folder.run("out.ipynb", "--check", "-p", "rate", "125.001", "-p", "on", "False")).status).to.equal(0);
    expect((await folder.run("out.ipynb", "--check", "-p", "rate", "250")).text).to.match(/loss.*0\.25.*0\.5/);
  });

  it("says which runs failed, did not finish, or cannot be read", async () => {
    const error = { output_type: "error", ename: "RangeError", evalue: "too hot", traceback: [] };
    mkdirSync(folder.path("runs [1]"));
    const files = {
      1: notebookOf(ran("a", [scrap("n", 1)]), ran("b", [error], "raises-exception"), ran("c", [scrap("n", 2)]), " "),
      2: notebookOf(ran("a", [scrap("n", 3), error]), "b"),
      10: notebookOf(ran("const = ;", [], "parameters"), "b"),
      11: '{ "cells": [',
      12: notebookOf(ran("a", [scrap("n", 1, { version: 2 })])),
    };
    for (const [name, content] of Object.entries(files)) folder.write(`runs [1]/${name}.ipynb`, content);
    const runs = await experiment.collect([folder.path("runs [1]"), folder.path("runs [1]/2.ipynb")]);
    expect(runs.map(({ status, n }) => `${status} ${n}`).join()).to.equal(
      "finished 2,failed 3,unfinished undefined,unreadable undefined,unreadable undefined",
    );
    expect(runs[1].failure).to.equal("RangeError: too hot");
    expect(warnings.join("\n")).to.match(
      /11.ipynb: it is not valid JSON.*\n.*12.ipynb: the record n is not in version 1/,
    );
  });

  it("warns of a pattern that matches nothing, and refuses a name that does not exist", async () => {
    expect(await experiment.collect(folder.path("runs/*.ipynb"))).to.eql([]);
    expect(warnings[0]).to.include("no notebook matches");
    expect(await experiment.collect(folder.path("run.ipynb")).catch(String)).to.include("no file or folder");
  });

  it("refuses what it cannot record", () => {
    const loop = {};
    loop.again = loop;
    const cases = [
      [{ a: [Promise.resolve(1)] }, "x.a[0] is a Promise, which cannot be recorded. Await it first."],
      [undefined, "Record null"],
      [Math.sin, "a function"],
      [new Error("e"), "an Error"],
      [loop, "contains itself"],
      [tensor.zeros([1_000_001]), "Use tensor.save"],
    ];
    for (const [value, message] of cases) expect(() => experiment.record("x", value)).to.throw(message);
    expect(() => experiment.record({ loss: 1 })).to.throw("the name comes first");
  });
});
