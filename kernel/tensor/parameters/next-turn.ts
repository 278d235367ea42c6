import { setImmediate } from "node:timers";

const waiting = new Set<() => void>();

/** Runs `work` at the next turn of the event loop, once however often it is asked for. */
export function atNextTurn(work: () => void): void {
  if (waiting.has(work)) return;
  setImmediate(() => {
    waiting.delete(work);
    work();
  }).unref();
  waiting.add(work);
}
