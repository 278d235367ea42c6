// Fresh memory is slow to get and to touch, so it is taken in large slabs, and freed blocks are reused.
import { alignUp } from "../../msl/reflect/types.js";
import { FreeRanges } from "../../base/free-ranges.js";

export interface Extent {
  readonly offset: number;
  readonly size: number;
}

export interface SlabSource {
  /** False when there is no memory left. */
  create(slab: Extent): boolean;
  /** No queued work may be using the slab. */
  release(slab: Extent): void;
}

interface Slab extends Extent {
  readonly free: FreeRanges;
}

export interface Block extends Extent {
  readonly slab: Slab;
}

export const slabAlignment = 2 << 20;
const smallestSlab = 32 << 20;

export class Heap {
  private readonly addresses: FreeRanges;
  private readonly slabs = new Set<Slab>();
  /** Freed blocks by size. Most allocations repeat an earlier one, and end here. */
  private readonly recent = new Map<number, Block[]>();

  constructor(
    private readonly source: SlabSource,
    span: Extent,
    private readonly granule: number,
  ) {
    this.addresses = new FreeRanges({ start: span.offset, end: span.offset + span.size });
  }

  allocate(byteLength: number): Block | undefined {
    // Steps of a thirty-second let a tensor that grows slowly reuse its block.
    const step =
      byteLength <= 32 * this.granule ? 0 : Math.min(2 ** (Math.floor(Math.log2(byteLength)) - 5), smallestSlab);
    const size = alignUp(byteLength || 1, Math.max(this.granule, step));
    const block = this.recent.get(size)?.pop() ?? this.carve(size);
    if (block) return block;
    this.mergeRecent();
    return this.carve(size) ?? (this.grow(size) ? this.carve(size) : undefined);
  }

  free(block: Block): void {
    if (!this.recent.get(block.size)?.push(block)) this.recent.set(block.size, [block]);
  }

  /** The bytes in slabs that hold nothing. */
  idleBytes(): number {
    this.mergeRecent();
    return [...this.slabs].reduce((sum, slab) => sum + (slab.free.isAllFree ? slab.size : 0), 0);
  }

  trim(keepBytes: number): void {
    this.mergeRecent();
    let kept = 0;
    for (const slab of this.slabs) {
      if (!slab.free.isAllFree) continue;
      if (kept + slab.size <= keepBytes) {
        kept += slab.size;
        continue;
      }
      this.slabs.delete(slab);
      this.source.release(slab);
      this.addresses.give(slab.offset, slab.size);
    }
  }

  private carve(size: number): Block | undefined {
    for (const slab of this.slabs) {
      // A small block that outlived its neighbours would keep a huge slab from being released.
      const offset = slab.size <= Math.max(size * 4, smallestSlab) ? slab.free.take(size) : undefined;
      if (offset !== undefined) return { offset, size, slab };
    }
    return undefined;
  }

  private mergeRecent(): void {
    for (const blocks of this.recent.values()) {
      for (let block; (block = blocks.pop());) block.slab.free.give(block.offset, block.size);
    }
    this.recent.clear();
  }

  private grow(needed: number): boolean {
    const size = alignUp(Math.max(needed, smallestSlab), slabAlignment);
    const offset = this.addresses.take(size);
    if (offset === undefined) return false;
    let created = false;
    try {
      created = this.source.create({ offset, size });
    } finally {
      if (!created) this.addresses.give(offset, size);
    }
    if (created) this.slabs.add({ offset, size, free: new FreeRanges({ start: offset, end: offset + size }) });
    return created;
  }
}
