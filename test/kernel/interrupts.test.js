import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import fc from "fast-check";
import { useKernel } from "../support/kernel-client.js";

/** Each counts in `turns` for ever. */
const LOOPS = {
  "at the top level": "while (true) turns++",
  "after an await": "await 0; while (true) turns++",
  "in a timer": "await new Promise(() => setTimeout(() => { while (true) turns++ }))",
  "in an immediate": "await new Promise(() => setImmediate(() => { while (true) turns++ }))",
  "in a later immediate":
    "await new Promise(() => { setImmediate(() => {}); setImmediate(() => { while (true) turns++ }) })",
  "in an I/O callback": "await new Promise(() => require('fs').stat('.', () => { while (true) turns++ }))",
  "of microtasks": "const again = () => { turns++; Promise.resolve().then(again) }; again()",
  "of ticks": "const tick = () => { turns++; process.nextTick(tick) }; tick()",
  "of awaits": "while (true) { turns++; await null }",
  "of timers": "await new Promise(() => setInterval(() => turns++, 1))",
  "of sleeps in a function": "async function train() { for (;;) { turns++; await sleep(1) } }; await train()",
  "that catches everything": "for (;;) try { turns++; await sleep(1) } catch {} finally { continue }",
  "over an async iterator": "for await (const _ of require('timers/promises').setInterval(1)) turns++",
  "of chained promises":
    "const chain = () => require('fs/promises').stat('.').then(() => (turns++, chain())); await chain()",
  "in a local file": "await require('./train.ts').train(() => turns++)",
  "in a local JavaScript module": "await (await import('./train.mjs')).train(() => turns++)",
  "in describing what was thrown": "throw { [Symbol.for('nodejs.util.inspect.custom')]() { while (true) turns++ } }",
  "that prints": "while (true) { turns++; if (turns % 1e3 < 1) console.log({ turns }) }",
  "inside Node's library": "while (true) { turns++; require('fs').statSync('.') }",
};

