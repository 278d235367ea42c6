// `npm run soak -- [--cells 10000] [--seed 1]`, on the device that METALBOOK_DEVICE names. It needs Linux's /proc.
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { KernelClient } from "../support/kernel-client.js";
import { endAndInspect, ENDINGS, OCCUPATIONS } from "./endings.js";
import { Notebook } from "./notebook.js";
import { measure, summarize } from "./resources.js";

const AUDITS = 100;

const { values } = parseArgs({
  options: { cells: { type: "string", default: "10000" }, seed: { type: "string", default: "1" } },
});
const cells = Number(values.cells);
if (!Number.isInteger(cells) || cells < AUDITS) {
  throw new RangeError(`--cells must be a whole number of at least ${AUDITS}, not "${values.cells}".`);
}

/** Gives `work` a new kernel with a temporary folder and an empty shader cache of its own. */
async function withNotebook(work) {
  const root = mkdtempSync(join(tmpdir(), "metalbook-soak-"));
  const temporary = join(root, "tmp");
  mkdirSync(temporary);
  const env = { ...process.env, TMPDIR: temporary, METALBOOK_CACHE_DIR: join(root, "cache") };
  const kernel = await KernelClient.start({ env });
  try {
    const notebook = new Notebook(kernel, values.seed);
    await notebook.open();
    await work(notebook, kernel, temporary);
  } catch (error) {
    // Now, since a process that is stuck in a driver may never exit.
    console.error(error.message);
    throw error;
  } finally {
    kernel.process.kill("SIGKILL");
    await kernel.exited;
    await kernel.stop();
    rmSync(root, { recursive: true, force: true });
  }
}

function printRow(name, columns) {
  console.log(name.padEnd(20) + columns.map((column) => String(column).padStart(8)).join(""));
}

await withNotebook(async (notebook, kernel, temporary) => {
  console.log(`${cells} cells, seed ${values.seed}, on ${await kernel.evaluate("metal.device.name")}`);
  const started = performance.now();
  const samples = [];
  for (let id = 1; id <= cells; id++) {
    await notebook.runCell(id);
    if (id < ((samples.length + 1) * cells) / AUDITS) continue;
    await notebook.audit();
    samples.push(await measure(kernel));
    if (samples.length % 10 === 0) console.log(`${id} cells, ${Math.round((performance.now() - started) / 1000)} s`);
  }
  await notebook.finalAudit();
  console.log("No variable or output was lost.", notebook.counts);

  printRow("least in quarter", [1, 2, 3, 4, "peak"]);
  for (const { name, floors, peak, verdict } of summarize(samples, cells)) {
    printRow(name, [...[...floors, peak].map(Math.round), verdict]);
    if (verdict === "GROWS") process.exitCode = 1;
  }
  await endAndInspect(kernel, temporary, OCCUPATIONS["a long shader"], ENDINGS.SIGKILL);
  console.log("Nothing is left of that kernel after SIGKILL.");
});

for (const [ending, end] of Object.entries(ENDINGS)) {
  for (const [occupation, code] of Object.entries(OCCUPATIONS)) {
    await withNotebook((_, kernel, temporary) => endAndInspect(kernel, temporary, code, end));
    console.log(`Nothing is left after ${ending} during ${occupation}.`);
  }
}
