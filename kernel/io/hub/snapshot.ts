// A file in one of the cache's snapshots: a link to a blob that is named by its etag.

import { accessSync, constants, lstatSync, lutimesSync, mkdirSync, readlinkSync, rmSync } from "node:fs";
import { statSync, symlinkSync } from "node:fs";
import { basename, dirname, relative } from "node:path";
import { agreesWith } from "./checksum.js";
import type { Version } from "./version.js";

/** A larger file is checked once, and again only if it has been written to. */
const MOST_CHECKED_EACH_TIME = 1 << 20;

/** Undefined where Python could make no link, and put the file itself in the snapshot. */
export function linkedEtag(path: string): string | undefined {
  return lstatSync(path).isSymbolicLink() ? basename(readlinkSync(path)) : undefined;
}

/** A link is dated a second before its blob to record that the blob has been checked as it now is. */
const checkedTimeMs = (path: string): number => statSync(path).mtimeMs - 1000;

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

function markChecked(path: string): void {
  const seconds = checkedTimeMs(path) / 1000;
  try {
    lutimesSync(path, seconds, seconds);
  } catch {
    // The link may be another user's. The blob is then checked again next time.
  }
}

/** Whether the file is there, and as the Hub sent it. `version` is what the Hub says of it now. */
export async function isIntact(path: string, version: Version | undefined, signal: AbortSignal): Promise<boolean> {
  const status = statSync(path, { throwIfNoEntry: false });
  if (!status?.isFile() || status.size !== (version?.size ?? status.size)) return false;
  const etag = linkedEtag(path);
  if (status.size <= MOST_CHECKED_EACH_TIME) return agreesWith(etag ?? version?.etag ?? "", path, signal);
  const isChecked = Math.abs(lstatSync(path).mtimeMs - checkedTimeMs(path)) < 0.01;
  // With nowhere to record the check, every load would read the whole file.
  if (isChecked || !etag || !isWritable(dirname(path))) return true;
  if (!(await agreesWith(etag, path, signal))) return false;
  markChecked(path);
  return true;
}

/** Links `path` to a blob that has just been checked. */
export function linkTo(blob: string, path: string): void {
  const target = relative(dirname(path), blob);
  mkdirSync(dirname(path), { recursive: true });
  // A right link stays, since another process may be about to open it.
  if (lstatSync(path, { throwIfNoEntry: false }) && linkedEtag(path) !== basename(blob)) rmSync(path, { force: true });
  try {
    symlinkSync(target, path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  markChecked(path);
}
