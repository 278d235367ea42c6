// A Python environment in the user's cache, which is installed on first use, and again whenever it is unfit.
//
// Its locks are flock's, which end with the processes that hold them, and so are never stale. Node has no flock, so
// Python takes each lock on a descriptor that this process keeps.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { makeFolder } from "../base/installation/make-folder.js";
import { environmentsFolder, packageRoot } from "./paths.js";
import { findPython } from "./python.js";

export interface Recipe {
  /** Of its folder. */
  readonly name: string;
  /** What messages call it. */
  readonly title: string;
  /** A sentence for the user, before the wait. */
  readonly notice: string;
  /** What to do if it cannot be installed. */
  readonly alternative: string;
  readonly requirements: readonly string[];
  /** Those that its user imports. */
  readonly modules: readonly string[];
  /** The interpreter to make it from. Throws, with advice, if there is none. */
  basePython(): string;
}

export interface Environment {
  readonly folder: string;
  readonly python: string;
  /** A descriptor. The folder is not replaced while this process, or a child that inherits it, has it open. */
  readonly lease: number;
}

const STEPS = join(packageRoot, "kernel", "cli", "private_environment.py");
const BUSY = 75;
/** Holds the environment's fingerprint from when it last passed the full check. */
const STAMP = "checked";
const STOPPED: readonly (string | null)[] = ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"];

const pythonIn = (folder: string): string => join(folder, "bin", "python");

/** A virtual environment cannot be moved, so one that replaces an environment in use keeps a name of its own. */
const nthFolder = (name: string, n: number): string =>
  join(environmentsFolder(), n ? `${name}.replacement-${n}` : name);

function existingFolders(name: string): string[] {
  const root = environmentsFolder();
  const entries = fs.existsSync(root) ? fs.readdirSync(root).sort() : [];
  return entries.filter((entry) => entry.replace(/\.replacement-\d+$/, "") === name).map((entry) => join(root, entry));
}

/** False only if the mode is "exclusive", and someone else has a lock. */
function lock(python: string, descriptor: number, mode: "shared" | "exclusive" | "wait"): boolean {
  const { status, signal, stderr, error } = spawnSync(python, ["-I", STEPS, "lock", mode], {
    stdio: ["ignore", "ignore", "pipe", descriptor],
    encoding: "utf8",
  });
  if (status !== 0 && status !== BUSY) throw new Error(`locking failed: ${error?.message ?? signal ?? stderr.trim()}`);
  return status === 0;
}

/** Changes with the requirements, the interpreter, and any file. Undefined if the interpreter does not run. */
function fingerprint(folder: string, { requirements }: Recipe): string | undefined {
  const python = findPython([pythonIn(folder)]);
  if (!python) return undefined;
  const hash = createHash("sha256").update(JSON.stringify([requirements, python.version]));
  const add = (parent: string): void => {
    for (const name of fs.readdirSync(parent).sort()) {
      if (name === "__pycache__" || (name === STAMP && parent === folder)) continue;
      const stats = fs.lstatSync(`${parent}/${name}`, { throwIfNoEntry: false });
      if (stats?.isDirectory()) add(`${parent}/${name}`);
      // A container's image keeps only whole seconds.
      else if (stats) hash.update(`${parent}/${name} ${stats.size} ${Math.floor(stats.mtimeMs / 1000)}\0`);
    }
  };
  add(folder);
  return hash.digest("hex");
}

/** Why the environment is unfit, if it is. A change alone is no fault: the user may have added an extension. */
function faultOf(folder: string, recipe: Recipe): string | undefined {
  const [stamp, now] = [join(folder, STAMP), fingerprint(folder, recipe)];
  if (now === undefined) return "its Python does not run";
  if (fs.existsSync(stamp) && fs.readFileSync(stamp, "utf8") === now) return undefined;

  const args = ["-I", STEPS, "check", recipe.modules.join(), ...recipe.requirements];
  const { status, signal, stderr, error } = spawnSync(pythonIn(folder), args, { encoding: "utf8" });
  if (error || STOPPED.includes(signal)) throw new Error(`checking it was stopped by ${error?.message ?? signal}`);
  if (status !== 0) return stderr.trim().split("\n").at(-1) || "its Python crashes";
  try {
    fs.writeFileSync(stamp, now);
  } catch {
    // On a full or read-only disk it still works, and is checked in full each time.
  }
  return undefined;
}

