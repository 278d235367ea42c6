import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

describe("imports", () => {
  const kernel = useKernel();
  function write(files) {
    for (const [name, text] of Object.entries(files)) {
      const path = join(kernel().folder, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text);
    }
  }
  const esmPackage = (name, code) => ({
    [`node_modules/${name}/package.json`]: JSON.stringify({ name, type: "module", exports: { import: "./main.js" } }),
    [`node_modules/${name}/main.js`]: code,
  });

  it("loads only the parts of the library that cells use", async () => {
    const loadedOf = (folders) => `(() => {
      const [session, urls] = [new (require("node:inspector").Session)(), []];
      session.connect();
      session.on("Debugger.scriptParsed", ({ params }) => urls.push(params.url)).post("Debugger.enable");
      session.disconnect();
      return urls.some((url) => /\\/dist\\/(${folders})\\//.test(url));
    })()`;
    const [loaded, upper] = ["msl|device|backends|graph|ops|tensor", "nn|models|coreml|generate"].map(loadedOf);
    await kernel().execute("for (const i of display.progress(2)) display([{ i }, { i: Math.random() }]);");
    expect(await kernel().evaluate(loaded)).to.equal("false");
    await kernel().execute("void tensor");
    expect(await kernel().evaluate(loaded)).to.equal("true");
    expect(await kernel().evaluate("({ weights: tensor([1, 2]), other: new Map() })")).to.include("weights:");
    expect(await kernel().evaluate(upper)).to.equal("false");
    // Their classes are known however they were loaded.
    const layer = await kernel().execute("new (require('metalbook').nn.Linear)(2, 3)");
    expect([layer.result, await kernel().evaluate(upper)]).to.eql([
      await kernel().evaluate("new nn.Linear(2, 3)"),
      "true",
    ]);
    expect(layer.result).to.include("Linear").and.not.include("Tensor");
  });

  it("loads Node's modules in every way, without a warning", async () => {
    const cell = await kernel()
      .execute(`import path, { sep } from "node:path"; import * as os from "os"; import fs = require("fs");
      [path.sep, sep, os.EOL, typeof fs.statSync, (await import("node:path")).sep, require("path").sep]`);
    expect([cell.result, cell.stderr]).to.eql(["[ '/', '/', '\\n', 'function', '/', '/' ]", ""]);
  });

  it("loads an ESM-only package with a top-level await, and keeps its bindings live", async () => {
    write(esmPackage("slow", "export let count = await Promise.resolve(41); export const bump = () => count++;"));
    const cell = await kernel().execute("import { count, bump } from 'slow'; bump()");
    expect([cell.stderr, await kernel().evaluate("count")]).to.eql(["", "42"]);
  });

  it("loads a CommonJS package, even exports that Node cannot see", async () => {
    write({ "node_modules/old/index.js": "Object.assign(module.exports, { ['hid' + 'den']: 5 });" });
    expect(await kernel().evaluate("import old, { hidden } from 'old'; [hidden, old === require('old')]")).to.equal(
      "[ 5, true ]",
    );
  });

  it("loads JSON, with or without an attribute", async () => {
    write({ "data.json": '\uFEFF{ "rate": 3 }' });
    const cell = await kernel().execute(`import a from "./data.json"; import b from "./data.json" with { type: "json" };
      a.rate + b.rate + require("./data.json").rate`);
    expect([cell.result, cell.stderr]).to.eql(["9", ""]);
  });

  it("loads a local file dynamically", async () => {
    write({ "seven.mjs": "export const n = 7;" });
    expect(await kernel().evaluate('(await import("./seven.mjs")).n')).to.equal("7");
  });

  it("keeps an import for later cells, and takes a type among the values", async () => {
    write({
      "with space/shapes.ts":
        "export interface Shape {}; export enum Kind { round = 2 }; export const n: number = Kind.round;",
    });
    expect(await kernel().evaluate("import { n, Shape } from './with space/shapes'", "0", "n")).to.equal("2");
  });

  it("reloads a file when it, or one that it imports, was edited, and only then", async () => {
    write({
      "top.ts":
        "import { leaf } from './leaf.js'; export { state } from './state.ts'; export const top: number = leaf;",
      "leaf.ts": "export const leaf = 1;",
      "state.ts": "export const state = { uses: 0 };",
    });
    const cell = "import { top, state } from './top.ts'; [top, ++state.uses, require('./top.ts').top]";
    expect(await kernel().evaluate(cell)).to.equal("[ 1, 1, 1 ]");
    write({ "leaf.ts": "export const leaf = 2;" });
    expect(await kernel().evaluate(cell)).to.equal("[ 2, 2, 2 ]");
  });

  it("reloads an edited CommonJS file and an edited JSON file", async () => {
    const cell = "import c from './c.cjs'; import j from './j.json'; [c, j]";
    for (const value of [1, 2]) {
      write({ "c.cjs": `module.exports = ${value};`, "j.json": `${value}` });
      expect(await kernel().evaluate(cell)).to.equal(`[ ${value}, ${value} ]`);
    }
  });

  it("loads files that import each other", async () => {
    write({
      "even.ts": "import { odd } from './odd'; export function even(n: number): boolean { return !n || odd(n - 1) }",
      "odd.ts": "import { even } from './even'; export function odd(n: number): boolean { return !!n && even(n - 1) }",
    });
    expect(await kernel().evaluate("import { even } from './even'; even(10)")).to.equal("true");
  });

  it("tries again once a missing package has been installed", async () => {
    write({ "needs.ts": "export { late } from 'late';" });
    const failed = await kernel().execute("1;\nimport { late } from './needs.ts'");
    expect(failed.traceback).to.include("Cannot find package 'late'").and.include("2 | import");
    write(esmPackage("late", "export const late = 'here';"));
    expect(await kernel().evaluate("import { late } from './needs.ts'; late")).to.equal("'here'");
  });

  it("names a missing export, and a local file's own lines", async () => {
    expect((await kernel().execute("import { nope } from 'node:fs'")).reply.evalue).to.include(
      "no export named 'nope'",
    );
    write({
      "bad.ts": "type A = 1;\nconst = 2;",
      "throws.ts": "type A = 1;\n\nexport const f = (): never => { throw new Error('f') };",
    });
    expect((await kernel().execute("import './bad.ts'")).reply.evalue).to.include("bad.ts:2:7");
    const { traceback } = await kernel().execute("import { f } from './throws.ts'; f()");
    expect(traceback).to.include("throws.ts:3:39").and.include("3 | export const f = (): never");
    write({ "throws.mjs": "\nawait 0; throw new Error('js');" });
    expect((await kernel().execute("import './throws.mjs'")).traceback).to.include("throws.mjs:2:16");
  });

  it("fails the cell when a package exits", async () => {
    write({ "node_modules/quits/index.js": "process.exit(1);" });
    expect((await kernel().execute("import 'quits'")).reply.evalue).to.include("process.exit(1)");
  });

  it("hides a cell's process, Map and window from packages and from the kernel", async () => {
    write(
      esmPackage("looks", "export const look = () => [typeof process.pid, new Map([[1, 2]]).get(1), typeof window];"),
    );
    await kernel().evaluate(
      "const process = 1, window = 2, tensor = 3, JSON = 4, Promise = 5, Symbol = 6, Object = 7, Error = 8; class Map { mine = true }",
      "import { setTimeout } from 'node:timers/promises'; await setTimeout(1)",
    );
    expect(await kernel().evaluate("import { look } from 'looks'; look()")).to.equal("[ 'number', 2, 'undefined' ]");
    expect(await kernel().evaluate("[{ process }, window, tensor, new Map()]")).to.equal(
      "[ { process: 1 }, 2, 3, Map { mine: true } ]",
    );
    expect((await kernel().execute("process.exit()")).reply.evalue).to.equal("process.exit is not a function");
  });
});
