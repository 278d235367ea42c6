// The files that this process has loaded, and what they held at the time.

import { createHash } from "node:crypto";
import { closeSync, existsSync, openSync, readSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, relative, resolve, sep } from "node:path";
import { BroadcastChannel, receiveMessageOnPort } from "node:worker_threads";

export interface LoadedFile {
  /** An `hf:` address, or a path from the working directory. */
  readonly path: string;
  /** Its size. */
  readonly bytes: number;
  /** Absent for a file of secrets, and for a large one until it is asked for, or if it has changed by then. */
  readonly sha256?: string;
  /** For a large file: the hash of 256 pieces, spread evenly through it. */
  readonly sample?: string;
  /** The commit on the Hub. */
  readonly revision?: string;
}

/** A larger file is hashed only on request, so that loading one tensor of a checkpoint does not read it all. */
const MOST_HASHED_AT_ONCE = 64 << 20;
const [PIECES, PIECE_BYTES] = [256, 4096];
const CHUNK_BYTES = 1 << 20;
const SETTLED_MILLISECONDS = 2000;
/** The hash of a short file would let anyone with the notebook test guesses at a password. */
const MOST_SECRET_BYTES = 1 << 14;
const SECRET = new RegExp(
  [
    "(?:^|/)\\.(?:(?:ssh|aws|config|kube|docker)/|[^/]*$)",
    "\\.(?:env|pem|key)$",
    "(?:^|[/_.-])(?:secrets?|credentials?|passwords?|token|(?:api)?key)(?:\\.(?:txt|json|ya?ml|toml|ini))?$",
  ].join("|"),
  "i",
);

/** By each file's name, and its hash or else its stamp. */
const loaded = new Map<string, LoadedFile>();
const unhashed = new Map<string, { readonly path: string; readonly stamp: string }>();
/** From stamps to names, so that a file that is read again is not hashed again. */
const names = new Map<string, string>();
const recent = { names: new Set<string>(), changedAt: 0 };
/** The prefixes that were passed to `mkdtemp`, which adds six random characters. */
export const temporaryPrefixes = new Set<string>();
/** Maps each scratch file that `--check` diverted a save to, to the path that was asked for. */
export const standIns = new Map<string, string>();
let chunk: Buffer | undefined;

/** A stamp that changes whenever the contents may have. Undefined for anything but a regular file. */
function stampOf(path: string): { stamp: string; bytes: number; changedAt: number } | undefined {
  const status = statSync(path, { bigint: true, throwIfNoEntry: false });
  if (!status?.isFile()) return undefined;
  const { dev, ino, size, ctimeNs, ctimeMs } = status;
  return { stamp: [dev, ino, size, ctimeNs].join(), bytes: Number(size), changedAt: Number(ctimeMs) };
}

export function hashOfFile(path: string): string {
  const [hash, descriptor] = [createHash("sha256"), openSync(path, "r")];
  chunk ??= Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    for (let count; (count = readSync(descriptor, chunk)) > 0;) hash.update(chunk.subarray(0, count));
  } finally {
    closeSync(descriptor);
  }
  return hash.digest("hex");
}

function sampleOf(path: string, bytes: number): string {
  const [hash, piece, descriptor] = [createHash("sha256"), Buffer.alloc(PIECE_BYTES), openSync(path, "r")];
  try {
    for (let at = 0; at < PIECES; at++) {
      readSync(descriptor, piece, 0, PIECE_BYTES, Math.floor((at * (bytes - PIECE_BYTES)) / (PIECES - 1)));
      hash.update(piece);
    }
  } finally {
    closeSync(descriptor);
  }
  return hash.digest("hex").slice(0, 32);
}

/** The folder that `mkdtemp` made, if the path is within one. */
function temporaryFolderOf(path: string): string | undefined {
  for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) {
    if (temporaryPrefixes.has(folder.slice(0, -6))) return folder;
  }
  return undefined;
}

