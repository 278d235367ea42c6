// The socket thread's half of an interrupt.
import { createRequire } from "node:module";
import type * as Inspector from "node:inspector";
import { BREAK_IN, BreakSlot, BreakState } from "./break-in.js";

/** A main thread that has not answered by now is in native code, perhaps waiting for a child as `execSync` does. */
const STUCK_MILLISECONDS = 40;
const RETRY_MILLISECONDS = 1;

export function connectToMainThread(): Inspector.Session {
  const session = new (createRequire(import.meta.url)("node:inspector") as typeof Inspector).Session();
  session.connectToMainThread();
  return session;
}

/** A debugger. Code that it has paused cannot be ended in the usual way. */
export interface Pauser {
  /** This also terminates code that is already paused. */
  forbidPauses(): Promise<void>;
  allowPauses(): Promise<void>;
}

export class Interrupter {
  readonly #slots: Int32Array;
  #count = 0;
  #isStuck = false;
  #previous: Promise<void> = Promise.resolve();

  constructor(slots: Int32Array) {
    this.#slots = slots;
  }

  /** Ends whatever keeps the main thread from its event loop, until it acknowledges the interrupt just sent to it. */
  breakIn(onStuck: () => void, pauser?: Pauser): Promise<void> {
    const interrupt = ++this.#count;
    // A child may have survived the last interrupt. It is signalled again only when the user interrupts again, since it
    // may be saving its work.
    if (this.#isStuck) onStuck();
    return (this.#previous = this.#previous.then(() => this.#persist(interrupt, onStuck, pauser)));
  }

  async #persist(interrupt: number, onStuck: () => void, pauser?: Pauser): Promise<void> {
    const started = performance.now();
    // An idle main thread handles the message by itself, and breaking in could stop its unrelated callbacks.
    if (await this.#isAcknowledgedSoon(interrupt)) return;
    // Forbidding pauses may itself end the code, so it takes the place of the first attempt.
    // The debugger may detach at any time, and then has no pauses to forbid or allow.
    if (pauser) await this.#awaitMain(pauser.forbidPauses(), onStuck).catch(() => {});
    else await this.#attempt(interrupt, 0, onStuck);
    while (!(await this.#isAcknowledgedSoon(interrupt))) {
      await this.#attempt(interrupt, performance.now() - started, onStuck);
    }
    pauser?.allowPauses().catch(() => {});
  }

  async #isAcknowledgedSoon(interrupt: number): Promise<boolean> {
    await Atomics.waitAsync(this.#slots, BreakSlot.acknowledged, interrupt - 1, RETRY_MILLISECONDS).value;
    return Atomics.load(this.#slots, BreakSlot.acknowledged) >= interrupt;
  }

  async #attempt(interrupt: number, waited: number, onStuck: () => void): Promise<void> {
    const slots = this.#slots;
    const session = connectToMainThread();
    try {
      Atomics.store(slots, BreakSlot.state, BreakState.asked);
      const expression = `this[Symbol.for("${BREAK_IN}")](${interrupt}, ${waited})`;
      const evaluated = new Promise((resolve) =>
        session.post("Runtime.evaluate", { expression, silent: true }, resolve),
      );
      // With the stack nearly full, the expression throws before it can answer.
      const answered = Promise.race([Atomics.waitAsync(slots, BreakSlot.state, BreakState.asked).value, evaluated]);
      await this.#awaitMain(answered, onStuck);
      if (Atomics.load(slots, BreakSlot.state) !== BreakState.ready) return void (await evaluated);

      const terminated = new Promise((resolve) => session.post("Runtime.terminateExecution", resolve));
      Atomics.store(slots, BreakSlot.state, BreakState.terminating);
      await terminated;
    } finally {
      session.disconnect();
    }
  }

  async #awaitMain<Answer>(answer: Promise<Answer>, onStuck: () => void): Promise<Answer> {
    const stuck = setTimeout(() => {
      this.#isStuck = true;
      onStuck();
    }, STUCK_MILLISECONDS);
    try {
      return await answer;
    } finally {
      clearTimeout(stuck);
      this.#isStuck = false;
    }
  }
}
