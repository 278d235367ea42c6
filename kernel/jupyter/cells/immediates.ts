// Node runs immediates in batches, and moves to the next in a `finally`, which an interrupt skips. If the first of a batch
// is cut short, the others are lost and the event loop spins. If a later one is, Node trips over it for ever.
import { setImmediate } from "node:timers";

/** The parts of an immediate that Node's types leave out. */
interface Queued {
  _onImmediate: (...values: unknown[]) => void;
  _destroyed: boolean;
  _idlePrev: Queued | null;
  _idleNext: Queued | null;
}

const nothing = (): void => {};
const schedule = (callback: () => void): Queued => setImmediate(callback).unref() as unknown as Queued;
let running: Queued | undefined;

/** Call with each new immediate. */
export function watchImmediate(resource: object): void {
  const immediate = resource as Queued;
  const callback = immediate._onImmediate;
  immediate._onImmediate = (...values) => {
    running = immediate;
    try {
      callback.apply(immediate, values);
    } finally {
      running = undefined;
    }
  };
}

/** Call just before the running code is cut short. */
export function rescueImmediates(): void {
  const abandoned = running;
  running = undefined;
  if (!abandoned) return;
  if (abandoned._idlePrev) {
    // Node will restart from this immediate, and decrement its count twice. A second one that never runs corrects the
    // count.
    Object.assign(abandoned, { _destroyed: false, _onImmediate: nothing });
    const remover: Queued = schedule(() => link(remover, dropped._idleNext));
    const dropped = schedule(nothing);
    return;
  }
  const adopter: Queued = schedule(() => {
    const first = abandoned._idleNext;
    if (!first || first._destroyed) return;
    let last = first;
    while (last._idleNext) last = last._idleNext;
    link(last, adopter._idleNext);
    link(adopter, first);
  });
}

function link(before: Queued, after: Queued | null): void {
  before._idleNext = after;
  if (after) after._idlePrev = before;
}