describe("interrupts", () => {
  const kernel = useKernel();
  before(() => {
    for (const name of ["train.ts", "train.mjs"])
      writeFileSync(
        join(kernel().folder, name),
        "import { stat } from 'node:fs/promises'; export async function train(step) { for (;;) { step(); await stat('.') } }",
      );
    return kernel().evaluate("import { setTimeout as sleep } from 'node:timers/promises'; let turns = 0");
  });

  async function interrupted(code, { send = () => kernel().interrupt(), announce = true } = {}) {
    const cell = kernel().begin(announce ? `console.log("started"); ${code}` : code);
    await cell.until(() => cell.stdout);
    await send();
    expect((await cell.done()).reply.ename, cell.traceback).to.equal("Interrupted");
    return cell;
  }

  for (const [place, loop] of Object.entries(LOOPS)) {
    it(`stops a loop ${place} for good, and keeps variables`, async () => {
      await kernel().evaluate("turns = 0");
      await interrupted(loop.replace("turns++", "void (turns++ || console.log('started'))"), { announce: false });
      const turns = await kernel().evaluate("turns");
      expect(Number(turns)).to.be.above(0);
      expect(await kernel().evaluate("await sleep(15); turns")).to.equal(turns);
    });
  }

  it("works by SIGINT too, even after a cell has listened for it", async () => {
    await kernel().evaluate("const listener = () => {}; process.on('SIGINT', listener).off('SIGINT', listener); 0");
    for (const code of ["await 0; while (true);", "await new Promise(() => {})"]) {
      await interrupted(code, { send: () => kernel().process.kill("SIGINT") });
    }
  });

  it("keeps the exact state of a loop whose variables are held in locals, and says where it was", async () => {
    const cell = await interrupted(
      "let half = 0, text = '', seen = [0];\nfor (;;) { half += 0.5; text = `${half}`; seen[0] = half; if (half === 5) console.log(half) }",
      { announce: false },
    );
    expect(
      await kernel().evaluate(
        "half >= 5 && [seen[0], +text].every((other) => half - other === 0 || half - other === 0.5)",
      ),
    ).to.equal("true");
    expect(cell.traceback).to.include("2 | for (;;)");
  });

  it("stops an idle await, which does not resume when its promise settles", async () => {
    await kernel().evaluate("let k = 5, settle = []");
    await interrupted("await new Promise((resolve) => settle.push(resolve)); k = 6");
    await interrupted("try { await new Promise((_, reject) => settle.push(reject)) } catch { k = 7 }");
    await interrupted("for await (const _ of [new Promise((resolve) => settle.push(resolve))]) k = 8");
    await interrupted("for (let i = 0; ; i++) { await new Promise((_, reject) => settle.push(reject)); k = 9 }");
    await interrupted("await new Promise((resolve) => settle.push(resolve)).finally(() => (k = 10))");
    const counting = "let count = 0; for (const go of settle) { go(); await sleep(2); count++ }";
    expect(await kernel().evaluate(counting, "[k, count]")).to.equal("[ 5, 5 ]");
  });

  it("leaves other cells' timers running", async () => {
    await kernel().evaluate("let beats = 0; const heart = setInterval(() => beats++, 2); 0");
    await interrupted("while (true);");
    expect(
      await kernel().evaluate("const before = beats; await sleep(30); clearInterval(heart); beats > before"),
    ).to.equal("true");
  });

  it("spares an earlier cell's timer that is busy at that moment", async () => {
    await kernel().evaluate(`let rounds = 0; const busy = setInterval(() => {
      for (const end = Date.now() + 30; Date.now() < end; ); rounds++ }, 1); 0`);
    await interrupted("await new Promise(() => {})");
    const check = "const seen = rounds; await sleep(5); await sleep(5); clearInterval(busy); rounds > seen";
    expect(await kernel().evaluate(check)).to.equal("true");
  });

  it("works, as cells do, under fake timers", async () => {
    await kernel().evaluate(`const real = { setImmediate, setTimeout, performance };
      Object.assign(globalThis, { setImmediate() {}, setTimeout() {}, performance: { now: () => 0 } }); 0`);
    await interrupted("while (true);");
    await kernel().evaluate("void Object.assign(globalThis, real)");
  });

  it("stops a loop that a finished cell left behind", async () => {
    const cell = await kernel().execute("void setTimeout(() => { console.log('spinning'); while (true); }, 5)");
    await cell.until(() => cell.stdout);
    await kernel().interrupt();
    expect(await kernel().evaluate("1")).to.equal("1");
  });

  it("still runs the immediates that were due with the one that it stopped", async () => {
    const note = (n) => `setImmediate(() => ran.push(${n}))`;
    for (const [before, expected] of [
      ["", "[ 2, 3 ]"],
      [note(1), "[ 1, 2, 3 ]"],
    ]) {
      const cell = await kernel().execute(`const ran = []; let go = false; const timer = setInterval(() => {
        if (!go) return; clearInterval(timer);
        ${before}; setImmediate(() => { console.log("spinning"); while (true); }); ${note(2)}; ${note(3)} }, 1)`);
      await kernel().evaluate("void setTimeout(() => (go = true), 20)");
      await cell.until(() => cell.stdout);
      await kernel().interrupt();
      expect(await kernel().evaluate("await new Promise(setImmediate); ran")).to.equal(expected);
    }
  });

  it("stops a wait for a child, for input, for a lock, and for a regular expression", async () => {
    await interrupted("require('child_process').execSync('sleep 100')");
    await interrupted("\n!sleep 100");
    await interrupted("prompt('never answered')");
    await interrupted("Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)");
    await interrupted("/(a+)+$/.test('a'.repeat(60) + 'b')");
  });

  it("signals a child again when it is repeated, and not by itself", async () => {
    const child =
      "let count = 0; process.on('SIGINT', () => (console.log(++count), count < 2 || process.exit())); console.log(0); setInterval(() => {}, 1e3)";
    const cell = kernel().begin(
      `require('child_process').execFileSync(process.execPath, ['-e', "${child}"], { stdio: 'inherit' })`,
    );
    await cell.until(() => cell.stdout);
    await kernel().interrupt();
    await cell.until(() => cell.stdout.includes("1"));
    await sleep(200);
    expect([cell.reply, cell.stdout.includes("2")]).to.eql([undefined, false]);
    await kernel().interrupt();
    expect((await cell.done()).reply.ename).to.equal("Interrupted");
  });

  it("stops a local file that hangs as it loads, and can load it afterwards", async () => {
    writeFileSync(
      join(kernel().folder, "hangs.ts"),
      "console.log('loading'); while (!process.env.RELEASED); export const ok = 1;",
    );
    for (const load of ["(await import('./hangs.ts')).ok", "require('./hangs.ts').ok"]) {
      const cell = kernel().begin(`delete process.env.RELEASED; ${load}`);
      await cell.until(() => cell.stdout);
      await kernel().interrupt();
      expect((await cell.done()).reply.ename).to.equal("Interrupted");
      expect(await kernel().evaluate(`process.env.RELEASED = "1"; ${load}`)).to.equal("1");
    }
  });

  it("does nothing to an idle kernel", async () => {
    await kernel().interrupt();
    expect(await kernel().evaluate("await sleep(20); 3")).to.equal("3");
  });

  it("survives 1,000 at random moments", async function () {
    this.timeout(180_000);
    await kernel().evaluate("const precious = { value: 42 }");
    const trial = fc.record({
      loop: fc.constantFrom(...Object.values(LOOPS)),
      delay: fc.nat(6),
      bySignal: fc.boolean(),
    });
    for (const { loop, delay, bySignal } of fc.sample(trial, { numRuns: 1000, seed: 3 })) {
      const cell = kernel().begin(loop);
      await cell.until(() => cell.messages.length > 0);
      if (delay > 0) await sleep(delay);
      if (bySignal) kernel().process.kill("SIGINT");
      else await kernel().interrupt();
      expect((await cell.done()).reply.ename, `${loop}\n${cell.traceback}`).to.equal("Interrupted");
    }
    const after = await kernel().execute("turns = 0; await sleep(20); console.log(precious.value, turns)");
    expect([after.stdout, kernel().log]).to.eql(["42 0\n", ""]);
  });
});
