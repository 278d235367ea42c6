// The main thread's half of an interrupt. The inspector runs `prepare` on top of whatever is running there.
import { performance } from "node:perf_hooks";
import { compileFunction } from "node:vm";
import { distUrl } from "../../base/installation/package-root.js";
import { SENTINEL } from "./faults.js";
import { rescueImmediates } from "./immediates.js";

export const BREAK_IN = "metalbook.breakIn";

/** Slots of the Int32Array that the two halves share. */
export const BreakSlot = { state: 0, acknowledged: 1, count: 2 } as const;
export const BreakState = { asked: 0, declined: 1, ready: 2, terminating: 3 } as const;

/** How long to wait before stopping inside Node's library, or inside a loading package, which could not load again. */
const LIBRARY_PATIENCE_MILLISECONDS = 10;
const LOADER_PATIENCE_MILLISECONDS = 2000;
/** An earlier cell's timer that happens to be running gets this long to return. */
const BYSTANDER_PATIENCE_MILLISECONDS = 500;
const SPIN_MILLISECONDS = 1000;

/** Node's modules whose internal state would be corrupted if they were stopped midway. */
const DELICATE =
  /^node:.*(modules\/|timers|async_|promise_hooks|task_queues|promises$|priority_queue|linkedlist|stream|event_target)/;
const LOADER = /^node:internal\/modules\//;
const KERNEL = ["jupyter/cells/", "jupyter/protocol/", "jupyter/session.js", "main.js"].map((path) => distUrl + path);

export class BreakIn {
  readonly slots = new Int32Array(new SharedArrayBuffer(4 * BreakSlot.count));
  isBystanderRunning = (): boolean => false;
  #sites: NodeJS.CallSite[] = [];
  #shields = 0;

  constructor() {
    Object.defineProperty(globalThis, Symbol.for(BREAK_IN), { value: this.#prepare.bind(this) });
  }

  /** Runs work that must not be left half-done. An interrupt waits for it. */
  shield<Result>(work: () => Result): Result {
    // V8 ends code at its next stack check, which could be inside the work. A new function's entry always has one.
    if (Atomics.load(this.slots, BreakSlot.state) === BreakState.terminating) compileFunction("")();
    this.#shields++;
    try {
      return work();
    } finally {
      this.#shields--;
    }
  }

  /** Whether code has been cut short for an interrupt that is not yet acknowledged. */
  get hasCutShort(): boolean {
    return this.#sites.length > 0;
  }

  /** Ends the current interrupt. Returns the stack that it cut short, if it did. */
  acknowledge(): NodeJS.CallSite[] {
    // An interrupt can skip the decrement, so the count is reset here, where no shielded work is running.
    this.#shields = 0;
    Atomics.compareExchange(this.slots, BreakSlot.state, BreakState.terminating, BreakState.declined);
    Atomics.add(this.slots, BreakSlot.acknowledged, 1);
    Atomics.notify(this.slots, BreakSlot.acknowledged);
    return this.#sites.splice(0);
  }

  /** `interrupt` numbers the interrupt from 1. A late attempt for one must not stop the cell that follows it. */
  #prepare(interrupt: number, waited: number): void {
    const { slots } = this;
    // The first two are this method and the inspector's expression.
    const sites = captureSites().slice(2);
    const isStale = Atomics.load(slots, BreakSlot.acknowledged) >= interrupt;
    const isSpared = this.#shields > 0 || (waited < BYSTANDER_PATIENCE_MILLISECONDS && this.isBystanderRunning());
    if (isStale || isSpared || !canStopAt(sites, waited)) return this.#answer(BreakState.declined);

    if (this.#sites.length === 0) this.#sites = sites;
    forgetCallbacks();
    this.#answer(BreakState.ready);
    // Returning early would let the code run on to somewhere else. `Atomics.wait` here crashes Node 20.
    const deadline = performance.now() + SPIN_MILLISECONDS;
    while (Atomics.load(slots, BreakSlot.state) === BreakState.ready && performance.now() < deadline);
  }

  #answer(state: number): void {
    Atomics.store(this.slots, BreakSlot.state, state);
    Atomics.notify(this.slots, BreakSlot.state);
  }
}

/**
 * Termination skips the code that pops Node's stack of async ids, and Node aborts when it finds that stack wrong.
 * Handling a fatal exception is the one path that clears it.
 */
export function forgetCallbacks(): void {
  rescueImmediates();
  (process as unknown as { _fatalException(error: unknown): void })._fatalException(SENTINEL);
}

function captureSites(): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_: Error, sites: NodeJS.CallSite[]) => sites, stackTraceLimit: 200 });
  try {
    const holder: { stack?: NodeJS.CallSite[] } = {};
    Error.captureStackTrace(holder, captureSites);
    return holder.stack!;
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

function canStopAt(sites: NodeJS.CallSite[], waited: number): boolean {
  const files = sites.flatMap((site) => site.getFileName() ?? (site.isEval() ? "eval" : []));
  const user = files.findIndex((file) => !file.startsWith("node:") && !KERNEL.some((ours) => file.startsWith(ours)));
  if (user < 0) return false;
  const isInPackage = files[user].includes("/node_modules/") || files[user].startsWith(distUrl);
  if (isInPackage && waited < LOADER_PATIENCE_MILLISECONDS && files.some((file) => LOADER.test(file))) return false;
  const above = files.slice(0, user).filter((file) => file.startsWith("node:"));
  return above.length === 0 || (waited >= LIBRARY_PATIENCE_MILLISECONDS && !above.some((file) => DELICATE.test(file)));
}
