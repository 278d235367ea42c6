// Attention in one shader. Keys are taken a few at a time, and a running maximum and total keep the softmax exact.

import { DTYPES } from "../../graph/dtype.js";
import { asStrided, copyOf } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { padWith } from "../shapes/pad.js";
import { Shader } from "../../graph/shaders/shader.js";
import type { Shape } from "../../graph/shape.js";

/** Each is [batch, heads, rows, columns]. Several heads of queries may share each head of keys and values. */
export interface Attention {
  readonly queries: Value;
  readonly keys: Value;
  readonly values: Value;
  /** True to allow a pair, or a float to add to its score. */
  readonly mask: Value | undefined;
  readonly scale: number;
  /** If given, a query sees only the keys whose index is at most its own plus this. */
  readonly diagonal: number | undefined;
}

export const MAX_HEAD_LENGTH = 256;
export const FEW_QUERIES = 4;

const LOCATE = `
  uint head = job % p.heads, batch = job / p.heads, key_head = head / p.heads_per_key;
  uint q_at = p.q_start + batch * p.q_batch + head * p.q_head, k_at = p.k_start + batch * p.k_batch + key_head * p.k_head;
  uint v_at = p.v_start + batch * p.v_batch + key_head * p.v_head;`;

const RUNNING = `
// While a query has seen only masked keys, its greatest score is minus infinity, which must not be taken from itself.
inline float finite_or_zero(float greatest) { return greatest == -INFINITY ? 0.0f : greatest; }
inline float4 four(device const Out* elements, uint at) { return float4(*(device const vec<Out, 4>*)(elements + at)); }
inline float larger(float a, float b) { return a > b ? a : b; }`;

/** MSL that starts reading 16 columns of the queries and of 64 keys, as four vectors a thread. */
const fetchKeys = (first: string, done: string): string => `
  #pragma unroll
  for (uint i = 0; i < 2; i++) {
    uint row = lane / 4 + 32 * i, column = ${done} + lane % 4 * 4;
    bool inside = DEPTH % 16 == 0 || column < DEPTH;
    next[i] = inside ? four(q, q_at + min(top + row, p.queries - 1) * p.q_row + column) : float4(0);
    next[2 + i] = inside ? four(k, k_at + min(${first} + row, p.keys - 1) * p.k_row + column) : float4(0);
  }`;

/** The same for 64 columns of half the values, in the order in which the threads keep their keys' scores. */
const fetchValues = (part: string): string => `
  #pragma unroll
  for (uint i = 0; i < 4; i++) {
    uint row = lane / 16 + 8 * i, key = first + ${part} % 2 * 8 + row / 4 + row % 4 * 16, column = ${part} / 2 * 64 + lane % 16 * 4;
    next[i] = key < p.keys && (WIDTH % 64 == 0 || column < WIDTH) ? four(v, v_at + key * p.v_row + column) : float4(0);
  }`;

const eachScore = (statement: string): string => `
  #pragma unroll
  for (uint i = 0; i < 32; i++) {
    uint r = i / 4, c = i % 4, query = top + y + 8 * r, key = first + x + 16 * c;
    ${statement}
  }`;

/**
 * A threadgroup takes 64 queries, and 64 keys at a time. Each of its 128 threads holds 8 × 4 of their scores. While it
 * multiplies one slab in threadgroup memory, it is already reading the next.
 */
