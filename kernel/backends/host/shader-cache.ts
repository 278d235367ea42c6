// Compiled shaders on disk. Entries appear by rename and never change, so any number of processes can share the folder.
import { createHash, randomInt, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { codeCache } from "../../installation/code-cache.js";
import { shaderHeaders } from "./native-paths.js";

const maxEntries = 10_000;
const pruneChance = 1 / 100;
const digestBytes = 32;

const digest = (bytes: Uint8Array | string): Buffer => createHash("sha256").update(bytes).digest();

export const cacheFolder = (): string => codeCache("shaders", /\.(shader|part)$/);

let headersDigest: string | undefined;

function hashHeaders(): string {
  const files = fs
    .readdirSync(shaderHeaders, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".h"));
  return digest(
    files
      .sort()
      .map((name) => fs.readFileSync(join(shaderHeaders, name), "utf8"))
      .join("\0"),
  ).toString("hex");
}

// An entry ends in the digest of the rest, which loaders ignore. A file that a crash cut short would take down the host.
function isIntact(path: string): boolean {
  if (!fs.existsSync(path)) return false;
  const bytes = fs.readFileSync(path);
  return digest(bytes.subarray(0, -digestBytes)).equals(bytes.subarray(-digestBytes));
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

/** The path of the entry for `key`. If there is none, `build` writes it to the path that it is given. */
export function cached(key: readonly string[], build: (path: string) => void): string {
  const folder = cacheFolder();
  const path = join(folder, `${digest([(headersDigest ??= hashHeaders()), ...key].join("\0")).toString("hex")}.shader`);
  if (isIntact(path)) {
    fs.utimesSync(path, new Date(), new Date());
    return path;
  }
  const partial = join(folder, `${randomUUID()}.part`);
  try {
    build(partial);
    fs.appendFileSync(partial, digest(fs.readFileSync(partial)));
    fs.renameSync(partial, path);
  } finally {
    fs.rmSync(partial, { force: true });
  }
  // Math.random is the cells', and follows their seed.
  if (randomInt(1 / pruneChance) === 0) prune(folder);
  return path;
}
