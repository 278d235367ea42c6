// Draws one token after another for each row of a batch, from any language model.

import { setImmediate } from "node:timers/promises";
import type { Tensor } from "../tensor/tensor.js";
import { CacheUse } from "./cache.js";
import { Chooser, type Source } from "./chooser.js";
import type { Cache, LanguageModel } from "./model.js";
import type { GenerationOptions } from "./options.js";
import type { Sequence } from "./sequence.js";

/** How long the event loop may wait for its turn. */
const YIELD_MS = 25;
/** A GPU idles while tokens are read, so it takes this many steps between reads. */
const RUN_AHEAD = 16;

interface Batch {
  readonly rows: readonly Sequence[];
  readonly sources: readonly Source[];
  readonly keptBytes: number;
  readonly interrupt: AbortSignal | undefined;
}

interface Outcome {
  readonly chooser: Chooser | undefined;
  readonly prefillMs: number;
  readonly tokensPerSecond: number;
}

/** Adds tokens to the rows until each has ended. */
export async function runBatch<Own extends Cache>(
  model: LanguageModel<Own>,
  options: GenerationOptions<Own>,
  { rows, sources, keptBytes, interrupt }: Batch,
): Promise<Outcome> {
  const { state: kept, onText, signal } = options;
  const abort = (): void => rows.forEach((row) => row.end("aborted"));
  const goesOn = (): boolean => rows.some((row) => !row.stopReason);
  if (interrupt?.aborted || signal?.aborted) abort();
  if (!goesOn()) return { chooser: undefined, prefillMs: 0, tokensPerSecond: 0 };

  using own = kept ? undefined : model.makeCache();
  const state = kept ?? own!;
  const cache = new CacheUse(model, state);
  const usesCache = model.hasCache && options.cache !== false;
  const usesSteps = usesCache && model.canStep;
  const started = performance.now();
  let [yieldedAt, firstAt, count] = [started, started, 0];

  /** Tokens that were drawn on the device, and have not been read yet. */
  const unread: Tensor[] = [];
  const read = (): boolean => {
    for (const tokens of unread.splice(0)) {
      const ids = tokens.data<Int32Array>();
      tokens.dispose();
      rows.forEach((row, at) => row.add(ids[at]));
    }
    if (count === 1) firstAt = performance.now();
    return goesOn();
  };
  const write = (): void => {
    for (const { stream, index } of onText ? rows : [])
      for (const part of stream?.parts.splice(0) ?? []) onText!(part, index);
  };

  const prompts = rows.map(({ prompt }) => prompt.ids);
  const zeros = rows.map(() => 0);
  const starts = usesCache ? cache.reusableLengths(prompts) : zeros;
  rows.forEach((row, at) => (row.reusedTokens = starts[at]));
  let logits: Tensor | undefined = cache.feed(prompts, starts);
  cache.record(prompts);
  const chooser = new Chooser(options, rows, sources, logits, keptBytes);
  // Steps past the end do no harm to a cache that is then thrown away, or written over.
  const mayOverrun = (!kept || model.canRewind) && model.capacity < Infinity;
  const mostUnread = usesSteps && mayOverrun && !chooser.needsTokens && model.device.backend !== "cpu" ? RUN_AHEAD : 1;
  const mostSteps = Math.max(...rows.map(({ mostTokens }) => mostTokens));
  /** Of the token that each row was last fed. A row that has ended stays where it is. */
  let positions = prompts.map(({ length }) => length - 1);
  // A row that is full has its last position written over while the others go on.
  const mostHeld = model.capacity - Number(rows.length > 1);
  const heldOf = ({ tokens, stopReason }: Sequence, at: number): number[] =>
    tokens.slice(0, Math.min(tokens.length - (stopReason ? 1 : 0), positions[at] + 1, mostHeld));
  let held = rows.map(heldOf);

  while (logits) {
    const tokens = chooser.choose(logits);
    if (usesCache) cache.checkUnchanged();
    cache.record(undefined);
    unread.push(tokens);
    const isLast = ++count === mostSteps || signal?.aborted;
    const next = rows.map(({ prompt, stopReason, mostTokens }, at) =>
      stopReason ? positions[at] : Math.min(prompt.ids.length + Math.min(count, mostTokens) - 1, model.capacity - 1),
    );
    // The next step is planned while the device is still busy with this one, and reads its tokens there.
    const proceed = (): boolean => (count > 1 && unread.length < mostUnread) || read();
    if (usesSteps && !isLast) logits = model.step(tokens, next, state, proceed);
    else if (!read() || isLast) logits = undefined;
    else
      logits = cache.feed(
        rows.map((row, at) => row.tokens.slice(0, next[at] + 1)),
        usesCache ? next : zeros,
      );
    if (logits) positions = next;
    if (kept && unread.length === 0) held = rows.map(heldOf);
    cache.record(held);
    // After the step, since `onText` may itself use the model.
    if (logits && unread.length === 0) write();
    if (logits && performance.now() - yieldedAt > YIELD_MS) {
      await setImmediate();
      yieldedAt = performance.now();
      // The cell that asked has been stopped, and later ones may use the cache.
      if (interrupt?.aborted) logits = undefined;
    }
  }
  const decodeMs = performance.now() - firstAt;
  chooser.finish();
  abort();
  write();
  const steps = Math.max(...rows.map(({ tokens, prompt }) => tokens.length - prompt.ids.length)) - 1;
  return { chooser, prefillMs: firstAt - started, tokensPerSecond: steps > 0 ? (1000 * steps) / decodeMs : 0 };
}
