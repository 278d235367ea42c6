// From a prompt to tokens, and from tokens to text as they come.

import { quote } from "../base/validate.js";
import type { LanguageModel } from "./model.js";
import { areIds } from "./token-ids.js";
import { loadTokenizer, type Tokenizer, type TokenizerLike } from "./tokenizer.js";

export async function resolveTokenizer(
  model: Pick<LanguageModel, "loadTokenizer">,
  given: string | TokenizerLike | undefined,
): Promise<Tokenizer | undefined> {
  if (given === undefined || typeof given === "string") {
    const loaded = await (given === undefined ? model.loadTokenizer() : loadTokenizer(given));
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

export function encodePrompt(prompt: unknown, tokenizer: Tokenizer | undefined, ends: readonly number[]): number[] {
  if (typeof prompt === "string") {
    if (!tokenizer)
      throw new TypeError(
        'generate: the model names no tokenizer. Give one, as in { tokenizer: "hf:openai-community/gpt2" }.',
      );
    const ids = tokenizer.encode(prompt);
    // An empty prompt becomes an end token, which is what separates texts in training.
    if (ids.length > 0 || ends.length > 0) return ids.length > 0 ? ids : [ends[0]];
  } else if (areIds(prompt) && prompt.length > 0) {
    return [...prompt];
  }
  throw new TypeError(`generate: prompt must be some text or a list of token ids, but is ${quote(prompt)}.`);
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
