import { readFile } from "node:fs/promises";
import type { Tokenizer as Engine } from "@huggingface/tokenizers";
import { strict } from "../base/strict.js";
import { checkFlag, checkOptions, isKeyed, quote } from "../base/validate.js";
import { locateFile } from "../io/hub.js";
import { localPath, type Location } from "../io/location.js";
import type { Tensor } from "../tensor/tensor.js";
import { mapRows, type TokenIds } from "./token-ids.js";

/** The least that generation needs of a tokenizer. */
export interface Tokenizer {
  encode(text: string): number[];
  decode(tokenIds: ArrayLike<number>): string;
}

/** Ours, or one straight from @huggingface/tokenizers. */
export interface TokenizerLike {
  readonly vocabSize?: number;
  encode(text: string): readonly number[] | { readonly ids: readonly number[] };
  decode(tokenIds: number[], options?: { clean_up_tokenization_spaces: boolean }): string;
}

export interface EncodeOptions {
  /** Whether to put the special tokens that the model expects around the text. True by default. */
  readonly addSpecialTokens?: boolean;
  readonly add_special_tokens?: boolean;
}

export interface DecodeOptions {
  /** Leaves out tokens such as [CLS] and <|endoftext|>. False by default. */
  readonly skipSpecialTokens?: boolean;
  readonly skip_special_tokens?: boolean;
  /** Takes out the spaces before English punctuation and contractions. False by default. */
  readonly cleanUpTokenizationSpaces?: boolean;
  readonly clean_up_tokenization_spaces?: boolean;
}

export interface LoadedTokenizer {
  /** One more than the greatest id. */
  readonly vocabSize: number;
  /** The ids of a text, with whatever special tokens the model expects around it. */
  encode(text: string, options?: EncodeOptions): number[];
  /** A row of ids for each text. They are not padded. */
  encode(texts: readonly string[], options?: EncodeOptions): number[][];
  /** The text of an id, or of a row of ids. */
  decode(tokenIds: TokenIds | readonly Tensor[], options?: DecodeOptions): string;
  /** A text for each row. */
  decode(rows: readonly Exclude<TokenIds, number | bigint>[], options?: DecodeOptions): string[];
  /** The text of a tensor of ids. One with two axes gives a text for each row: `decode<string[]>(rows)`. */
  decode<Text extends string | string[] = string>(tokenIds: Tensor, options?: DecodeOptions): Text;
}

const camelCase = (name: string): string => name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());

/** Python's spellings work too, since they are what every model's card shows. */
function flagsOf<Flags extends Record<string, boolean>>(operation: string, options: unknown, usual: Flags): Flags {
  if (!isKeyed(options)) checkOptions(operation, options, Object.keys(usual));
  const given: Record<string, boolean> = {};
  for (const [key, value] of Object.entries(options as object)) {
    const name = camelCase(key);
    if (!Object.hasOwn(usual, name)) checkOptions(operation, { [key]: value }, Object.keys(usual));
    if (value === undefined) continue;
    if (name in given) throw new TypeError(`${operation}: ${name} is given in two spellings.`);
    given[name] = checkFlag(operation, key, value);
  }
  return { ...usual, ...given };
}

function tokenizerOver(engine: Engine): LoadedTokenizer {
  const vocabSize = engine.model!.vocab.length;

  function encode(text: unknown, options: EncodeOptions = {}): number[] | number[][] {
    if (typeof options === "string")
      throw new TypeError("tokenizer.encode: several texts go in an array, as in encode([first, second]).");
    const { addSpecialTokens } = flagsOf("tokenizer.encode", options, { addSpecialTokens: true });
    const idsOf = (each: unknown): number[] => {
      if (typeof each === "string") return engine.encode(each, { add_special_tokens: addSpecialTokens }).ids;
      throw new TypeError(`tokenizer.encode: expected a string, or an array of strings, but found ${quote(each)}.`);
    };
    return Array.isArray(text) ? Array.from(text, idsOf) : idsOf(text);
  }

  function decode(tokenIds: unknown, options: DecodeOptions = {}): string | string[] {
    const flags = flagsOf("tokenizer.decode", options, { skipSpecialTokens: false, cleanUpTokenizationSpaces: false });
    const settings = {
      skip_special_tokens: flags.skipSpecialTokens,
      clean_up_tokenization_spaces: flags.cleanUpTokenizationSpaces,
    };
    return mapRows(tokenIds, vocabSize, (ids) => (ids.length === 0 ? "" : engine.decode(ids, settings)));
  }

  return Object.freeze(strict("tokenizer", { vocabSize, encode, decode })) as LoadedTokenizer;
}

/** Loads a model's tokenizer.json, given the file, its folder, or `hf:owner/repo`. */
export async function loadTokenizer(location: Location): Promise<LoadedTokenizer> {
  const place = typeof location === "string" ? location : localPath("loadTokenizer", location);
  const file = /\.json$/i.test(place) ? place : `${place.replace(/\/$/, "")}/tokenizer.json`;
  const text = new TextDecoder().decode(await readFile(await locateFile("loadTokenizer", file)));
  const { Tokenizer } = await import("@huggingface/tokenizers");
  try {
    return tokenizerOver(new Tokenizer(JSON.parse(text), {}));
  } catch (cause) {
    throw new Error(`Cannot load ${file} as a tokenizer: ${(cause as Error).message}`, { cause });
  }
}
