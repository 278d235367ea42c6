// Compiled shaders on disk. Entries appear by rename and never change, so any number of processes can share the folder.
import { createHash, randomBytes, randomInt, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { replaceFile } from "../../base/atomic-file.js";
import { uninterrupted } from "../../base/interrupts.js";
import { codeCache, temporaryCodeCache } from "../../base/installation/code-cache.js";
import { shaderHeaders } from "./native-paths.js";

const maxEntries = 10_000;
const pruneChance = 1 / 100;
const digestBytes = 32;
/** More than a compiler needs for its output and its temporary files. */
const roomToBuild = { files: 8, bytes: 512 << 10 };

export const digest = (bytes: Uint8Array | string): Buffer => createHash("sha256").update(bytes).digest();

const ours = /\.(shader|part)$/;

export const cacheFolder = (): string => codeCache("shaders", ours);
/** For what the cache cannot take. */
const spareFolder = (): string => temporaryCodeCache("shaders", ours);

/** A build throws this if the fault is with the folder that it was given, and not with the code. */
export class UnfitFolder extends Error {}

let headersDigest: string | undefined;

/** Of the files in a folder and its subfolders whose names end in `suffix`. */
export function digestOfFolder(folder: string, suffix: string): string {
  const files = fs.readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(suffix));
  const hash = createHash("sha256");
  for (const name of files.sort()) hash.update(fs.readFileSync(join(folder, name))).update("\0");
  return hash.digest("hex");
}

// An entry ends in the digest of the rest, which loaders ignore. A file that a crash cut short would take down the host.
function isIntact(path: string): boolean {
  try {
    const bytes = fs.readFileSync(path);
    return digest(bytes.subarray(0, -digestBytes)).equals(bytes.subarray(-digestBytes));
  } catch {
    return false;
  }
}

function markUsed(path: string): void {
  try {
    fs.utimesSync(path, new Date(), new Date());
  } catch {
    // The time only tells what to prune, and a read-only folder is never pruned.
  }
}

/** Throws the system's reason if the folder cannot take that many files. Quotas show in no other way. */
function checkRoom(folder: string, { files, bytes }: typeof roomToBuild): void {
  const paths = Array.from({ length: files }, () => join(folder, `${randomUUID()}.part`));
  // Zeros take no room on a disk that compresses.
  const filling = randomBytes(bytes);
  uninterrupted(() => {
    try {
      for (const path of paths) fs.writeFileSync(path, filling);
    } catch (error) {
      throw new UnfitFolder((error as Error).message.replace(/, \w+( '.*)?$/s, ""), { cause: error });
    } finally {
      for (const path of paths) fs.rmSync(path, { force: true });
    }
  });
}

function prune(folder: string): void {
  const names = fs.readdirSync(folder);
  if (names.length <= maxEntries) return;
  const entries = names.map((name) => ({
    name,
    used: fs.statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? 0,
  }));
  for (const { name } of entries.sort((a, b) => b.used - a.used).slice(maxEntries / 2))
    fs.rmSync(join(folder, name), { force: true });
}

/** The path of an entry, or undefined if the folder lacks it and could take it. */
function find(folder: string, name: string): string | undefined {
  const path = join(folder, name);
  if (!isIntact(path)) return void checkRoom(folder, { files: 1, bytes: 1 });
  markUsed(path);
  return path;
}

function add(folder: string, name: string, build: (path: string) => void): string {
  const path = join(folder, name);
  const write = (partial: string): void => {
    build(partial);
    fs.appendFileSync(partial, digest(fs.readFileSync(partial)));
  };
  try {
    uninterrupted(() => replaceFile(path, write, ".part"));
  } catch (error) {
    // Compilers and linkers each have their own words for a full disk, and some just crash.
    checkRoom(folder, roomToBuild);
    throw error;
  }
  // Math.random is the cells', and follows their seed.
  if (randomInt(1 / pruneChance) === 0) prune(folder);
  return path;
}

function inFirstFitFolder<Result>(work: (folder: string) => Result): Result {
  const problems: string[] = [];
  for (const open of [cacheFolder, spareFolder]) {
    let folder: string | undefined;
    try {
      folder = open();
      return work(folder);
    } catch (error) {
      // A cache that the user named, and that cannot even be read, is a mistake to hear of.
      const isFinal = folder
        ? !(error instanceof UnfitFolder)
        : open === cacheFolder && process.env.METALBOOK_CACHE_DIR;
      if (isFinal) throw error;
      const { message, cause } = error as Error;
      problems.push(folder ? `${folder}: ${message}` : ((cause as Error | undefined)?.message ?? message));
    }
  }
  throw new Error(
    `Compiled shaders can be kept neither in Metalbook's cache (${problems[0]}) nor in TMPDIR (${problems[1]}). ` +
      "Set METALBOOK_CACHE_DIR to a folder of your own that has room.",
  );
}

export function digestWithHeaders(key: readonly string[]): string {
  return digest([(headersDigest ??= digestOfFolder(shaderHeaders, ".h")), ...key].join("\0")).toString("hex");
}

export const entryName = (key: readonly string[]): string => `${digestWithHeaders(key)}.shader`;

export const findInCache = (name: string): string | undefined => inFirstFitFolder((folder) => find(folder, name));

/** Gives the entry's path. Unless another process has just added it, `build` writes it to the path that it is given. */
export const addToCache = (name: string, build: (path: string) => void): string =>
  inFirstFitFolder((folder) => find(folder, name) ?? add(folder, name, build));

/** What `compute` gives, kept in the cache as JSON. */
export function cachedValue<Value>(key: readonly string[], compute: () => Value): Value {
  const path = addToCache(entryName(key), (output) => fs.writeFileSync(output, JSON.stringify(compute())));
  return JSON.parse(fs.readFileSync(path).subarray(0, -digestBytes).toString()) as Value;
}

/** Whether an entry can still be loaded. Once TMPDIR has been swept, anyone may make a folder of the same name. */
export function isStillCached(path: string): boolean {
  return fs.existsSync(path) && fs.lstatSync(dirname(path)).uid === process.getuid!();
}
