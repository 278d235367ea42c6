// A training step drops the last one's weights and gradients, and only a collection shows that nothing holds them. While
// they are young that takes half a millisecond, so it is done between steps, as often as the steps can afford.
import type { Backend, Mark } from "./backend.js";
import { finishOptimizing } from "./garbage.js";

/** Less garbage than `least` is left alone, and `much` is worth a minor collection at any time. */
const garbage = { leastYoung: 8 << 20, muchYoung: 48 << 20, leastOld: 24 << 20 };

/** Lets collections take a share of the time, and `savingsMs` at once. */
class Allowance {
  private due = -Infinity;

  constructor(
    private readonly share: number,
    private readonly savingsMs: number,
  ) {}

  get isSpent(): boolean {
    return performance.now() < this.due;
  }

  spend(work: () => void): void {
    const start = performance.now();
    work();
    this.due = Math.max(this.due, start - this.savingsMs / this.share) + (performance.now() - start) / this.share;
  }
}

interface Collectable {
  readonly bytes: number;
  collect(everything: boolean): void;
}

export class Reclaimer {
  private readonly minor = new Allowance(1 / 25, 0);
  /** Most are needed early, when V8's optimizer holds on to closures, and so lets their tensors grow old. */
  private readonly full = new Allowance(1 / 10, 500);
  /** The least that has been in use between steps, since the last collection of each kind. */
  private readonly lows = { minor: 0, full: 0 };
  private followsFull = true;
  private lastCollection: Mark | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly memory: Collectable,
  ) {}

  reclaim(): void {
    const { memory, lows } = this;
    lows.minor = Math.min(lows.minor, memory.bytes);
    lows.full = Math.min(lows.full, memory.bytes);
    const young = memory.bytes - lows.minor;
    if (young < Math.max(memory.bytes / 32, garbage.leastYoung)) return;
    // JavaScript's time is free while the device is still at work from before the last collection.
    const isFree = this.lastCollection !== undefined && this.lastCollection.time === undefined;
    const isPressing = isFree || young >= garbage.muchYoung;
    if (!isPressing && this.minor.isSpent) return;
    this.lastCollection = this.backend.mark();
    if (isPressing) finishOptimizing();
    this.minor.spend(() => memory.collect(false));
    // A full collection makes the weights old, so one set of them is bound to outlive the next minor one.
    if (this.followsFull) lows.full = memory.bytes;
    this.followsFull = memory.bytes - lows.full > Math.max(memory.bytes / 8, garbage.leastOld) && !this.full.isSpent;
    if (this.followsFull) this.full.spend(() => memory.collect(true));
    lows.minor = memory.bytes;
  }
}
