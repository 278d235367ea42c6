// transformers' options for generate: each either works, or says what to write.

import { parametersOf } from "../base/parameters.js";
import { checkFlag, checkOptions, isKeyed, quote } from "../base/validate.js";
import { camelCase, respell } from "./spellings.js";

const RENAMED: Readonly<Record<string, string>> = {
  maxNewTokens: "maxTokens",
  stopStrings: "stop",
  eosTokenId: "endTokens",
  useCache: "cache",
  pastKeyValues: "state",
};

const BY_PROCESSOR = "Write a logitsProcessor, which gets each step's logits and the tokens so far";
const NO_PADDING = "Nothing is padded: give each of prompts at its own length";
const ADVICE: Readonly<Record<string, string>> = {
  maxLength: "Write maxTokens, which does not count the prompt",
  inputIds: "Write prompt, which takes ids too, or prompts for several rows",
  ids: NO_PADDING,
  attentionMask: NO_PADDING,
  padTokenId: NO_PADDING,
  numBeams: "There is no beam search. topK: 1 is greedy",
  numReturnSequences: "Write prompts: Array(count).fill(prompt)",
  streamer: "Write onText: (text) => …",
  stoppingCriteria: "Write stop, endTokens or signal",
  outputScores: "The result's steps always has each token's distribution",
  tools: "Write chat: { tools }",
  chatTemplate: "Write chat: { chatTemplate }",
  minNewTokens: BY_PROCESSOR,
  noRepeatNgramSize: BY_PROCESSOR,
  badWordsIds: BY_PROCESSOR,
  suppressTokens: BY_PROCESSOR,
  sequenceBias: BY_PROCESSOR,
};

/** The options that are given, under the names in `known`. */
export function translateOptions<Options extends object>(given: Options, known: readonly string[]): Options {
  if (!isKeyed(given)) {
    const example = Array.isArray(given) && isKeyed(given[0]) ? "{ messages }" : "{ prompt }";
    throw new TypeError(`generate: expected options, as in generate(${example}), but got ${quote(given)}.`);
  }
  const others: Record<string, unknown> = {};
  const options: Record<string, unknown> = respell("generate", given, known, others);
  let samples: boolean | undefined;
  for (const [key, value] of Object.entries(others)) {
    const name = camelCase(key);
    if (Object.hasOwn(ADVICE, name)) throw new TypeError(`generate: there is no option "${key}". ${ADVICE[name]}.`);
    if (name === "doSample") samples = checkFlag("generate", key, value, true);
    else if (!Object.hasOwn(RENAMED, name)) checkOptions("generate", { [key]: value }, known);
    else if (RENAMED[name] in options) throw new TypeError(`generate: give one of ${key} and ${RENAMED[name]}.`);
    else options[RENAMED[name]] = name === "eosTokenId" && typeof value === "number" ? [value] : value;
  }
  for (const processor of [options.logitsProcessor].flat()) {
    if (
      typeof processor === "function" &&
      processor.length === 2 &&
      /^(scores|logits)$/.test(parametersOf(processor)[1])
    )
      throw new TypeError("generate: a logitsProcessor takes the logits first. Write (logits, { tokenIds }) => ….");
  }
  if (options.topK === 0) delete options.topK;
  if (options.temperature === 0) [samples, options.temperature] = [false, 1];
  if (samples === false) options.topK = 1;
  return options as Options;
}
