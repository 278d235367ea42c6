import { checkInteger, checkNumber, quote } from "../base/validate.js";
import type { Seed } from "../ops/random/random.js";
import { MAX_WEIGHED_LENGTH } from "../ops/sort/ranking.js";
import { resolveSettings, SAMPLING_OPTIONS, type SamplingOptions } from "../sampling/options.js";
import type { Tensor } from "../tensor/tensor.js";
import type { LogitsProcessor } from "./adjustments.js";
import type { ChatOptions, Message } from "./chat-template.js";
import { translateOptions } from "./habits.js";
import { areIds } from "./token-ids.js";
import type { TokenizerLike } from "./tokenizer.js";

/** Text, or token ids. */
export type Prompt = string | ArrayLike<number> | Tensor;

/** Options that give one Generation. */
export type OnePrompt<Options> = Options & { readonly prompts?: undefined };
/** Options that give a Generation for each prompt. */
export type ManyPrompts<Options> = Options & { readonly prompts: readonly (Prompt | readonly Message[])[] };

/** The options that every model takes. `State` is its kind of cache. */
export interface GenerationOptions<State> extends Omit<SamplingOptions, "seed"> {
  /** Text, or token ids. No chat template is applied. */
  readonly prompt?: Prompt;
  /** A conversation, for the tokenizer's chat template. If the last message is the assistant's, it is continued. */
  readonly messages?: readonly Message[];
  /** Several prompts or conversations, of any lengths. The result is then an array. */
  readonly prompts?: readonly (Prompt | readonly Message[])[];
  /** For the chat template: `tools`, another `chatTemplate`, or variables of its own. */
  readonly chat?: ChatOptions;
  /** A tokenizer, or where to load one from. By default, the model's own. */
  readonly tokenizer?: string | TokenizerLike;
  /** The most tokens to add; 64 by default. */
  readonly maxTokens?: number;
  /** The ids that end the text. By default, those that the model or its tokenizer names. */
  readonly endTokens?: readonly number[];
  /** Ends the text just before the first of these strings. */
  readonly stop?: string | readonly string[];
  /** Above 1, makes each token of the prompt and of the text so far less likely. 1 by default. */
  readonly repetitionPenalty?: number;
  /** Changes each step's logits, after the penalty and before the filters. */
  readonly logitsProcessor?: LogitsProcessor | readonly LogitsProcessor[];
  /** Makes the draws repeatable. Each of `prompts` gets its own numbers from it, or has a seed of its own in a list. */
  readonly seed?: Seed | readonly Seed[];
  /** Keeps the cache for a later call, which then computes only the part of its prompt that is new. */
  readonly state?: State;
  /** False computes the whole sequence again for each token, to show what the cache saves. True by default. */
  readonly cache?: boolean;
  /** How many steps keep their logits, for `steps`. By default, as many as fit in 1 GiB, or 256 MiB for `prompts`. */
  readonly keepSteps?: number;
  /** Gets the text as it is made, and the index of its prompt. By default, a cell prints a lone prompt's text. */
  readonly onText?: (text: string, index: number) => void;
  /** Ends the generation early, with what it has so far. */
  readonly signal?: AbortSignal;
}

export const DEFAULT_MAX_TOKENS = 64;
const MAX_TOKENS = 2 ** 20;
const INPUTS = ["prompt", "messages", "prompts"] as const;
const OWN_OPTIONS =
  "chat tokenizer maxTokens endTokens stop repetitionPenalty logitsProcessor state cache keepSteps onText signal".split(
    " ",
  );

/** The options for each step's `sample`. The seed is left out, since it decides the draws of the whole generation. */
export function samplingOptionsOf(options: GenerationOptions<unknown>): SamplingOptions {
  return Object.fromEntries(
    Object.entries(options).filter(([name]) => name !== "seed" && SAMPLING_OPTIONS.includes(name)),
  );
}

/** An option that takes one thing or a list of them, as a list. */
export const listOf = <Item>(option: Item | readonly Item[] | undefined): readonly Item[] =>
  option === undefined ? [] : Array.isArray(option) ? [...option] : [option as Item];

function checkType(name: string, value: unknown, isValid: boolean, wanted: string): void {
  if (value !== undefined && !isValid)
    throw new TypeError(`generate: ${name} must be ${wanted}, but is ${quote(value)}.`);
}

/**
 * Checks what needs no model, and gives the options under their usual names. The caller checks `state`, and the values
 * of the options that `modelOptions` names.
 */
export function checkGenerationOptions<Options extends GenerationOptions<unknown>>(
  given: Options,
  modelOptions: readonly string[],
): Options {
  const options = translateOptions(given, [...INPUTS, ...OWN_OPTIONS, ...modelOptions, ...SAMPLING_OPTIONS]);
  const { maxTokens = DEFAULT_MAX_TOKENS, repetitionPenalty = 1, keepSteps = 0 } = options;
  const { prompts, endTokens, stop, logitsProcessor, cache, onText, signal, seed, draw } = options;
  const inputs = INPUTS.filter((name) => options[name] !== undefined);
  if (inputs.length !== 1)
    throw new TypeError(
      `generate: give one of prompt, messages and prompts${inputs[0] ? `, not ${inputs.join(" and ")}` : ""}.`,
    );
  checkType("prompts", prompts, Array.isArray(prompts), "a list of texts, of rows of ids, or of conversations");
  checkInteger("generate", "maxTokens", maxTokens, 0, MAX_TOKENS);
  if (keepSteps !== Infinity) checkInteger("generate", "keepSteps", keepSteps);
  checkNumber("generate", "repetitionPenalty", repetitionPenalty, "positive, and 1 for none", (x) => x > 0);
  checkType("endTokens", endTokens, areIds(endTokens), "a list of ids");
  const areStrings = listOf(stop).every((each) => typeof each === "string" && each !== "");
  checkType("stop", stop, areStrings, "a string that is not empty, or a list of them (ids go in endTokens)");
  const areFunctions = listOf(logitsProcessor).every((each) => typeof each === "function");
  checkType("logitsProcessor", logitsProcessor, areFunctions, "a function from logits to logits, or a list of them");
  checkType("cache", cache, typeof cache === "boolean", "true or false");
  checkType("onText", onText, typeof onText === "function", "a function");
  checkType("signal", signal, signal instanceof AbortSignal, "an AbortSignal");
  checkType(
    "seed",
    seed,
    !Array.isArray(seed) || seed.length === prompts?.length,
    "an integer, or one for each of prompts",
  );
  if (seed !== undefined && draw !== undefined)
    throw new TypeError(
      "generate: draw takes the place of random numbers, so seed cannot apply. Give only one of them.",
    );
  // They are checked again against the first logits.
  resolveSettings("generate", [MAX_WEIGHED_LENGTH], samplingOptionsOf(options));
  return options;
}
