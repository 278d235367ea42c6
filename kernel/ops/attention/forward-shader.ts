// Attention in one shader. A threadgroup takes 64 queries, and 64 keys at a time. A running maximum and total keep the
// softmax exact.

import type { Attention, Kernel } from "./problem.js";
import { DECLARE, declareSums, fetchColumns, fetchRows, finishScores, inVectors, locate, mixRows } from "./tiles.js";
import { multiplyRows, repeat, THREADS, TILE, tiledShader, writeRows, type Rows } from "./tiles.js";

const Q: Rows = { name: "q", first: "top", count: "p.queries", length: "depth" };
const K: Rows = { name: "k", first: "first", count: "p.keys", length: "depth" };
const V: Rows = { ...K, name: "v", length: "width" };
const OUT: Rows = { ...Q, name: "out", length: "width" };

const WRITE_STATS = `
  uint query = top + y + 8 * r, at = ((batch * p.heads + head) * p.queries + query) * STATS;
  float shift = total[r] == 0 ? 0.0f : greatest[r], rest = total[r] == 0 ? 0.0f : log(total[r]);
  if (x == 0 && query < p.queries) {
    stats[at] = STATS == 2 ? shift : shift + rest;
    if (STATS == 2) stats[at + 1] = rest;
  }`;

const body = (keepsStats: boolean): string => `
  ${DECLARE}
  // Under a causal mask the last queries have the most work, so they go first.
  uint job = group % p.jobs, top = (p.blocks - 1 - group / p.jobs) * 64, head = job % p.heads, batch = job / p.heads;
  ${locate("head", "q", "out")}
  ${locate("(head / p.heads_per_key)", "k", "v")}
  uint visible = uint(clamp(long(top) + 64 + p.diagonal, 0l, long(p.keys)));
  float greatest[8], total[8];
  ${repeat("r", 8, "greatest[r] = -INFINITY, total[r] = 0;")}
  ${declareSums("sums", V)}
  ${fetchColumns(Q, { ...K, first: "0u" })}

  for (uint first = 0; first < visible; first += 64) {
    ${multiplyRows(Q, K, fetchRows(V))}
    ${finishScores("query")}
    // A NaN score is no maximum, but it still reaches the total.
    float4 bests[2];
    ${repeat("r", 8, "bests[r / 4][r % 4] = fmax(fmax(fmax(scores[r].x, scores[r].y), fmax(scores[r].z, scores[r].w)), greatest[r]);")}
    #pragma unroll
    for (ushort reach = 2; reach < 32; reach *= 2) {
      bests[0] = fmax(bests[0], simd_shuffle_xor(bests[0], reach));
      bests[1] = fmax(bests[1], simd_shuffle_xor(bests[1], reach));
    }
    #pragma unroll
    for (uint r = 0; r < 8; r++) {
      // While a query has seen only masked keys, its greatest score is minus infinity, which must not be taken from itself.
      float best = bests[r / 4][r % 4], shift = best == -INFINITY ? 0.0f : best, fade = exp(greatest[r] - shift);
      scores[r] = exp(scores[r] - shift);
      greatest[r] = best;
      total[r] = total[r] * fade + (scores[r].x + scores[r].y) + (scores[r].z + scores[r].w);
      ${repeat("t", "WIDTH_TILES", "sums[r][t] *= fade;")}
      probs[y + 8 * r][x] = scores[r];
    }
    ${mixRows("sums", V, fetchColumns(Q, { ...K, first: "first + 64" }))}
  }

  #pragma unroll
  for (uint r = 0; r < 8; r++) {
    #pragma unroll
    for (ushort reach = 2; reach < 32; reach *= 2) total[r] += simd_shuffle_xor(total[r], reach);
    ${keepsStats ? WRITE_STATS : ""}
    total[r] = total[r] == 0 ? 0.0f : 1.0f / total[r];
  }
  ${writeRows(OUT, "sums[r][t] * total[r]")}`;

export const attendByShader: Kernel<Attention> = (attention, newOutputs) => {
  const { queries, keys, values } = attention;
  const [batch, heads, queryCount] = queries.shape;
  const [q, k, v] = [queries, keys, values].map(inVectors);
  const [out, stats] = newOutputs();
  const shader = tiledShader("attention", attention, { q, k, v }, { out });
  if (stats) shader.output("stats", stats);
  const blocks = Math.ceil(queryCount / TILE);
  shader.scalar("jobs", "uint", batch * heads);
  shader.scalar("blocks", "uint", blocks);
  shader.include(`#define LEFT 0u\n#define WIDTH_TILES ${Math.ceil(values.shape[3] / TILE)}`);
  shader.runGroups(body(!!stats), batch * heads * blocks, THREADS);
  return true;
};
