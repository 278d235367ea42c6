// Hands a model to Apple's Core ML.

import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import type { ComputeUnits } from "../../device/core-ml.js";
import { openContainer, type Container } from "../format/container.js";
import type { Parts } from "../model.js";
import { outlineOf, type Outline } from "../outline.js";
import type { Weights } from "../weights.js";
import { descriptionFrom } from "./description.js";
import { download, filesOf } from "./files.js";
import { ApplePredictor } from "./predictor.js";
import { statesOfStages } from "./states.js";

/** A compiled model that is not an ML program. Only Core ML can read most of those. */
const mayBeOpaque = (path: string): boolean =>
  existsSync(join(path, "coremldata.bin")) && !existsSync(join(path, "model.mil"));

async function read(location: string, wanted: string | undefined): Promise<[Container?, Outline?]> {
  try {
    const container = await openContainer(location);
    return [container, outlineOf(container, wanted)];
  } catch (error) {
    if (mayBeOpaque(location)) return [];
    throw error;
  }
}

export async function loadInApples(
  location: string,
  weights: Weights,
  wanted: string | undefined,
  asked: ComputeUnits | undefined,
): Promise<Parts> {
  // Our reading of the files is preferred, since Core ML's description has no order and no default values.
  const [container, outline] = await read(location, wanted);
  if (!outline && wanted !== undefined && wanted !== "main") throw new Error("only an ML program has functions");
  const files = await filesOf(location.startsWith("hf:") ? await download(location, container!, outline!) : location);
  // Naming a function needs macOS 15.
  const functionName = outline?.functionNames?.length === 1 ? undefined : outline?.functionName;
  const states = outline?.description.states ?? (await statesOfStages(files));
  // Models with state are often reported not to load when they may use the Neural Engine.
  const units = asked ?? (states.length > 0 ? "cpuAndGPU" : "all");
  const model = await weights.device.driver.coreML!.load(files, units, functionName).catch((cause: Error) => {
    if (states.length === 0 || units === "cpuOnly" || units === "cpuAndGPU") throw cause;
    const advice = 'Many models with state fail on the Neural Engine: try computeUnits "cpuAndGPU"';
    throw new Error(`${cause.message.replace(/\.$/, "")}. ${advice}`, { cause });
  });
  const description = outline?.description ?? descriptionFrom(model.describe(), states);
  for (const path of files.files.values()) weights.fileBytes += (await stat(path)).size;
  const predictor = new ApplePredictor(model, description, weights.device);
  return { kind: "compiled", operations: [], ...outline, location, runtime: "apple", description, predictor, weights };
}
