import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import type { ModelFiles } from "../../device/core-ml.js";
import { describeFunction, type Feature } from "../format/description.js";
import { parseProgram } from "../format/program-text.js";

/** Of a compiled pipeline, which keeps each stage in a folder. Only a stage that is an ML program can have state. */
export async function statesOfStages({ files }: ModelFiles): Promise<Feature[]> {
  const states = new Map<string, Feature>();
  for (const [name, path] of files) {
    const text = basename(name) === "model.mil" ? await readFile(path, "utf8") : "";
    if (!text.includes("state<")) continue;
    for (const fn of parseProgram(text).values())
      for (const state of describeFunction(fn).states) states.set(state.name, state);
  }
  return [...states.values()];
}
