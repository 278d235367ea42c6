// A plan's commands over numbered buffers, and where its temporaries lie in one block of memory.

import { FreeRanges } from "../base/free-ranges.js";
import type { Buffer } from "../device/buffer.js";
import type { Command } from "./commands.js";
import type { Region } from "../device/backend.js";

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
  /** By slot. The base is the arena, which counts as slot `firstTemporary`, or an output. */
  readonly places: ReadonlyMap<number, Omit<Region, "byteLength">>;
}

/** Enough for any vector type, and for the fastest of cuBLAS's kernels. */
const ALIGNMENT = 256;
const MOST_LENDERS = 16;

/** Memory that temporaries may use until a certain command. */
interface Lender {
  readonly base: number;
  readonly until: number;
  readonly free: FreeRanges;
}

/** The largest outputs, such as an optimizer's new moments, which hold nothing until late in a plan. */
function idleOutputs({ commands, byteLengths, firstOutput, firstTemporary }: Schedule): Lender[] {
  return byteLengths
    .slice(firstOutput, firstTemporary)
    .map((end, at) => ({ base: firstOutput + at, end }))
    .filter(({ end }) => end % ALIGNMENT === 0)
    .sort((a, b) => b.end - a.end)
    .slice(0, MOST_LENDERS)
    .map(({ base, end }) => ({
      base,
      until: commands.findIndex(({ slots }) => slots.includes(base)),
      free: new FreeRanges({ start: 0, end }),
    }));
}

/**
 * Gives each slot that `isInArena` the first place that is free from its first use to its last. One that `mayMove` may
 * go in an output. After its last use, a place is left alone for `restOf` commands.
 */
export function layOutArena(
  schedule: Schedule,
  isInArena: (slot: number) => boolean,
  mayMove: (slot: number) => boolean,
  restOf: (slot: number) => number,
): Arena {
  const { commands, byteLengths, firstTemporary } = schedule;
  const lastUses = new Map<number, number>();
  commands.forEach(({ slots }, index) => slots.forEach((slot) => lastUses.set(slot, index)));
  const sizeOf = (slot: number): number => Math.ceil((byteLengths[slot] || 1) / ALIGNMENT) * ALIGNMENT;
  const arena = {
    base: firstTemporary,
    until: Infinity,
    free: new FreeRanges({ start: 0, end: Number.MAX_SAFE_INTEGER }),
  };
  const lenders = [...idleOutputs(schedule), arena];
  const places = new Map<number, { base: number; offset: number; free: FreeRanges }>();
  let byteLength = 0;
  const place = (slot: number): void => {
    for (const { base, until, free } of mayMove(slot) ? lenders : [arena]) {
      const offset = lastUses.get(slot)! < until ? free.take(sizeOf(slot)) : undefined;
      if (offset === undefined) continue;
      if (base === firstTemporary) byteLength = Math.max(byteLength, offset + sizeOf(slot));
      return void places.set(slot, { base, offset, free });
    }
  };
  const freedAfter: number[][] = [];
  commands.forEach(({ slots }, index) => {
    for (const slot of slots) {
      if (!isInArena(slot) || places.has(slot)) continue;
      place(slot);
      (freedAfter[lastUses.get(slot)! + restOf(slot)] ??= []).push(slot);
    }
    for (const slot of freedAfter[index] ?? []) {
      const { free, offset } = places.get(slot)!;
      free.give(offset, sizeOf(slot));
    }
  });
  return { byteLength, places };
}

export interface Sharing<Key> {
  /** Of the buffers that it takes. */
  readonly byteLengths: readonly number[];
  /** Which of those each temporary is. */
  readonly places: ReadonlyMap<Key, number>;
}

/** For temporaries that have to be whole buffers: each goes on to the next of its size. `uses` lists them by command. */
export function shareBySize<Key>(uses: readonly (readonly Key[])[], sizeOf: (key: Key) => number): Sharing<Key> {
  const [byteLengths, places, lastUses] = [[] as number[], new Map<Key, number>(), new Map<Key, number>()];
  uses.forEach((keys, index) => keys.forEach((key) => lastUses.set(key, index)));
  const spare = new Map<number, number[]>();
  uses.forEach((keys, index) => {
    for (const key of keys) {
      if (!places.has(key)) places.set(key, spare.get(sizeOf(key))?.pop() ?? byteLengths.push(sizeOf(key)) - 1);
    }
    for (const key of keys) {
      if (lastUses.get(key) !== index) continue;
      lastUses.delete(key);
      if (!spare.get(sizeOf(key))?.push(places.get(key)!)) spare.set(sizeOf(key), [places.get(key)!]);
    }
  });
  return { byteLengths, places };
}
