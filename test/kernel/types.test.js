import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

describe("types", () => {
  const kernel = useKernel();
  /** Sends `code` with the cursor at its `‸`, or at its end. */
  function ask(type, marked, content) {
    const cursor = marked.includes("‸") ? [...marked].indexOf("‸") : [...marked].length;
    return kernel().request(type, { code: marked.replace("‸", ""), cursor_pos: cursor, ...content });
  }
  const matches = async (code) => (await ask("complete_request", code)).matches;
  const inspection = async (code) => (await ask("inspect_request", code, { detail_level: 0 })).data["text/plain"];

  /** Cells are checked in order, so once a last, wrong one has its warning, the others have theirs. */
  async function warningsOf(...cells) {
    const exchanges = [];
    for (const code of [...cells, "void ('' satisfies number)"]) exchanges.push(await kernel().execute(code));
    await exchanges.pop().until(({ stderr }) => stderr);
    for (const { reply, traceback } of exchanges) expect(reply.status, traceback).to.equal("ok");
    return exchanges.map(({ stderr }) => stderr);
  }

  before(() =>
    kernel().evaluate(`
      /** Picks a speed. */
      function pick(speed: "fast" | "far" | "slow", options?: { depth?: number }): string[] { return [] }
      const loose = JSON.parse('{ "alpha": { "beta": 1 } }');
      let calls = 0;
      const guarded: any = { get trap() { calls++; return { inner: 1 } } };`),
  );

  it("completes from types, across cells, with signatures", async () => {
    expect(await matches("pick('fast')[0].toUp")).to.eql(["toUpperCase"]);
    expect(await matches("pick('fa")).to.eql(["far", "fast"]);
    expect(await matches("pick('fast', { de‸ })")).to.eql(["depth"]);
    expect(await matches("const pick = 3; pick.toF")).to.eql(["toFixed"]);
    expect(await matches("%time pic")).to.eql(["pick"]);
    const { metadata } = await ask("complete_request", "display.ht");
    expect(metadata._jupyter_types_experimental[0].signature).to.include("html(source: string)");
  });

  it("completes the live properties of values, without calling a getter", async () => {
    expect(await matches("loose.alpha.b")).to.eql(["beta"]);
    expect(await matches("guarded.trap.")).to.eql([]);
    expect(await kernel().evaluate("calls")).to.equal("0");
  });

  it("counts the cursor in code points", async () => {
    expect(await ask("complete_request", "'😀😀'; loose.al‸; '😀'")).to.deep.include({
      matches: ["alpha"],
      cursor_start: 12,
      cursor_end: 14,
    });
    expect(await inspection("'😀😀😀😀😀😀'; calls‸; pick")).to.include("calls: number");
  });

  it("completes a function's own members without those that every function has", async () => {
    expect(await matches("tensor."))
      .to.include("zeros")
      .and.not.include("apply");
    expect(await matches("parseInt.ap")).to.eql(["apply"]);
  });

  it("completes magics", async () => {
    expect(await matches("%%ti")).to.eql(["%%time", "%%timeit"]);
  });

  it("inspects a name, or the call that the cursor is in", async () => {
    expect(await inspection("pi‸ck"))
      .to.include("Picks a speed.")
      .and.include("): string[]");
    expect(await inspection("pick('fast', ")).to.include("Picks a speed.");
    expect(await inspection("loose.alpha")).to.include("{ beta: 1 }");
    expect(await inspection("prompt")).to.include("Asks the user");
    expect((await ask("inspect_request", "unheardOf")).found).to.equal(false);
  });

  it("gives a class's constructor, and a namespace's members", async () => {
    const linear = await inspection("nn.Linear");
    expect(linear).to.match(/^new nn\.Linear\(inputs: number, outputs: number, options\?: .*\)\n\nA fully connected/);
    expect(linear).to.include("`bias: boolean = true` Whether to add a learnt bias.\n");
    expect(await inspection("new nn.Linear(2, ")).to.equal(linear);
    expect(await inspection("nn")).to.match(/^nn\n\nNeural networks.*\n\nMembers: Adam, .*, TransformerEncoderLayer$/);
    expect(await inspection("Tensor")).to.match(/^class Tensor\n/);
  });

  it("gives defaults, for a method of any expression, an option and a cell's own function", async () => {
    expect(await inspection("tensor([1]).exp().softmax")).to.include("Tensor.softmax(axis: number = -1): Tensor");
    expect(await inspection("nn.crossEntropy([1], [0], { ignore‸Index: 1 })")).to.include("ignoreIndex: number = -100");
    expect(await inspection("function own(a = 2, { b = 'c' } = {}) {}; own"))
      .to.include("own(a: number = 2, ")
      .and.include("b: string = 'c'");
  });

  it("warns of a type error under its cell, after running it", async () => {
    const [first, second] = await warningsOf("interface P { x: number }", "0;\nconst p: P = { x: '1' }");
    expect(first).to.equal("");
    expect(second).to.equal(
      "Type warning: Type 'string' is not assignable to type 'number'. (TS2322)\n     2 | const p: P = { x: '1' }\n       |                ^\n",
    );
    expect(await kernel().evaluate("p.x")).to.equal("'1'");
  });

  it("knows the type of a shader cell's kernel, and names no file of ours", async () => {
    const warnings = await warningsOf("%%metal\nkernel void idle() {}", "() => idle.launch()", "() => nn.Liner");
    expect(warnings[1]).to.include("'launch' does not exist on type 'Kernel'");
    expect(warnings[2]).to.include("Did you mean 'Linear'").and.not.include("/");
  });

  it("follows a name's latest declaration, and a local file's latest text", async () => {
    const save = (value) => writeFileSync(join(kernel().folder, "local.ts"), `export const held = ${value};`);
    const use = "import { held } from './local.ts'; const size: number = held";
    save("1");
    expect(await warningsOf("let v = 'a'", "let v = 1", "const w: number = v", use)).to.eql(["", "", "", ""]);
    save("'one'");
    expect((await warningsOf(use))[0]).to.include("TS2322");
  });

  it("checks against a type and a value of one name from different cells", async () => {
    const warnings = await warningsOf("type Both = string", "const Both = 2", "const b: Both = Both");
    expect(warnings[2]).to.include("Type 'number' is not assignable to type 'string'");
  });

  it("does not warn of valid code", async () => {
    const cells = [
      "let either: string | number = 1; const list = []; let unset; const n = 1",
      "either.toFixed(); list.push(1); unset = 'a'; let m = n; m = 2",
      "either = 'a'; list.push('b'); const n = n + 1",
      "either.toUpperCase()",
      "type Shape = { kind: 'round'; r: number } | { kind: 'flat' }; const shape: Shape = { kind: 'round', r: 1 }",
      "shape.r",
      "const found = [1].find((x) => x > 0); if (!found) throw 0",
      "found.toFixed(); Math.abs(found)",
      "const untyped = (x) => x + comesLater; try {} catch (error) { error.message }",
      "{ a: 1, b: 2 }",
      "import fs, { type Stats } from 'node:fs'; import path = require('path'); await fs.promises.stat(__dirname)",
      "const stats: Stats = fs.statSync(path.join(import.meta.dirname)); const process = 1; class Map {}; new Map()",
      "declare global { interface Array<T> { last(): T } }; Array.prototype.last = function () { return this.at(-1) }",
      "[1].last().toFixed(process)",
      "enum Colour { red }; namespace Space { export type T = 1; export const t: T = 1 }",
      "const colour: Colour = Colour.red, t: Space.T = Space.t; new WebAssembly.Memory({ initial: 0 })",
      "const User = { id: 1 }",
      "type User = typeof User",
      "const user: User = User; type Pair<T> = [T, T]",
      "const Pair = 2; const User = { id: 2, more: true }",
      "const pair: Pair<User> = [user, { id: Pair }]; User.more",
      "(await (await fetch('data:,{}')).json()).anything; let state: 'idle' | 'busy' = 'idle'; class Own { private a = 1 }",
      "const work = (own: Own) => { state = 'busy' }",
      "class Own { private a = 1 }; work(new Own()); state === 'busy'",
      "!echo\n%time const timed = 1",
      "for (const step of display.progress(2)) step.toFixed(); const make = (): Tensor => tensor.zeros([1])",
      "display(timed); using nothing = null; structuredClone(await Promise.withResolvers?.().resolve(1))",
    ];
    const warnings = await warningsOf(...cells);
    expect(warnings.join("")).to.equal("");
  });
});
