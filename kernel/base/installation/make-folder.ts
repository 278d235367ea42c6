import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";

/** With its parents. Node's own recursive mkdir reports a full or read-only disk as "no such file or directory". */
export function makeFolder(folder: string, mode: number = 0o777): void {
  if (existsSync(folder)) return;
  if (dirname(folder) !== folder) makeFolder(dirname(folder), mode);
  try {
    mkdirSync(folder, mode);
  } catch (error) {
    // Another process may have been first.
    if (!existsSync(folder)) throw error;
  }
}
