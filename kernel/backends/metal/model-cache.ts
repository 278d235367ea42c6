// Compiled models on disk. Core ML also keeps its work for the Neural Engine by a model's path, which so must not change.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, join } from "node:path";
import type { ModelFiles } from "../../device/core-ml.js";
import { cacheFolder } from "../host/shader-cache.js";

const keptUnusedMs = 30 * 24 * 60 * 60 * 1000;

const digest = (parts: readonly unknown[]): string =>
  createHash("sha256").update(parts.join("\0")).digest("hex").slice(0, 32);

/** Any write changes a file's ctime, which saves reading gigabytes for a hash. */
async function stampOf([name, path]: [string, string]): Promise<string> {
  const { size, ino, ctimeNs } = await fs.stat(path, { bigint: true });
  return [name, size, ino, ctimeNs].join();
}

/** Core ML does not follow links, and the Hub's cache is made of them. */
async function copyWithoutLinks({ files }: ModelFiles, to: string): Promise<string> {
  for (const [name, path] of files) {
    await fs.mkdir(dirname(join(to, name)), { recursive: true });
    await fs.copyFile(path, join(to, name), fs.constants.COPYFILE_FICLONE);
  }
  return to;
}

/** Drops the model's earlier forms, and whatever has lain unused. */
async function prune(folder: string, family: string, kept: string): Promise<void> {
  for (const name of await fs.readdir(folder)) {
    const path = join(folder, name);
    const used = (await fs.stat(path).catch(() => undefined))?.mtimeMs ?? Infinity;
    if (path !== kept && (name.startsWith(family) || Date.now() - used > keptUnusedMs))
      await fs.rm(path, { recursive: true, force: true });
  }
}

/** The path of a .mlmodelc for these files. */
export async function compiledModel(
  model: ModelFiles,
  systemVersion: string,
  compile: (from: string, to: string) => Promise<void>,
): Promise<string> {
  const root = await fs.realpath(model.path);
  // Core ML tells a model's kind by its extension.
  const isReady =
    root.endsWith(`.${model.kind}`) && [...model.files].every(([name, path]) => path === join(root, name));
  if (model.kind === "mlmodelc" && isReady) return root;

  const folder = join(dirname(cacheFolder()), "coreml");
  const family = digest([model.path]);
  const stamps = await Promise.all([...model.files].map(stampOf));
  const entry = join(folder, `${family}-${digest([systemVersion, ...stamps.sort()])}.mlmodelc`);
  if (existsSync(entry)) {
    await fs.utimes(entry, new Date(), new Date());
    return entry;
  }
  await fs.mkdir(folder, { recursive: true, mode: 0o700 });
  const work = await fs.mkdtemp(join(folder, "work-"));
  try {
    const source = isReady ? root : await copyWithoutLinks(model, join(work, `model.${model.kind}`));
    const compiled = model.kind === "mlmodelc" ? source : join(work, "compiled.mlmodelc");
    if (compiled !== source) await compile(source, compiled);
    // Another kernel may have finished first.
    await fs.rename(compiled, entry).catch((error: Error) => existsSync(entry) || Promise.reject(error));
  } finally {
    await fs.rm(work, { recursive: true, force: true });
  }
  await prune(folder, family, entry);
  return entry;
}
