// Sorts rows of distinct 64-bit integers: short ones by comparing them, and long ones by their bytes.

import { stored } from "../../graph/evaluate.js";
import { tidily, type Value } from "../../graph/value.js";
import { BARRIER } from "../../graph/shaders/decoding.js";
import { COOPERATIVE_GROUP, Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { radixPass } from "./radix.js";

/** Up to here, a CPU's vectors count the lesser elements of each sooner than it can move them. */
const LONGEST_COUNTED = 128;

const COUNT_BODY = `
  device const ulong* from = places + long(id) * p.length;
  for (long at = 0; at < p.length; at++) {
    ulong own = from[at];
    long below = 0;
    for (long other = 0; other < p.length; other++) below += from[other] < own ? 1 : 0;
    out[long(id) * p.length + below] = own;
  }`;

function countLesser(places: Value, length: number): Value {
  const shader = new Shader(places.device, "count_lesser");
  shader.input("places", places);
  const sorted = shader.result("out", "uint64", places.shape);
  shader.position("length", length);
  shader.runThreads(COUNT_BODY, places.size / length, length * length);
  return sorted;
}

/** A threadgroup holds this many places: one run, or several that are each padded to a power of two. */
const HELD = 2048;
const BITONIC_GROUP = 512;

const eachHeld = (statement: string): string => `
  for (uint at = lane; at < ${HELD}; at += ${BITONIC_GROUP}) {
    uint run = group * (${HELD} / p.padded) + at / p.padded, row = run / p.runs;
    uint column = (run - row * p.runs) * p.padded + (at & (p.padded - 1));
    bool inside = row < p.rows && column < p.length;
    ${statement}
  }`;

const BITONIC_BODY = `
  threadgroup ulong held[${HELD}];
  ${eachHeld("held[at] = inside ? places[row * p.length + column] : ~0ul;")}
  ${BARRIER}
  for (uint size = 2; size <= p.padded; size *= 2) {
    for (uint reach = size / 2; reach > 0; reach /= 2) {
      for (uint pair = lane; pair < ${HELD / 2}; pair += ${BITONIC_GROUP}) {
        // The first step of a merge compares across the middle, so every run ascends.
        uint low = 2 * pair - (pair & (reach - 1)), high = low ^ (reach == size / 2 ? size - 1 : reach);
        ulong a = held[low], b = held[high];
        if (b < a) {
          held[low] = b;
          held[high] = a;
        }
      }
      ${BARRIER}
    }
  }
  ${eachHeld("if (inside) out[row * p.length + column] = held[at];")}`;

/** A bitonic sort of each row, or of each run of a longer one. */
function sortRuns(places: Value, length: number): Value {
  const shader = new Shader(places.device, "sort_runs");
  const padded = Math.min(2 ** Math.ceil(Math.log2(length)), HELD);
  const [rows, runs] = [places.size / length, Math.ceil(length / padded)];
  shader.input("places", places);
  const sorted = shader.result("out", "uint64", places.shape);
  shader.positions({ length, padded, rows, runs });
  shader.runGroups(BITONIC_BODY, Math.ceil((rows * runs * padded) / HELD), BITONIC_GROUP);
  return sorted;
}

const WAYS = 16;
/** Up to here a GPU's time goes in launches, so it does more work in fewer. */
const MOST_RANKED = 2 ** 17;

const RANK_BODY = `
  uint wanted = group * ${COOPERATIVE_GROUP / WAYS} + lane / ${WAYS}, element = min(wanted, p.count - 1);
  uint at = element % p.length, first = at & ~(${WAYS} * p.width - 1), run = first + lane % ${WAYS} * p.width, below = 0;
  device const ulong* from = places + (element - at);
  ulong own = from[at];
  for (uint step = p.width; step > 0; step /= 2) {
    uint end = run + below + step;
    bool isLess = from[min(end, p.length) - 1] < own;
    if (isLess && below + step <= p.width && end <= p.length) below += step;
  }
  #pragma unroll
  for (ushort reach = 1; reach < ${WAYS}; reach *= 2) below += simd_shuffle_xor(below, reach);
  if (lane % ${WAYS} == 0 && wanted == element) out[element - at + first + below] = own;`;

/** Merges many runs at once: for each element, a thread for each run counts the lesser ones in it. */
function rankAmongRuns(places: Value, length: number, width: number): Value {
  const shader = new Shader(places.device, "rank_among_runs");
  shader.input("places", stored(places));
  const merged = shader.result("out", "uint64", places.shape);
  shader.positions({ length, width, count: places.size });
  shader.runGroups(RANK_BODY, Math.ceil((places.size * WAYS) / COOPERATIVE_GROUP), COOPERATIVE_GROUP);
  return merged;
}

/** Where each byte of a field starts, from the lowest. */
export const bytesOf = (first: number, bits: number): number[] =>
  Array.from({ length: Math.ceil(bits / 8) }, (_, byte) => first + 8 * byte);

/**
 * Sorts each `length` elements into ascending order. The result is stored. `bytes` are those that can decide the order:
 * places that agree in all of them are in order already.
 */
export function sortRows(given: Value, length: number, bytes: readonly number[]): Value {
  if (length <= 1 || given.size === 0) return stored(given);
  // Nested so that each pass frees the one before it.
  const inPasses = (passes: readonly ((places: Value) => Value)[]): Value =>
    passes.length === 0 ? stored(given) : tidily(() => passes.at(-1)!(inPasses(passes.slice(0, -1))));
  if (styleOf(given.device) === "serial") {
    if (length <= LONGEST_COUNTED) return countLesser(stored(given), length);
  } else if (length <= HELD || given.size <= MOST_RANKED) {
    const widths = [HELD, HELD * WAYS].filter((width) => width < length);
    const merges = widths.map((width) => (places: Value) => rankAmongRuns(places, length, width));
    return inPasses([(places) => sortRuns(places, length), ...merges]);
  }
  return inPasses(bytes.map((shift) => (places) => radixPass(places, length, shift)));
}
