// A generation's tokenizer, its end tokens, and its text as it grows.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { loadTokenizer, type Tokenizer } from "../../generate/tokenizer.js";
import { quote } from "../../base/validate.js";
import type { Model } from "../model.js";

/** Ours, or one straight from @huggingface/tokenizers. */
export interface TokenizerLike {
  readonly vocabSize?: number;
  encode(text: string): readonly number[] | { readonly ids: readonly number[] };
  decode(tokenIds: number[], options?: { clean_up_tokenization_spaces: boolean }): string;
}

const USUAL_ENDS = ["<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "<end_of_turn>", "<eos>", "</s>"];

const ownTokenizers = new WeakMap<Model, Tokenizer>();

/** Where a file that goes with the model is: inside the package, or else with the Hub model that the metadata names. */
export function companionOf(model: Model, file: string): string | undefined {
  const origin = model.description.metadata.userDefined["co.huggingface.exporters.name"];
  const inside = join(model.location, file);
  return existsSync(inside) ? inside : /^[\w.-]+\/[\w.-]+$/.test(origin ?? "") ? `hf:${origin}/${file}` : undefined;
}

async function ownTokenizer(model: Model): Promise<Tokenizer | undefined> {
  const location = companionOf(model, "tokenizer.json");
  if (location && !ownTokenizers.has(model)) ownTokenizers.set(model, await loadTokenizer(location));
  return ownTokenizers.get(model);
}

export async function resolveTokenizer(
  model: Model,
  given: string | TokenizerLike | undefined,
): Promise<Tokenizer | undefined> {
  if (given === undefined || typeof given === "string") {
    const loaded = await (given === undefined ? ownTokenizer(model) : loadTokenizer(given));
    return loaded && resolveTokenizer(model, loaded);
  }
  if (typeof given?.encode !== "function" || typeof given.decode !== "function") {
    throw new TypeError(`generate: tokenizer must be a path, an hf: address or a tokenizer, but is ${quote(given)}.`);
  }
  return {
    encode(text) {
      const encoded = given.encode(text);
      return [...("ids" in encoded ? encoded.ids : encoded)];
    },
    decode(ids) {
      // A model may pad its logits past its tokenizer's ids.
      const known = Array.from(ids).filter((id) => id < (given.vocabSize ?? Infinity));
      return known.length === 0 ? "" : given.decode(known, { clean_up_tokenization_spaces: false });
    },
  };
}

/** Those that the metadata lists, or else the usual ones that the tokenizer knows. */
export function endTokensOf(model: Model, tokenizer: Tokenizer | undefined): number[] {
  const listed = model.description.metadata.userDefined.eos_token_id?.match(/\d+/g);
  if (listed || !tokenizer) return listed?.map(Number) ?? [];
  return USUAL_ENDS.flatMap((text) => tokenizer.encode(text).filter((id) => tokenizer.decode([id]) === text));
}

/** A token's text depends on the one before it, and a character may take several tokens. */
export class TextStream {
  /** What each token added. */
  readonly pieces: string[] = [];
  #context: number[];
  #pending: number[] = [];

  constructor(
    private readonly tokenizer: Tokenizer,
    prompt: readonly number[],
    private readonly onText: (text: string) => void,
  ) {
    this.#context = prompt.slice(-4);
  }

  add(token: number): void {
    this.#pending.push(token);
    this.pieces.push("");
    this.flush(false);
  }

  flush(isLast: boolean = true): void {
    const before = this.tokenizer.decode(this.#context);
    const added = this.tokenizer.decode([...this.#context, ...this.#pending]).slice(before.length);
    if (added === "" || (added.endsWith("\uFFFD") && !isLast)) return;
    this.#context = this.#pending.splice(0);
    this.pieces[this.pieces.length - 1] = added;
    this.onText(added);
  }
}
