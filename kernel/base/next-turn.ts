// An interrupt skips `finally` blocks. At the next turn of the event loop no synchronous call can be running, so what
// such a call left behind is put right then.
import { setImmediate } from "node:timers";

const waiting = new Set<() => void>();

function run(work: () => void): void {
  if (waiting.delete(work)) work();
}

/** Runs `work` at the next turn of the event loop, once however often it is asked for. */
export function atNextTurn(work: () => void): void {
  if (waiting.has(work)) return;
  setImmediate(run, work).unref();
  waiting.add(work);
}

/** For just after an interrupt, since the next cell can arrive before that turn. */
export function runWaitingWork(): void {
  for (const work of waiting) run(work);
}
