import { AsyncLocalStorage, createHook, type HookCallbacks } from "node:async_hooks";
import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
// Imported, because a cell may replace the globals with fake timers.
import { clearImmediate, clearTimeout, setImmediate } from "node:timers";
import { inspect } from "node:util";
import { BOOKKEEPING } from "../../base/symbols.js";
import { watchImmediate } from "./immediates.js";
import { MARK } from "./variables.js";

export type Outcome<Value> = { value: Value } | { thrown: unknown };

type Timer = (NodeJS.Timeout | NodeJS.Immediate) & { _destroyed?: boolean };

interface Heap {
  readonly isFull: boolean;
}

const MIN_TRACKED_TIMERS = 1024;

/** One request's work, and everything that it goes on to schedule. */
export class Job<Origin> {
  readonly origin: Origin;
  state: "running" | "finished" | "stopped" = "running";
  children: ChildProcess[] = [];
  /** Whether its code has tried to resume while the heap was full. */
  metFullHeap = false;
  readonly #heap: Heap;
  readonly #onEnd: (outcome: Outcome<never>) => void;
  #timers: Timer[] = [];
  #pruneAt = MIN_TRACKED_TIMERS;
  #stopper?: AbortController;

  constructor(origin: Origin, heap: Heap, onEnd: (outcome: Outcome<never>) => void) {
    this.#heap = heap;
    this.origin = origin;
    this.#onEnd = onEnd;
  }

  /** Called by a cell's code each time that it resumes from a wait. See guards.ts. */
  readonly gate = (value: unknown): [unknown] | undefined => (this.mayResume() ? [value] : undefined);

