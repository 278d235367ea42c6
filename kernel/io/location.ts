import { lstatSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { quote } from "../base/validate.js";

export type Location = string | URL;

const MISSING = "ERR_MISSING_FILE";

/** The file is known not to be there, which is not the same as being out of reach. */
export function missingFile(message: string, options?: ErrorOptions): Error {
  return Object.assign(new Error(message, options), { code: MISSING });
}

export function isMissingFile(error: NodeJS.ErrnoException): boolean {
  return error.code === MISSING;
}

const UNREACHED = "ERR_HUB_UNREACHED";

/** The file is not in the cache, and the Hub could not be asked whether it exists. */
export function unreachedFile(message: string, options?: ErrorOptions): Error {
  return Object.assign(new Error(message, options), { code: UNREACHED });
}

export function isUnreachedFile(error: NodeJS.ErrnoException): boolean {
  return error.code === UNREACHED;
}

export function expandHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, homedir);
}

export function localPath(operation: string, location: Location): string {
  if (location instanceof URL) return fileURLToPath(location);
  if (typeof location !== "string") throw new TypeError(`${operation}: expected a path, but got ${quote(location)}.`);
  // As import.meta.resolve gives.
  if (location.startsWith("file://")) return fileURLToPath(location);
  if (/^(hf:|https?:\/\/)/.test(location)) throw new TypeError(`${operation}: ${location} is not a local path.`);
  return expandHome(location);
}

/** The absolute path with no links in it, of a file that need not exist yet. */
export function realPath(path: string): string {
  const absolute = resolve(path);
  try {
    return realpathSync.native(absolute);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  }
  const folder = realPath(dirname(absolute));
  const inFolder = join(folder, basename(absolute));
  const isLink = lstatSync(inFolder, { throwIfNoEntry: false })?.isSymbolicLink();
  return isLink ? realPath(resolve(folder, readlinkSync(inFolder))) : inFolder;
}
