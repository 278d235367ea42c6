// A plan's commands over numbered buffers, and where its temporaries lie in one block of memory.

import { FreeRanges } from "../base/free-ranges.js";
import type { Buffer } from "../device/buffer.js";
import type { Command } from "./commands.js";

export interface ScheduledCommand {
  readonly command: Command;
  readonly slots: readonly number[];
  readonly operation: string | undefined;
  /** Which of a shader's scalars are which of a run's. */
  readonly live: readonly { readonly field: number; readonly scalar: number }[];
}

/** The slots are the inputs, the held buffers, the outputs, and then the temporaries. */
export interface Schedule {
  readonly commands: readonly ScheduledCommand[];
  readonly byteLengths: readonly number[];
  readonly held: readonly Buffer[];
  readonly firstOutput: number;
  readonly firstTemporary: number;
  /** See `Signature.moving`. */
  readonly moving: readonly number[] | undefined;
  /** See `Signature.pauses`. */
  readonly pauses: readonly number[];
}

export interface Arena {
  readonly byteLength: number;
  /** By slot. */
  readonly offsets: ReadonlyMap<number, number>;
}

/** Enough for any vector type, and for the fastest of cuBLAS's kernels. */
const ALIGNMENT = 256;

/** Gives each of the slots the lowest place that is free from its first use to its last. */
export function layOutArena({ commands, byteLengths }: Schedule, isInArena: (slot: number) => boolean): Arena {
  const lastUses = new Map<number, number>();
  commands.forEach(({ slots }, index) => slots.forEach((slot) => lastUses.set(slot, index)));
  const sizeOf = (slot: number): number => Math.ceil((byteLengths[slot] || 1) / ALIGNMENT) * ALIGNMENT;
  const free = new FreeRanges({ start: 0, end: Number.MAX_SAFE_INTEGER });
  const offsets = new Map<number, number>();
  let byteLength = 0;
  commands.forEach(({ slots }, index) => {
    const own = [...new Set(slots)].filter(isInArena);
    for (const slot of own.filter((each) => !offsets.has(each))) {
      offsets.set(slot, free.take(sizeOf(slot))!);
      byteLength = Math.max(byteLength, offsets.get(slot)! + sizeOf(slot));
    }
    for (const slot of own) if (lastUses.get(slot) === index) free.give(offsets.get(slot)!, sizeOf(slot));
  });
  return { byteLength, offsets };
}
