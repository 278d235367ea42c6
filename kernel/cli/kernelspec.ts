import { spawnSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { replaceFile } from "../base/atomic-file.js";
import { makeFolder } from "../base/installation/make-folder.js";
import { findOrBuildNative } from "../base/installation/native-folder.js";
import { packageRoot } from "./paths.js";

/**
 * The start of the command: native/listen, unless the folder's disk runs no programs. It is a copy, since an upgrade
 * removes the original until the kernel has built it again.
 */
function installListener(nativeBuild: string, folder: string): string[] {
  const copy = join(folder, "metalbook-listen");
  replaceFile(copy, (partial) => copyFileSync(join(nativeBuild, "metalbook-listen"), partial));
  return spawnSync(copy).status === 0 ? [copy] : [];
}

/** Writes the kernelspec under a Jupyter data folder, and returns the kernelspec's own folder. */
export function writeKernelspec(dataFolder: string): string {
  // Now, while there is a terminal to say what is missing: Jupyter would only report a dead kernel.
  const nativeBuild = findOrBuildNative();
  const templates = join(packageRoot, "kernelspec");
  const folder = join(dataFolder, "kernels", "metalbook");
  makeFolder(folder);
  for (const logo of readdirSync(templates).filter((name) => name.startsWith("logo-"))) {
    writeFileSync(join(folder, logo), readFileSync(join(templates, logo)));
  }
  const spec = JSON.parse(readFileSync(join(templates, "kernel.json"), "utf8")) as { argv: string[] };
  const [, script, ...rest] = spec.argv;
  // Absolute, because Jupyter may be started with another PATH, or none.
  spec.argv = [...installListener(nativeBuild, folder), process.execPath, join(packageRoot, script), ...rest];
  writeFileSync(join(folder, "kernel.json"), `${JSON.stringify(spec, null, 2)}\n`);
  return folder;
}
