// Keeps a check from changing the files that the stored run saved.
//
// A save over a file goes to a scratch folder, and so does whatever `fs` is asked about that file afterwards. A file
// that is missing is saved where it belongs, so that other programs find it too, and is removed when the check ends.

import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { basename, dirname, extname, join, resolve } from "node:path";
import { portableName, standIns } from "../../base/provenance/files.js";
import type { CheckSetup } from "../fingerprint/format.js";
import { pathIn } from "../../base/provenance/spy.js";
import { spyOnFs } from "../../base/provenance/watch-reads.js";

export interface Diversion {
  readonly name: string;
  readonly path: string;
  /** Where it was written. That is `path` if there was no such file. */
  readonly written: string;
  /** The folders that had to be made for it, innermost first. */
  readonly folders: readonly string[];
}

/** A line for each diversion, written first, so that it is known however the kernel ends. */
const JOURNAL = "journal";
const REDIRECTED = `access exists stat lstat open readFile createReadStream openAsBlob writeFile appendFile
  createWriteStream truncate chmod utimes unlink rm`.split(/\s+/);

/** The original functions, taken before they are spied on. */
const { appendFileSync, copyFileSync, existsSync, unlinkSync } = fs;

/** Resolves links, even if the file does not exist. */
export function realPathOf(path: string): string {
  const full = resolve(path);
  return existsSync(full) ? fs.realpathSync.native(full) : join(realPathOf(dirname(full)), basename(full));
}

export function readDiversions(scratch: string): Diversion[] {
  const journal = join(scratch, JOURNAL);
  const lines = existsSync(journal) ? fs.readFileSync(journal, "utf8").split("\n").slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line) as Diversion);
}

export function removeCreated(diversions: readonly Diversion[]): void {
  for (const { path, written, folders } of diversions.toReversed()) {
    if (written !== path) continue;
    if (fs.statSync(path, { throwIfNoEntry: false })?.isFile()) unlinkSync(path);
    for (const folder of folders) if (existsSync(folder) && fs.readdirSync(folder).length === 0) fs.rmdirSync(folder);
  }
}

export class Diversions {
  readonly #byPath = new Map<string, string>();
  readonly #scratch: string;
  readonly #present: Set<string>;

  /** `onCopy` is called for each file that a cell makes by moving or copying one that it saved. */
  constructor(
    { scratch, present }: CheckSetup,
    private readonly onCopy: (path: string) => void,
  ) {
    this.#scratch = scratch;
    this.#present = new Set(present);
    for (const name of REDIRECTED) spyOnFs(name, (values) => void (values[0] = this.#find(values[0]) ?? values[0]));
    for (const name of ["copyFile", "cp"]) spyOnFs(name, (values) => this.#redirectBoth(values));
    spyOnFs("rename", (values) => {
      if (!this.#redirectBoth(values) || values[0] === values[1] || !existsSync(values[0] as string)) return;
      // The scratch folder may be on another file system, so the file is copied, and `rename` is left to move it onto
      // itself.
      copyFileSync(values[0] as string, values[1] as string);
      unlinkSync(values[0] as string);
      values[0] = values[1];
    });
    syncBuiltinESMExports();
  }

  /** Where a save to `location` must go. */
  divert(location: string): string {
    const path = realPathOf(location);
    const known = this.#byPath.get(path);
    if (known) return known;
    // Saving over a folder fails, as it would have.
    if (fs.statSync(path, { throwIfNoEntry: false })?.isDirectory()) return location;
    const isThere = this.#present.has(path) || fs.lstatSync(path, { throwIfNoEntry: false }) !== undefined;
    const written = isThere ? join(this.#scratch, `${this.#byPath.size}${extname(location)}`) : path;
    const folders: string[] = [];
    for (let folder = dirname(written); !existsSync(folder); folder = dirname(folder)) folders.push(folder);
    const diversion: Diversion = { name: portableName(resolve(location)), path, written, folders };
    appendFileSync(join(this.#scratch, JOURNAL), `${JSON.stringify(diversion)}\n`);
    this.#byPath.set(path, written);
    if (isThere) standIns.set(written, resolve(location));
    return written;
  }

  #find(file: unknown): string | undefined {
    const path = this.#byPath.size > 0 ? pathIn(file) : undefined;
    return path ? this.#byPath.get(realPathOf(path)) : undefined;
  }

  /** Redirects a source and a destination. Returns whether either is a file that this run saved. */
  #redirectBoth(values: unknown[]): boolean {
    const [from, target] = [this.#find(values[0]), pathIn(values[1])];
    if (from && target) this.onCopy(target);
    const to = from && target ? this.divert(target) : this.#find(target);
    values.splice(0, 2, from ?? values[0], to ?? values[1]);
    return to !== undefined;
  }
}
