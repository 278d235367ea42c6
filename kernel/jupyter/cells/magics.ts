import { once } from "node:events";
import { delimiter, dirname } from "node:path";
import { performance } from "node:perf_hooks";
import type { CellStep } from "./steps.js";
import { sparingMetalbook } from "./user-packages.js";

export type Result = [value: unknown] | undefined;

/** What a magic may do with the cell that it is in. */
export interface MagicContext {
  folder: string;
  /** Runs code that may hold magics of its own. */
  run(code: string): Promise<Result>;
  /** Compiles code into a function that runs it a given number of times. */
  repeater(code: string): (repetitions: number) => Promise<unknown>;
  declareShaders(code: string): void;
  finishQueuedWork(): void;
  /** See `Jobs.guard`. */
  guard<Value>(awaited: Value): Value;
}

type Magic = (step: Extract<CellStep, { kind: "magic" }>, context: MagicContext) => Promise<Result> | Result;

const TIMEIT_RUNS = 7;
const TIMEIT_RUN_MILLISECONDS = 100;
const TIMEIT_BUDGET_MILLISECONDS = 10_000;

const time: Magic = async ({ code }, context) => {
  context.finishQueuedWork();
  const [cpu, started] = [process.cpuUsage(), performance.now()];
  const result = await context.run(code);
  context.finishQueuedWork();
  const [wall, { user, system }] = [performance.now() - started, process.cpuUsage(cpu)];
  process.stdout.write(
    `Wall time: ${formatDuration(wall)}, kernel CPU time: ${formatDuration((user + system) / 1000)}\n`,
  );
  return result;
};

const timeit: Magic = async ({ code }, context) => {
  const repeat = context.repeater(code);
  const measure = async (loops: number): Promise<number> => {
    const started = performance.now();
    await repeat(loops);
    context.finishQueuedWork();
    return performance.now() - started;
  };
  context.finishQueuedWork();
  // A warm-up run, which is not counted, since it may compile shaders.
  await measure(1);
  let loops = 1;
  let last: number;
  while ((last = await measure(loops)) < TIMEIT_RUN_MILLISECONDS) loops *= last < TIMEIT_RUN_MILLISECONDS / 5 ? 10 : 2;

  const runs = Math.max(Math.min(TIMEIT_RUNS, Math.floor(TIMEIT_BUDGET_MILLISECONDS / last)), 3);
  const times: number[] = [];
  while (times.length < runs) times.push((await measure(loops)) / loops);
  const mean = times.reduce((sum, each) => sum + each) / runs;
  const deviation = Math.sqrt(times.reduce((sum, each) => sum + (each - mean) ** 2, 0) / runs);
  const each = `${loops.toLocaleString("en-US")} loop${loops === 1 ? "" : "s"} each`;
  process.stdout.write(
    `${formatDuration(mean)} ± ${formatDuration(deviation)} per loop (mean ± std. dev. of ${runs} runs, ${each})\n`,
  );
  return undefined;
};

export class CommandError extends Error {
  override name = "CommandError";
}

async function runCommand(command: string, folder: string | undefined, context: MagicContext): Promise<undefined> {
  const { spawn } = await context.guard(import("node:child_process"));
  // Jupyter may have been started without Node on its PATH.
  const PATH = [process.env.PATH || "/usr/bin:/bin", dirname(process.execPath)].join(delimiter);
  const { script, env } = sparingMetalbook(command, folder ?? process.cwd());
  const child = spawn(script, { shell: true, cwd: folder, env: { ...env, PATH }, stdio: ["ignore", 1, 2] });
  const [status, signal] = await context.guard(once(child, "exit"));
  if (status !== 0)
    throw new CommandError(`\`${command}\` ${signal ? `was ended by ${signal}` : `exited with status ${status}`}`);
  return undefined;
}

export const MAGICS = new Map<string, Magic>([
  ["%%metal", ({ code }, context) => void context.declareShaders(code)],
  ["%time", time],
  ["%%time", time],
  ["%timeit", timeit],
  ["%%timeit", timeit],
  ["%npm", ({ argument }, context) => runCommand(`npm ${argument}`, context.folder, context)],
  ["!", ({ argument }, context) => runCommand(argument, undefined, context)],
]);

export function formatDuration(milliseconds: number): string {
  const units = [
    ["s", 1e3],
    ["ms", 1],
    ["µs", 1e-3],
    ["ns", 1e-6],
  ] as const;
  const [unit, size] = units.find(([, size]) => milliseconds >= 0.9995 * size) ?? units[3];
  return `${Number((milliseconds / size).toPrecision(3))} ${unit}`;
}
