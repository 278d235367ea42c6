import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { constants } from "node:os";
import { dirname, resolve } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { KernelProcess } from "../jupyter/kernel-process.js";
import { Check, type CheckOptions, DEFAULT_TOLERANCE } from "../notebook/check.js";
import { executeNotebook, type Failure, type RunOptions } from "../notebook/execute.js";
import { hasTag, nameOf, type Notebook, openingOf } from "../notebook/notebook.js";
import { noteOrigin, originOf } from "../notebook/origin.js";
import { injectParameters } from "../notebook/parameters.js";
import { readNotebook } from "../notebook/read.js";
import { isSameFile, prepareToWrite, spareName, writeNotebook } from "../notebook/write.js";
import { parseSeed } from "../base/provenance/seeds.js";
import { type Options, parseOptions } from "./run-options.js";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

function showProgress(notebook: Notebook): RunOptions["onCell"] {
  return (cell, done, total) => {
    const started = performance.now();
    const count = `${String(done + 1).padStart(String(total).length)}/${total}`;
    process.stderr.write(`[${count}] cell ${notebook.cells.indexOf(cell) + 1}: ${openingOf(cell)}`);
    return () => process.stderr.write(`  (${((performance.now() - started) / 1000).toFixed(1)} s)\n`);
  };
}

function describeFailure(notebook: Notebook, { cell, what, traceback }: Failure): string {
  const text = traceback.join("\n");
  const shown = process.stderr.isTTY ? text : stripVTControlCharacters(text);
  return `${nameOf(notebook, cell)} ${what}: ${openingOf(cell)}\n${shown}`.trimEnd();
}

/** The input gives way only to a whole run of what it still holds. Any other run is saved beside it. */
function saveInPlace(input: string, original: Buffer, notebook: Notebook, hasFailed: boolean): string {
  const isEdited = !existsSync(input) || !readFileSync(input).equals(original);
  if (!hasFailed && !isEdited) {
    writeNotebook(input, notebook);
    return `Wrote ${input}`;
  }
  const spare = spareName(input, hasFailed ? "failed" : "run");
  writeNotebook(spare, notebook, statSync(input, { throwIfNoEntry: false }));
  return `${input} ${isEdited ? "was edited during the run, and is left as it is" : "is unchanged"}. This run is in ${spare}`;
}

function environmentFor(options: Options, check: Check | undefined): NodeJS.ProcessEnv {
  const { METALBOOK_SEED } = process.env;
  const seed =
    options.seed ?? check?.seed ?? (METALBOOK_SEED ? String(parseSeed("METALBOOK_SEED", METALBOOK_SEED)) : undefined);
  return seed === undefined ? {} : { METALBOOK_SEED: seed };
}

/** The library is loaded only if a saved file has changed. */
const fingerprintFile: CheckOptions["fingerprintFile"] = async (path) =>
  (await import("./run-files.js")).fingerprintFile(path);

/** `metalbook run` */
export async function run(args: string[]): Promise<number> {
  const options = parseOptions(args);
  const { input, output, parameters, timeoutSeconds } = options;
  const { notebook, bytes } = readNotebook(input);
  const isInPlace = output === undefined ? !options.check : isSameFile(input, output);
  if (isInPlace && options.check) throw new Error("--check never overwrites the stored outputs. Give -o another file.");
  const origin = options.check ? originOf(notebook, input) : input;
  const folder = resolve(options.cwd ?? dirname(origin));
  const tolerance = options.tolerance ?? DEFAULT_TOLERANCE;
  const check = options.check
    ? new Check(notebook, { tolerance, folder: realpathSync(folder), fingerprintFile })
    : undefined;
  if (parameters.length > 0) injectParameters(notebook, parameters);
  if (isInPlace || output) prepareToWrite(output ?? input);

  noteOrigin(notebook, origin, output ?? input);
  if (folder !== resolve(dirname(input))) console.error(`Running in ${folder}`);

  const stopper = new AbortController();
  for (const name of SIGNALS) process.on(name, () => stopper.abort(name));
  // A closed terminal or pipe must not cost the run.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  process.on("exit", () => check?.discard());
  const execute = (): Promise<Failure | undefined> =>
    executeNotebook(notebook, {
      observer: check,
      timeoutSeconds,
      signal: stopper.signal,
      startKernel: () => new KernelProcess(folder, environmentFor(options, check)),
      mayThrow: (cell) => hasTag(cell, "raises-exception") || (check?.threwBefore(cell) ?? false),
      onCell: showProgress(notebook),
    });
  const failure = await (check ? check.protectFiles(execute) : execute());

  const lines: string[] = [];
  if (isInPlace) {
    lines.push(saveInPlace(input, bytes, notebook, failure !== undefined));
  } else if (output) {
    writeNotebook(output, notebook);
    lines.push(`Wrote ${output}`);
  }
  const problems = [await check?.firstDifference(failure?.cell), failure && describeFailure(notebook, failure)].filter(
    Boolean,
  );
  if (check) lines.unshift(...(problems.length > 0 ? [] : check.verdict()), ...check.provenanceChanges(!failure));
  if (problems.length === 0) {
    console.log(lines.join("\n"));
    return 0;
  }
  console.error([...problems.map((problem) => `\n${input}: ${problem}`), "", ...lines].join("\n"));
  return stopper.signal.aborted ? 128 + constants.signals[stopper.signal.reason as (typeof SIGNALS)[number]] : 1;
}
