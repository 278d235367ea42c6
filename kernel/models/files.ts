// Opens a model's folder, or says what else the location is.

import { existsSync } from "node:fs";
import { quote } from "../base/validate.js";
import { Folder, isFile, placeOf } from "../io/folder.js";
import { isOnHub } from "../io/hub.js";
import { isMissingFile, localPath, type Location } from "../io/location.js";

export const [CONFIG, WEIGHTS, SHARD_INDEX] = ["config.json", "model.safetensors", "model.safetensors.index.json"];
const ADAPTER_CONFIG = "adapter_config.json";
const OPERATION = "models.load";

/** What is wrong with a location, as far as that shows without reading a file. */
function mistakeIn(place: string): string | undefined {
  const [, repo] = /^https?:\/\/(?:huggingface\.co|hf\.co)\/([\w.-]+\/[\w.-]+)/.exec(place) ?? [];
  if (repo) return `write "hf:${repo}"`;
  if (/\.ml(package|modelc?)$/.test(place)) return "it is a Core ML model, which coreml.load opens";
  const path = isOnHub(place) ? undefined : localPath(OPERATION, place);
  if (path === undefined ? /\/.+\/.+\.(gguf|onnx|bin|safetensors|json)$/.test(place) : isFile(path)) {
    return `it is one file. Give the folder or repository that holds ${CONFIG} and ${WEIGHTS}`;
  }
  if (path === undefined)
    return place.includes("/") ? undefined : "write hf:owner/repo, such as hf:openai-community/gpt2";
  if (existsSync(path)) return undefined;
  const address = /^\w[\w.-]*\/[\w.-]+$/.test(place) ? place : "owner/repo";
  return `there is no such folder. For a model on the Hub, write "hf:${address}"`;
}

export async function openModelFolder(location: Location): Promise<Folder> {
  const place = placeOf(OPERATION, location);
  const mistake = mistakeIn(place);
  if (mistake) throw new Error(`Cannot load ${place}: ${mistake}.`);
  return Folder.open(place, OPERATION, CONFIG).catch(async (error: Error) => {
    const adapter =
      isMissingFile(error) && (await Folder.open(place, OPERATION, ADAPTER_CONFIG).catch(() => undefined));
    if (!adapter) throw error;
    const base = (await adapter.readJson(ADAPTER_CONFIG))?.base_model_name_or_path;
    throw adapter.fault(
      `it holds only an adapter. Load its base model${base ? `, ${quote(base)},` : ""} and then call nn.loadLora`,
    );
  });
}
