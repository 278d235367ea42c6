import { createRequire } from "node:module";
import { join } from "node:path";
import { findOrBuildNative } from "../../base/installation/native-folder.js";

interface StdioAddon {
  /** A copy of a descriptor that child processes do not inherit. */
  duplicate(descriptor: number): number;
  /** Points a descriptor at a new pipe, and returns the pipe's reading end. */
  redirect(descriptor: number): number;
  /** Whether a read from any of the descriptors would return at once, with data or at its end. */
  anyReadable(...descriptors: number[]): boolean;
  /** A socket that receives a byte when the descriptor is readable, and waits for a byte back before it looks again. */
  doorbell(descriptor: number): number;
  /** Takes over SIGINT. The returned pipe gets a byte for each: 1 if this process sent it, otherwise 0. */
  catchSigint(): number;
  leadsProcessGroup(): boolean;
  /** `process.kill` expects to die of this, and runs Node's exit hooks, which can end the inspector for good. */
  signalGroup(signal: number): void;
  /**
   * Lends the main thread's heap more room when it fills, and writes its limit in bytes to `reached`, which must never be
   * collected. The returned pipe gets a `HeapAlarm` for each event.
   */
  watchHeap(reached: Float64Array, reportsHugeObjects: boolean): number;
  /** Takes back most of the room that was lent, and sets `reached` to 0. */
  rearmHeap(): void;
}

export const stdio = createRequire(import.meta.url)(join(findOrBuildNative(), "stdio.node")) as StdioAddon;
