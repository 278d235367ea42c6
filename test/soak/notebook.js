// Runs the soak's cells in one kernel, and checks each against what it said it would do.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { OPENING, randomCell, SHADERS } from "./cells.js";

const HANG_MILLISECONDS = 120_000;
const HANGS = "The kernel hangs.";
const TYPING_CHANCE = 1 / 200;
const PAUSE_CHANCE = 1 / 200;
/** Long enough for the type checker to start. */
const PAUSE_MILLISECONDS = 300;

function seeded(seed) {
  let count = 0;
  const fraction = () => createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32BE() / 2 ** 32;
  return { fraction, below: (limit) => Math.floor(fraction() * limit) };
}

async function unlessHung(work) {
  const timer = new AbortController();
  const hung = sleep(HANG_MILLISECONDS, undefined, timer).then(() => expect.fail(HANGS));
  return Promise.race([work, hung]).finally(() => timer.abort());
}

/** What the cell has sent, what each thread waits for, and where an interrupt finds the cell. */
async function cluesToHang(kernel, exchange) {
  const sent = exchange.messages.map(({ header, content }) => content.execution_state ?? header.msg_type);
  const reply = exchange.reply?.status ?? "none";
  const pid = String(kernel.process.pid);
  const threads = spawnSync("ps", ["-L", "-o", "pid,stat,pcpu,wchan:24,comm", "-p", pid, "--ppid", pid], {
    timeout: 5000,
  }).stdout;
  const soon = (promise) => Promise.race([promise, sleep(5000)]);
  const answers = Boolean(await soon(kernel.interrupt().then(() => true)));
  await soon(exchange.done());
  const facts = `Sent: ${sent.join(" ")}. Reply: ${reply}. Answers an interrupt: ${answers}.`;
  return [facts, exchange.traceback, kernel.log, threads].join("\n");
}

export class Notebook {
  /** How many cells of each kind have run. */
  counts = {};
  #kernel;
  #random;
  #variables = new Map();
  #audited = new Map();
  /** Checked again at the next audit, by when stray output would have come. */
  #recent = [];

  constructor(kernel, seed) {
    this.#kernel = kernel;
    this.#random = seeded(seed);
  }

  open() {
    return this.#kernel.evaluate(SHADERS, OPENING);
  }

  async runCell(id) {
    const cell = randomCell(id, this.#random, this.#variables);
    this.counts[cell.kind] = (this.counts[cell.kind] ?? 0) + 1;
    const exchange = this.#kernel.begin(cell.code);
    await unlessHung(this.#run(cell, exchange)).catch(async (error) => {
      const clues = error.message === HANGS ? await cluesToHang(this.#kernel, exchange) : "";
      error.message = `Cell ${id}:\n${cell.code}\n\n${error.message}\n${clues}`;
      throw error;
    });
  }

  /** Reads every variable back, and looks for output that went to the wrong place. */
  async audit() {
    const known = [...this.#variables];
    const code = `console.log(JSON.stringify([${known.map(([, [expression]]) => expression).join(",\n")}]))`;
    const { stdout, traceback } = await unlessHung(this.#kernel.execute(code, { store_history: false }));
    expect(traceback).to.equal("");
    const values = JSON.parse(stdout);
    for (const [index, [name, [, value]]] of known.entries()) expect(values[index], name).to.deep.equal(value);
    // Numbers are many, and the audit's own text would be what grows. Each is read now, and again at the end.
    for (const [name, entry] of known.filter(([name]) => /^n\d/.test(name))) {
      this.#audited.set(name, entry);
      this.#variables.delete(name);
    }
    for (const [cell, exchange] of this.#recent.splice(0)) {
      if (cell.isLate) await unlessHung(exchange.until(({ stdout }) => stdout));
      checkOutput(cell, exchange);
    }
    const strays = this.#kernel.unsolicited.filter(({ header }) => !/status|welcome/.test(header.msg_type));
    expect(strays, "output without a cell").to.deep.equal([]);
    expect(this.#kernel.log, "the kernel's log").to.equal("");
  }

  finalAudit() {
    for (const [name, entry] of this.#audited) this.#variables.set(name, entry);
    return this.audit();
  }

  async #run(cell, exchange) {
    const kernel = this.#kernel;
    if (cell.interruptAfter !== undefined) {
      await exchange.until(({ messages, reply }) => reply || messages.some(({ content }) => content.text));
      await sleep(cell.interruptAfter);
      await kernel.interrupt();
    }
    await exchange.done();
    if (cell.error) expect(exchange.traceback).to.include(cell.error);
    else expect(exchange.traceback).to.equal("");
    cell.stdouts = (await cell.stdoutAfter?.((code) => kernel.evaluate(code))) ?? [cell.stdout ?? ""];
    if (!cell.isLate) checkOutput(cell, exchange);
    this.#recent.push([cell, exchange]);

    if (this.#random.fraction() < TYPING_CHANCE) {
      expect((await kernel.request("complete_request", { code: "scratch.byteL" })).matches).to.include("byteLength");
    }
    if (this.#random.fraction() < PAUSE_CHANCE) await sleep(PAUSE_MILLISECONDS);
  }
}

function checkOutput({ code, stdouts, stderr = "", result, displays = [] }, exchange) {
  expect(exchange.stdout, code).to.be.oneOf(stdouts);
  // Whichever cell first uses `fill` after an edit of it has failed gets this.
  const outdated =
    /^Warning: the last attempt, In \[\d+\], did not compile, so "fill" is still the kernel of In \[1\]\.\n/;
  expect(exchange.stderr.replace(outdated, ""), code).to.equal(stderr);
  expect(exchange.result, code).to.equal(result);
  const shown = exchange.ofType("display_data").map(({ data }) => data["text/html"] ?? Object.keys(data));
  expect(shown, code).to.have.length(displays.length);
  for (const [index, part] of displays.entries()) expect(shown[index], code).to.include(part);
}
