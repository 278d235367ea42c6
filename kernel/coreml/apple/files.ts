// Core ML takes a whole folder, so all of its files are checked as our own runtime checks those that it reads.

import { existsSync } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { ModelFiles } from "../../device/core-ml.js";
import { locateFile } from "../../io/hub.js";
import type { Container } from "../format/container.js";
import { Folder } from "../format/folder.js";
import { outlineOf, type Outline } from "../outline.js";

async function fetchRest(container: Container, { weightPaths }: Outline, isCompiled: boolean): Promise<void> {
  const { folder } = container;
  for (const path of new Set(weightPaths)) await folder.locate(path.replace(/^@model_path\//, ""));
  if (isCompiled) for (const name of ["metadata.json", "analytics/coremldata.bin"]) await folder.find(name);
  if ("stages" in container)
    for (const stage of container.stages) await fetchRest(stage, outlineOf(stage, undefined), true);
}

/** Fetches what opening the container has not, and gives the model's path in the Hub's cache. */
export async function download(address: string, container: Container, outline: Outline): Promise<string> {
  if (/\.mlmodel$/i.test(address)) return locateFile("coreml.load", address);
  const isPackage = /\.mlpackage$/i.test(address);
  await fetchRest(container, outline, !isPackage);
  const known = isPackage ? "Manifest.json" : "program" in container ? "model.mil" : "coremldata.bin";
  return dirname(await new Folder(address).locate(known));
}

export async function filesOf(path: string): Promise<ModelFiles> {
  if (!(await stat(path)).isDirectory()) return { kind: "mlmodel", path, files: new Map([["", await realpath(path)]]) };
  const folder = new Folder(path);
  const files = new Map<string, string>();
  const visit = async (inner: string): Promise<void> => {
    for (const entry of await readdir(join(path, inner), { withFileTypes: true })) {
      const name = join(inner, entry.name);
      if (entry.isDirectory()) await visit(name);
      // The Finder rewrites its notes whenever it shows the folder.
      else if (entry.name !== ".DS_Store") files.set(name, await folder.locate(name));
    }
  };
  await visit("");
  return { kind: existsSync(join(path, "Manifest.json")) ? "mlpackage" : "mlmodelc", path, files };
}
