// Runs compilers side by side. There is no event loop to rely on, so the queue moves whenever it is asked about a build.
import { announceCompiles } from "../../base/compile-listener.js";
import { threadCount } from "../../base/installation/cores.js";
import { uninterrupted } from "../../base/interrupts.js";
import { HostProcess } from "./host-process.js";
import { addToCache, entryName, findInCache, isStillCached } from "./shader-cache.js";

/** A compiler at work in another process. It makes no file until it is asked to `write`. */
export interface Compilation {
  /** It replies when the compiler ends. */
  readonly helper: HostProcess;
  hasEnded(): boolean;
  /** Once it has ended, the compiler's log if the code has errors. */
  readonly log: string | undefined;
  /** Short work. Gives a log if it fails. */
  write(output: string): string | undefined;
  /** Ends it, or gives up its process if it has ended. */
  stop(): void;
}

export interface Attempt {
  start(): Compilation;
  errorFrom(log: string): Error;
}

export interface Recipe {
  /** Everything that decides the result. */
  readonly key: readonly string[];
  /** The costliest start first, so that no core is left with a long one at the end. */
  readonly cost: number;
  /** The first version of the code, and those to try if it fails. Undefined after the last. */
  attempt(index: number): Attempt | undefined;
}

interface Running {
  readonly attempt: Attempt;
  readonly compilation: Compilation;
  readonly deadline: number;
}

const timeoutMinutes = 5;
/** One thread translates for all the compilers, and cannot keep more than these busy. */
const mostAtOnce = 16;

const waiting = new Set<Build>();
const running = new Map<Build, Running>();
let atOnce: number | undefined;

const neededOf = (builds: Iterable<Build>): Build[] => [...builds].filter((build) => !build.isInBackground);

function announce(compiled: number, waitedMs: number): void {
  announceCompiles({ remaining: waiting.size + neededOf(running.keys()).length, compiled, waitedMs });
}

/** A file in the cache, which is compiled if it is not there. */
export class Build {
  /** The cost of one that nobody waits for. It starts at once, and takes no other's turn. */
  static readonly IN_BACKGROUND = -1;

  readonly #name: string;
  #path: string | undefined;
  #error: unknown;
  #attempts = 0;

  constructor(private readonly recipe: Recipe) {
    this.#name = entryName(recipe.key);
  }

  /** Collects the results that are ready, and starts a compiler on each free core. */
  static advance(): void {
    for (;;) {
      for (const build of running.keys()) build.#collect();
      atOnce ??= Math.min(threadCount(), mostAtOnce);
      if (waiting.size === 0 || neededOf(running.keys()).length >= atOnce) return;
      [...waiting].reduce((best, build) => (build.recipe.cost > best.recipe.cost ? build : best)).#launch();
    }
  }

  static finishAll(): void {
    for (const build of neededOf([...running.keys(), ...waiting])) build.finish();
  }

  /** After an interrupt. Results that are ready are kept, and any other build starts again when it is next needed. */
  static stopAll(): void {
    for (const build of running.keys()) build.#collect();
    for (const { compilation } of running.values()) compilation.stop();
    running.clear();
    waiting.clear();
    announce(0, 0);
  }

  get isInBackground(): boolean {
    return this.recipe.cost === Build.IN_BACKGROUND;
  }

  get isDone(): boolean {
    return this.#path !== undefined;
  }

  /** Finds the file, or joins the queue. */
  request(): void {
    if (this.isDone || this.#error || this.isQueued || (this.#path = findInCache(this.#name))) return;
    this.#attempts = 0;
    if (this.isInBackground) this.#launch();
    else waiting.add(this);
  }

  /** It starts again when it is next needed. */
  stop(): void {
    running.get(this)?.compilation.stop();
    running.delete(this);
    waiting.delete(this);
  }

  /** Waits for the file. A build that has thrown its error may be tried again. */
  finish(): string {
    if (this.#path !== undefined && !isStillCached(this.#path)) this.#path = undefined;
    this.request();
    for (let since = performance.now(); this.isQueued;) {
      Build.advance();
      if (this.isQueued) HostProcess.waitForAny([...running.values()].map(({ compilation }) => compilation.helper));
      const now = performance.now();
      announce(0, now - since);
      since = now;
    }
    if (this.#path !== undefined) return this.#path;
    const error = this.#error;
    this.#error = undefined;
    throw error;
  }

  get isQueued(): boolean {
    return waiting.has(this) || running.has(this);
  }

  #launch(): void {
    try {
      const attempt = this.recipe.attempt(this.#attempts)!;
      uninterrupted(() => {
        const deadline = performance.now() + timeoutMinutes * 60_000;
        running.set(this, { attempt, compilation: attempt.start(), deadline });
        waiting.delete(this);
      });
    } catch (error) {
      this.#end(error);
    }
  }

  #collect(): void {
    const { attempt, compilation, deadline } = running.get(this)!;
    uninterrupted(() => {
      let isCodeAtFault = false;
      const refuse = (log: string | undefined): void => {
        if ((isCodeAtFault = log !== undefined)) throw attempt.errorFrom(log!);
      };
      try {
        if (!compilation.hasEnded()) {
          if (performance.now() < deadline) return;
          throw new Error(`The shader took more than ${timeoutMinutes} minutes to compile.`);
        }
        refuse(compilation.log);
        this.#path = addToCache(this.#name, (output) => refuse(compilation.write(output)));
        this.#end(undefined);
      } catch (error) {
        if (!isCodeAtFault || !this.recipe.attempt(++this.#attempts)) return this.#end(error);
        compilation.stop();
        running.delete(this);
        waiting.add(this);
      }
    });
  }

  #end(error: unknown): void {
    this.#error = error;
    this.stop();
    if (!this.isInBackground) announce(error ? 0 : 1, 0);
  }
}
