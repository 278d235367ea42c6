import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import { announceDownload } from "../download-listener.js";

/** A failure that may pass. `waitMs` is how long the server asked us to keep away. */
export class Transient extends Error {
  constructor(
    message: string,
    readonly waitMs: number = 0,
  ) {
    super(message);
  }
}

/** Not randomized, which would draw from a notebook's seeded `Math.random`. */
export const backoff = { retries: 6, minTimeout: 250, maxTimeout: 8000 };

/** The Hub counts requests in windows of five minutes. */
const LONGEST_WAIT_MS = 600_000;
const LONGEST_UNSEEN_WAIT_MS = 5000;

function waitAskedBy({ statusCode, headers }: IncomingMessage): number {
  // Every answer has a RateLimit header. It is the reason only when no request remains.
  const limit = statusCode === 429 && /;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)/.exec(String(headers.ratelimit));
  const asked = limit ? limit[1] : (headers["retry-after"] ?? "");
  return /^[\d.]+$/.test(asked) ? 1000 * Number(asked) : Math.max(Date.parse(asked) - Date.now(), 0) || 0;
}

/** The error for an answer that says to try again later, if this is one. */
export function busyError(host: string, response: IncomingMessage): Error | undefined {
  const status = response.statusCode!;
  if (status !== 408 && status !== 429 && status < 500) return undefined;
  const problem = `${host} answered with status ${status}${status === 429 ? ", too many requests" : ""}`;
  const waitMs = waitAskedBy(response);
  if (waitMs > LONGEST_WAIT_MS) return new Error(`${problem}. Try again in ${Math.ceil(waitMs / 60_000)} minutes`);
  return new Transient(problem, waitMs);
}

/** Tries `attempt` again after each Transient, a little later each time. */
export function withRetries<Result>(signal: AbortSignal, attempt: () => Promise<Result>): Promise<Result> {
  return pRetry(attempt, {
    ...backoff,
    signal,
    shouldRetry: async ({ error }) => {
      if (!(error instanceof Transient)) return false;
      const label = `The Hub asks for a pause of ${Math.ceil(error.waitMs / 1000)} s`;
      const notice = error.waitMs > LONGEST_UNSEEN_WAIT_MS ? announceDownload(label, 0) : undefined;
      await sleep(error.waitMs, undefined, { signal });
      notice?.finish();
      return true;
    },
  });
}
