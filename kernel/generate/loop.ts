// Draws one token after another from any language model.

import { setImmediate } from "node:timers/promises";
import { interruptSignal } from "../base/interrupts.js";
import { download } from "../graph/evaluate.js";
import { scoped } from "../graph/value.js";
import { random } from "../ops/random/random.js";
import { resolveSettings } from "../sampling/options.js";
import { sample } from "../sampling/sample.js";
import type { Tensor } from "../tensor/tensor.js";
import { CacheUse } from "./cache.js";
import { type Draw, Generation } from "./generation.js";
import type { Cache, LanguageModel } from "./model.js";
import { DEFAULT_MAX_TOKENS, type GenerationOptions, samplingOptionsOf } from "./options.js";
import { limitReached, type StopReason, usualEndTokens } from "./stopping.js";
import { encodePrompt, resolveTokenizer, TextStream } from "./text.js";

/** How long the event loop may wait for its turn. */
const YIELD_MS = 25;
/** A GPU idles while a token is read, so it draws this many between reads. */
const RUN_AHEAD = 16;

/** A token that was drawn on the device, and has not been read yet. */
type UnreadDraw = Omit<Draw, "token"> & { readonly token: Tensor };

/** The tokens so far. */
class Sequence {
  /** The prompt, and the tokens that have been read. */
  readonly tokens: number[];
  readonly draws: Draw[] = [];
  readonly unread: UnreadDraw[] = [];
  hasEnded = false;
  /** When the first token was read. */
  firstAt: number | undefined;

  constructor(
    prompt: readonly number[],
    private readonly endTokens: readonly number[],
  ) {
    this.tokens = [...prompt];
  }

  /** Reads the unread tokens, and drops those after an end token. Returns whether the text goes on. */
  read(): boolean {
    for (const draw of this.unread.splice(0)) {
      const token = this.hasEnded ? undefined : draw.token.item();
      draw.token.dispose();
      if (token === undefined) continue;
      this.firstAt ??= performance.now();
      this.draws.push({ ...draw, token });
      this.tokens.push(token);
      this.hasEnded = this.endTokens.includes(token);
    }
    return !this.hasEnded;
  }

  /** Gives the stream the tokens that it lacks, apart from the end token. */
  writeTo(stream: TextStream): void {
    while (stream.pieces.length < this.draws.length - Number(this.hasEnded))
      stream.add(this.draws[stream.pieces.length].token);
  }
}

/** Continues a prompt, or each of `prompts`. The options have passed `checkGenerationOptions`. */
export async function generateWith<Own extends Cache>(
  model: LanguageModel<Own>,
  options: GenerationOptions<Own>,
): Promise<Generation | Generation[]> {
  if (!options.prompts) return generateOne(model, options);
  const generations: Generation[] = [];
  for (const prompt of options.prompts) generations.push(await generateOne(model, { ...options, prompt }));
  return generations;
}

async function generateOne<Own extends Cache>(
  model: LanguageModel<Own>,
  options: GenerationOptions<Own>,
): Promise<Generation> {
  const { prompt, maxTokens = DEFAULT_MAX_TOKENS, state: kept, onText, signal, seed } = options;
  const sampling = samplingOptionsOf(options);
  const interrupt = interruptSignal();
  if (options.cache && !model.hasCache)
    throw new TypeError("generate: cache cannot apply, since the model has no state to keep one in.");
  const tokenizer = await resolveTokenizer(model, options.tokenizer);
  // An onText that takes no text only keeps a cell from printing it.
  if (onText?.length && !tokenizer)
    throw new TypeError("generate: onText needs a tokenizer, and the model names none.");
  const endTokens = options.endTokens ?? model.endTokens ?? usualEndTokens(tokenizer);
  const promptTokenIds = encodePrompt(prompt, tokenizer, endTokens);
  const limits = { signal, maxTokens, room: model.capacity - promptTokenIds.length };
  if (limits.room < 0) {
    throw new RangeError(
      `generate: the prompt has ${promptTokenIds.length} tokens, and the model's cache is full at ${model.capacity}.`,
    );
  }
  // Chosen here, so that a step's distribution can be worked out later, with the same token drawn.
  const fractions = scoped(() => download(random("rand", model.device, "float32", [maxTokens], seed))) as Float32Array;
  const prints = !onText && "display" in globalThis;
  const stream =
    tokenizer && new TextStream(tokenizer, promptTokenIds, onText ?? ((text) => prints && process.stdout.write(text)));

  using own = kept ? undefined : model.makeCache();
  const state = kept ?? own!;
  const cache = new CacheUse(model, state);
  const usesCache = model.hasCache && options.cache !== false;
  const usesSteps = usesCache && model.canStep;
  // Steps that run past the end token do no harm to a cache that is then thrown away.
  const runsAhead = usesSteps && !kept && model.capacity < Infinity && model.device.backend !== "cpu";
  const mostUnread = runsAhead ? RUN_AHEAD : 1;
  const sequence = new Sequence(promptTokenIds, endTokens);
  const { tokens, unread } = sequence;
  const started = performance.now();
  let yieldedAt = started;

  let limit: StopReason | undefined = interrupt?.aborted ? "aborted" : limitReached(limits, 0);
  let logits = limit ? undefined : cache.feed(tokens, usesCache ? cache.reusableLength(tokens) : 0);
  if (logits) {
    cache.record(promptTokenIds.slice());
    resolveSettings("generate", logits.shape, sampling);
  }
  for (let count = 0; logits; count++) {
    if (usesCache) cache.checkUnchanged();
    cache.record(undefined);
    const drawn = { ...sampling, draw: sampling.draw ?? fractions[count] };
    const [token, position] = [sample(logits, drawn), promptTokenIds.length + count];
    unread.push({ token, logits, options: drawn });
    limit = limitReached(limits, count + 1);
    // The next step is planned while the device is still busy with this one, and reads its token there.
    const proceed = (): boolean => (count > 0 && unread.length < mostUnread) || sequence.read();
    if (usesSteps && !limit) logits = model.step(token, [position], state, proceed);
    else logits = sequence.read() && !limit ? cache.feed(tokens, usesCache ? position : 0) : undefined;
    if (kept) cache.record(tokens.slice(0, logits ? position + 1 : position));
    // After the step, since `onText` may itself use the model.
    if (stream) sequence.writeTo(stream);
    if (logits && performance.now() - yieldedAt > YIELD_MS) {
      await setImmediate();
      yieldedAt = performance.now();
      // The cell that asked has been stopped, and later ones may use the cache.
      if (interrupt?.aborted) [logits, limit] = [undefined, "aborted"];
    }
  }
  const firstAt = sequence.firstAt ?? started;
  const decodeMs = performance.now() - firstAt;
  stream?.flush();
  if (prints && stream?.pieces.length) process.stdout.write("\n");
  return new Generation({
    prompt: typeof prompt === "string" ? prompt : (tokenizer?.decode(promptTokenIds) ?? ""),
    promptTokenIds,
    pieces: stream?.pieces,
    draws: sequence.draws,
    tokenizer,
    stopReason: sequence.hasEnded ? "endToken" : limit!,
    prefillMs: firstAt - started,
    decodeMs,
  });
}
