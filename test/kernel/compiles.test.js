import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { KernelClient } from "../support/kernel-client.js";
import { processesIn, survivorsIn } from "../support/processes.js";

// Each compile leaves a note. One whose code has a word of the file "held" waits for that word to be removed.
const COMPILER = `#!/bin/sh
here=$(dirname "$0")
case "$*" in *" -S "*) ;; *) exec c++ "$@" ;; esac
code=$(cat)
echo >>"$here/started"
while printf %s "$code" | grep -qwf "$here/held"; do sleep 0.02; done
if printf %s "$code" | grep -qwf "$here/refused"; then echo "out of luck" >&2; exit 1; fi
printf '%s\\n' "$code" | c++ "$@"`;

describe("compiles", () => {
  let root, kernel;
  const put = (name, text) => fs.writeFileSync(join(root, name), text, { mode: 0o755 });
  const started = () => fs.readFileSync(join(root, "started")).length;
  const lines = ({ compiles }) => compiles.map(({ content }) => content.data["text/plain"]);
  const start = () => {
    const own = { CXX: join(root, "c++"), METALBOOK_CACHE_DIR: root, METALBOOK_DEVICE: "cpu", METALBOOK_THREADS: "2" };
    return KernelClient.start({ env: { ...process.env, ...own } });
  };

  before(async function () {
    if (process.platform !== "linux") this.skip();
    root = fs.mkdtempSync(join(tmpdir(), "metalbook-"));
    put("c++", COMPILER);
    for (const name of ["started", "held", "refused"]) put(name, "");
    kernel = await start();
  });

  after(async () => {
    await kernel?.stop();
    if (root) fs.rmSync(root, { recursive: true });
  });

  const QUEUE = `const x = tensor([0, 1]), a = x.cosh().evaluate(), b = a.add(x.sinh()).evaluate();
    const c = tensor([2, 3]).mul(b).evaluate(); console.log("queued");`;
  const READ = "c.toArray().map((value) => value.toFixed(3)).join()";
  const EXPECTED = `'2.000,${(3 * Math.E).toFixed(3)}'`;

  it("go on side by side while JavaScript does, show a line, and lose nothing to an interrupt", async () => {
    put("held", "cosh");
    const cell = kernel.begin(QUEUE);
    await cell.until(() => lines(cell).includes("Compiling shaders: 2 of 3"));
    expect(cell.stdout).to.equal("queued\n");
    await kernel.interrupt();
    await cell.done();
    expect([cell.reply.ename, lines(cell).at(-1)]).to.eql(["Interrupted", "Compiled 2 shaders"]);
    expect(cell.compiles.map(({ content }) => content.metadata)).to.eql(
      lines(cell).map(() => ({ metalbook: { incidental: true } })),
    );
    expect(processesIn(kernel.folder).map(({ name }) => name)).to.not.include("c++");
    expect(fs.readdirSync(join(root, "shaders")).filter((name) => !name.endsWith(".shader"))).to.eql([]);

    put("held", "");
    expect(await kernel.evaluate(READ)).to.equal(EXPECTED);
    expect(started()).to.equal(4);
  });

  it("report a compiler's failure once, and leave the device working", async () => {
    put("refused", "tanh");
    expect((await kernel.execute("x.tanh().toArray()")).traceback).to.include("out of luck");
    expect(await kernel.evaluate(READ)).to.equal(EXPECTED);
    put("refused", "");
    expect(await kernel.evaluate("x.tanh().toArray()[1].toFixed(3)")).to.equal(`'${Math.tanh(1).toFixed(3)}'`);
  });

  it("are not repeated by another kernel, and end with one that is killed", async () => {
    const [other, before] = [await start(), started()];
    try {
      expect(await other.evaluate(QUEUE, READ)).to.equal(EXPECTED);
      expect(started()).to.equal(before);
      put("held", "atan");
      other.begin("x.atan().toArray()");
      while (started() === before) await sleep(10);
      other.process.kill("SIGKILL");
      expect(await survivorsIn(other.folder)).to.eql([]);
    } finally {
      put("held", "");
      await other.stop();
    }
  });
});
