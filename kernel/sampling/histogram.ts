// Without a small top-k, any part of the vocabulary may matter. The whole device then counts and weighs the tokens in
// coarse bins, so that the sampler need only look inside the bins where a cut or the draw falls.

import type { Value } from "../graph/value.js";
import { BINS, passSummarized } from "../ops/sort/ranking.js";
import { Shader } from "../graph/shaders/shader.js";
import type { Rows } from "../ops/sort/summaries.js";

/**
 * For each row, a 64-bit sum in each bin for each of the three measures, then how many slices of the row began to add
 * theirs. That is too many only if an interrupt made the shader run again.
 */
export const HISTOGRAM_WORDS = (3 * BINS + 1) * 2;

export const MEASURES = `
#define COUNT 0u
#define PLAIN 1u
#define TEMPERED 2u

// Tokens at minus infinity are impossible, and so are all finite ones beside plus infinity.
inline uint last_possible_key(Extremes extremes) {
  return extremes.best == PLUS_INFINITY_KEY ? PLUS_INFINITY_KEY : extremes.worst;
}

// The bins end where weights round to nothing.
inline float coarse_scale(Extremes extremes, float temperature) {
  float spread = float_of_key(extremes.best) - float_of_key(extremes.worst), reach = 29.0f * max(temperature, 1.0f);
  return float(BINS - 1) / (spread < reach ? max(spread, 1e-30f) : reach);
}`;

const TOTALS = `
struct Bins { Sum plain[BINS]; Sum tempered[BINS]; Cell counts[BINS]; };

inline void add_to_total(device atomic_uint* words, ulong x) {
  uint low = uint(x), high = uint(x >> 32);
  if (atomic_fetch_add_explicit(words, low, memory_order_relaxed) > ~low) high++;
  if (high != 0) atomic_fetch_add_explicit(words + 1, high, memory_order_relaxed);
}`;

const TEAM_SIZE = 512;
/** Enough teams to fill a large GPU. */
const TEAMS = 512;

const NOTE = `
  bump(&all.counts[bin], 1);
  add_to_sum(&all.plain[bin], plain_weight);
  if (heats) add_to_sum(&all.tempered[bin], tempered_weight);`;

const SERIAL_LOOP = `
  for (long first = begin; first < end; first += 256) {
    long count = end - first < 256 ? end - first : 256;
    uint bins[256];
    ulong plains[256], tempereds[256];
    for (long k = 0; k < count; k++) {
      float x = float(logits[first + k]);
      bins[k] = x >= least ? uint(int(coarse_depth(x, greatest, scale))) : BINS;
      plains[k] = weight_of(x, greatest, 1.0f);
    }
    if (heats) for (long k = 0; k < count; k++) tempereds[k] = weight_of(float(logits[first + k]), greatest, p.temperature);
    for (long k = 0; k < count; k++) {
      uint bin = bins[k];
      if (bin == BINS) continue;
      ulong plain_weight = plains[k], tempered_weight = heats ? tempereds[k] : 0;
      ${NOTE}
    }
  }`;

const COOPERATIVE_LOOP = `
  for (uint first = begin + lane; first < end; first += 4 * ${TEAM_SIZE}) {
    Element loaded[4];
    #pragma unroll
    for (uint k = 0; k < 4; k++) loaded[k] = logits[min(first + k * ${TEAM_SIZE}, end - 1)];
    #pragma unroll
    for (uint k = 0; k < 4; k++) {
      float x = float(loaded[k]);
      if (first + k * ${TEAM_SIZE} >= end || x < least) continue;
      uint bin = uint(coarse_depth(x, greatest, scale)) % BINS;
      ulong plain_weight = weight_of(x, greatest, 1.0f), tempered_weight = heats ? weight_of(x, greatest, p.temperature) : 0;
      ${NOTE}
    }
  }`;

const body = (loop: string): string => `
  SHARED Bins all;
  SHARED Cell cells[2];
  uint row = group / p.slices, begin = group % p.slices * p.slice, end = min(begin + p.slice, p.length);
  uint lanes = LANES(${TEAM_SIZE}u);
  for (uint bin = lane; bin < BINS; bin += lanes) {
    put(&all.counts[bin], 0);
    put_sum(&all.plain[bin], 0);
    put_sum(&all.tempered[bin], 0);
  }
  Extremes extremes = find_extremes((device const Summary*)summary_words + ulong(row) * p.chunks, p.chunks, cells, lane, lanes);
  if (extremes.best == 0 || extremes.best == MINUS_INFINITY_KEY) return;
  float greatest = float_of_key(extremes.best), least = float_of_key(last_possible_key(extremes));
  float scale = coarse_scale(extremes, p.temperature);
  bool heats = p.temperature != 1.0f;
  device const Element* logits = elements + row * p.stride;
  ${loop}
  device atomic_uint* totals = (device atomic_uint*)histogram + ulong(row) * ${HISTOGRAM_WORDS};
  if (lane == 0) atomic_fetch_add_explicit(totals + 2 * 3 * BINS, 1u, memory_order_relaxed);
  barrier();
  for (uint bin = lane; bin < BINS; bin += lanes) {
    if (get(&all.counts[bin]) == 0) continue;
    atomic_fetch_add_explicit(totals + 2 * bin, get(&all.counts[bin]), memory_order_relaxed);
    add_to_total(totals + 2 * (PLAIN * BINS + bin), get_sum(&all.plain[bin]));
    if (heats) add_to_total(totals + 2 * (TEMPERED * BINS + bin), get_sum(&all.tempered[bin]));
  }`;

const [SERIAL, COOPERATIVE] = [body(SERIAL_LOOP), body(COOPERATIVE_LOOP)];

/** Adds to `histogram`, which starts as zeros, and gives the number of slices. At temperature 1, TEMPERED is left out. */
export function fillHistogram(histogram: Value, rows: Rows, summaries: Value, temperature: number): number {
  const shader = new Shader(histogram.device, "weigh_in_bins");
  passSummarized(shader, rows, summaries);
  shader.include(MEASURES);
  shader.include(TOTALS);
  shader.output("histogram", histogram);
  const step = 4 * TEAM_SIZE;
  const slice = shader.serial ? 1 << 16 : step * Math.ceil((rows.length * rows.count) / (step * TEAMS));
  const slices = Math.ceil(rows.length / slice);
  shader.scalar("slice", "uint", slice);
  shader.scalar("slices", "uint", slices);
  shader.scalar("temperature", "float", temperature);
  shader.runGroups(shader.serial ? SERIAL : COOPERATIVE, rows.count * slices, shader.serial ? 1 : TEAM_SIZE);
  return slices;
}
