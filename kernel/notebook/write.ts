// Writes a notebook whole or not at all, through any links, keeping the mode and the owner of the file that it replaces.

import fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { replaceFile } from "../base/atomic-file.js";
import { formatJson } from "./json.js";
import type { Notebook } from "./notebook.js";

const statusOf = (path: string): fs.Stats | undefined => fs.statSync(path, { throwIfNoEntry: false });

/** Where a path leads, even if nothing is there yet. A loop of links has already failed `statusOf`. */
function follow(path: string): string {
  const isLink = fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
  return isLink ? follow(resolve(fs.realpathSync(dirname(path)), fs.readlinkSync(path))) : path;
}

export function isSameFile(a: string, b: string): boolean {
  const [first, second] = [a, b].map(statusOf);
  return first !== undefined && first.dev === second?.dev && first.ino === second.ino;
}

function explained(path: string, work: () => void): void {
  try {
    work();
  } catch (cause) {
    throw new Error(`Cannot write ${path}: ${(cause as Error).message}.`, { cause });
  }
}

/** Makes its folder, and fails now if writing would fail after a long run. */
export function prepareToWrite(path: string): void {
  explained(path, () => {
    const status = statusOf(path);
    if (status?.isDirectory() || path.endsWith("/")) throw new Error("it is a folder");
    if (status) fs.accessSync(path, fs.constants.W_OK);
    if (status && !status.isFile()) return;
    const folder = dirname(follow(path));
    fs.mkdirSync(folder, { recursive: true });
    fs.accessSync(folder, fs.constants.W_OK);
  });
}

/** A new file takes the mode and the owner of `model`. */
export function writeNotebook(path: string, notebook: Notebook, model?: fs.Stats): void {
  explained(path, () => {
    const [text, old] = [formatJson(notebook), statusOf(path) ?? model];
    // A special file, such as /dev/null, is written to and not replaced.
    if (old && !old.isFile()) return fs.writeFileSync(path, text);
    replaceFile(follow(path), (temporary) => {
      fs.writeFileSync(temporary, text, { flush: true, mode: old && 0o600 });
      if (old) inherit(temporary, old);
    });
  });
}

function inherit(path: string, { uid, gid, mode }: fs.Stats): void {
  try {
    fs.chownSync(path, process.getuid!() === 0 ? uid : -1, gid);
  } catch {
    // The old group is not one of this user's, so the new group gets no more access than others had.
    mode &= ~0o070 | ((mode & 0o007) << 3);
  }
  fs.chmodSync(path, mode);
}

/** A name beside `path` that no file has. */
export function spareName(path: string, word: string): string {
  for (let count = 1; ; count++) {
    const name = join(dirname(path), `${basename(path, ".ipynb")}.${word}${count > 1 ? `-${count}` : ""}.ipynb`);
    if (!fs.lstatSync(name, { throwIfNoEntry: false })) return name;
  }
}
