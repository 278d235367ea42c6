import { stdio } from "./stdio-addon.js";

export const HeapAlarm = { full: 0, hugeObject: 1 } as const;

/** Keeps the process alive when the main thread's heap fills, for long enough to stop the code that fills it. */
export class HeapWatch {
  readonly #reached = new Float64Array(1);
  /** A pipe that gets a `HeapAlarm` for each event. See kernel/jupyter/cells/huge-arrays.ts for why Node 20 differs. */
  readonly alarms: number = stdio.watchHeap(this.#reached, process.version.startsWith("v20."));

  get isFull(): boolean {
    return this.#reached[0] > 0;
  }

  /** Call once the code has been stopped. Returns the limit that it had reached, in bytes. */
  rearm(): number {
    const [limit] = this.#reached;
    stdio.rearmHeap();
    return limit;
  }
}