const BY_TILES = `
  // Rows of four vectors take five places, so that neighbouring rows fall in different banks.
  threadgroup float4 staged[128 * 5];
  threadgroup float4 probs[64][17];
  // Under a causal mask the last queries have the most work, so they go first.
  uint job = group % p.jobs, top = (p.blocks - 1 - group / p.jobs) * 64;
  // Pairs of neighbouring threads then read the same vectors, which threadgroup memory serves twice as fast.
  uint x = lane % 32 / 2, y = lane / 32 * 2 + lane % 2;
  ${LOCATE}
  uint visible = uint(clamp(long(top) + 64 + p.diagonal, 0l, long(p.keys)));
  float greatest[8], total[8];
  float4 sums[8][WIDTH_TILES], next[4];
  #pragma unroll
  for (uint r = 0; r < 8; r++) {
    greatest[r] = -INFINITY;
    total[r] = 0;
    #pragma unroll
    for (uint t = 0; t < WIDTH_TILES; t++) sums[r][t] = float4(0);
  }
  ${fetchKeys("0u", "0u")}

  for (uint first = 0; first < visible; first += 64) {
    float4 scores[8];
    #pragma unroll
    for (uint r = 0; r < 8; r++) scores[r] = float4(0);
    for (uint done = 0; done < p.depth; done += 16) {
      threadgroup_barrier(mem_flags::mem_threadgroup);
      #pragma unroll
      for (uint i = 0; i < 4; i++) staged[(lane / 4 + 32 * i) * 5 + lane % 4] = next[i];
      threadgroup_barrier(mem_flags::mem_threadgroup);
      if (done + 16 < p.depth) {
        ${fetchKeys("first", "done + 16")}
      } else {
        ${fetchValues("0u")}
      }
      #pragma unroll
      for (uint i = 0; i < 4; i++) {
        // All twelve are read before any is used up, so that their delays overlap.
        float4 lefts[8], rights[4];
        #pragma unroll
        for (uint r = 0; r < 8; r++) lefts[r] = staged[(y + 8 * r) * 5 + i];
        #pragma unroll
        for (uint c = 0; c < 4; c++) rights[c] = staged[(64 + x + 16 * c) * 5 + i];
        #pragma unroll
        for (uint j = 0; j < 128; j++) scores[j / 4 % 8][j % 4] += lefts[j / 4 % 8][j / 32] * rights[j % 4][j / 32];
      }
    }

    ${eachScore("scores[r][c] = MASKED(scores[r][c] * p.scale, min(query, p.queries - 1), min(key, p.keys - 1));")}
    if (first + 64 > p.keys || long(first) + 63 > long(top) + p.diagonal) {
      ${eachScore("if (key >= p.keys || long(key) > long(query) + p.diagonal) scores[r][c] = -INFINITY;")}
    }
    // A NaN score is no maximum, but it still reaches the total.
    float4 bests[2];
    #pragma unroll
    for (uint r = 0; r < 8; r++) {
      bests[r / 4][r % 4] = fmax(fmax(fmax(scores[r].x, scores[r].y), fmax(scores[r].z, scores[r].w)), greatest[r]);
    }
    #pragma unroll
    for (ushort reach = 2; reach < 32; reach *= 2) {
      bests[0] = fmax(bests[0], simd_shuffle_xor(bests[0], reach));
      bests[1] = fmax(bests[1], simd_shuffle_xor(bests[1], reach));
    }
    #pragma unroll
    for (uint r = 0; r < 8; r++) {
      float best = bests[r / 4][r % 4];
      float shift = finite_or_zero(best), fade = exp(greatest[r] - shift);
      scores[r] = exp(scores[r] - shift);
      greatest[r] = best;
      total[r] = total[r] * fade + (scores[r].x + scores[r].y) + (scores[r].z + scores[r].w);
      #pragma unroll
      for (uint t = 0; t < WIDTH_TILES; t++) sums[r][t] *= fade;
      probs[y + 8 * r][x] = scores[r];
    }

    #pragma unroll
    for (uint t = 0; t < WIDTH_TILES; t++) {
      for (uint done = 0; done < 2; done++) {
        threadgroup_barrier(mem_flags::mem_threadgroup);
        #pragma unroll
        for (uint i = 0; i < 4; i++) staged[lane + 128 * i] = next[i];
        threadgroup_barrier(mem_flags::mem_threadgroup);
        if (2 * t + done + 1 < 2 * WIDTH_TILES) {
          ${fetchValues("(2 * t + done + 1)")}
        } else {
          ${fetchKeys("first + 64", "0u")}
        }
        #pragma unroll
        for (uint i = 0; i < 8; i++) {
          float4 a = staged[64 * i + x], b = staged[64 * i + 16 + x], c = staged[64 * i + 32 + x], d = staged[64 * i + 48 + x];
          #pragma unroll
          for (uint r = 0; r < 8; r++) {
            float4 by = probs[y + 8 * r][8 * done + i];
            sums[r][t] = fma(float4(by.w), d, fma(float4(by.z), c, fma(float4(by.y), b, fma(float4(by.x), a, sums[r][t]))));
          }
        }
      }
    }
  }

  #pragma unroll
  for (uint r = 0; r < 8; r++) {
    #pragma unroll
    for (ushort reach = 2; reach < 32; reach *= 2) total[r] += simd_shuffle_xor(total[r], reach);
    uint query = top + y + 8 * r;
    float scale = total[r] == 0 ? 0.0f : 1.0f / total[r];
    #pragma unroll
    for (uint i = 0; i < 4 * WIDTH_TILES; i++) {
      uint column = 64 * (i / 4) + 4 * x + i % 4;
      if (query < p.queries && column < WIDTH) out[(job * p.queries + query) * WIDTH + column] = Out(sums[r][i / 4][i % 4] * scale);
    }
  }`;

