import { setImmediate } from "node:timers/promises";
import { interruptSignal } from "../../base/interrupts.js";
import { resolveSettings, type SamplingOptions } from "../../sampling/options.js";
import { sample } from "../../sampling/sample.js";
import type { Tokenizer } from "../../generate/tokenizer.js";
import { checkInteger, checkOptions, quote } from "../../base/validate.js";
import { download } from "../../graph/evaluate.js";
import { scoped } from "../../graph/value.js";
import { random } from "../../ops/random/random.js";
import { MAX_WEIGHED_LENGTH } from "../../ops/sort/ranking.js";
import type { Tensor } from "../../tensor/tensor.js";
import { byName, checkNames } from "../inputs.js";
import { Model, type Input } from "../model.js";
import type { Contents, State } from "../state.js";
import { Decoder, type ModelCall } from "./decoder.js";
import { Generation, type Draw, type StopReason } from "../../generate/generation.js";
import { rolesOf } from "./roles.js";
import { endTokensOf, resolveTokenizer, TextStream, type TokenizerLike } from "./text.js";
import { windowsOf } from "./window.js";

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
  /** How many tokens a sliding mask shows, each token's own included. By default, what the model or its config says. */
  readonly slidingWindow?: number;
  /** Inputs for you to fill, by name: a value, or a function that gives one for each call of the model. */
  readonly inputs?: Readonly<Record<string, Input | ((step: ModelCall) => Input) | undefined>>;
  /** The output that has the logits, or those that each have a part of the vocabulary, in order. */
  readonly logits?: string | readonly string[];
}

const OWN_OPTIONS = ["prompt", "tokenizer", "maxTokens", "endTokens", "state", "cache", "onText", "signal"];
const MODEL_OPTIONS = ["slidingWindow", "inputs", "logits"];
const SAMPLING_OPTIONS = ["topK", "topP", "temperature", "vocabSize", "draw", "seed", "order"];
const MAX_TOKENS = 2 ** 20;
/** How long the event loop may wait for its turn. */
const YIELD_MS = 25;
/** A GPU idles while a token is read, so it draws this many between reads. */
const RUN_AHEAD = 16;

const areIds = (ids: unknown): ids is number[] =>
  Array.isArray(ids) && [...ids].every((id) => Number.isInteger(id) && id >= 0 && id < 2 ** 31);

function checkValues(model: Model, { endTokens, cache, onText, signal, state, seed, draw }: GenerateOptions): void {
  const check = (name: string, value: unknown, isValid: boolean, wanted: string): void => {
    if (value !== undefined && !isValid)
      throw new TypeError(`generate: ${name} must be ${wanted}, but is ${quote(value)}.`);
  };
  check("endTokens", endTokens, areIds(endTokens), "a list of ids");
  check("cache", cache, typeof cache === "boolean", "true or false");
  check("onText", onText, typeof onText === "function", "a function");
  check("signal", signal, signal instanceof AbortSignal, "an AbortSignal");
  if (state !== undefined) model.checkState("generate", state);
  if (cache && model.description.states.length === 0)
    throw new TypeError("generate: cache cannot apply, since the model has no state to keep one in.");
  if (seed !== undefined && draw !== undefined)
    throw new TypeError(
      "generate: draw takes the place of random numbers, so seed cannot apply. Give only one of them.",
    );
}

function encodePrompt(prompt: unknown, tokenizer: Tokenizer | undefined, ends: readonly number[]): number[] {
  if (typeof prompt === "string") {
    if (!tokenizer)
      throw new TypeError(
        'generate: the model names no tokenizer. Give one, as in { tokenizer: "hf:openai-community/gpt2" }.',
      );
    const ids = tokenizer.encode(prompt);
    // A text starts where another ends.
    if (ids.length > 0 || ends.length > 0) return ids.length > 0 ? ids : [ends[0]];
  } else if (areIds(prompt) && prompt.length > 0) {
    return [...prompt];
  }
  throw new TypeError(`generate: prompt must be some text or a list of token ids, but is ${quote(prompt)}.`);
}

/** How much of the prompt the state already holds. The last token is always fed, for its logits. */
function reusableLength(decoder: Decoder, state: State, prompt: readonly number[], { settings }: Contents): number {
  if (!state.contents) throw new Error("generate: the state was changed by predict or write. Reset it first.");
  const held = state.contents.tokenIds;
  if (!held || state.unfinished.length > 0 || state.contents.settings !== settings) return 0;
  let length = 0;
  while (length < prompt.length - 1 && held[length] === prompt[length]) length++;
  return decoder.isAddressed || length === held.length ? length : 0;
}

/** Continues a prompt with a language model. */
export async function generate(model: Model, options: GenerateOptions): Promise<Generation> {
  if (!(model instanceof Model))
    throw new TypeError(`generate: expected a model from await coreml.load(), but got ${quote(model)}.`);
  checkOptions("generate", options, [...OWN_OPTIONS, ...MODEL_OPTIONS, ...SAMPLING_OPTIONS]);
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
    slidingWindow,
    inputs = {},
    logits: logitsNames,
    ...sampling
  } = options;
  checkInteger("generate", "maxTokens", maxTokens, 0, MAX_TOKENS);
  checkValues(model, options);
  if (maxTokens === 0) resolveSettings("generate", [MAX_WEIGHED_LENGTH], sampling);
  const interrupt = interruptSignal();
  const named = byName("generate", model.description, inputs);
  checkNames("generate", model.description, named.keys());
  const given = new Map([...named].filter(([, input]) => input !== undefined));
  const roles = rolesOf(model, new Set(given.keys()), logitsNames);
  const windows = await windowsOf(model, roles.masks, slidingWindow);
  const decoder = new Decoder(model, roles, windows, given);
  const tokenizer = await resolveTokenizer(model, source);
  // One that takes no text only keeps a cell from printing it.
  if (onText?.length && !tokenizer)
    throw new TypeError("generate: onText needs a tokenizer, and the model names none.");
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
  // The caller's inputs may differ from any earlier call's, and so may what was computed from them.
  const contents: Contents = { tokenIds: undefined, settings: given.size > 0 ? Symbol() : [...windows.values()][0] };
  const feedFrom = (start: number): Tensor => {
    // Clearing also mends a state that was left half changed.
    const isFit = state.contents === contents ? decoder.isAddressed : state.contents?.tokenIds?.length === 0;
    if (start === 0 && !isFit) state.reset();
    state.contents = contents;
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

  const isAborted = signal?.aborted || interrupt?.aborted;
  let limit: StopReason | undefined = isAborted ? "aborted" : maxTokens === 0 ? "maxTokens" : undefined;
  let logits = limit ? undefined : feedFrom(usesCache ? reusableLength(decoder, state, tokens, contents) : 0);
  if (logits) {
    contents.tokenIds = promptTokenIds.slice();
    resolveSettings("generate", logits.shape, sampling);
  }
  for (let count = 0; logits; count++) {
    if (usesCache && state.contents !== contents)
      throw new Error(
        "generate: something else changed the state during the generation. Give each its own, with state.clone().",
      );
    contents.tokenIds = undefined;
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
    if (kept) contents.tokenIds = tokens.slice(0, logits ? position + 1 : position);
    // Only now, since `onText` may itself use the model.
    while (stream && stream.pieces.length < draws.length - Number(hasEnded))
      stream.add(draws[stream.pieces.length].token);
    if (logits && performance.now() - yieldedAt > YIELD_MS) {
      await setImmediate();
      yieldedAt = performance.now();
      // The cell that asked is gone, and later ones may use the state.
      if (interrupt?.aborted) [logits, limit] = [undefined, "aborted"];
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
