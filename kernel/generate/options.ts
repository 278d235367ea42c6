import { checkInteger, checkOptions, quote } from "../base/validate.js";
import { MAX_WEIGHED_LENGTH } from "../ops/sort/ranking.js";
import { resolveSettings, type SamplingOptions } from "../sampling/options.js";
import { areIds } from "./token-ids.js";
import type { TokenizerLike } from "./tokenizer.js";

/** Text, or token ids. */
export type Prompt = string | readonly number[];

/** Options that give one Generation. */
export type OnePrompt<Options> = Options & { readonly prompts?: undefined };
/** Options that give a Generation for each prompt. */
export type ManyPrompts<Options> = Options & { readonly prompts: readonly Prompt[] };

/** The options that every model takes. `State` is its kind of cache. */
export interface GenerationOptions<State> extends SamplingOptions {
  /** Text, or token ids. */
  readonly prompt?: Prompt;
  /** Several prompts, of any lengths. The result is then an array. */
  readonly prompts?: readonly Prompt[];
  /** A tokenizer, or where to load one from. By default, the model's own. */
  readonly tokenizer?: string | TokenizerLike;
  /** The most tokens to add; 64 by default. */
  readonly maxTokens?: number;
  /** The ids that end the text. By default, those that the model or its tokenizer names. */
  readonly endTokens?: readonly number[];
  /** Keeps the cache for a later call, which then computes only the part of its prompt that is new. */
  readonly state?: State;
  /** False computes the whole sequence again for each token, to show what the cache saves. */
  readonly cache?: boolean;
  /** Gets the text as it is made. By default, a cell prints it. */
  readonly onText?: (text: string) => void;
  /** Ends the generation early, with what it has so far. */
  readonly signal?: AbortSignal;
}

export const DEFAULT_MAX_TOKENS = 64;
const MAX_TOKENS = 2 ** 20;
const OWN_OPTIONS = ["prompt", "prompts", "tokenizer", "maxTokens", "endTokens", "state", "cache", "onText", "signal"];
const SAMPLING_OPTIONS = ["topK", "topP", "temperature", "vocabSize", "draw", "seed", "order"] as const;

/** The options for each step's `sample`. The seed is left out, since it decides the draws of the whole generation. */
export function samplingOptionsOf(options: GenerationOptions<unknown>): SamplingOptions {
  const given = SAMPLING_OPTIONS.filter((name) => name !== "seed" && Object.hasOwn(options, name));
  return Object.fromEntries(given.map((name) => [name, options[name]]));
}

function checkType(name: string, value: unknown, isValid: boolean, wanted: string): void {
  if (value !== undefined && !isValid)
    throw new TypeError(`generate: ${name} must be ${wanted}, but is ${quote(value)}.`);
}

/** Checks what needs no model. The caller checks `state`, and the values of the options that `modelOptions` names. */
export function checkGenerationOptions(options: GenerationOptions<unknown>, modelOptions: readonly string[]): void {
  checkOptions("generate", options, [...OWN_OPTIONS, ...modelOptions, ...SAMPLING_OPTIONS]);
  const { maxTokens = DEFAULT_MAX_TOKENS, endTokens, cache, onText, signal, seed, draw } = options;
  checkInteger("generate", "maxTokens", maxTokens, 0, MAX_TOKENS);
  checkType("endTokens", endTokens, areIds(endTokens), "a list of ids");
  checkType("cache", cache, typeof cache === "boolean", "true or false");
  checkType("onText", onText, typeof onText === "function", "a function");
  checkType("signal", signal, signal instanceof AbortSignal, "an AbortSignal");
  if (seed !== undefined && draw !== undefined)
    throw new TypeError(
      "generate: draw takes the place of random numbers, so seed cannot apply. Give only one of them.",
    );
  // Otherwise they are checked against the first logits.
  if (maxTokens === 0) resolveSettings("generate", [MAX_WEIGHED_LENGTH], samplingOptionsOf(options));
}
