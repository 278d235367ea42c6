// Frees the memory of buffers that JavaScript has dropped. V8 sees only their small wrappers and feels no pressure, so
// we ask it to collect as device memory grows.
import { DynamicVariable } from "../base/dynamic-variable.js";
import type { Backend, Hidden, Memory } from "./backend.js";
import { byteCount } from "../base/describe.js";
import { collectGarbage } from "./garbage.js";
import { Nursery } from "./nursery.js";
import { Reclaimer } from "./reclaimer.js";

interface Load {
  readonly count: number;
  readonly bytes: number;
}

// Shared by all devices, because a process has one watcher.
let nextId = 0;
export const newWatchId = (): number => nextId++;
const memories: (Memory | undefined)[] = [];
const holders: Allocations[] = [];
const vacantSlots: number[] = [];
/** Those that have been collected and not yet freed, which an interrupt may leave for the next sweep. */
const deadSlots: number[] = [];

const countBetweenCollections = 2048;
const shareBetweenCollections = 1 / 128;

const isOneOfMany = new DynamicVariable(false);
const reclaimers: Reclaimer[] = [];

export function reclaimBetweenSteps(): void {
  for (const reclaimer of reclaimers) reclaimer.reclaim();
}

export class Allocations {
  private count = 0;
  /** In use, with what has been dropped and not yet collected. */
  bytes = 0;
  /** The most that has been in use at once. */
  peakBytes = 0;
  private afterMinor: Load = { count: 0, bytes: 0 };
  private afterMajor: Load = { count: 0, bytes: 0 };
  private readonly nursery: Nursery | undefined;

  constructor(private readonly backend: Backend) {
    if (backend.capabilities.backend === "cpu") this.nursery = new Nursery();
    reclaimers.push(new Reclaimer(backend, this));
  }

  get allocatedSize(): number {
    this.sweep();
    return this.bytes;
  }

  allocate(byteLength: number, mapped: boolean, hidden?: Hidden): Memory {
    const { name, maxBufferLength, recommendedMaxWorkingSetSize } = this.backend.capabilities;
    if (byteLength > maxBufferLength) {
      throw new RangeError(
        `Out of memory: ${byteCount(byteLength)} is past ${name}'s maxBufferLength of ${byteCount(maxBufferLength)}.`,
      );
    }
    if (!isOneOfMany.current) this.collectIfOutgrown(byteLength);
    const attempt = (): Memory | undefined =>
      this.bytes + byteLength > recommendedMaxWorkingSetSize
        ? undefined
        : this.backend.allocate(byteLength, mapped, hidden);
    let memory = attempt();
    if (!memory) {
      this.collect(true);
      this.backend.trim(0);
      memory = attempt();
    }
    if (memory) return memory;
    throw new RangeError(
      `Out of memory on ${name}: ${byteCount(byteLength)} more was asked for, with ${byteCount(this.bytes)} in use. ` +
        "Call dispose() on buffers and tensors that are no longer needed.",
    );
  }

  /** For a step's allocations. A collection among them would free nothing, and make the weights old. */
  together<Result>(work: () => Result): Result {
    this.collectIfOutgrown(0);
    return isOneOfMany.during(true, work);
  }

  /** From now on, `memory` is freed when `owner` is collected. */
  adopt(owner: object, memory: Memory): number {
    const slot = vacantSlots.pop() ?? memories.length;
    memories[slot] = memory;
    holders[slot] = this;
    this.backend.watcher.watch(slot, owner);
    this.count++;
    this.bytes += memory.footprint;
    this.peakBytes = Math.max(this.peakBytes, this.bytes);
    return slot;
  }

  /** At most once for each adoption. */
  release(slot: number): void {
    this.backend.watcher.unwatch(slot);
    this.free(slot);
  }

  /** Frees what has been collected, on every device. */
  sweep(): void {
    for (const slot of this.backend.watcher.collected()) deadSlots.push(slot);
    for (let slot; (slot = deadSlots.pop()) !== undefined;) holders[slot].free(slot);
  }

  private free(slot: number): void {
    const memory = memories[slot]!;
    memories[slot] = undefined;
    vacantSlots.push(slot);
    this.count--;
    this.bytes -= memory.footprint;
    this.backend.free(memory);
  }

  private collectIfOutgrown(byteLength: number): void {
    const isDue = this.nursery?.isFull(this.bytes - this.afterMinor.bytes);
    if (isDue || this.hasOutgrown(this.afterMinor, 0.25, this.count, byteLength)) this.collect(false);
    // Small buffers call for a full collection only once they have survived a minor one.
    if (this.hasOutgrown(this.afterMajor, 1, this.afterMinor.count, byteLength / 2)) this.collect(true);
  }

  // Growth is measured against what survived last time, so collections cost a fixed share of the work.
  private hasOutgrown(last: Load, growth: number, count: number, extraBytes: number): boolean {
    const allowance = this.backend.capabilities.recommendedMaxWorkingSetSize * shareBetweenCollections;
    return (
      count > last.count * (1 + growth) + countBetweenCollections ||
      this.bytes - extraBytes > last.bytes * (1 + growth) + allowance
    );
  }

  collect(everything: boolean): void {
    const [start, before] = [performance.now(), this.bytes];
    collectGarbage(everything);
    this.sweep();
    const ms = performance.now() - start;
    if (everything) this.nursery?.noteFull(ms);
    else this.nursery?.noteMinor(ms, before - this.afterMinor.bytes, before - this.bytes);
    this.afterMinor = { count: this.count, bytes: this.bytes };
    if (everything) this.afterMajor = this.afterMinor;
  }
}
