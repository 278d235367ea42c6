// An argument from `buffer.at` reaches a back end as a memory of its own, which ends where its buffer does.
import type { Backend, Memory } from "./backend.js";

export const wholeOf = (memory: Memory): Memory => memory.whole ?? memory;

export const byteOffsetOf = (memory: Memory): number => wholeOf(memory).byteLength - memory.byteLength;

export function tailOf(driver: Pick<Backend, "tail">, whole: Memory, byteOffset: number): Memory {
  return byteOffset === 0 ? whole : driver.tail(whole, byteOffset);
}
