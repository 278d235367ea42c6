// A merge sort of distinct 64-bit integers. Each thread makes a stretch of the output: it finds by a binary search
// where that starts in the two runs, and merges from there.

import { stored } from "../../graph/evaluate.js";
import { tidily, type Value } from "../../graph/value.js";
import { COOPERATIVE_GROUP, Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";

const BODY = `
  ulong row = ulong(id / p.stretches) * p.length;
  ulong at = ulong(id % p.stretches) * p.stretch, stop = min(at + p.stretch, ulong(p.length));
  device const ulong* from = places + row;
  while (at < stop) {
    ulong first = at & ~(2 * ulong(p.width) - 1), done = at - first;
    ulong middle = min(first + p.width, ulong(p.length)), end = min(middle + p.width, ulong(p.length));
    ulong low = done > end - middle ? done - (end - middle) : 0, high = min(done, middle - first);
    while (low < high) {
      ulong guess = (low + high) / 2;
      if (from[first + guess] < from[middle + done - guess - 1]) low = guess + 1;
      else high = guess;
    }
    for (ulong a = first + low, b = middle + done - low; at < min(end, stop); at++) {
      ulong left = a < middle ? from[a] : ~0ul, right = b < end ? from[b] : ~0ul;
      out[row + at] = min(left, right);
      a += left < right ? 1 : 0;
      b += left < right ? 0 : 1;
    }
  }`;

function mergeRuns(places: Value, length: number, width: number): Value {
  const shader = new Shader(places.device, "merge_runs");
  const stretch = shader.serial ? 4096 : 8;
  const stretches = Math.ceil(length / stretch);
  shader.input("places", stored(places));
  const merged = shader.result("out", "uint64", places.shape);
  for (const [name, number] of Object.entries({ length, width, stretch, stretches }))
    shader.scalar(name, "uint", number);
  shader.runThreads(BODY, (places.size / length) * stretches, 4 * Math.min(stretch, length));
  return merged;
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

/** Sorts each `length` elements into ascending order. The result is stored. */
export function sortRows(places: Value, length: number): Value {
  const isRanked = styleOf(places.device) === "cooperative" && places.size <= MOST_RANKED;
  const [merge, ways] = isRanked ? [rankAmongRuns, WAYS] : [mergeRuns, 2];
  // Nested so that each pass frees the one before it.
  const sortedIn = (runs: number): Value =>
    runs <= 1 || places.size === 0 ? stored(places) : tidily(() => merge(sortedIn(runs / ways), length, runs / ways));
  let longest = 1;
  while (longest < length) longest *= ways;
  return sortedIn(longest);
}