function removeUnlessInUse(python: string, folder: string): void {
  // A link to a disk that has gone cannot be opened.
  const descriptor = fs.existsSync(folder) ? fs.openSync(folder, "r") : undefined;
  try {
    if (descriptor === undefined || lock(python, descriptor, "exclusive"))
      fs.rmSync(folder, { recursive: true, force: true });
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}

function install(recipe: Recipe, base: string, turn: number): string {
  let folder = nthFolder(recipe.name, 0);
  for (let n = 1; fs.existsSync(folder); n++) folder = nthFolder(recipe.name, n);
  console.log(`Installing ${recipe.title}, once, in ${folder}. ${recipe.notice}`);
  const { status } = spawnSync(base, ["-I", STEPS, "install", folder, ...recipe.requirements], {
    stdio: ["inherit", "inherit", "inherit", turn],
  });
  if (status !== 0) throw new Error("the reason is above");
  const fault = faultOf(folder, recipe);
  if (fault === undefined) return folder;
  fs.rmSync(folder, { recursive: true, force: true });
  throw new Error(`pip finished, but ${fault}`);
}

/** The file that those who check or change the environment lock, or why nothing can be changed. */
function openLockFile(name: string): number | Error {
  try {
    makeFolder(environmentsFolder());
    return fs.openSync(join(environmentsFolder(), `${name}.lock`), "a");
  } catch (error) {
    return error as Error;
  }
}

function findOrInstall(recipe: Recipe, locker: string, turn: number | Error): string {
  const canChange = typeof turn === "number";
  if (canChange && !lock(locker, turn, "exclusive")) {
    console.log(`Waiting for another process, which is installing or checking ${recipe.title}.`);
    lock(locker, turn, "wait");
  }
  const folders = existingFolders(recipe.name);
  const faults: string[] = [];
  const fit = folders.find((folder) => {
    const fault = faultOf(folder, recipe);
    if (fault !== undefined) faults.push(`${folder} cannot be used: ${fault}.`);
    return fault === undefined;
  });
  if (fit !== undefined) {
    if (canChange) for (const folder of folders) if (folder !== fit) removeUnlessInUse(pythonIn(fit), folder);
    return fit;
  }
  for (const fault of faults) console.log(fault);
  if (!canChange) throw turn;
  // Before anything is removed, since there may be none.
  const base = recipe.basePython();
  for (const folder of folders) removeUnlessInUse(base, folder);
  return install(recipe, base, turn);
}

export function privateEnvironment(recipe: Recipe): Environment {
  // An environment's own interpreter may be removed by whoever has the lock now, and the one behind it will not be.
  const anyPython = findPython(existingFolders(recipe.name).map(pythonIn))?.realExecutable ?? recipe.basePython();
  const turn = openLockFile(recipe.name);
  try {
    const folder = findOrInstall(recipe, anyPython, turn);
    const lease = fs.openSync(folder, "r");
    lock(anyPython, lease, "shared");
    return { folder, python: pythonIn(folder), lease };
  } catch (error) {
    const reason = (error as Error).message.replace(/\.$/, "");
    throw new Error(
      `${recipe.title} could not be installed in ${environmentsFolder()}: ${reason}.\n` +
        `Try again, set XDG_CACHE_HOME to another folder, or ${recipe.alternative}.`,
      { cause: error },
    );
  } finally {
    if (typeof turn === "number") fs.closeSync(turn);
  }
}