/** A threadgroup takes one query. Its SIMD groups share out the keys, four at a time, and merge what they found. */
const BY_QUERY = `
  threadgroup float all_greatest[16], all_totals[16];
  threadgroup float all_sums[16][32 * WIDTH_SHARE];
  uint job = group / p.queries, query = group % p.queries, member = lane % 32, team = lane / 32;
  ${LOCATE}
  uint visible = uint(clamp(long(query) + 1 + p.diagonal, 0l, long(p.keys)));
  float own[DEPTH_SHARE], sums[WIDTH_SHARE] = {}, greatest = -INFINITY, total = 0;
  #pragma unroll
  for (uint i = 0; i < DEPTH_SHARE; i++) {
    own[i] = member + 32 * i < DEPTH ? float(q[q_at + query * p.q_row + (member + 32 * i) * p.q_column]) : 0.0f;
  }
  for (uint first = 4 * team; first < visible; first += 4 * p.teams) {
    float scores[4] = {}, vs[4][WIDTH_SHARE];
    #pragma unroll
    for (uint j = 0; j < 4; j++) {
      uint key = min(first + j, visible - 1);
      #pragma unroll
      for (uint i = 0; i < DEPTH_SHARE; i++) {
        if (member + 32 * i < DEPTH) scores[j] += own[i] * float(k[k_at + key * p.k_row + (member + 32 * i) * p.k_column]);
      }
      #pragma unroll
      for (uint i = 0; i < WIDTH_SHARE; i++) vs[j][i] = float(v[v_at + key * p.v_row + min(member + 32 * i, WIDTH - 1) * p.v_column]);
    }
    #pragma unroll
    for (uint j = 0; j < 4; j++) {
      float product = simd_sum(scores[j]) * p.scale;
      float score = first + j < visible ? MASKED(product, query, first + j) : -INFINITY;
      float best = larger(greatest, score), shift = finite_or_zero(best), fade = exp(greatest - shift), weight = exp(score - shift);
      greatest = best;
      total = total * fade + weight;
      #pragma unroll
      for (uint i = 0; i < WIDTH_SHARE; i++) sums[i] = sums[i] * fade + weight * vs[j][i];
    }
  }
  if (member == 0) {
    all_greatest[team] = greatest;
    all_totals[team] = total;
  }
  #pragma unroll
  for (uint i = 0; i < WIDTH_SHARE; i++) all_sums[team][member + 32 * i] = sums[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint column = lane; column < WIDTH; column += 32 * p.teams) {
    float best = -INFINITY, whole = 0, sum = 0;
    for (uint other = 0; other < p.teams; other++) best = larger(best, all_greatest[other]);
    for (uint other = 0; other < p.teams; other++) {
      float fade = exp(all_greatest[other] - finite_or_zero(best));
      whole += fade * all_totals[other];
      sum += fade * all_sums[other][column];
    }
    out[group * WIDTH + column] = Out(whole == 0 ? 0.0f : sum / whole);
  }`;

function maskMacro(mask: Value | undefined): string {
  const element =
    "mask[p.mask_start + batch * p.mask_batch + head * p.mask_head + (query) * p.mask_row + (key) * p.mask_column]";
  if (!mask) return "(score)";
  return mask.dtype === "bool" ? `(${element} != 0 ? (score) : -INFINITY)` : `((score) + float(${element}))`;
}

/** Copies the value, with zeros after each row if need be, unless its rows are whole, aligned vectors of four. */
function inVectors(value: Value): Value {
  const { strides, offset } = asStrided(value);
  const extra = -value.shape[3] & 3;
  if (extra > 0)
    return padWith(
      value,
      [
        [0, 0],
        [0, 0],
        [0, 0],
        [0, extra],
      ],
      0,
    );
  const isAligned = strides.every((step, axis) =>
    axis === 3 ? step === 1 : step % 4 === 0 || value.shape[axis] === 1,
  );
  return isAligned && offset % 4 === 0 ? value : copyOf(value);
}

/** The lengths of a head are compiled in, and may be at most MAX_HEAD_LENGTH. */
export function attendByShader({ queries, keys, values, mask, scale, diagonal }: Attention, shape: Shape): Value {
  const isFew = shape[2] <= FEW_QUERIES;
  const [q, k, v] = [queries, keys, values].map((value) => (isFew ? value : inVectors(value)));
  const [batch, heads, queryCount, depth] = q.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const shader = new Shader(queries.device, "attention");
  const pass = (name: string, number: number): string => shader.scalar(name, "uint", number);
  for (const [name, value] of Object.entries({ q, k, v, mask })) {
    if (!value) continue;
    const { base, strides, offset } = asStrided(value);
    shader.input(name, base);
    pass(`${name}_start`, offset);
    ["batch", "head", "row", "column"].forEach((axis, index) => pass(`${name}_${axis}`, strides[index]));
  }
  const result = shader.result("out", queries.dtype, shape);
  const blocks = Math.ceil(queryCount / 64);
  const teams = Math.min(Math.ceil(keyCount / 8), 16);
  const counts = {
    heads,
    heads_per_key: heads / keyHeads,
    queries: queryCount,
    keys: keyCount,
    depth,
    jobs: batch * heads,
    blocks,
    teams,
  };
  for (const [name, number] of Object.entries(counts)) pass(name, number);
  shader.scalar("scale", "float", scale);
  shader.scalar("diagonal", "long", diagonal ?? keyCount);
  shader.include(`typedef ${DTYPES[queries.dtype].stored} Out;
    #define DEPTH ${depth}u
    #define WIDTH ${width}u
    #define DEPTH_SHARE ${Math.ceil(depth / 32)}
    #define WIDTH_SHARE ${Math.ceil(width / 32)}
    #define WIDTH_TILES ${Math.ceil(width / 64)}
    #define MASKED(score, query, key) ${maskMacro(mask)}`);
  shader.include(RUNNING);
  if (isFew) shader.runGroups(BY_QUERY, batch * heads * queryCount, 32 * teams);
  else shader.runGroups(BY_TILES, batch * heads * blocks, 128);
  return result;
}
