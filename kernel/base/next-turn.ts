// An interrupt skips `finally` blocks. At the next turn of the event loop no synchronous call can be running, so what
// such a call left behind is put right then.
import { MessageChannel } from "node:worker_threads";

const waiting = new Set<() => void>();
// Posting is one native call. An interrupt inside `setImmediate` leaves Node spinning on an immediate that it never queued.
const { port1: receiver, port2: sender } = new MessageChannel();
receiver.on("message", runWaitingWork).unref();

/** Runs `work` at the next turn of the event loop, once however often it is asked for. */
export function atNextTurn(work: () => void): void {
  if (waiting.has(work)) return;
  sender.postMessage(null);
  waiting.add(work);
}

/** Also for just after an interrupt, since the next cell can arrive before that turn. */
export function runWaitingWork(): void {
  for (const work of waiting) {
    waiting.delete(work);
    work();
  }
}
