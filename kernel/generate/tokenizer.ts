import { inspect } from "node:util";
import type { Tokenizer as Engine } from "@huggingface/tokenizers";
import { formatCount } from "../base/numbers.js";
import { strict } from "../base/strict.js";
import { checkFlag, quote } from "../base/validate.js";
import { type Folder, placeOf } from "../io/folder.js";
import type { Location } from "../io/location.js";
import { fromData } from "../tensor/create.js";
import type { DeviceLike, Tensor } from "../tensor/tensor.js";
import { type ChatOptions, ChatTemplates, type Message } from "./chat-template.js";
import { ENCODE_OPTIONS, type EncodeOptions, encodeRows, type Row } from "./encoding.js";
import { type SpecialTokens, specialTokensOf } from "./special-tokens.js";
import { addAliases, respell, snakeCase } from "./spellings.js";
import { checkId, mapRows, type TokenId, type TokenIds } from "./token-ids.js";
import { TokenStrings } from "./token-strings.js";
import { readTokenizer, readTokenizerAt, type SavedTokenizer } from "./tokenizer-files.js";

/** The least that generation needs of a tokenizer. */
export interface Tokenizer {
  encode(text: string): number[];
  decode(tokenIds: ArrayLike<number>): string;
}

/** Ours, or one straight from @huggingface/tokenizers. */
export interface TokenizerLike {
  /** One more than the greatest id. */
  readonly vocabSize?: number;
  /** The ids of a text. */
  encode(text: string):
    | readonly number[]
    | {
        /** The ids. */
        readonly ids: readonly number[];
      };
  /** The text of some ids. */
  decode(
    tokenIds: number[],
    options?: {
      /** Whether to take out the spaces before punctuation. */
      clean_up_tokenization_spaces: boolean;
    },
  ): string;
}

export interface BatchOptions extends EncodeOptions {
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
}

/** Each is int32 [texts, positions]. */
export interface Batch {
  /** The tokens, as int32 [texts, positions]. */
  readonly ids: Tensor;
  /** 1 for a token, and 0 for padding. */
  readonly mask: Tensor;
  /** 0 for the first text of a pair, and 1 for the second. */
  readonly tokenTypes: Tensor;
}

export interface DecodeOptions {
  /** Leaves out tokens such as [CLS] and <|endoftext|>. False by default. */
  readonly skipSpecialTokens?: boolean;
  /** The same as `skipSpecialTokens`, as transformers spells it. False by default. */
  readonly skip_special_tokens?: boolean;
  /** Takes out the spaces before English punctuation and contractions. False by default. */
  readonly cleanUpTokenizationSpaces?: boolean;
  /** The same as `cleanUpTokenizationSpaces`, as transformers spells it. False by default. */
  readonly clean_up_tokenization_spaces?: boolean;
}

/** Turns text into token ids, and back. */
export interface LoadedTokenizer extends SpecialTokens {
  /** The same as `batch`, as in transformers. */
  (texts: string | readonly string[], options?: BatchOptions): Batch;
  /** One more than the greatest id. */
  readonly vocabSize: number;
  /** The most tokens that its model takes, or Infinity if its files do not say. */
  readonly maxLength: number;
  /** Its usual chat template, in Jinja. */
  readonly chatTemplate: string | undefined;
  /** The ids of a text, with whatever special tokens the model expects around it. */
  encode(text: string, options?: EncodeOptions): number[];
  /** A row of ids for each text. They are not padded, unless that is asked for. */
  encode(texts: readonly string[], options?: EncodeOptions): number[][];
  /** The text of an id, or of a row of ids. */
  decode(tokenIds: TokenIds | readonly Tensor[], options?: DecodeOptions): string;
  /** A text for each row. */
  decode(rows: readonly Exclude<TokenIds, number | bigint>[], options?: DecodeOptions): string[];
  /** The text of a tensor of ids. One with two axes gives a text for each row: `decode<string[]>(rows)`. */
  decode<Text extends string | string[] = string>(tokenIds: Tensor, options?: DecodeOptions): Text;
  /** Tensors for a model, with a padded row for each text. */
  batch(texts: string | readonly string[], options?: BatchOptions): Batch;
  /** A readable string for each id that `encode` gives, or for each of these ids. */
  tokens(text: string | TokenIds, options?: EncodeOptions): string[];
  tokens(texts: readonly string[] | readonly (readonly number[])[], options?: EncodeOptions): string[][];
  tokens<Strings extends string[] | string[][] = string[]>(tokenIds: Tensor): Strings;
  /** The id of a token as the vocabulary spells it, such as "Ġworld". */
  tokenToId(token: string): number | undefined;
  /** A token as the vocabulary spells it. */
  idToToken(id: TokenId): string | undefined;
  /** The text of a conversation, as the model was trained to see it. */
  applyChatTemplate(
    messages: readonly Message[],
    options: ChatOptions & {
      /** False gives the text, and not its ids. */
      readonly tokenize: false;
    },
  ): string;
  /** The ids of a conversation, as the model was trained to see it. */
  applyChatTemplate(messages: readonly Message[], options?: ChatOptions): number[];
}

