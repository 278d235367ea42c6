// From texts to rows of ids: pairs, truncation, special tokens and padding, in that order.

import type { Tokenizer as Engine } from "@huggingface/tokenizers";
import { checkChoice, checkFlag, checkInteger, quote } from "../base/validate.js";
import { camelCase } from "./spellings.js";

type Side = "left" | "right";

export interface EncodeOptions {
  /** Whether to put the special tokens that the model expects around the text. True by default. */
  readonly addSpecialTokens?: boolean;
  /** The same as `addSpecialTokens`, as transformers spells it. True by default. */
  readonly add_special_tokens?: boolean;
  /** A second text for each, such as the passage that goes with a question. */
  readonly textPair?: string | readonly string[];
  /** The most ids in a row, special tokens included. Longer texts are cut. By default none is. */
  readonly maxLength?: number;
  /**
   * Cuts texts to `maxLength`, or else to the tokenizer's own. Of a pair, the longer is cut first unless one is named.
   * By default, on if `maxLength` or `truncationSide` is given.
   */
  readonly truncation?: boolean | "longestFirst" | "onlyFirst" | "onlySecond";
  /** The end that is cut. By default the tokenizer's own, which is usually "right". */
  readonly truncationSide?: Side;
  /**
   * Pads each row to the longest, or to `maxLength`. By default, on for `batch`, or if `paddingSide` or
   * `padToMultipleOf` is given.
   */
  readonly padding?: boolean | "longest" | "maxLength";
  /** By default the tokenizer's own, which is usually "right". */
  readonly paddingSide?: Side;
  /** Rounds the padded length up to a multiple of this; 1 by default. */
  readonly padToMultipleOf?: number;
}

export const ENCODE_OPTIONS =
  "addSpecialTokens textPair maxLength truncation truncationSide padding paddingSide padToMultipleOf".split(" ");

/** What a tokenizer's files say. */
export interface EncodeDefaults {
  readonly maxLength: number;
  readonly padId: number;
  readonly paddingSide: Side;
  readonly truncationSide: Side;
}

export interface Row {
  readonly ids: number[];
  /** 1 for a token, and 0 for padding. */
  readonly mask: number[];
  /** Which text of a pair each token belongs to. */
  readonly tokenTypes: number[];
}

const SIDES = ["left", "right"] as const;
const MAX_PADDED_LENGTH = 2 ** 24;
const repeat = (value: number, count: number): number[] => Array<number>(count).fill(value);

/** Reads an option that is true, false, or one of some names. True stands for the first. */
function strategyOf<const Name extends string>(
  operation: string,
  option: string,
  value: unknown,
  names: readonly Name[],
): Name | false {
  if (typeof value === "boolean") return value && names[0];
  return checkChoice(operation, option, typeof value === "string" ? camelCase(value) : value, names);
}

function withSpecialTokens(engine: Engine, first: string[], second: string[] | null, adds: boolean): Row {
  const processed = engine.post_processor?.(first, second, adds) ?? { tokens: first, tokens_pair: second };
  const rest = processed.tokens_pair ?? [];
  const ids = [...processed.tokens, ...rest].map(
    (token) => engine.token_to_id(token) ?? engine["added_tokens_map"].get(token)?.id ?? engine.model!.unk_token_id,
  );
  // RoBERTa has one type, though the engine gives its pairs two.
  const hasOneType = engine.post_processor?.config.type === "RobertaProcessing";
  const types = processed.token_type_ids ?? [...repeat(0, processed.tokens.length), ...repeat(1, rest.length)];
  return { ids, mask: repeat(1, ids.length), tokenTypes: hasOneType ? repeat(0, ids.length) : types };
}

