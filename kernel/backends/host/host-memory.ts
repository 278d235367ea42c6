import type { Memory } from "../../device/backend.js";
import { type SharedMemory, addon } from "./addon.js";
import { type Block, type Heap, slabAlignment } from "./heap.js";
import { alignUp } from "../../msl/reflect/types.js";

export interface HostMemory extends Memory {
  /** Where it starts, in the addresses that the host understands. */
  readonly offset: number;
  /** Where it starts in this process, if it is there at all. */
  readonly address: number | undefined;
  readonly heap: Heap;
  readonly block: Block;
}

export interface Arena extends SharedMemory {
  readonly size: number;
}

/** Addresses cost nothing, and having plenty means that gaps between slabs never run us out of them. */
export function addressSpaceFor(capacity: number): number {
  return alignUp(capacity * 4, slabAlignment);
}

export function createArena(capacity: number): Arena {
  const size = addressSpaceFor(capacity);
  return { ...addon().createSharedMemory(size), size };
}
