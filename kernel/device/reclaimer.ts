// A training step drops the last one's weights and gradients, and only a collection shows that nothing holds them. While
// they are young that takes half a millisecond, so it is done between steps, as often as the steps can afford.
import type { Backend, Mark } from "./backend.js";
import { finishOptimizing } from "./garbage.js";

/** Less garbage than `least` is left alone, and `much` is worth a minor collection at any time. */
const garbage = { leastYoung: 8 << 20, muchYoung: 48 << 20, leastOld: 32 << 20 };
/** With this much work queued, the device does not notice a minor collection, or a full one and a wait for the optimizer. */
const coverMs = { minor: 3, full: 80 };
/** Otherwise each kind takes at most this share of the time. */
const timeShare = 1 / 25;
const mostMarks = 256;
/** A mark costs a GPU some microseconds. */
const betweenMarksMs = 1;

interface Collectable {
  readonly bytes: number;
  collect(everything: boolean): void;
}

/** Estimates how much work the device has queued, from marks between the steps. */
class Lead {
  private readonly marks: { mark: Mark; queued: number }[] = [];
  private lastTime: number | undefined;
  private lastQueued = 0;
  private intervalMs = 0;

  mark(backend: Backend): void {
    const now = performance.now();
    if (this.marks.length === mostMarks || now < this.lastQueued + betweenMarksMs) return;
    this.marks.push({ mark: backend.mark(), queued: (this.lastQueued = now) });
  }

  get ms(): number {
    const { marks } = this;
    for (let time; (time = marks[0]?.mark.time) !== undefined; marks.shift()) {
      if (this.lastTime !== undefined) this.intervalMs = time - this.lastTime;
      // With no mark behind it, the device may go idle before the next.
      this.lastTime = marks.length > 1 ? time : undefined;
    }
    // Until two marks have passed, all that is known is how long the oldest has waited.
    return marks.length === 0 ? 0 : Math.max(marks.length * this.intervalMs, performance.now() - marks[0].queued);
  }
}

export class Reclaimer {
  /** When the next collection of each kind is affordable. */
  private readonly due = { minor: 0, full: 0 };
  /** The least that has been in use between steps, since the last collection of each kind. */
  private readonly lows = { minor: 0, full: 0 };
  private readonly lead = new Lead();
  private followsFull = true;

  constructor(
    private readonly backend: Backend,
    private readonly memory: Collectable,
  ) {}

  reclaim(): void {
    const { memory, lows, due } = this;
    lows.minor = Math.min(lows.minor, memory.bytes);
    lows.full = Math.min(lows.full, memory.bytes);
    const young = memory.bytes - lows.minor;
    if (young < Math.max(memory.bytes / 32, garbage.leastYoung)) return;
    const leadMs = this.lead.ms;
    this.lead.mark(this.backend);
    if (young < garbage.muchYoung && leadMs < coverMs.minor && performance.now() < due.minor) return;
    // In the first seconds, V8's optimizer holds on to closures, and so lets their tensors grow old.
    if (leadMs >= coverMs.full) finishOptimizing();
    this.collect("minor");
    // A full collection makes the weights old, so one set of them is bound to outlive the next minor one.
    if (this.followsFull) lows.full = memory.bytes;
    const hasOld = memory.bytes - lows.full > Math.max(memory.bytes / 8, garbage.leastOld);
    this.followsFull = hasOld && (leadMs >= coverMs.full || performance.now() >= due.full);
    if (this.followsFull) this.collect("full");
    lows.minor = memory.bytes;
  }

  private collect(kind: "minor" | "full"): void {
    const start = performance.now();
    this.memory.collect(kind === "full");
    this.due[kind] = start + (performance.now() - start) / timeShare;
  }
}