/** What generation uses of a tokenizer that was loaded here. */
export interface Internals {
  readonly strings: TokenStrings;
  readonly chats: ChatTemplates;
}

export const internalsOf = new WeakMap<object, Internals>();

/** transformers' methods that have another name here. */
const HABITS = {
  tokenize: "tokens(text)",
  convert_ids_to_tokens: "tokens(ids), or idToToken(id) for the vocabulary's spelling",
  convert_tokens_to_ids: "tokenToId(token)",
  batch_decode: "decode(rows)",
  batch_encode_plus: "batch(texts)",
  encode_plus: "batch(text)",
};

function tokenizerOver(engine: Engine, saved: SavedTokenizer): LoadedTokenizer {
  const { config, templates, unreached } = saved;
  const vocabSize = engine.model!.vocab.length;
  const added = new Set(Array.from(engine.get_added_tokens_decoder().values(), ({ content }) => content));
  const { cls, sep } = (engine.post_processor?.config ?? {}) as { cls?: string[]; sep?: string[] };
  const roles = Object.entries(
    specialTokensOf({ cls_token: cls?.[0], sep_token: sep?.[0], ...config }, (token) => added.has(token)),
  );
  const specials = Object.fromEntries(
    roles.flatMap(([role, token]) => [
      [`${role}Token`, token],
      [`${role}TokenId`, token === undefined ? undefined : engine.token_to_id(token)],
    ]),
  ) as unknown as SpecialTokens;
  const defaults = {
    // transformers writes 1e30 for no limit.
    maxLength: Number.isSafeInteger(config.model_max_length) ? config.model_max_length! : Infinity,
    // Any token will do, since the mask hides it.
    padId: specials.padTokenId ?? specials.eosTokenId ?? 0,
    paddingSide: config.padding_side ?? "right",
    truncationSide: config.truncation_side ?? "right",
  };
  const strings = new TokenStrings(engine);
  const variables = Object.fromEntries(roles.map(([role, token]) => [`${role}_token`, token]));
  const chats = new ChatTemplates({ templates, unreached }, variables);

  function idsOf(operation: string, text: unknown, options: EncodeOptions): number[] | number[][] {
    if (typeof options === "string")
      throw new TypeError(`${operation}: several texts go in an array, and the second of a pair in { textPair }.`);
    const given = respell(operation, options, ENCODE_OPTIONS);
    const rows = encodeRows(operation, engine, Array.isArray(text) ? text : [text], given, defaults);
    return Array.isArray(text) ? rows.map(({ ids }) => ids) : rows[0].ids;
  }

  function encode(text: unknown, options: EncodeOptions = {}): number[] | number[][] {
    return idsOf("tokenizer.encode", text, options);
  }

  function decode(tokenIds: unknown, options: DecodeOptions = {}): string | string[] {
    const operation = "tokenizer.decode";
    const names = ["skipSpecialTokens", "cleanUpTokenizationSpaces"] as const;
    const given = respell(operation, options, names);
    const [skips, cleans] = names.map((name) => checkFlag(operation, name, given[name]));
    const settings = { skip_special_tokens: skips, clean_up_tokenization_spaces: cleans };
    return mapRows(operation, tokenIds, vocabSize, (ids) => (ids.length === 0 ? "" : engine.decode(ids, settings)));
  }

  function batch(texts: unknown, options: BatchOptions = {}): Batch {
    const operation = "tokenizer.batch";
    if (options && "return_tensors" in Object(options))
      throw new TypeError(`${operation}: leave out return_tensors. This gives tensors, and encode gives arrays.`);
    const { device, ...given } = respell(operation, options, [...ENCODE_OPTIONS, "device"]);
    const rows = encodeRows(
      operation,
      engine,
      Array.isArray(texts) ? texts : [texts],
      { padding: true, ...given },
      defaults,
    );
    const width = rows[0]?.ids.length ?? 0;
    if (rows.some(({ ids }) => ids.length !== width))
      throw new RangeError(
        `${operation}: the texts differ in length, so they need padding. encode gives them as they are.`,
      );
    const stack = (part: keyof Row): Tensor => {
      const numbers = new Int32Array(rows.length * width);
      rows.forEach((row, index) => numbers.set(row[part], index * width));
      return fromData(numbers, { dtype: "int32", shape: [rows.length, width], device });
    };
    const aliases = { input_ids: "ids", attention_mask: "mask", token_type_ids: "tokenTypes" };
    return addAliases({ ids: stack("ids"), mask: stack("mask"), tokenTypes: stack("tokenTypes") }, aliases);
  }

  function tokens(text: unknown, options?: EncodeOptions): string[] | string[][] {
    const operation = "tokenizer.tokens";
    const isText = typeof (Array.isArray(text) ? text[0] : text) === "string";
    if (!isText && options !== undefined) throw new TypeError(`${operation}: options apply to text, and not to ids.`);
    const ids = isText ? idsOf(operation, text, options ?? {}) : text;
    return mapRows(operation, ids, vocabSize, (row) => row.map((id) => strings.label(id)));
  }

  function tokenToId(token: unknown): number | undefined {
    if (typeof token === "string") return engine.token_to_id(token);
    throw new TypeError(`tokenizer.tokenToId: expected a string, but got ${quote(token)}.`);
  }

  function idToToken(id: unknown): string | undefined {
    return engine.id_to_token(checkId("tokenizer.idToToken", id, vocabSize));
  }

  function applyChatTemplate(messages: unknown, options: ChatOptions = {}): string | number[] {
    const operation = "tokenizer.applyChatTemplate";
    const rest: ChatOptions = {};
    const { tokenize } = respell(operation, options, ["tokenize"], rest);
    const text = chats.render(operation, messages, rest);
    // The template writes the special tokens itself.
    return checkFlag(operation, "tokenize", tokenize, true)
      ? (encode(text, { addSpecialTokens: false }) as number[])
      : text;
  }

  const members = {
    vocabSize,
    maxLength: defaults.maxLength,
    chatTemplate: templates.default,
    ...specials,
    encode,
    decode,
    batch,
    tokens,
    tokenToId,
    idToToken,
    applyChatTemplate,
  };
  const call = (texts: unknown, options: BatchOptions = {}): Batch => batch(texts, options);
  const tokenizer = strict("tokenizer", Object.assign(call, members));
  const pythonNames = Object.fromEntries(Object.keys(members).map((name) => [snakeCase(name), name]));
  addAliases(tokenizer, { ...pythonNames, model_max_length: "maxLength" });
  for (const [name, instead] of Object.entries(HABITS)) {
    const refuse = (): never => {
      throw new TypeError(`A tokenizer has no ${name}. Write tokenizer.${instead}.`);
    };
    Object.defineProperty(tokenizer, name, { get: () => refuse });
  }
  const summary = `Tokenizer(${formatCount(vocabSize)} tokens${templates.default ? ", with a chat template" : ""})`;
  for (const key of [inspect.custom, "toString"]) Object.defineProperty(tokenizer, key, { value: () => summary });
  internalsOf.set(tokenizer, { strings, chats });
  return Object.freeze(tokenizer) as unknown as LoadedTokenizer;
}

/** The result builds the tokenizer at its first call, since that takes time, and as much memory as a small model. */
async function builderOf(saved: SavedTokenizer, place: string): Promise<() => LoadedTokenizer> {
  const { Tokenizer } = await import("@huggingface/tokenizers");
  function build(definition: object): LoadedTokenizer {
    try {
      return tokenizerOver(new Tokenizer(definition, {}), saved);
    } catch (cause) {
      throw new Error(`Cannot load ${place} as a tokenizer: ${(cause as Error).message}`, { cause });
    }
  }
  let tokenizer: LoadedTokenizer | undefined;
  return () => (tokenizer ??= build(saved.define()));
}

/** The tokenizer among a model's files, if it has one. */
export async function tokenizerIn(folder: Folder): Promise<(() => LoadedTokenizer) | undefined> {
  const saved = await readTokenizer(folder);
  return saved && builderOf(saved, `${folder.location}/tokenizer.json`);
}

/** Loads a model's tokenizer, given its folder, `hf:owner/repo`, or its tokenizer.json. */
export async function loadTokenizer(location: Location): Promise<LoadedTokenizer> {
  const place = placeOf("loadTokenizer", location);
  return (await builderOf(await readTokenizerAt(place), place))();
}
