import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { findExcessDepth } from "#kernel/jupyter/cells/depth.js";
import { KERNEL_MAIN, useKernel } from "../support/kernel-client.js";

const nest = (open, middle, close) => (n) => open.repeat(n) + middle + close.repeat(n);
const each = (n, part) => Array.from({ length: n }, (_, i) => part(i)).join("");

const NESTED = {
  arrays: nest("[", "", "]"),
  parentheses: nest("(", "1", ")"),
  objects: (n) => `x = ${nest("{ a: ", "1", " }")(n)}`,
  blocks: nest("{", ";", "}"),
  calls: nest("f(", "", ")"),
  templates: nest("`${", "1", "}`"),
  negations: nest("!", "x", ""),
  awaits: nest("await ", "1", ""),
  arrows: nest("x => ", "1", ""),
  generics: (n) => `let typed: ${nest("Map<1, ", "1", ">")(n)}`,
  casts: nest("<any>", "x", ""),
  labels: (n) => `${each(n, (i) => `l${i}: `)};`,
  ifs: nest("if (x)\n", ";", ""),
  namespaces: (n) => `declare namespace A${".A".repeat(n)} {}`,
};
const CHAINED = {
  sums: nest("", "1", " + 2 * 3"),
  conjunctions: nest("", "true", "\n&& x !== 2"),
  conditionals: nest("x < 0 ? 1 : ", "1", ""),
  "else ifs": nest("if (x === 2) f();\nelse ", ";", ""),
  "else if blocks": nest("if (x === 2) {} else ", ";", ""),
  calls: nest("", "f", "()"),
  methods: nest("", "f", "\n.f()"),
  assignments: nest("x = ", "1", ""),
};

describe("deep code", () => {
  const kernel = useKernel();
  before(() => kernel().evaluate("let x: any = 1; const f: any = () => f; f.f = f; 0"));

  it("runs up to the limits, and is refused far past them", async () => {
    for (const [shapes, limit] of [
      [NESTED, 500],
      [CHAINED, 2000],
    ]) {
      for (const [name, shape] of Object.entries(shapes)) {
        // Silent, so that no pause follows each error.
        const run = async (n) => (await kernel().execute(shape(n), { silent: true })).reply;
        expect((await run(limit)).evalue, name).to.equal(undefined);
        expect((await run(20_000)).evalue, name).to.match(/500 levels.*2,000 links/);
      }
    }
  });

  it("is refused wherever code is parsed", async () => {
    const code = NESTED.arrays(5000);
    for (const name of ["deep.ts", "deep.cts"]) writeFileSync(join(kernel().folder, name), code);
    const cells = ["[".repeat(5000), `{ a: ${code} }`, `%time ${code}`, `${code}\n!ls`];
    for (const cell of [...cells, "import './deep.ts'", "require('./deep.cts')"]) {
      expect((await kernel().execute(cell)).reply.evalue).to.include("too deep");
    }
    const { reply } = await kernel().execute("", { user_expressions: { code } });
    expect(reply.user_expressions.code.evalue).to.include("too deep");
    expect((await kernel().request("is_complete_request", { code })).status).to.equal("invalid");
    expect((await kernel().request("complete_request", { code: `${code}\n!f` })).matches).to.eql([]);
    expect((await kernel().request("inspect_request", { code: `${code}\n!f` })).found).to.equal(false);
  });

  it("is not seen in code that is only long", () => {
    const parts = [
      "x++\n",
      "x = -1;",
      "await f(x)\n",
      "if (x < 1) f()\n",
      "if (x) {} else {}",
      "do {} while (x < 1)\n",
      "function g() {}",
      "x = x < 1\n",
      "case 1: ",
      "-1, ",
      "x < 1 ? 1 : 2, ",
      "a: () => void\n",
      "a?: Set<1>\n",
      "@f m() {} ",
      "x.new.if\n",
      "/[(/]\\(/.test('(' + \"[\" + `{${x}(`) // (\n/* [ */ ;",
    ];
    for (const part of parts) expect(findExcessDepth(part.repeat(8000)), part).to.equal(undefined);
    expect(findExcessDepth(JSON.stringify('["'.repeat(1e6)))).to.equal(undefined);
  });
});

describe("a full heap", () => {
  const kernel = useKernel({ argv: [process.execPath, "--max-old-space-size=32", KERNEL_MAIN] });
  before(() => kernel().evaluate("const kept = 42; let ticks = 0; setInterval(() => ticks++, 5); 0"));

  it("stops the cell each time, and keeps the variables and other cells' timers", async () => {
    for (const fill of [
      "for (;;) rows.push({ row: Array(100).fill(0) })",
      "for (;;) rows.push(Math.random())",
      "for (rows[0] = new Map(); ; ) rows[0].set({}, Array(100).fill(0))",
      "for (rows[0] = ''; ; ) rows[0] += Buffer.alloc(1e4).toString()",
      "for (;;) rows.push(await Array(1e4).fill(0))",
    ]) {
      const { reply } = await kernel().execute(`const rows = []; ${fill}`);
      expect([reply.ename, reply.evalue.split(",", 2).join()]).to.eql([
        "OutOfMemory",
        "The JavaScript heap is full, at 32 MB",
      ]);
      expect(await kernel().evaluate("[kept, rows.length > 0]")).to.equal("[ 42, true ]");
      await kernel().evaluate("let rows");
    }
    await kernel().evaluate("for (const seen = ticks; ticks === seen; ) await new Promise(setImmediate)");
  });

  it("stops a cell whose one call fills it, and no later cell", async () => {
    expect((await kernel().execute("Array(3e7).fill(0.5).length")).reply.ename).to.equal("OutOfMemory");
    expect(await kernel().evaluate("kept")).to.equal("42");
  });

  it("stops a timer or a loop that a finished cell left behind", async () => {
    const grow = "leak.push(Array(1e6).fill(0))";
    for (const code of [
      `setInterval(() => ${grow}, 1)`,
      `(async () => { for (;;) { await require("fs/promises").stat("."); ${grow} } })()`,
    ]) {
      const cell = await kernel().execute(`const leak = []; void ${code}`);
      await cell.until(() => /heap is full/.test(cell.stderr + cell.traceback));
      const length = await kernel().evaluate("leak.length");
      expect(await kernel().evaluate("await new Promise((done) => setTimeout(done, 50)); leak.length")).to.equal(
        length,
      );
    }
  });
});
