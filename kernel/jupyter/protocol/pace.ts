// Jupyter Server discards output past 1,000 messages or 1 MB of text a second, averaged over 3 seconds, and starts its
// count again at each idle status. A kernel cannot tell that it is behind one, so it keeps under those limits.
import type { Outgoing } from "./wire.js";

/** A burst and 3 seconds of the rate come to 90% of the limits. The rest is for a server that reads unevenly. */
const BURST_MILLISECONDS = 1500;
const MESSAGES_PER_MILLISECOND = 0.6;
const TEXT_BYTES_PER_MILLISECOND = 600;
/** The server counts a message's header and signature too. */
const ENVELOPE_BYTES = 400;
/** The server sets no limit on these, but a browser would fall far behind a loop of large updates. */
const UPDATE_BYTES_PER_MILLISECOND = 20_000;
const UNCOUNTED = new Set(["status", "comm_open", "execute_input", "iopub_welcome"]);

/** At six bytes each, a message of this many characters fits in one burst. */
export const MOST_TEXT_CHARACTERS: number = 1 << 17;

export class Pace {
  /** The time at which everything sent so far would have finished going out at the steady rate. */
  #messagesDue = 0;
  #textDue = 0;

  /** Counts the message and returns 0 if it may go now. Otherwise returns the milliseconds to wait. */
  admit({ type, parent, content }: Outgoing, now: number): number {
    if (type === "status" && (content as string).includes('"idle"')) this.#messagesDue = this.#textDue = 0;
    if (UNCOUNTED.has(type)) return 0;
    const update = type === "update_display_data" ? content.length / UPDATE_BYTES_PER_MILLISECOND : 0;
    const textBytes = type === "stream" ? Buffer.byteLength(content) + Buffer.byteLength(parent) + ENVELOPE_BYTES : 0;
    const after = (due: number, cost: number): number => Math.max(due - now, 0) + Math.min(cost, BURST_MILLISECONDS);
    const messages = after(this.#messagesDue, Math.max(1 / MESSAGES_PER_MILLISECOND, update));
    const text = after(this.#textDue, textBytes / TEXT_BYTES_PER_MILLISECOND);
    const wait = Math.max(messages, text) - BURST_MILLISECONDS;
    if (wait > 0) return wait;
    [this.#messagesDue, this.#textDue] = [now + messages, now + text];
    return 0;
  }
}
