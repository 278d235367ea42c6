// A prompt's attention to its cache, on NVIDIA's tensor cores. cuDNN is quicker, but compiles again for each length of
// prompt. A SIMD group takes 16 queries and 64 keys at a time, and its lanes multiply whole chunks as they lie in memory.

import { DTYPES, isHalf } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { decodingHelpers, each } from "../../graph/shaders/decoding.js";
import { Shader } from "../../graph/shaders/shader.js";
import type { Value } from "../../graph/value.js";
import type { CachedScoring, LayerCache } from "./cached.js";
import { MAX_HEAD_LENGTH } from "./problem.js";

const QUERIES = 64;

const HELPERS = `
#define STEPS ((DEPTH + 31) / 32)
#define PANELS ((WIDTH + 63) / 64)

// Element j of each of two chunks.
inline uint paired(uint4 a, uint4 b, uint j) {
  return j % 2 == 0 ? (a[j / 2] & 0xFFFFu) | b[j / 2] << 16 : a[j / 2] >> 16 | (b[j / 2] & 0xFFFF0000u);
}`;

// A lane's pairs of numbers are for its two queries, which are eight apart. Four lanes share those.
const BODY = `
  WAIT_FOR_EARLIER_KERNELS;
  // The last queries have the most work, so they go first.
  uint job = group % p.jobs, top = (p.blocks - 1 - group / p.jobs) * ${QUERIES}, part = lane % 4, line = lane % 32 / 4;
  uint2 query = top + lane / 32 * 16 + line + uint2(0, 8), own = min(query, uint2(p.count - 1));
  uint end = p.start + min(top + ${QUERIES}, p.count), oldest = p.start + top + 1 - min(p.start + top + 1, p.window);
  device const uint4* own_keys = (device const uint4*)keys + ulong(job / p.heads_per_key) * p.capacity * (DEPTH / 8);
  device const uint4* own_values = (device const uint4*)values + ulong(job / p.heads_per_key) * p.capacity * (WIDTH / 8);
  uint4 queries[STEPS][2];
  ${each("i", "2 * STEPS")} {
    uint chunk = i / 2 * 4 + part;
    queries[i / 2][i % 2] = chunk < DEPTH / 8 ? ((device const uint4*)q)[(job * p.count + own[i % 2]) * (DEPTH / 8) + chunk] : uint4(0);
  }
  float4 sums[PANELS][8] = {};
  float2 greatest = float2(-INFINITY), total = float2(0);

  for (uint first = oldest / 64 * 64; first < end; first += 64) {
    float4 scores[8] = {};
    ${each("i", "8 * STEPS")} {
      uint tile = i % 8, step = i / 8;
      uint4 key = own_keys[min(first + 8 * tile + line, end - 1) * (DEPTH / 8) + min(4 * step + part, DEPTH / 8 - 1)];
      scores[tile] = __cuda_multiply_tile<Element>(scores[tile], queries[step][0].xy, queries[step][1].xy, key.xy);
      scores[tile] = __cuda_multiply_tile<Element>(scores[tile], queries[step][0].zw, queries[step][1].zw, key.zw);
    }
    ${each("tile", 8)} scores[tile] *= p.scale;
    if (first + 63 > p.start + top || end - first > p.window) {
      // The age of a later key wraps round to a large one.
      ${each("i", 32)} if (p.start + own[i % 4 / 2] - (first + i / 4 * 8 + 2 * part + i % 2) >= p.window) scores[i / 4][i % 4] = -INFINITY;
    }
    float2 best = greatest;
    ${each("tile", 8)} best = fmax(best, fmax(scores[tile].xz, scores[tile].yw));
    best = fmax(best, simd_shuffle_xor(best, 1));
    best = fmax(best, simd_shuffle_xor(best, 2));
    // While a query has seen only masked keys, its greatest score is minus infinity, which must not be taken from itself.
    float2 shift = select(best, float2(0), best == float2(-INFINITY)), fade = exp2(greatest - shift);
    greatest = best;
    total *= fade;
    ${each("i", "8 * PANELS")} sums[i / 8][i % 8] *= fade.xxyy;
    ${each("step", 4)} {
      float4 near = exp2(scores[2 * step] - shift.xxyy), far = exp2(scores[2 * step + 1] - shift.xxyy);
      total += (near.xz + near.yw) + (far.xz + far.yw);
      uint2 upper = as_type<uint2>(vec<Element, 4>(float4(near.xy, far.xy)));
      uint2 lower = as_type<uint2>(vec<Element, 4>(float4(near.zw, far.zw)));
      ${each("panel", "PANELS")} {
        // Tile j has element j of each of eight chunks.
        uint4 rows[4];
        ${each("i", 4)} {
          uint key = min(first + 16 * step + i / 2 * 8 + 2 * part + i % 2, end - 1);
          rows[i] = own_values[key * (WIDTH / 8) + min(8 * panel + line, WIDTH / 8 - 1)];
        }
        ${each("j", 8)} {
          uint2 right = uint2(paired(rows[0], rows[1], j), paired(rows[2], rows[3], j));
          sums[panel][j] = __cuda_multiply_tile<Element>(sums[panel][j], upper, lower, right);
        }
      }
    }
  }

  total += simd_shuffle_xor(total, 1);
  total += simd_shuffle_xor(total, 2);
  total = select(1.0f / total, float2(0), total == float2(0));
  ${each("i", "8 * PANELS")} {
    uint panel = i / 8, at = i / 2 % 4, j = i % 2 * 4, column = 64 * panel + 16 * part + at % 2 * 8 + j;
    float4 four = float4(sums[panel][j][at], sums[panel][j + 1][at], sums[panel][j + 2][at], sums[panel][j + 3][at]);
    uint row = (job / p.heads * p.count + query[at / 2]) * p.heads + job % p.heads;
    if (query[at / 2] < p.count && column < WIDTH) {
      *(device vec<Element, 4>*)(out + row * WIDTH + column) = vec<Element, 4>(four * total[at / 2]);
    }
  }`;

/** The cache already has the new tokens, after its first `start`. Gives [batch, tokens, heads, features], if it suits. */
export function attendPromptByShader(
  q: Value,
  { keys, values }: LayerCache,
  start: number,
  { scale, window }: CachedScoring,
): Value | undefined {
  const { device, dtype } = q;
  const [[batch, heads, count, depth], [, keyHeads, capacity, width]] = [q.shape, values.shape];
  const hasChunks = [depth, width].every((length) => length % 8 === 0 && length <= MAX_HEAD_LENGTH);
  if (!device.driver.hasTensorCores || !isHalf(dtype) || !hasChunks) return undefined;
  const shader = new Shader(device, "attend_prompt");
  shader.input("q", stored(q));
  shader.input("keys", keys);
  shader.input("values", values);
  const result = shader.result("out", dtype, [batch, count, heads, width]);
  const [jobs, blocks] = [batch * heads, Math.ceil(count / QUERIES)];
  shader.positions({ jobs, blocks, heads, heads_per_key: heads / keyHeads, count, start, capacity });
  shader.position("window", Math.min(window ?? capacity, capacity));
  shader.scalar("scale", "float", scale * Math.LOG2E);
  shader.include(decodingHelpers(device));
  shader.include(`typedef ${DTYPES[dtype].stored} Element;\n#define DEPTH ${depth}u\n#define WIDTH ${width}u`);
  shader.include(HELPERS);
  shader.runGroups(BODY, jobs * blocks, 2 * QUERIES);
  return result;
}
