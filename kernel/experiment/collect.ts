import { statSync } from "node:fs";
import { join, normalize } from "node:path";
import { glob, isDynamicPattern } from "tinyglobby";
import { noteFile } from "../base/provenance/files.js";
import { IS_TABLE } from "../base/symbols.js";
import type { Untyped } from "../base/untyped.js";
import { quote } from "../base/validate.js";
import { isObject } from "../notebook/json.js";
import { type Cell, codeOf, hasTag, isToRun, type Notebook } from "../notebook/notebook.js";
import { readNotebook } from "../notebook/read.js";
import { parametersOf } from "./read-parameters.js";
import { recordsOf } from "./read-records.js";

/** One notebook. Each of its parameters and records is a property too, as in `run.loss`. */
export interface Run {
  /** The notebook's file. */
  readonly path: string;
  /** "unfinished" if a cell has not run, and "failed" if one threw. */
  readonly status: "finished" | "unfinished" | "failed" | "unreadable";
  /** Why it failed, or cannot be read. */
  readonly failure?: string;
  /** The values that it was given, and the defaults of the rest. */
  readonly parameters: Readonly<Record<string, Untyped>>;
  /** What `experiment.record` kept, by name. */
  readonly records: Readonly<Record<string, Untyped>>;
  readonly [name: string]: Untyped;
}

type Outcome = Pick<Run, "status" | "failure">;

const OPERATION = "experiment.collect";
const OWN_NAMES = ["path", "status", "failure", "parameters", "records"];

async function pathsOf(pattern: string): Promise<string[]> {
  // A name such as "runs [old]" is a file before it is a pattern.
  const found = statSync(pattern, { throwIfNoEntry: false });
  if (found?.isDirectory()) return (await glob("*.ipynb", { cwd: pattern })).map((name) => join(pattern, name));
  if (found) return [pattern];
  if (!isDynamicPattern(pattern))
    throw new Error(`${OPERATION}: there is no file or folder ${quote(pattern)}, from ${process.cwd()}.`);
  const paths = await glob(pattern, { absolute: pattern.startsWith("/"), expandDirectories: false });
  return paths.filter((path) => path.endsWith(".ipynb"));
}

function outcomeOf({ cells }: Notebook): Outcome {
  const toRun = cells.filter((cell) => isToRun(cell) && codeOf(cell).trim() !== "");
  const outputs = toRun.flatMap((cell) => (hasTag(cell, "raises-exception") ? [] : cell.outputs!));
  const error = outputs.find((output) => output.output_type === "error");
  if (error) return { status: "failed", failure: `${error.ename}: ${error.evalue}` };
  const isPending = ({ execution_count, metadata: { papermill } }: Cell): boolean =>
    execution_count === null || (isObject(papermill) && papermill.status === "running");
  return { status: toRun.some(isPending) ? "unfinished" : "finished" };
}

function runOf(path: string, outcome: Outcome, kept: Pick<Run, "parameters" | "records">): Run {
  const columns = Object.entries(kept).flatMap(([group, values]) =>
    Object.entries(values).map(([name, value]) => [OWN_NAMES.includes(name) ? `${group}.${name}` : name, value]),
  );
  const run = { path, ...Object.fromEntries(columns), ...outcome };
  // Not enumerable, so that they are not columns.
  return Object.defineProperties(run, { parameters: { value: kept.parameters }, records: { value: kept.records } });
}

/** One bad file, such as one that papermill is writing, does not hide the others. */
function read(path: string): Run {
  try {
    const { notebook } = readNotebook(path, { isAnyLanguage: true });
    noteFile(path);
    return runOf(path, outcomeOf(notebook), { parameters: parametersOf(notebook), records: recordsOf(notebook) });
  } catch (error) {
    const failure = (((error as Error).cause ?? error) as Error).message;
    console.warn(`${OPERATION} cannot read ${path}: ${failure}.`);
    return runOf(path, { status: "unreadable", failure }, { parameters: {}, records: {} });
  }
}

export async function collect(given: string | readonly string[]): Promise<Run[]> {
  const patterns = [given].flat();
  if (!patterns.every((pattern) => typeof pattern === "string" && pattern !== ""))
    throw new TypeError(`${OPERATION}: expected a pattern such as "runs/*.ipynb", but got ${quote(given)}.`);
  const paths = new Set<string>();
  const { compare } = new Intl.Collator("en", { numeric: true });
  for (const pattern of patterns) {
    const found = await pathsOf(pattern);
    if (found.length === 0) console.warn(`${OPERATION}: no notebook matches ${quote(pattern)}, from ${process.cwd()}.`);
    for (const path of found.sort(compare)) paths.add(normalize(path));
  }
  return Object.defineProperty(Array.from(paths, read), IS_TABLE, { value: true });
}