/** A name for the file that is the same wherever the project is checked out, and omits the user's name. */
export function portableName(path: string): string {
  const temporary = temporaryFolderOf(path);
  if (temporary) return join("(temporary)", relative(temporary, path));
  const fromHere = relative(process.cwd(), path);
  const home = join(homedir(), sep);
  if (!fromHere.startsWith(`..${sep}..${sep}`) || isInProject(path)) return fromHere;
  return path.startsWith(home) ? join("~", path.slice(home.length)) : path;
}

/** Whether it is in the repository that the working directory is in. */
function isInProject(path: string): boolean {
  for (let folder = process.cwd(); folder !== dirname(folder) && folder !== homedir(); folder = dirname(folder)) {
    if (existsSync(join(folder, ".git"))) return path.startsWith(join(folder, sep));
  }
  return false;
}

/** Records a file that is about to be read. `known` is what the Hub says of it. One past `mostHashed` is only sampled. */
export function noteFile(location: string, known: Partial<LoadedFile> = {}, mostHashed: number = Infinity): void {
  const path = standIns.get(location) ?? resolve(location);
  const found = stampOf(path);
  if (!found) return;
  const { stamp, bytes, changedAt } = found;
  recent.changedAt = Math.max(recent.changedAt, changedAt);
  // A temporary file is not an input: this run made it, and the next will use another name.
  if (temporaryFolderOf(path)) return;
  const file = { path: portableName(path), bytes, ...known };
  const name = names.get(stamp);
  // A package may open a file of the Hub's by its path in the cache.
  if (name === file.path || (name?.startsWith("hf:") && !known.path)) return void recent.names.add(name);
  const isSecret = bytes <= MOST_SECRET_BYTES && SECRET.test(file.path);
  const sha256 = file.sha256 ?? (bytes <= MOST_HASHED_AT_ONCE && !isSecret ? hashOfFile(path) : undefined);
  const key = `${file.path}\0${sha256 ?? stamp}`;
  recent.names.add(file.path);
  // A clock that ticks coarsely gives one stamp to two writes that are close together.
  if (Date.now() - changedAt > SETTLED_MILLISECONDS || known.path) names.set(stamp, file.path);
  if (loaded.has(key)) return;
  if (sha256 || isSecret) return void loaded.set(key, sha256 ? { ...file, sha256 } : file);
  if (bytes <= mostHashed) unhashed.set(key, { path, stamp });
  loaded.set(key, { ...file, sample: sampleOf(path, bytes) });
}

/** The files that were read since the last call, and when the newest of them had been written. */
export function takeRecentFiles(): { names: ReadonlySet<string>; changedAt: number } {
  noteImports();
  const taken = { ...recent };
  Object.assign(recent, { names: new Set(), changedAt: 0 });
  return taken;
}

/** Hashes the large files, or only the one that is about to be replaced. */
export function hashLargeFiles(replaced?: string): void {
  noteImports();
  const only = replaced === undefined ? undefined : (stampOf(replaced)?.stamp ?? "");
  for (const [key, { path, stamp }] of unhashed) {
    if (only !== undefined && only !== stamp) continue;
    if (stampOf(path)?.stamp === stamp) loaded.set(key, { ...loaded.get(key)!, sha256: hashOfFile(path) });
    unhashed.delete(key);
  }
}

/** Node may load modules on another thread, so the module hooks send their paths here. */
const IMPORTS = "metalbook.imports";
let imports: BroadcastChannel | undefined;

export function listenToImports(): void {
  imports = new BroadcastChannel(IMPORTS);
  imports.onmessage = (message) => noteFile((message as MessageEvent).data);
  imports.unref();
}

function noteImports(): void {
  for (let next; imports && (next = receiveMessageOnPort(imports as never));) noteFile(next.message);
}

export function countFiles(): number {
  noteImports();
  return loaded.size;
}

/** Sorted by path, since files that are loaded together finish in any order. A file's versions stay in order. */
export function filesSoFar(): LoadedFile[] {
  const distinct = new Map(Array.from(loaded.values(), (file) => [JSON.stringify(file), file]));
  return [...distinct.values()].sort((a, b) => Number(a.path > b.path) - Number(a.path < b.path));
}