  /** An interrupt can take seconds to land in a chain of promises, which a full heap cannot wait for. */
  mayResume(): boolean {
    if (this.#heap.isFull) this.metFullHeap = true;
    return this.state !== "stopped" && !this.#heap.isFull;
  }

  /** Aborts when the job is stopped. Few jobs ask for it, so it is made on demand. */
  get signal(): AbortSignal {
    return this.state === "stopped" ? AbortSignal.abort() : (this.#stopper ??= new AbortController()).signal;
  }

  get liveChildren(): ChildProcess[] {
    return (this.children = this.children.filter((child) => child.exitCode === null && child.signalCode === null));
  }

  /** The children that a Node program would wait for. A background helper is unreferenced. */
  get awaitedChildren(): ChildProcess[] {
    return this.liveChildren.filter((child) => (child as { _handle?: { hasRef(): boolean } })._handle?.hasRef());
  }

  get hasTimers(): boolean {
    return this.#timers.some((timer) => !timer._destroyed && timer.hasRef());
  }

  track(timer: Timer): void {
    if (this.#timers.push(timer) >= this.#pruneAt) this.#prune();
  }

  #prune(): void {
    this.#timers = this.#timers.filter((timer) => !timer._destroyed);
    this.#pruneAt = 2 * this.#timers.length + MIN_TRACKED_TIMERS;
  }

  /** `heir` takes over the timers that are still to fire. */
  finish(outcome: Outcome<unknown>, heir: Job<unknown>): void {
    if (this.state !== "running") return;
    // Called before the state changes, because describing what was thrown runs the user's code, which may need
    // interrupting too.
    this.#onEnd(outcome as Outcome<never>);
    this.state = "finished";
    heir.#timers = heir.#timers.concat(this.#timers.splice(0));
    heir.#prune();
  }

  /** Ends the job early, and keeps its code from resuming. */
  stop(thrown: unknown): void {
    if (this.state !== "running") return;
    this.state = "stopped";
    // Packages unreference their housekeeping timers, and would break without them.
    for (const timer of this.#timers.splice(0).filter((timer) => timer.hasRef())) {
      if ("refresh" in timer) clearTimeout(timer);
      else clearImmediate(timer);
    }
    this.#stopper?.abort();
    this.#onEnd({ thrown });
  }
}

/** AsyncLocalStorage tags each promise with symbols. This hides them when a promise is shown. */
function hideBookkeeping(): void {
  function withoutSymbols(this: object): object {
    for (const symbol of Object.getOwnPropertySymbols(this)) {
      if (BOOKKEEPING.test(symbol.description ?? "")) Reflect.defineProperty(this, symbol, { enumerable: false });
    }
    return this;
  }
  Object.defineProperty(Promise.prototype, inspect.custom, {
    value: withoutSymbols,
    writable: true,
    configurable: true,
  });
}

/** Runs jobs, and knows whose code is running at any moment. */
export class Jobs<Origin> {
  /** The job that was started last. */
  latest?: Job<Origin>;
  readonly #storage = new AsyncLocalStorage<Job<Origin>>();
  /** Owns the timers and waits that continue after their own job has ended. */
  #background: Job<undefined>;
  readonly #heap: Heap;
  readonly #isInterrupting: () => boolean;

  /** A job does not finish while `isInterrupting`: part of it may have been cut short, and it is about to be stopped. */
  constructor(isInterrupting: () => boolean, heap: Heap) {
    this.#isInterrupting = isInterrupting;
    this.#heap = heap;
    this.#background = new Job(undefined, heap, () => {});
    hideBookkeeping();
    createHook({
      init: (_id, type, _trigger, resource) => {
        if (type === "Immediate") watchImmediate(resource);
        if (type === "Timeout" || type === "Immediate") this.#owner?.track(resource as Timer);
      },
      trackPromises: false,
    } as HookCallbacks).enable();
    subscribe("child_process", (message) =>
      this.#running?.children.push((message as { process: ChildProcess }).process),
    );
    Object.defineProperties(globalThis, {
      [`${MARK}gate`]: { value: () => this.#owner?.gate },
      [`${MARK}callback`]: { value: (callback: unknown) => this.#guardCallback(callback) },
    });
  }

  /** The job that scheduled the code now running, if that is known. */
  get current(): Job<Origin> | undefined {
    return this.#storage.getStore();
  }

  /** Whether the code now running is an earlier job's, while a later one waits. */
  get isBystanderRunning(): boolean {
    return this.latest?.state === "running" && this.current !== undefined && this.current !== this.latest;
  }

  get #running(): Job<Origin> | undefined {
    const job = this.current;
    return job?.state === "running" ? job : undefined;
  }

  get #owner(): Job<unknown> | undefined {
    const job = this.current;
    return job && job.state !== "running" ? this.#background : job;
  }

  /** Clears the timers of jobs that have ended, and halts their `await`s. Returns whether they had any timers. */
  stopBackground(): boolean {
    const { hasTimers } = this.#background;
    this.#background.stop(undefined);
    this.#background = new Job(undefined, this.#heap, () => {});
    return hasTimers;
  }

  start<Value>(origin: Origin, work: () => Value | Promise<Value>, onEnd: (outcome: Outcome<Value>) => void): void {
    const job = (this.latest = new Job(origin, this.#heap, onEnd));
    // The extra turn lets Node report unhandled rejections while output still goes to this job's cell.
    const finish = (outcome: Outcome<Value>): void =>
      void setImmediate(() => this.#isInterrupting() || job.finish(outcome, this.#background));
    this.#storage.run(job, () => {
      new Promise<Value>((resolve) => resolve(work())).then(
        (value) => finish({ value }),
        (thrown: unknown) => finish({ thrown }),
      );
    });
  }

  /** What to await in place of `awaited`: the same, except that it never settles if the job is stopped meanwhile. */
  guard<Value>(awaited: Value): Value {
    if (typeof (awaited as Partial<Promise<unknown>> | undefined)?.then !== "function") return awaited;
    const job = this.#running;
    if (!job) return awaited;
    return Promise.resolve(awaited).then(
      (value) => (job.state === "stopped" ? new Promise(() => {}) : value),
      (thrown: unknown) => {
        if (job.state === "stopped") return new Promise(() => {});
        throw thrown;
      },
    ) as Value;
  }

  #guardCallback(callback: unknown): unknown {
    const job = this.#running;
    if (!job || typeof callback !== "function") return callback;
    return new Proxy(callback, {
      apply: (_, self, values) => (job.mayResume() ? Reflect.apply(callback, self, values) : new Promise(() => {})),
    });
  }
}
