// The files that go with a model, such as its tokenizer.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { loadTokenizer, type Tokenizer } from "../../generate/tokenizer.js";
import type { Model } from "../model.js";

const ownTokenizers = new WeakMap<Model, Tokenizer>();

/** Where a file that goes with the model is: inside the package, or else with the Hub model that the metadata names. */
export function companionOf(model: Model, file: string): string | undefined {
  const origin = model.description.metadata.userDefined["co.huggingface.exporters.name"];
  const inside = join(model.location, file);
  return existsSync(inside) ? inside : /^[\w.-]+\/[\w.-]+$/.test(origin ?? "") ? `hf:${origin}/${file}` : undefined;
}

export async function ownTokenizer(model: Model): Promise<Tokenizer | undefined> {
  const location = companionOf(model, "tokenizer.json");
  if (location && !ownTokenizers.has(model)) ownTokenizers.set(model, await loadTokenizer(location));
  return ownTokenizers.get(model);
}
