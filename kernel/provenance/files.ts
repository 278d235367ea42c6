// The files that this process has loaded, and what they held at the time.

import { createHash } from "node:crypto";
import { closeSync, openSync, readSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, relative, resolve, sep } from "node:path";

export interface LoadedFile {
  /** An `hf:` address, or a path from the working directory. */
  readonly path: string;
  readonly bytes: number;
  /** Absent for a large file that another program changed before its hash was asked for. */
  readonly sha256?: string;
  /** The commit on the Hub. */
  readonly revision?: string;
}

/** A larger file is hashed only on request, so that loading one tensor of a checkpoint does not read it all. */
const MOST_HASHED_AT_ONCE = 64 << 20;
const CHUNK_BYTES = 1 << 20;

/** By each file's name, and its hash or else its stamp. */
const loaded = new Map<string, LoadedFile>();
const unhashed = new Map<string, { readonly path: string; readonly stamp: string }>();

/** Changes whenever the contents may have. Undefined for anything but a file. */
function stampOf(path: string): { stamp: string; bytes: number } | undefined {
  const status = statSync(path, { bigint: true, throwIfNoEntry: false });
  if (!status?.isFile()) return undefined;
  return { stamp: [status.dev, status.ino, status.size, status.ctimeNs].join(), bytes: Number(status.size) };
}

function hashOf(path: string): string {
  const [hash, chunk, descriptor] = [createHash("sha256"), Buffer.allocUnsafe(CHUNK_BYTES), openSync(path, "r")];
  try {
    for (let count; (count = readSync(descriptor, chunk)) > 0;) hash.update(chunk.subarray(0, count));
  } finally {
    closeSync(descriptor);
  }
  return hash.digest("hex");
}

/** The same wherever the project is checked out, and without the user's name. */
function portableName(path: string): string {
  const fromHere = relative(process.cwd(), path);
  const home = join(homedir(), sep);
  const isFar = fromHere.startsWith(`..${sep}..${sep}`);
  return !isFar ? fromHere : path.startsWith(home) ? join("~", path.slice(home.length)) : path;
}

/** Records a file that is about to be read. `known` is what the Hub says of it. */
export function noteFile(location: string, known: Partial<LoadedFile> = {}): void {
  const path = resolve(location);
  const found = stampOf(path);
  if (!found) return;
  const { stamp, bytes } = found;
  const file = { path: portableName(path), bytes, ...known };
  const sha256 = file.sha256 ?? (bytes <= MOST_HASHED_AT_ONCE ? hashOf(path) : undefined);
  const key = `${file.path}\0${sha256 ?? stamp}`;
  if (loaded.has(key)) return;
  if (!sha256) unhashed.set(key, { path, stamp });
  loaded.set(key, sha256 ? { ...file, sha256 } : file);
}

/** Hashes the large files, or only the one that is about to be replaced. */
export function hashLargeFiles(replaced?: string): void {
  const only = replaced === undefined ? undefined : (stampOf(replaced)?.stamp ?? "");
  for (const [key, { path, stamp }] of unhashed) {
    if (only !== undefined && only !== stamp) continue;
    if (stampOf(path)?.stamp === stamp) loaded.set(key, { ...loaded.get(key)!, sha256: hashOf(path) });
    unhashed.delete(key);
  }
}

export function countFiles(): number {
  return loaded.size;
}

/** Sorted by path, since files that are loaded together finish in any order. A file's versions stay in order. */
export function filesSoFar(): LoadedFile[] {
  const distinct = new Map(Array.from(loaded.values(), (file) => [JSON.stringify(file), file]));
  return [...distinct.values()].sort((a, b) => Number(a.path > b.path) - Number(a.path < b.path));
}
