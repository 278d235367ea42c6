// Training steps beside PyTorch, on the default device. METALBOOK_PYTHON names a Python that has torch, and
// METALBOOK_BENCH is a pattern that picks rows.
import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { metal } from "metalbook";
import { LineProcess, median, threads } from "./support/line-process.js";
import { casesFor, sixLayerGpt, type Case } from "./training/models.js";
import type { Answer } from "./training/worker.js";

const ROUNDS = 5;
const SAMPLE_MS = 100;
/** Long enough for V8 to optimise the calls, and for garbage to reach its usual level. */
const WARM_UP_MS = 2000;
/** Each side's threads spin for a while after their work, and must not take a core from the other's. */
const SETTLE_MS = 20;
const FIRST_STEPS = "first three steps";

const isGpu = metal.device.backend !== "cpu";

const startOurs = (each: Case, variables?: NodeJS.ProcessEnv): LineProcess =>
  new LineProcess(
    process.execPath,
    [fileURLToPath(new URL("training/worker.js", import.meta.url)), JSON.stringify(each)],
    variables,
  );
const startPeer = (each: Case, variables?: NodeJS.ProcessEnv): LineProcess =>
  LineProcess.python("training/peer.py", [JSON.stringify(each), metal.device.backend, threads], variables);

/** One way to run a step. */
interface Runner {
  readonly side: LineProcess;
  readonly mode: string;
  readonly peakBytes: number;
}

/** Compiles, and then trains until memory is at its usual level. */
async function prepare(side: LineProcess, modes: readonly string[]): Promise<Runner[]> {
  if (!(await side.answer<boolean>())) throw new Error(`This PyTorch cannot use ${metal.device.name}.`);
  const runners: Runner[] = [];
  for (const mode of modes) {
    const first = await side.answer<Answer>({ mode, steps: 3 });
    const { ms } = await side.answer<Answer>({ mode, steps: 2 });
    const { loss, peakBytes } = await side.answer<Answer>({ mode, steps: Math.ceil(WARM_UP_MS / ms) + 10 });
    if (mode === "plain" && !(loss < first.loss)) throw new Error(`The loss went from ${first.loss} to ${loss}.`);
    runners.push({ side, mode, peakBytes });
  }
  return runners;
}

/** The median milliseconds of a step, for each. */
async function timeInTurns(runners: readonly Runner[]): Promise<number[]> {
  const samples = runners.map((): number[] => []);
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [at, { side, mode }] of runners.entries()) {
      await setTimeout(SETTLE_MS);
      const steps = round === 0 ? 5 : Math.max(Math.ceil(SAMPLE_MS / samples[at].at(-1)!), 2);
      samples[at].push((await side.answer<Answer>({ mode, steps })).ms);
    }
  }
  return samples.map((own) => median(own.slice(1)));
}

const row = (name: string, ...cells: (string | number)[]): string =>
  name.padEnd(26) +
  cells.map((cell) => String(typeof cell === "string" ? cell : +cell.toPrecision(3)).padStart(12)).join("");

export async function compareSteps(cases: readonly Case[]): Promise<void> {
  console.log(
    `Milliseconds a step, and peak MB. A compiled step is beside ${isGpu ? "torch.compile in a CUDA graph" : "eager PyTorch"}.`,
  );
  console.log(
    row("", "plain", "PyTorch", "speed-up", "compiled", "PyTorch", "speed-up", "peak: plain", "compiled", "PyTorch"),
  );
  const speedUps: [number[], number[]] = [[], []];
  // torch.compile takes long, so a GPU's models are prepared side by side. Nothing else runs while one is timed.
  const together = isGpu ? availableParallelism() : 1;
  for (let first = 0; first < cases.length; first += together) {
    const some = cases.slice(first, first + together);
    const sides = some.map((each) => [startOurs(each), startPeer(each, { TORCHINDUCTOR_COMPILE_THREADS: "1" })]);
    try {
      const prepared = await Promise.all(
        sides.map(async ([ours, peer]) =>
          (
            await Promise.all([
              prepare(ours, ["plain", "compiled"]),
              prepare(peer, isGpu ? ["plain", "graph"] : ["plain"]),
            ])
          ).flat(),
        ),
      );
      for (const [at, runners] of prepared.entries()) {
        const [plain, compiled, eager, best = eager] = await timeInTurns(runners);
        const peaks = runners.slice(0, 3).map(({ peakBytes }) => peakBytes / 1e6);
        speedUps[0].push(eager / plain);
        speedUps[1].push(best / compiled);
        console.log(row(some[at].name, plain, eager, eager / plain, compiled, best, best / compiled, ...peaks));
      }
    } finally {
      for (const side of sides.flat()) side.close();
    }
  }
  const [plain, compiled] = speedUps.map((all) => all.reduce((product, each) => product * each) ** (1 / all.length));
  console.log(row("Geometric mean", "", "", plain, "", "", compiled));
}

async function compareFirstSteps(): Promise<void> {
  const each: Case = { name: FIRST_STEPS, model: sixLayerGpt(isGpu), dtype: isGpu ? "bfloat16" : "float32" };
  const folder = mkdtempSync(join(tmpdir(), "metalbook-bench-"));
  const caches = { METALBOOK_CACHE_DIR: folder, TORCHINDUCTOR_CACHE_DIR: join(folder, "torch") };
  const seconds = async (side: LineProcess): Promise<number> => {
    try {
      await side.answer();
      return ((await side.answer<Answer>({ mode: "compiled", steps: 3 })).ms * 3) / 1000;
    } finally {
      side.close();
    }
  };
  try {
    console.log(`\nSeconds for a six-layer GPT's ${FIRST_STEPS}, compiled, in a new process.`);
    console.log(row("", "Metalbook", ...(isGpu ? ["PyTorch"] : [])));
    for (const cache of ["Empty cache", "Warm cache"]) {
      const ours = await seconds(startOurs(each, caches));
      console.log(row(cache, ours, ...(isGpu ? [await seconds(startPeer(each, caches))] : [])));
    }
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export async function run(): Promise<void> {
  const wanted = new RegExp(process.env.METALBOOK_BENCH ?? "");
  console.log(metal.device.name);
  const cases = casesFor(isGpu).filter(({ name }) => wanted.test(name));
  if (cases.length > 0) await compareSteps(cases);
  if (wanted.test(FIRST_STEPS)) await compareFirstSteps();
}
