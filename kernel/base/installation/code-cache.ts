import * as fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { makeFolder } from "./make-folder.js";

/**
 * Makes a folder for code that gets executed, so nobody else may have been able to write to it. If they have, the
 * entries whose names match `ours` are removed.
 */
function makePrivate(folder: string, ours: RegExp, stat: (path: string) => fs.Stats): string {
  makeFolder(folder, 0o700);
  const stats = stat(folder);
  if (stats.uid !== process.getuid!()) throw new Error(`${folder} belongs to another user`);
  if (!stats.isDirectory()) throw new Error(`${folder} is not a folder`);
  const isOpen = (stats.mode & 0o022) !== 0;
  const suspects = isOpen ? fs.readdirSync(folder).filter((entry) => ours.test(entry)) : [];
  for (const entry of suspects) fs.rmSync(join(folder, entry), { recursive: true, force: true });
  try {
    if (stats.mode & 0o077) fs.chmodSync(folder, stats.mode & 0o700);
  } catch (error) {
    // On a read-only disk, a folder that others can only read is as safe as it can be made.
    if (isOpen || (error as NodeJS.ErrnoException).code !== "EROFS") throw error;
  }
  return folder;
}

/** A private folder of the user's cache. It may be read-only. */
export function codeCache(name: string, ours: RegExp): string {
  const { METALBOOK_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  try {
    // In a container, the user may have no home.
    const root = METALBOOK_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "metalbook");
    return makePrivate(join(root, name), ours, fs.statSync);
  } catch (error) {
    throw new Error(
      `Metalbook's cache cannot be used: ${(error as Error).message}. Set METALBOOK_CACHE_DIR to a folder of your own.`,
      { cause: error },
    );
  }
}

/** A private folder of TMPDIR. Anyone may have put a link under that name, so none is followed. */
export const temporaryCodeCache = (name: string, ours: RegExp): string =>
  makePrivate(join(tmpdir(), `metalbook-${name}-${process.getuid!()}`), ours, fs.lstatSync);