/** How many tokens of each of two texts fit in `room`. A count is negative if the other text alone is too long. */
function share(first: number, second: number, room: number, strategy: string): [number, number] {
  if (strategy === "onlyFirst") return [room - second, second];
  if (strategy === "onlySecond") return [first, room - first];
  const shorter = Math.min(first, second, Math.floor(room / 2));
  return first > second ? [room - shorter, shorter] : [shorter, room - shorter];
}

/** @internal The engine's declarations fail under NodeNext, so none of ours may name them. */
export function encodeRows(
  operation: string,
  engine: Engine,
  texts: readonly unknown[],
  options: EncodeOptions,
  defaults: EncodeDefaults,
): Row[] {
  const adds = checkFlag(operation, "addSpecialTokens", options.addSpecialTokens, true);
  const { maxLength = defaults.maxLength, padToMultipleOf = 1, textPair } = options;
  if (options.maxLength !== undefined) checkInteger(operation, "maxLength", maxLength, 1);
  checkInteger(operation, "padToMultipleOf", padToMultipleOf, 1, MAX_PADDED_LENGTH);
  const { truncation: cuts = "maxLength" in options || "truncationSide" in options } = options;
  const { padding: pads = "paddingSide" in options || "padToMultipleOf" in options } = options;
  const truncation = strategyOf(operation, "truncation", cuts, ["longestFirst", "onlyFirst", "onlySecond"]);
  const padding = strategyOf(operation, "padding", pads, ["longest", "maxLength"]);
  const [cutSide, padSide] = (["truncationSide", "paddingSide"] as const).map((name) =>
    checkChoice(operation, name, options[name] ?? defaults[name], SIDES),
  );
  const pairs = textPair === undefined ? undefined : [textPair].flat();
  if (pairs && pairs.length !== texts.length)
    throw new RangeError(`${operation}: textPair needs a text for each of ${texts.length}, but has ${pairs.length}.`);

  const tokensOf = (text: unknown): string[] => {
    if (typeof text === "string") return engine.tokenize(text);
    throw new TypeError(`${operation}: expected a string, or an array of strings, but found ${quote(text)}.`);
  };
  const cut = (tokens: string[], count: number): string[] =>
    cutSide === "right" ? tokens.slice(0, count) : tokens.slice(Math.max(tokens.length - count, 0));
  const specialCount = withSpecialTokens(engine, [], pairs ? [] : null, adds).ids.length;
  const isLimited = truncation || "maxLength" in options || padding === "maxLength";

  const rows = Array.from(texts, (text, index) => {
    const [first, second] = [tokensOf(text), pairs ? tokensOf(pairs[index]) : []];
    const length = first.length + second.length + specialCount;
    let counts = [first.length, second.length];
    if (isLimited && length > maxLength) {
      if (truncation) counts = share(first.length, second.length, maxLength - specialCount, truncation);
      if (!truncation || counts.some((count) => count < 0)) {
        const reason = truncation ? "and the tokens that may be cut are too few" : "and truncation is off";
        throw new RangeError(`${operation}: text ${index} has ${length} tokens, maxLength is ${maxLength}, ${reason}.`);
      }
    }
    return withSpecialTokens(engine, cut(first, counts[0]), pairs ? cut(second, counts[1]) : null, adds);
  });
  if (!padding) return rows;

  const longest = padding === "maxLength" ? maxLength : rows.reduce((most, { ids }) => Math.max(most, ids.length), 0);
  if (longest > MAX_PADDED_LENGTH)
    throw new RangeError(`${operation}: give a maxLength to pad to, of at most ${MAX_PADDED_LENGTH}.`);
  const width = Math.ceil(longest / padToMultipleOf) * padToMultipleOf;
  const pad = (row: number[], value: number): number[] =>
    padSide === "right" ? row.concat(repeat(value, width - row.length)) : repeat(value, width - row.length).concat(row);
  return rows.map(({ ids, mask, tokenTypes }) => ({
    ids: pad(ids, defaults.padId),
    mask: pad(mask, 0),
    tokenTypes: pad(tokenTypes, 0),
  }));
}
