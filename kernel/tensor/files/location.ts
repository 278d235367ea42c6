import { homedir } from "node:os";
import { fileURLToPath } from "node:url";
import { quote } from "../arguments.js";

export type Location = string | URL;

export function expandHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, homedir);
}

export function localPath(operation: string, location: Location): string {
  if (location instanceof URL) return fileURLToPath(location);
  if (typeof location !== "string") throw new TypeError(`${operation}: expected a path, but got ${quote(location)}.`);
  if (/^(hf:|https?:\/\/)/.test(location)) throw new TypeError(`${operation}: ${location} is not a local path.`);
  return expandHome(location);
}
