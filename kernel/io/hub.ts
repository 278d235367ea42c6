// Turns a path or an `hf:` address into a file on disk.

import { dirname, join, posix } from "node:path";
import { noteFile } from "../base/provenance/files.js";
import { quote } from "../base/validate.js";
import { parseAddress, type HubFile } from "./hub/address.js";
import { interruptible } from "./interruptible.js";
import { localPath, type Location } from "./location.js";
import { savesTo } from "./save-order.js";

export interface Located {
  readonly path: string;
  /** Another file, by its path from this one's folder. On the Hub it is of the same commit. */
  beside(relative: string): Promise<Located>;
}

export const isOnHub = (location: Location): location is string =>
  typeof location === "string" && location.startsWith("hf:");

function fromHub(file: HubFile, wantedCommit?: string): Promise<Located> {
  return interruptible(`The download of ${file.address}`, async (signal) => {
    // Loaded late, since most sessions need no HTTP client.
    const { cachedCopy } = await import("./hub/cache.js");
    const { path, commit, sha256 } = await cachedCopy(file, signal, wantedCommit);
    if (wantedCommit && commit !== wantedCommit) return fromHub({ ...file, revision: wantedCommit });
    noteFile(path, { path: file.address, revision: commit, ...(sha256 && { sha256 }) });
    const beside = (relative: string): Promise<Located> => {
      const address = `${posix.dirname(file.address)}/${relative}`;
      return fromHub({ ...parseAddress(address), revision: file.revision }, commit);
    };
    return { path, beside };
  });
}

async function fromDisk(path: string): Promise<Located> {
  await savesTo(path);
  noteFile(path);
  return { path, beside: (relative) => fromDisk(join(dirname(path), relative)) };
}

/** A file that is to be loaded. It is first downloaded if it is on the Hub, and waited for if it is being saved. */
export async function locate(operation: string, location: Location): Promise<Located> {
  return isOnHub(location) ? fromHub(parseAddress(location)) : fromDisk(localPath(operation, location));
}

export async function locateFile(operation: string, location: Location): Promise<string> {
  return (await locate(operation, location)).path;
}

/** Gives the local path of a file on the Hub, such as `hf:owner/repo/config.json`, and fetches it unless it is cached. */
export async function download(address: string): Promise<string> {
  if (isOnHub(address)) return locateFile("download", address);
  throw new TypeError(`download: expected an address such as hf:owner/repo/file, but got ${quote(address)}.`);
}
