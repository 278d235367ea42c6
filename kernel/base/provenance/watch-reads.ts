// Adds to the provenance the files that cells read, themselves or through a package.

import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { distUrl } from "../installation/package-root.js";
import { listenToImports, noteFile, temporaryPrefixes } from "./files.js";
import { callers, isInPackage, isNodes, isOurs, pathIn, spy } from "./spy.js";

const OUR_FOLDERS = [".", "../native/"].map((folder) => fileURLToPath(new URL(folder, distUrl)));
/** The parts of the kernel that read the user's files and do not note them. The rest read their own. */
const OUR_READERS = ["msl/", "device/image-file.js", "jupyter/cells/module-hooks.js"];
const NOT_DATA = /^\/(?:proc|sys|dev(?!\/shm))\//;
/** System folders, which packages read to learn about the machine. Those reads are not inputs. */
const SYSTEM = /^\/(?:etc|lib\w*|bin|usr\/(?:bin|lib\w*)|System)\//;
/** A cell may open a huge file to read a little of it. */
const MOST_HASHED = 1 << 30;

/** What a package reads or loads of its own is not data. What the user's code reads of a package, such as a data set, is. */
function isPackagesData(path: string): boolean {
  const isJson = path.endsWith(".json") && !path.endsWith("/package.json");
  const scripts = callers(isJson ? 16 : 2);
  // `require` reads JSON on behalf of whoever called it.
  const isRequired = isJson && scripts[0]?.startsWith("node:internal/modules/");
  const caller = isRequired ? scripts.find((script) => !isNodes(script) && !isOurs(script)) : scripts[0];
  return caller !== undefined && !isNodes(caller) && !isOurs(caller) && !isInPackage(caller);
}

function isUsersRead(path: string): boolean {
  if (NOT_DATA.test(path) || OUR_FOLDERS.some((folder) => path.startsWith(folder))) return false;
  if (isInPackage(path)) return isPackagesData(path);
  const [caller = ""] = callers(2);
  if (isOurs(caller)) return OUR_READERS.some((reader) => isOurs(caller, reader));
  // Apart from the module loader's, Node's own reads are part of a call that has been noted already.
  if (isNodes(caller)) return caller.startsWith("node:internal/modules/");
  return !isInPackage(caller) || !SYSTEM.test(path);
}

function noteRead([file]: unknown[]): void {
  const path = pathIn(file);
  try {
    if (path !== undefined && isUsersRead(resolve(path))) noteFile(path, {}, MOST_HASHED);
  } catch {
    // The read itself will fail, and say why.
  }
}

function noteOpen(values: unknown[]): void {
  const [, flags = "r"] = values;
  const { O_WRONLY, O_TRUNC } = fs.constants;
  const isRead =
    typeof flags === "number" ? !(flags & (O_WRONLY | O_TRUNC)) : typeof flags !== "string" || flags[0] === "r";
  if (isRead) noteRead(values);
}

/** Resolved with its random part, since a prefix may end in a slash. */
function noteTemporary([prefix]: unknown[]): void {
  const path = pathIn(prefix);
  if (path !== undefined) temporaryPrefixes.add(resolve(`${path}XXXXXX`).slice(0, -6));
}

/** Spies on a function of `fs` in each of its three forms. */
export function spyOnFs(name: string, before: (values: unknown[]) => void): void {
  spy(fs, name, before);
  spy(fs, `${name}Sync`, before);
  spy(fs.promises, name, before);
}

export function watchReads(): void {
  for (const name of ["readFile", "createReadStream", "openAsBlob", "copyFile"]) spyOnFs(name, noteRead);
  spyOnFs("open", noteOpen);
  spyOnFs("mkdtemp", noteTemporary);
  syncBuiltinESMExports();
  listenToImports();
}
