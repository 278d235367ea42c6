// Writes a .mlpackage beside its path and then renames it, so that a reader never sees part of one.

import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { sweptPath } from "../../base/atomic-file.js";
import { uninterrupted } from "../../base/interrupts.js";
import { WEIGHT_FILE, WeightFileWriter } from "../format/weight-files.js";
import { encodeModel } from "./encode.js";
import type { Main } from "./generalize.js";
import type { Plan } from "./plan.js";

const AUTHOR = "com.apple.CoreML";
/** Fixed, so that the bytes are the same each time. */
const [MODEL_ID, WEIGHTS_ID] = [1, 2].map((last) => `00000000-0000-4000-8000-00000000000${last}`);

const itemOf = (name: string, description: string): object => ({
  author: AUTHOR,
  description,
  name,
  path: `${AUTHOR}/${name}`,
});

/** In coremltools' own layout, since it writes this file again whenever it opens the package. */
const MANIFEST = JSON.stringify(
  {
    fileFormatVersion: "1.0.0",
    itemInfoEntries: {
      [MODEL_ID]: itemOf("model.mlmodel", "CoreML Model Specification"),
      [WEIGHTS_ID]: itemOf(dirname(WEIGHT_FILE), "CoreML Model Weights"),
    },
    rootModelIdentifier: MODEL_ID,
  },
  undefined,
  4,
);

/** Refuses a path that is no package's. */
export function checkDestination(path: string): void {
  if (!path.endsWith(".mlpackage")) throw new Error(`The output's name must end in .mlpackage, and is ${path}.`);
  if (existsSync(path) && !existsSync(join(path, "Manifest.json")))
    throw new Error(`${path} is not a Core ML package, so it is left as it is.`);
}

export async function writePackage(path: string, plan: Plan, main: Main, signal: AbortSignal): Promise<void> {
  mkdirSync(dirname(path), { recursive: true });
  const scratch = uninterrupted(() => sweptPath(dirname(path)));
  const [made, replaced] = [join(scratch, "new"), join(scratch, "old")];
  const discard = (): void => rmSync(scratch, { recursive: true, force: true });
  signal.addEventListener("abort", discard);
  try {
    const data = join(made, "Data", AUTHOR);
    mkdirSync(dirname(join(data, WEIGHT_FILE)), { recursive: true });
    await using weights = await WeightFileWriter.create(join(data, WEIGHT_FILE), signal);
    const model = await encodeModel(plan, main, weights);
    await weights.finish();
    signal.throwIfAborted();
    const files = [
      [join("Data", AUTHOR, "model.mlmodel"), model],
      ["Manifest.json", `${MANIFEST}\n`],
      ...(plan.files ?? []),
    ] as const;
    for (const [name, content] of files) writeFileSync(join(made, name), content, { flush: true });
    checkDestination(path);
    uninterrupted(() => {
      if (existsSync(path)) renameSync(path, replaced);
      try {
        renameSync(made, path);
      } catch (error) {
        if (existsSync(replaced)) renameSync(replaced, path);
        throw error;
      }
    });
  } finally {
    discard();
  }
}
