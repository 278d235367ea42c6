// What every model's `generate` does: from options to batches of sequences, and from those to results.

import { setImmediate } from "node:timers/promises";
import { interruptSignal } from "../base/interrupts.js";
import { sourcesFor } from "./chooser.js";
import { Generation } from "./generation.js";
import { runBatch } from "./loop.js";
import type { Cache, LanguageModel } from "./model.js";
import { DEFAULT_MAX_TOKENS, type GenerationOptions, listOf } from "./options.js";
import { encodePrompts, hasConversation, needTokenizer } from "./prompts.js";
import { Sequence } from "./sequence.js";
import { usualEndTokens } from "./stopping.js";
import { resolveTokenizer, TextStream } from "./text.js";

/** The memory that logits may take, to be looked at later. */
const KEPT_BYTES = { one: 2 ** 30, many: 2 ** 28 };

/** Continues a prompt, or each of `prompts`. The options are those that `checkGenerationOptions` gave. */
export async function generateWith<Own extends Cache>(
  model: LanguageModel<Own>,
  options: GenerationOptions<Own>,
): Promise<Generation | Generation[]> {
  const { prompts, maxTokens = DEFAULT_MAX_TOKENS, state, onText } = options;
  const { capacity, maxBatch } = model;
  const [interrupt, stops, chats] = [interruptSignal(), listOf(options.stop), hasConversation(options)];
  if (options.cache && !model.hasCache)
    throw new TypeError("generate: cache cannot apply, since the model has no state to keep one in.");
  if (state && prompts && prompts.length > maxBatch)
    throw new RangeError(
      `generate: this model's state holds ${maxBatch} of prompts at most, and there are ${prompts.length}.`,
    );
  const tokenizer = await resolveTokenizer(model, options.tokenizer, chats);
  // An onText that takes no text only keeps a cell from printing it.
  if (onText?.length) needTokenizer(tokenizer, "onText");
  if (stops.length > 0) needTokenizer(tokenizer, "stop");
  const turnEnd = chats ? listOf(tokenizer?.own?.tokenizer.eosTokenId) : [];
  const endTokens = options.endTokens ?? model.endTokens ?? [...usualEndTokens(tokenizer), ...turnEnd];

  const sequences = encodePrompts(options, tokenizer, endTokens).map((prompt, index) => {
    if (prompt.ids.length > capacity) {
      const name = prompts ? `prompts[${index}]` : "the prompt";
      throw new RangeError(
        `generate: ${name} has ${prompt.ids.length} tokens, and the model's cache is full at ${capacity}.`,
      );
    }
    // A reply is a text of its own, so it does not start with the space that SentencePiece puts before a word.
    const before = prompt.conversation?.isOpen === false ? [] : prompt.ids;
    const stream = tokenizer && new TextStream(tokenizer, before, stops);
    return new Sequence(prompt, index, stream, { endTokens, maxTokens, capacity });
  });
  const sources = sourcesFor(sequences.length, options.seed);
  const prints = !onText && !prompts && "display" in globalThis;
  const write = prints ? (text: string) => process.stdout.write(text) : onText;

  const generations: Generation[] = [];
  for (let first = 0; first < sequences.length; first += maxBatch) {
    // Many short batches would otherwise never let a signal in.
    if (first > 0) await setImmediate();
    const rows = sequences.slice(first, first + maxBatch);
    const keptBytes = (KEPT_BYTES[prompts ? "many" : "one"] * rows.length) / sequences.length;
    const batch = { rows, sources: sources.slice(first, first + maxBatch), keptBytes, interrupt };
    const outcome = await runBatch(model, { ...options, onText: write }, batch);
    generations.push(...rows.map((sequence, row) => new Generation({ ...outcome, sequence, row, tokenizer })));
  }
  if (prints && sequences[0].stream?.pieces.length) process.stdout.write("\n");
  return prompts ? generations : generations[0];
}
