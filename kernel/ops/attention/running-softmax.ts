// The MSL that the GPU's two kernels for few queries share. A threadgroup has HEADS queries, which see the same keys. A
// few neighbouring threads make a team that takes KEYS keys at a time, eight columns each, and keeps a running softmax
// for each query. The teams merge theirs at the end.

import { BARRIER, each } from "../../graph/shaders/decoding.js";

export const KEYS = 4;

/** A team has to divide a SIMD group. */
export const teamFor = (depth: number, width: number): number =>
  2 ** Math.ceil(Math.log2(Math.max(depth, width, 8) / 8));

/** They need the macros ELEMENT, TEAM and THREADS, and VECTOR, which is the 8, 4 or 1 that every row is aligned to. */
export const HELPERS = `
#define KEYS ${KEYS}u
#define TEAMS (THREADS / TEAM)
typedef vec<ELEMENT, 4> Four;
typedef ChunkOf<ELEMENT>::Type Chunk;

// While a query has seen only masked keys, its greatest score is minus infinity, which must not be taken from itself.
inline float finite_or_zero(float greatest) { return greatest == -INFINITY ? 0.0f : greatest; }
inline float larger(float a, float b) { return a > b ? a : b; }

inline float2x4 joined(float4 low, float4 high) { return float2x4(low, high); }
template <typename Halves> inline uint4 joined(Halves low, Halves high) { return uint4(as_type<uint2>(low), as_type<uint2>(high)); }

// Columns past the row's length are 0.
inline Four four_at(device const ELEMENT* row, uint column, uint step, uint length) {
  if (VECTOR > 1) return length == 8 * TEAM || column < length ? *(device const Four*)(row + column) : Four(ELEMENT(0));
  Four elements;
  for (uint i = 0; i < 4; i++) elements[i] = column + i < length ? row[int((column + i) * step)] : ELEMENT(0);
  return elements;
}

inline Chunk chunk_at(device const ELEMENT* row, uint column, uint step, uint length) {
  if (VECTOR == 8) return length == 8 * TEAM || column < length ? *(device const Chunk*)(row + column) : Chunk(0);
  return joined(four_at(row, column, step, length), four_at(row, column + 4, step, length));
}`;

export const DECLARE = `
  threadgroup float all_greatest[HEADS][THREADS / 32], all_totals[HEADS][THREADS / 32];
  threadgroup float4 all_sums[HEADS][THREADS / 32][2 * TEAM];
  uint column = lane % TEAM * 8;
  Chunk keys[KEYS], values[KEYS];
  float4 queries[HEADS][2], sums[HEADS][2];
  float greatest[HEADS], totals[HEADS];
  ${each("h", "HEADS")} greatest[h] = -INFINITY, totals[h] = 0, sums[h][0] = sums[h][1] = float4(0);`;

/** Takes in `keys` and `values`. `masked` is the final score of key `j`, in terms of its `score`. */
export const absorb = (masked: string): string => `
  ${each("h", "HEADS")} {
    float scores[KEYS], best = greatest[h];
    ${each("j", "KEYS")} {
      float score = dot(queries[h][0], four<ELEMENT>(keys[j], 0)) + dot(queries[h][1], four<ELEMENT>(keys[j], 1));
      #pragma unroll
      for (ushort reach = 1; reach < TEAM; reach *= 2) score += simd_shuffle_xor(score, reach);
      scores[j] = ${masked};
      best = larger(best, scores[j]);
    }
    float shift = finite_or_zero(best), fade = exp(greatest[h] - shift);
    greatest[h] = best;
    totals[h] *= fade, sums[h][0] *= fade, sums[h][1] *= fade;
    ${each("j", "KEYS")} {
      float weight = exp(scores[j] - shift);
      totals[h] += weight;
      sums[h][0] += weight * four<ELEMENT>(values[j], 0);
      sums[h][1] += weight * four<ELEMENT>(values[j], 1);
    }
  }`;

/** Merges softmaxes into `best`, `whole` and `sum`, so many `atOnce`. `read` gives the float3 of those for a `part`. */
export const mergeParts = (count: string, atOnce: number | string, read: string): string => `
  float best = -INFINITY, whole = 0, sum = 0;
  for (uint done = 0; done < ${count}; done += ${atOnce}) {
    float3 held[${atOnce}];
    float before = best;
    ${each("j", atOnce)} {
      uint part = min(done + j, ${count} - 1);
      held[j] = ${read};
      best = larger(best, held[j].x);
    }
    float shift = finite_or_zero(best), fade = exp(before - shift);
    whole *= fade, sum *= fade;
    ${each("j", atOnce)} {
      float share = exp(held[j].x - shift);
      if (done + j < ${count}) whole = fma(share, held[j].y, whole), sum = fma(share, held[j].z, sum);
    }
  }`;

export const RESULT = "ELEMENT(whole == 0 ? 0.0f : sum / whole)";

/** Merges the teams, and runs `store` for column `at` of each query `h`. */
export const mergeTeams = (store: string): string => `
  ${each("h", "HEADS")} {
    float best = greatest[h];
    #pragma unroll
    for (ushort reach = TEAM; reach < 32; reach *= 2) best = larger(best, simd_shuffle_xor(best, reach));
    float fade = exp(greatest[h] - finite_or_zero(best)), total = totals[h] * fade;
    float4 low = sums[h][0] * fade, high = sums[h][1] * fade;
    #pragma unroll
    for (ushort reach = TEAM; reach < 32; reach *= 2) {
      total += simd_shuffle_xor(total, reach);
      low += simd_shuffle_xor(low, reach);
      high += simd_shuffle_xor(high, reach);
    }
    if (lane % 32 < TEAM) all_sums[h][lane / 32][column / 4] = low, all_sums[h][lane / 32][column / 4 + 1] = high;
    if (lane % 32 == 0) all_greatest[h][lane / 32] = best, all_totals[h][lane / 32] = total;
  }
  ${BARRIER}
  for (uint item = lane; item < HEADS * WIDTH; item += THREADS) {
    uint h = item / WIDTH, at = item % WIDTH;
    ${mergeParts("THREADS / 32", "THREADS / 32", "float3(all_greatest[h][part], all_totals[h][part], ((threadgroup float*)all_sums[h][part])[at])")}
    ${store}
  }`;
