// The files that go with a model, such as its tokenizer.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { loadTokenizer, type LoadedTokenizer } from "../../generate/tokenizer.js";
import type { Model } from "../model.js";

const ownTokenizers = new WeakMap<Model, LoadedTokenizer>();

function originOf(model: Model): string | undefined {
  const name = model.description.metadata.userDefined["co.huggingface.exporters.name"];
  return /^[\w.-]+\/[\w.-]+$/.test(name ?? "") ? `hf:${name}` : undefined;
}

/** Where a file that goes with the model is: inside the package, or else with the Hub model that the metadata names. */
export function companionOf(model: Model, file: string): string | undefined {
  const [inside, origin] = [join(model.location, file), originOf(model)];
  return existsSync(inside) ? inside : origin && `${origin}/${file}`;
}

export async function ownTokenizer(model: Model, chats: boolean): Promise<LoadedTokenizer | undefined> {
  const hasVocabulary = ["vocab.json", "vocab.txt"].some((file) => existsSync(join(model.location, file)));
  const location = hasVocabulary ? model.location : companionOf(model, "tokenizer.json");
  if (location && !ownTokenizers.has(model)) ownTokenizers.set(model, await loadTokenizer(location));
  const [own, origin] = [ownTokenizers.get(model), originOf(model)];
  // Earlier releases exported only tokenizer.json, which has no chat template.
  if (!chats || own?.chatTemplate || !origin || existsSync(join(model.location, "tokenizer_config.json"))) return own;
  const whole = await loadTokenizer(origin).catch((cause: Error) => {
    throw new Error(
      `generate: the package has no chat template. Export it again, or give a tokenizer. (${cause.message})`,
      { cause },
    );
  });
  ownTokenizers.set(model, whole);
  return whole;
}
