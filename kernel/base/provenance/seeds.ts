// The seeds of this process: the one that it starts with, and those that a program gives.

import { randomInt } from "node:crypto";

/** A number, or its digits if a number could not hold it. */
export type SeedRecord = number | string;

export interface Seeds {
  /** What random numbers follow until `tensor.seed` is called. METALBOOK_SEED sets it. */
  readonly default: SeedRecord;
  /** Whether any random number followed the default. */
  readonly defaultWasUsed: boolean;
  /** The first 100 that were passed to `tensor.seed` or as an option. */
  readonly given: readonly SeedRecord[];
}

const MOST_LISTED = 100;

let initial: bigint | undefined;
let defaultWasUsed = false;
const given = new Set<bigint>();

export function parseSeed(what: string, text: string): bigint {
  if (!/^-?\d{1,20}$/.test(text)) throw new RangeError(`${what} must be an integer, but is ${JSON.stringify(text)}.`);
  return BigInt.asUintN(64, BigInt(text));
}

/** Unlike `useDefaultSeed`, this does not count as a use. */
export function defaultSeed(): bigint {
  const wanted = process.env.METALBOOK_SEED;
  return (initial ??= wanted ? parseSeed("METALBOOK_SEED", wanted) : BigInt(randomInt(2 ** 48 - 1)));
}

export function useDefaultSeed(): bigint {
  const seed = defaultSeed();
  defaultWasUsed = true;
  return seed;
}

export const wasDefaultSeedUsed = (): boolean => defaultWasUsed;

export function noteSeed(seed: bigint): void {
  if (given.size < MOST_LISTED) given.add(seed);
}

function recordOf(seed: bigint): SeedRecord {
  const signed = BigInt.asIntN(64, seed);
  return Number.isSafeInteger(Number(signed)) ? Number(signed) : String(seed);
}

export function seedsSoFar(): Seeds {
  return { default: recordOf(defaultSeed()), defaultWasUsed, given: Array.from(given, recordOf) };
}
