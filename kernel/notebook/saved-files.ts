// The runner's part in keeping a check from changing files. The kernel's is in kernel/notebook/recording/diversions.ts.

import fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { replaceFile } from "../base/atomic-file.js";
import { type Diversion, readDiversions, realPathOf, removeCreated } from "./recording/diversions.js";
import { hashOfFile } from "../base/provenance/files.js";
import type { CheckSetup } from "./fingerprint/format.js";

const SAVED = /\.(?:npy|npz|safetensors|png|jpe?g)$/i;
const MOST_HELD = 1000;
const MOST_FOLDERS = 200;
const CHUNK_BYTES = 8 << 20;

/** Files that a save could have written, the nearest first. */
function* candidatesIn(root: string): Generator<string> {
  const folders = [root];
  for (let at = 0; at < folders.length && at < MOST_FOLDERS; at++) {
    if (!isReadable(folders[at])) continue;
    for (const entry of fs.readdirSync(folders[at], { withFileTypes: true })) {
      const path = join(folders[at], entry.name);
      if (entry.isDirectory() && !/^\.|^node_modules$/.test(entry.name)) folders.push(path);
      else if (SAVED.test(entry.name)) yield path;
    }
  }
}

function isReadable(path: string): boolean {
  try {
    fs.accessSync(path, fs.constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

/** Puts a file back from its descriptor, if it has been deleted or replaced. */
function restore(path: string, descriptor: number): void {
  const was = fs.fstatSync(descriptor);
  if (fs.statSync(path, { throwIfNoEntry: false })?.ino === was.ino) return;
  fs.mkdirSync(dirname(path), { recursive: true });
  replaceFile(path, (temporary) => {
    const [copy, chunk] = [fs.openSync(temporary, "w", was.mode), Buffer.allocUnsafe(CHUNK_BYTES)];
    try {
      for (let count; (count = fs.readSync(descriptor, chunk)) > 0;) fs.writeFileSync(copy, chunk.subarray(0, count));
      fs.futimesSync(copy, was.atimeMs / 1000, was.mtimeMs / 1000);
    } finally {
      fs.closeSync(copy);
    }
  });
}

export class SavedFiles {
  readonly setup: CheckSetup;
  /** Held open, since a notebook may clear its output folder before it saves. */
  readonly #held = new Map<string, number>();
  readonly #stored: Set<string>;
  #diversions: Diversion[] = [];

  /** `names` are those that the stored run saved. With `mayDeleteOthers`, it may have saved more, and deletes files. */
  constructor(folder: string, names: readonly string[], mayDeleteOthers: boolean) {
    this.#stored = new Set(names.map((name) => realPathOf(resolve(folder, name.replace(/^~(?=\/)/, homedir)))));
    for (const paths of [this.#stored, mayDeleteOthers ? candidatesIn(folder) : []]) {
      for (const path of paths) {
        if (this.#held.size >= MOST_HELD) break;
        const real = realPathOf(path);
        if (!this.#held.has(real) && isReadable(real) && fs.statSync(real).isFile())
          this.#held.set(real, fs.openSync(real, "r"));
      }
    }
    this.setup = { scratch: fs.mkdtempSync(join(tmpdir(), "metalbook-check-")), present: [...this.#held.keys()] };
  }

  /** Once the kernel has ended: leaves every file that either run saved as it was. */
  putBack(): void {
    this.#diversions = readDiversions(this.setup.scratch);
    removeCreated(this.#diversions);
    const saved = new Set([...this.#stored, ...this.#diversions.map(({ path }) => path)]);
    for (const [path, descriptor] of this.#held) {
      if (saved.has(path)) restore(path, descriptor);
      fs.closeSync(descriptor);
    }
  }

  /** The file that was there and the one that this run saved, if their bytes differ. */
  changeTo(name: string): { was: string; now: string } | "same" | "missing" {
    const { path, written } = this.#diversions.find((diversion) => diversion.name === name) ?? {};
    if (!path || written === path || !fs.existsSync(path)) return "missing";
    return !fs.existsSync(written!) || hashOfFile(path) === hashOfFile(written!)
      ? "same"
      : { was: path, now: written! };
  }

  discard(): void {
    fs.rmSync(this.setup.scratch, { recursive: true, force: true });
  }
}
