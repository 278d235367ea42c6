// Opens the three kinds of model file.

import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { locateFile } from "../../io/hub.js";
import { checkFile, Folder } from "./folder.js";
import { Message } from "./message.js";
import { parseProgram } from "./program-text.js";
import type { Program } from "./program.js";

export type Container = {
  /** Where weight files are looked for. */
  readonly folder: Folder;
} & ({ readonly model: Message } | { readonly program: Program; readonly description: Message | undefined });

interface Manifest {
  readonly rootModelIdentifier?: string;
  readonly itemInfoEntries?: Record<string, { readonly path?: unknown } | null>;
}

/** Where coremldata.bin states the length of the description that follows. */
const DESCRIPTION_LENGTH_AT = 0x4b;

async function openPackage(root: Folder): Promise<Container> {
  const manifest = await root.json<Manifest | null>("Manifest.json");
  const path = manifest?.itemInfoEntries?.[String(manifest.rootModelIdentifier)]?.path;
  if (typeof path !== "string") throw new Error("its Manifest.json names no model");
  const data = root.within("Data");
  const model = Message.decode("Model", await readFile(await data.locate(path)));
  return { model, folder: data.within(posix.dirname(path)) };
}

function compiledDescription(bytes: Buffer): Message {
  const start = DESCRIPTION_LENGTH_AT + 8;
  const end = bytes.length < start ? Infinity : start + Number(bytes.readBigUInt64LE(DESCRIPTION_LENGTH_AT));
  if (end > bytes.length) throw new Error("coremldata.bin is truncated or damaged");
  return Message.decode("ModelDescription", bytes.subarray(start, end));
}

async function openCompiled(folder: Folder): Promise<Container> {
  if (!(await folder.find("model.mil")) && (await folder.find("coremldata.bin"))) {
    throw new Error(
      "it has no model.mil, so it is not an ML program, and only macOS can read other compiled models. " +
        "Load the .mlmodel or .mlpackage that it was compiled from",
    );
  }
  const program = parseProgram(await folder.text("model.mil"));
  const data = await folder.find("coremldata.bin");
  return { folder, program, description: data ? compiledDescription(await readFile(data)) : undefined };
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
