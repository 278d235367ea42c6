import { setImmediate } from "node:timers/promises";
import { resolveSettings, type SamplingOptions } from "../../sampling/options.js";
import { sample } from "../../sampling/sample.js";
import type { Tokenizer } from "../../sampling/tokenizer.js";
import { checkInteger, checkOptions, quote } from "../../tensor/arguments.js";
import { download } from "../../tensor/graph/evaluate.js";
import { scoped } from "../../tensor/graph/value.js";
import { random } from "../../tensor/ops/random.js";
import type { Tensor } from "../../tensor/tensor.js";
import { Model } from "../model.js";
import type { State } from "../state.js";
import { Decoder } from "./decoder.js";
import { Generation, type Draw, type StopReason } from "./generation.js";
import { endTokensOf, resolveTokenizer, TextStream, type TokenizerLike } from "./text.js";

export interface GenerateOptions extends SamplingOptions {
  /** Text, or token ids. */
  readonly prompt: string | readonly number[];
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

const OWN_OPTIONS = ["prompt", "tokenizer", "maxTokens", "endTokens", "state", "cache", "onText", "signal"];
const SAMPLING_OPTIONS = ["topK", "topP", "temperature", "vocabSize", "draw", "seed", "order"];
const MAX_TOKENS = 2 ** 20;
/** How long the event loop may wait for its turn. */
const YIELD_MS = 25;
/** A GPU idles while a token is read, so it draws this many between reads. */
const RUN_AHEAD = 16;

function encodePrompt(prompt: unknown, tokenizer: Tokenizer | undefined, ends: readonly number[]): number[] {
  if (typeof prompt === "string") {
    if (!tokenizer)
      throw new TypeError(
        'generate: the model names no tokenizer. Give one, as in { tokenizer: "hf:openai-community/gpt2" }.',
      );
    const ids = tokenizer.encode(prompt);
    // A text starts where another ends.
    if (ids.length > 0 || ends.length > 0) return ids.length > 0 ? ids : [ends[0]];
  } else if (
    Array.isArray(prompt) &&
    prompt.length > 0 &&
    prompt.every((id) => Number.isInteger(id) && id >= 0 && id < 2 ** 31)
  ) {
    return [...prompt];
  }
  throw new TypeError(`generate: prompt must be some text or a list of token ids, but is ${quote(prompt)}.`);
}

/** How much of the prompt the state already holds. The last token is always fed, for its logits. */
function reusableLength(decoder: Decoder, state: State, prompt: readonly number[]): number {
  const held = state.tokenIds;
  if (!held)
    throw new Error(
      "generate: the state was changed by predict or write, or by a run that was cut short. Reset it first.",
    );
  let length = 0;
  while (length < prompt.length - 1 && held[length] === prompt[length]) length++;
  if (decoder.isAddressed || length === held.length) return length;
  state.reset();
  return 0;
}

/** Continues a prompt with a language model. */
export async function generate(model: Model, options: GenerateOptions): Promise<Generation> {
  if (!(model instanceof Model))
    throw new TypeError(`generate: expected a model from await coreml.load(), but got ${quote(model)}.`);
  checkOptions("generate", options, [...OWN_OPTIONS, ...SAMPLING_OPTIONS]);
  const {
    prompt,
    tokenizer: source,
    maxTokens = 64,
    endTokens,
    state: kept,
    cache = true,
    onText,
    signal,
    seed,
    ...sampling
  } = options;
  checkInteger("generate", "maxTokens", maxTokens, 0, MAX_TOKENS);
  if (endTokens !== undefined && !Array.isArray(endTokens))
    throw new TypeError(`generate: endTokens must be a list of ids, but is ${quote(endTokens)}.`);
  if (kept !== undefined) model.checkState("generate", kept);
  const decoder = new Decoder(model);
  const tokenizer = await resolveTokenizer(model, source);
  const ends = endTokens ?? endTokensOf(model, tokenizer);
  const promptTokenIds = encodePrompt(prompt, tokenizer, ends);
  if (promptTokenIds.length > decoder.capacity) {
    throw new RangeError(
      `generate: the prompt has ${promptTokenIds.length} tokens, and the model's cache is full at ${decoder.capacity}.`,
    );
  }
  // Chosen here, so that a step's distribution can be worked out later, with the same token drawn.
  const fractions = scoped(() => download(random("rand", model.device, "float32", [maxTokens], seed))) as Float32Array;
  const prints = !onText && "display" in globalThis;
  const stream =
    tokenizer && new TextStream(tokenizer, promptTokenIds, onText ?? ((text) => prints && process.stdout.write(text)));

  using own = kept ? undefined : model.makeState();
  const state = kept ?? own!;
  const tokens = [...promptTokenIds];
  const usesCache = cache && decoder.isStateful;
  const feedFrom = (start: number): Tensor => {
    if (start === 0 && !decoder.isAddressed) state.reset();
    return decoder.feed(tokens, start, state);
  };
  const draws: Draw[] = [];
  /** Drawn on the device, and not yet read. */
  const unread: (Omit<Draw, "token"> & { readonly token: Tensor })[] = [];
  const started = performance.now();
  let [firstAt, yieldedAt] = [started, started];
  let hasEnded = false;
  const read = (): boolean => {
    for (const draw of unread.splice(0)) {
      const token = hasEnded ? undefined : draw.token.item();
      draw.token.dispose();
      if (token === undefined) continue;
      if (draws.push({ ...draw, token }) === 1) firstAt = performance.now();
      tokens.push(token);
      hasEnded = ends.includes(token);
    }
    return !hasEnded;
  };
  const steps = usesCache && decoder.steps;
  // Steps that run past the end token do no harm to a state that is then thrown away.
  const mostUnread = steps && !kept && decoder.capacity < Infinity && model.device.backend !== "cpu" ? RUN_AHEAD : 1;

  let logits = maxTokens > 0 ? feedFrom(usesCache ? reusableLength(decoder, state, tokens) : 0) : undefined;
  if (logits) resolveSettings("generate", logits.shape, sampling);
  let limit: StopReason | undefined = logits ? undefined : "maxTokens";
  for (let count = 0; logits; count++) {
    const drawn = { ...sampling, draw: sampling.draw ?? fractions[count] };
    const [token, position] = [sample(logits, drawn), promptTokenIds.length + count];
    unread.push({ token, logits, options: drawn });
    if (signal?.aborted) limit = "aborted";
    else if (count + 1 === maxTokens) limit = "maxTokens";
    else if (position === decoder.capacity) limit = "cacheFull";
    // The next step is planned while the device is still busy with this one, and reads its token there.
    const proceed = (): boolean => (count > 0 && unread.length < mostUnread) || read();
    if (steps && !limit) logits = decoder.step(token, position, state, proceed);
    else logits = read() && !limit ? feedFrom(usesCache ? position : 0) : undefined;
    // Only now, since `onText` may itself use the model.
    while (stream && stream.pieces.length < draws.length - Number(hasEnded))
      stream.add(draws[stream.pieces.length].token);
    if (kept) kept.tokenIds = tokens.slice(0, logits ? position + 1 : position);
    if (logits && performance.now() - yieldedAt > YIELD_MS) {
      await setImmediate();
      yieldedAt = performance.now();
    }
  }
  const decodeMs = performance.now() - firstAt;
  stream?.flush();
  if (prints && stream?.pieces.length) process.stdout.write("\n");
  const promptText = typeof prompt === "string" ? prompt : (tokenizer?.decode(prompt) ?? "");
  return new Generation({
    prompt: promptText,
    promptTokenIds,
    pieces: stream?.pieces,
    draws,
    tokenizer,
    stopReason: hasEnded ? "endToken" : limit!,
    prefillMs: firstAt - started,
    decodeMs,
  });
}
