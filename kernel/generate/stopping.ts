// When a generation ends.

import type { Tokenizer } from "./tokenizer.js";

export type StopReason = "endToken" | "stop" | "maxTokens" | "cacheFull" | "aborted";

/** Where the first of the strings is in a text, and which it is. */
export function findStop(text: string, stops: readonly string[]): { at: number; stop: string } | undefined {
  let first: { at: number; stop: string } | undefined;
  for (const stop of stops) {
    const at = text.indexOf(stop);
    if (at >= 0 && at < (first?.at ?? Infinity)) first = { at, stop };
  }
  return first;
}

/** How much of a text is sure to come before any of the strings, whatever follows it. */
export function safeLength(text: string, stops: readonly string[]): number {
  let length = text.length;
  for (const stop of stops) {
    for (let at = text.indexOf(stop[0]); at >= 0 && at < length; at = text.indexOf(stop[0], at + 1))
      if (stop.startsWith(text.slice(at))) length = at;
  }
  return length;
}

const USUAL_ENDS = ["<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "<end_of_turn>", "<eos>", "</s>"];

/** For a model that names no end tokens: the usual ones that the tokenizer knows. */
export function usualEndTokens(tokenizer: Tokenizer | undefined): number[] {
  if (!tokenizer) return [];
  return USUAL_ENDS.flatMap((text) => tokenizer.encode(text).filter((id) => tokenizer.decode([id]) === text));
}
