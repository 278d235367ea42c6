// How the library cooperates with a notebook's interrupts. Imports nothing, so that the kernel can connect it at once.

export interface Interrupts {
  shield<Result>(work: () => Result): Result;
  signal(): AbortSignal | undefined;
}

let interrupts: Interrupts = { shield: (work) => work(), signal: () => undefined };

export function connectInterrupts(kernel: Interrupts): void {
  interrupts = kernel;
}

/** Runs short, synchronous work that must not be left half done. An interrupt waits for it. */
export function uninterrupted<Result>(work: () => Result): Result {
  return interrupts.shield(work);
}

/** Aborts when the cell that is running now is stopped. There is none outside a kernel. */
export function interruptSignal(): AbortSignal | undefined {
  return interrupts.signal();
}
