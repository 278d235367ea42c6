// When a generation ends.

import type { Tokenizer } from "./tokenizer.js";

export type StopReason = "endToken" | "maxTokens" | "cacheFull" | "aborted";

/** What ends a generation whatever its tokens are, and so is known before they are read from the device. */
export interface Limits {
  readonly signal: AbortSignal | undefined;
  readonly maxTokens: number;
  /** How many generated tokens the model has room to be fed. One more can be drawn. */
  readonly room: number;
}

/** The limit, if any, that is reached once `count` tokens have been drawn. */
export function limitReached({ signal, maxTokens, room }: Limits, count: number): StopReason | undefined {
  if (signal?.aborted) return "aborted";
  if (count === maxTokens) return "maxTokens";
  return count > room ? "cacheFull" : undefined;
}

const USUAL_ENDS = ["<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "<end_of_turn>", "<eos>", "</s>"];

/** For a model that names no end tokens: the usual ones that the tokenizer knows. */
export function usualEndTokens(tokenizer: Tokenizer | undefined): number[] {
  if (!tokenizer) return [];
  return USUAL_ENDS.flatMap((text) => tokenizer.encode(text).filter((id) => tokenizer.decode([id]) === text));
}
