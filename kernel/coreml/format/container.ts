// Opens the three kinds of model file.

import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { locateFile } from "../../io/hub.js";
import { Archive } from "./archive.js";
import { refuseBuiltIn } from "./built-in.js";
import { checkFile, Folder } from "./folder.js";
import { Message } from "./message.js";
import { parseProgram } from "./program-text.js";
import type { Program } from "./program.js";

export type Container = {
  /** Where weight files are looked for. */
  readonly folder: Folder;
} & (
  | { readonly model: Message }
  | { readonly program: Program; readonly description: Message | undefined }
  | { readonly kind: string; readonly description: Message; readonly stages: readonly Container[] }
);

interface Manifest {
  readonly rootModelIdentifier?: string;
  readonly itemInfoEntries?: Record<string, { readonly path?: unknown } | null>;
}

async function openPackage(root: Folder): Promise<Container> {
  const manifest = await root.json<Manifest | null>("Manifest.json");
  const path = manifest?.itemInfoEntries?.[String(manifest.rootModelIdentifier)]?.path;
  if (typeof path !== "string") throw new Error("its Manifest.json names no model");
  const data = root.within("Data");
  const model = Message.decode("Model", await readFile(await data.locate(path)));
  return { model, folder: data.within(posix.dirname(path)) };
}

/** A compiled pipeline keeps each stage in a folder, as a compiled model of its own. */
async function openStages(folder: Folder, count: number | undefined): Promise<Container[]> {
  const stages: Container[] = [];
  while (stages.length < (count ?? Infinity)) {
    const name = `model${stages.length}`;
    if (await folder.within(name).find("coremldata.bin")) stages.push(await openCompiled(folder.within(name), name));
    else if (count === undefined && stages.length > 0) break;
    else throw new Error(`its stage ${name} has no coremldata.bin`);
  }
  return stages;
}

async function openCompiled(folder: Folder, stage?: string): Promise<Container> {
  const data = await folder.find("coremldata.bin");
  const archive = data ? new Archive(await readFile(data)) : undefined;
  const kind = archive?.kind;
  refuseBuiltIn(kind);
  const model = archive?.model;
  if (model) return { folder, model };
  if (archive && kind?.startsWith("pipeline"))
    return { folder, kind, description: archive.description, stages: await openStages(folder, archive.stageCount) };
  if (!archive || kind === "mlProgram" || (await folder.find("model.mil")))
    return { folder, program: parseProgram(await folder.text("model.mil")), description: archive?.description };
  throw new Error(
    `${stage ? `its stage ${stage}` : "it"} has no model.mil, so it is not an ML program${kind ? ` but a ${kind}` : ""}, ` +
      "and only macOS can read other compiled models. Load the .mlmodel or .mlpackage that it was compiled from",
  );
}

async function openFile(location: string, folder: Folder): Promise<Container> {
  const path = await locateFile("coreml.load", location);
  await checkFile(path, "it");
  return { folder, model: Message.decode("Model", await readFile(path)) };
}

async function openOnHub(address: string): Promise<Container> {
  if (/\.mlpackage$/i.test(address)) return openPackage(new Folder(address));
  if (/\.mlmodelc$/i.test(address)) return openCompiled(new Folder(address));
  if (!/\.mlmodel$/i.test(address)) {
    throw new Error("name the model within its repository, as in hf:owner/repo/Model.mlpackage");
  }
  return openFile(address, new Folder(posix.dirname(address)));
}

/** `path` is an absolute path or an `hf:` address. */
export async function openContainer(path: string): Promise<Container> {
  if (path.startsWith("hf:")) return openOnHub(path);
  if (!existsSync(path)) throw new Error("there is no such file or folder");
  if (!(await stat(path)).isDirectory()) return openFile(path, new Folder(dirname(path)));
  const holds = (name: string): boolean => existsSync(join(path, name));
  if (holds("Manifest.json")) return openPackage(new Folder(path));
  if (holds("model.mil") || holds("coremldata.bin")) return openCompiled(new Folder(path));
  throw new Error("the folder has no Manifest.json, as a .mlpackage does, and no model.mil, as a .mlmodelc does");
}
