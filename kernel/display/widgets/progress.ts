import { AsyncResource } from "node:async_hooks";
import { setMaxListeners } from "node:events";
import { interruptSignal } from "../../base/interrupts.js";
import { checkNumber, checkOptions, quote } from "../../base/validate.js";
import type { DownloadProgress } from "../../io/download-listener.js";
import { formatCount } from "../../base/numbers.js";
import type { MetadataFor } from "../core/bundle.js";
import { BLUE, css, ORANGE } from "../core/colors.js";
import type { DisplayOptions } from "../core/display.js";
import { escape, FAINT, FONT, meter, tag } from "../core/html.js";
import { formatBytes, formatDuration } from "../core/units.js";

/** The part of `display` that a bar needs. */
export type Show = (
  bundle: Record<string, string>,
  options: DisplayOptions,
) => { update(bundle: Record<string, string>, options: DisplayOptions): void };

export interface ProgressOptions {
  /** Written beside the bar. */
  readonly label?: string;
  /** How many items there are. By default, their `length` or `size`. */
  readonly total?: number;
}

export interface Progress {
  /** Shows a bar while a loop runs: `for (const x of display.progress(items))`. A number n counts from 0 to n − 1. */
  (count: number, options?: ProgressOptions): Iterable<number>;
  <T>(items: Iterable<T>, options?: ProgressOptions): Iterable<T>;
  <T>(items: AsyncIterable<T>, options?: ProgressOptions): AsyncIterable<T>;
}

const REDRAW_MS = 100;
const BAR_PIXELS = 240;
const BAR_CHARACTERS = 20;

type State = "running" | "finished" | "stopped" | "interrupted";

class Bar {
  readonly #started = performance.now();
  readonly #handle: ReturnType<Show>;
  #drawn = this.#started;
  #done = 0;
  #isInterrupted = false;
  readonly #signal = interruptSignal();
  /** An interrupt runs no `finally` block. It is bound so that a bar under controls is still drawn in its place. */
  readonly #onInterrupt = AsyncResource.bind(() => {
    this.#isInterrupted = true;
    this.finish(false);
  });

  constructor(
    show: Show,
    private readonly metadataFor: MetadataFor,
    private readonly label: string,
    private readonly total: number | undefined,
    private readonly format: (amount: number) => string,
  ) {
    this.#handle = show(this.#bundle("running"), this.#options("running"));
    if (this.#signal) setMaxListeners(0, this.#signal);
    this.#signal?.addEventListener("abort", this.#onInterrupt);
  }

  /** Goes by the clock, not a timer, which could not fire during a busy loop. */
  update(done: number): void {
    this.#done = done;
    if (this.#isInterrupted) return;
    const now = performance.now();
    if (now - this.#drawn < REDRAW_MS) return;
    this.#drawn = now;
    this.#handle.update(this.#bundle("running"), this.#options("running"));
  }

  finish(complete: boolean = this.#done === this.total): void {
    const state = complete ? "finished" : this.#isInterrupted ? "interrupted" : "stopped";
    this.#handle.update(this.#bundle(state), this.#options(state));
    this.#signal?.removeEventListener("abort", this.#onInterrupt);
  }

  #options(state: State): DisplayOptions {
    // How far a running bar had come when it was last drawn is a matter of timing.
    const progress = { label: this.label, state, done: state === "running" ? undefined : this.#done };
    return { raw: true, metadata: this.metadataFor({ progress }) };
  }

  #bundle(state: State): Record<string, string> {
    const { label, total, format } = this;
    const done = this.#done;
    const seconds = (performance.now() - this.#started) / 1000;
    const share = state === "finished" ? 1 : Math.min(total ? done / total : 0, 1);
    const amount = total === undefined ? format(done) : `${format(done)} of ${format(total)}`;
    const time = {
      running: share > 0 ? `${formatDuration(seconds / share - seconds)} left` : formatDuration(seconds),
      finished: `in ${formatDuration(seconds)}`,
      stopped: `stopped after ${formatDuration(seconds)}`,
      interrupted: `interrupted after ${formatDuration(seconds)}`,
    }[state];

    const parts = [
      label && tag("span", "min-width:130px", escape(label)),
      meter(share, css(state === "running" || state === "finished" ? BLUE : ORANGE), BAR_PIXELS),
      tag("span", "", amount),
      tag("span", FAINT, time),
    ];
    const blocks = "█".repeat(Math.round(share * BAR_CHARACTERS)).padEnd(BAR_CHARACTERS, "░");
    return {
      "text/html": tag(
        "div",
        `${FONT};display:flex;flex-wrap:wrap;align-items:center;column-gap:12px`,
        parts.join(" "),
      ),
      "text/plain": `${label} ${blocks} ${amount}, ${time}`.trimStart(),
    };
  }
}

function* counting(count: number): Generator<number> {
  for (let index = 0; index < count; index++) yield index;
}

function* track<T>(items: Iterable<T>, start: () => Bar): Generator<T> {
  const bar = start();
  let [done, complete] = [0, false];
  try {
    for (const item of items) {
      yield item;
      bar.update(++done);
    }
    complete = true;
  } finally {
    bar.finish(complete);
  }
}

async function* trackAsync<T>(items: AsyncIterable<T>, start: () => Bar): AsyncGenerator<T> {
  const bar = start();
  let [done, complete] = [0, false];
  try {
    for await (const item of items) {
      yield item;
      bar.update(++done);
    }
    complete = true;
  } finally {
    bar.finish(complete);
  }
}

export function createProgress(show: Show, metadataFor: MetadataFor): Progress {
  function progress(
    source: number | Iterable<unknown> | AsyncIterable<unknown>,
    options: ProgressOptions = {},
  ): unknown {
    checkOptions("display.progress", options, ["label", "total"]);
    const { label = "" } = options;
    if (typeof label !== "string")
      throw new TypeError(`display.progress: label must be a string, but is ${quote(label)}.`);
    if (options.total !== undefined) checkNumber("display.progress", "total", options.total, "a count", (n) => n >= 0);
    const isCount = Number.isInteger(source) && (source as number) >= 0;
    const items = Object(isCount ? counting(source as number) : source);
    const total: unknown = options.total ?? (isCount ? source : (items.length ?? items.size));
    const start = (): Bar =>
      new Bar(show, metadataFor, label, typeof total === "number" ? total : undefined, formatCount);
    if (Symbol.iterator in items) return track(items, start);
    if (Symbol.asyncIterator in items) return trackAsync(items, start);
    throw new TypeError(`display.progress: expected something to loop over, or a count, but got ${quote(source)}.`);
  }
  return progress as Progress;
}

export function downloadBar(show: Show, metadataFor: MetadataFor, name: string, totalBytes: number): DownloadProgress {
  return new Bar(show, metadataFor, name, totalBytes, formatBytes);
}
