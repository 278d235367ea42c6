// A Math.random that follows the notebook's seed. It shares no state with tensors' random numbers.

import { createHash } from "node:crypto";
import { defaultSeed, useDefaultSeed } from "./seeds.js";

const unseeded = Math.random;
const state = new Int32Array(4);
let isSeeded = false;
let isSuspended = false;

function wordsFor(seed: bigint): number[] {
  const digest = createHash("sha256").update(`Math.random ${seed}`).digest();
  return Array.from(state, (_, word) => digest.readInt32LE(4 * word));
}

export function savedMathRandom(): number[] {
  return isSeeded ? [...state] : wordsFor(defaultSeed());
}

export function restoreMathRandom(words: readonly number[]): void {
  state.set(words);
  isSeeded = true;
}

export function seedMathRandom(seed: bigint): void {
  restoreMathRandom(wordsFor(seed));
}

/** xoshiro128** (Blackman and Vigna, 2018). */
function next(): number {
  const a = state[0];
  const b = state[1];
  const c = state[2] ^ a;
  const d = state[3] ^ b;
  state[0] = a ^ d;
  state[1] = b ^ c;
  state[2] = c ^ (b << 9);
  state[3] = (d << 11) | (d >>> 21);
  const product = Math.imul(b, 5);
  return Math.imul((product << 7) | (product >>> 25), 9);
}

export function replaceMathRandom(): void {
  Math.random = function random(): number {
    if (isSuspended) return unseeded();
    if (!isSeeded) seedMathRandom(useDefaultSeed());
    return ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
  };
}

/** Runs the kernel's own work without the seed, so that its packages do not advance the cells' random stream. */
export function withoutSeed<Result>(work: () => Result): Result {
  const before = isSuspended;
  isSuspended = true;
  try {
    return work();
  } finally {
    isSuspended = before;
  }
}

/** Undoes a `withoutSeed` that was interrupted, since an interrupt skips `finally`. */
export function resumeSeed(): void {
  isSuspended = false;
}
