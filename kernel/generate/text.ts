// From tokens to text as they come.

import { quote } from "../base/validate.js";
import type { LanguageModel } from "./model.js";
import { findStop, safeLength } from "./stopping.js";
import { BROKEN_CHARACTER } from "./token-strings.js";
import { type Internals, internalsOf, type LoadedTokenizer, loadTokenizer } from "./tokenizer.js";
import type { Tokenizer, TokenizerLike } from "./tokenizer.js";

/** Any tokenizer, in one form. */
export interface Codec extends Tokenizer {
  /** Present if it came from `loadTokenizer`. */
  readonly own: (Internals & { readonly tokenizer: LoadedTokenizer }) | undefined;
}

export async function resolveTokenizer(
  model: Pick<LanguageModel, "loadTokenizer">,
  given: string | TokenizerLike | undefined,
  chats: boolean,
): Promise<Codec | undefined> {
  if (given === undefined || typeof given === "string") {
    const loaded = await (given === undefined ? model.loadTokenizer(chats) : loadTokenizer(given));
    return loaded && resolveTokenizer(model, loaded, chats);
  }
  if (typeof given?.encode !== "function" || typeof given.decode !== "function") {
    throw new TypeError(`generate: tokenizer must be a path, an hf: address or a tokenizer, but is ${quote(given)}.`);
  }
  const internals = internalsOf.get(given);
  return {
    own: internals && { ...internals, tokenizer: given as LoadedTokenizer },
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

/** What some tokens add to the text of those before them. Only the last few of those can matter. */
export function textAfter(codec: Codec, before: readonly number[], ids: readonly number[]): string {
  const context = before.slice(-4);
  return codec.decode([...context, ...ids]).slice(codec.decode(context).length);
}

/** A token's text depends on the one before it, a character may take several tokens, and so may a stop string. */
export class TextStream {
  /** What each token added, which may run into a stop string. */
  readonly pieces: string[] = [];
  /** The stop string that ended it. */
  stopString: string | undefined;
  /** The text that cannot be part of a stop string, in the parts in which it became known. */
  readonly parts: string[] = [];
  #released = "";
  /** Text that may turn out to begin a stop string. */
  #held = "";
  #context: readonly number[];
  #pending: number[] = [];

  constructor(
    readonly codec: Codec,
    /** The tokens that the text follows. */
    prompt: readonly number[],
    private readonly stops: readonly string[],
  ) {
    this.#context = prompt;
  }

  get text(): string {
    return this.#released + this.#held;
  }

  add(token: number): void {
    this.pieces.push("");
    const { own } = this.codec;
    const isPlain = own && this.#pending.length === 0 && this.#context.length > 0 && token < own.tokenizer.vocabSize;
    this.#pending.push(token);
    const known = isPlain ? own.strings.piece(token) : "";
    const added =
      known && !known.includes(BROKEN_CHARACTER) ? known : textAfter(this.codec, this.#context, this.#pending);
    // A stop string may be complete before a character that is not.
    if (added !== "" && (!added.endsWith(BROKEN_CHARACTER) || findStop(this.#held + added, this.stops)))
      this.#append(added);
  }

  /** Gives out what was held back. */
  end(): void {
    if (this.#pending.length > 0) this.#append(textAfter(this.codec, this.#context, this.#pending));
    this.#release(this.#held.length);
  }

  #append(added: string): void {
    [this.#context, this.#pending] = [this.#pending, []];
    this.pieces[this.pieces.length - 1] = added;
    this.#held += added;
    const found = findStop(this.#held, this.stops);
    if (found) [this.stopString, this.#held] = [found.stop, this.#held.slice(0, found.at)];
    else this.#release(safeLength(this.#held, this.stops));
  }

  #release(length: number): void {
    if (length === 0) return;
    const part = this.#held.slice(0, length);
    this.parts.push(part);
    this.#released += part;
    this.#held = this.#held.slice(length);
  }
}
