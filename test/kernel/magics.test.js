import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

const spin = (milliseconds) => `for (const end = performance.now() + ${milliseconds}; performance.now() < end; );`;

describe("magics", () => {
  const kernel = useKernel();

  it("%time and %%time run the code as usual, and say how long it took", async () => {
    for (const code of [`%time const timed = 3; ${spin(30)} timed`, `%%time\nconst timed = 3;\n${spin(30)}\ntimed`]) {
      const cell = await kernel().execute(code);
      expect(cell.result).to.equal("3");
      expect(Number(/^Wall time: ([\d.]+) ms/.exec(cell.stdout)[1])).to.be.at.least(30);
      expect(await kernel().evaluate("timed")).to.equal("3");
    }
  });

  it("%timeit repeats the code, and waits for the device inside the timing", async () => {
    await kernel().evaluate(`let queued = 0;
      const work = await import(${JSON.stringify(import.meta.resolve("#kernel/base/queued-work.js"))});
      const devices = work.queuedWork();
      work.provideQueuedWork({ finishChecks() {}, finish() { ${spin("2 * queued")} queued = 0 } }); 0`);
    const { stdout } = await kernel().execute("%timeit queued++");
    await kernel().evaluate("work.provideQueuedWork(devices)");
    expect(Number(/^([\d.]+) ms ± .* per loop/.exec(stdout)[1])).to.be.at.least(2);
  });

  it("!command runs between the lines round it, and fails the cell if it fails", async () => {
    expect((await kernel().execute("console.log(1)\n!echo $((1 + 1))\nconsole.log(3)")).stdout).to.equal("1\n2\n3\n");
    expect((await kernel().execute("!echo a \\\n  b")).stdout).to.equal("a b\n");
    const failed = await kernel().execute("!echo why >&2; exit 3\nconsole.log('ran')");
    expect([failed.text(), failed.reply.evalue]).to.eql(["why\n", "`echo why >&2; exit 3` exited with status 3"]);
  });

  it("leaves TypeScript that looks like a magic alone", async () => {
    expect(await kernel().evaluate("const done = false", "!done")).to.equal("true");
    expect(await kernel().evaluate("const ready = 1;\n!ready")).to.equal("false");
    expect(await kernel().evaluate("![].length")).to.equal("true");
    expect(await kernel().evaluate("`\n!ls\n%time`")).to.equal("'\\n!ls\\n%time'");
    expect(await kernel().evaluate("true &&\n!globalThis.unknown")).to.equal("true");
    expect(await kernel().evaluate("const modulus = 4;\n(7\n%modulus)")).to.equal("3");
  });

  it("%npm install installs beside the notebook", async () => {
    const source = join(kernel().folder, "source");
    mkdirSync(source);
    writeFileSync(join(source, "package.json"), '{ "name": "nearby", "version": "1.0.0", "main": "main.js" }');
    writeFileSync(join(source, "main.js"), "exports.answer = 42;");
    writeFileSync(join(kernel().folder, "package.json"), "{}");
    expect((await kernel().execute("import 'nearby'")).reply.status).to.equal("error");
    expect((await kernel().execute("require('nearby')")).reply.status).to.equal("error");
    const cell =
      "%npm install --offline --no-audit ./source\nimport { answer } from 'nearby'; answer + require('nearby').answer";
    expect(await kernel().evaluate(cell)).to.equal("84");
  });

  it("name? pages the documentation, and name?? the source", async () => {
    await kernel().evaluate("/** Halves it. */ function half(x: number) { return x / 2 }");
    const page = async (code) => (await kernel().execute(code)).reply.payload[0].data["text/plain"];
    expect(await page("half?"))
      .to.include("half(x: number): number")
      .and.include("Halves it.");
    expect(await page("half??")).to.include("return x / 2");
    for (const type of ["", ": number"]) {
      await kernel().evaluate(`async function wait(x${type}) { return await half(x) }`);
      expect(await page("wait??")).to.include("return await half(x)");
    }
    expect(await page("unheardOf?")).to.equal("Nothing is called unheardOf.");
  });

  it("lists the magics when one is unknown, before running anything", async () => {
    const cell = await kernel().execute("console.log('ran')\n%matplotlib inline");
    expect(cell.stdout).to.equal("");
    expect(cell.reply.evalue).to.match(/no magic %matplotlib.*%%metal.*%timeit.*%npm/);
    expect((await kernel().execute("1\n%%time")).reply.evalue).to.equal("%%time must be the first line of its cell");
  });

  it("keeps line numbers true after a magic", async () => {
    expect((await kernel().execute("!echo\n%time   null.x")).traceback).to.include("2 | %time   null.x");
  });
});
