import { setMaxListeners } from "node:events";
import { interruptSignal } from "../base/interrupts.js";

/**
 * Runs `work`, and rejects as soon as its cell is interrupted. An interrupt may end the work's code where it stands,
 * with no `finally`, so what must be tidied away listens to the signal.
 */
export function interruptible<Result>(what: string, work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  const cell = interruptSignal();
  const own = new AbortController();
  return new Promise((resolve, reject) => {
    const stop = (): void => {
      own.abort(new Error(`${what} was interrupted.`));
      reject(own.signal.reason);
    };
    if (cell?.aborted) return stop();
    // A cell may read or write any number of files at once.
    setMaxListeners(0, own.signal, ...(cell ? [cell] : []));
    cell?.addEventListener("abort", stop);
    work(own.signal)
      .then(resolve, reject)
      .finally(() => cell?.removeEventListener("abort", stop));
  });
}
