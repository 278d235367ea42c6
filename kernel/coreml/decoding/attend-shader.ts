// `attendFew` on a GPU. A threadgroup takes one query of one head. A few neighbouring threads make a team that takes one
// key at a time, eight columns each, and keeps a running softmax. The teams merge theirs at the end.

import type { Device } from "../../device/device.js";
import { DTYPES } from "../../graph/dtype.js";
import { inheritChecks } from "../../graph/checks.js";
import { issue } from "../../graph/commands.js";
import { evaluate } from "../../graph/evaluate.js";
import { allocate, type Value } from "../../graph/value.js";
import { layOutSource } from "../../graph/shaders/layout.js";
import { Program } from "../../graph/shaders/program.js";
import { lineOfThreads } from "../../graph/shaders/shader.js";
import type { Launch } from "./attend.js";

const THREADS = 512;
const INPUTS = ["q", "k", "v", "mask", "new_k", "new_v"];
const FIELDS = [
  ...INPUTS.flatMap((name) => ["start", "batch", "head", "row"].map((field) => `${name}_${field}`)),
  ..."mask_column heads heads_per_key queries keys depth width appended".split(" "),
];
const [DEPTH, WIDTH, MASK] = ["depth", "width", "mask_start"].map((field) => FIELDS.indexOf(field));

const SOURCE = `
#define TEAM (DEPTH / 8)
#define TEAMS (${THREADS} / TEAM)
#define AT(name, head) (p.name##_start + batch * p.name##_batch + (head) * p.name##_head)
typedef vec<ELEMENT, 4> Four;

struct Parameters {
  ${FIELDS.map((field) => `uint ${field};`).join("\n")}
};

// While a query has seen only masked keys, its greatest score is minus infinity, which must not be taken from itself.
inline float finite_or_zero(float greatest) { return greatest == -INFINITY ? 0.0f : greatest; }
inline float larger(float a, float b) { return a > b ? a : b; }

kernel void attend_cache(
  @device const ELEMENT* q, device ELEMENT* k, device ELEMENT* v, device const MASK* mask,
  @device const ELEMENT* new_k, device const ELEMENT* new_v, device ELEMENT* out, constant Parameters& p,
  @uint group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_threadgroup]]) {
  threadgroup float all_greatest[${THREADS / 32}], all_totals[${THREADS / 32}];
  threadgroup float4 all_sums[${THREADS / 32}][DEPTH / 4];
  uint query = group % p.queries, head = group / p.queries % p.heads, batch = group / p.queries / p.heads;
  uint key_head = head / p.heads_per_key, column = lane % TEAM * 8;
  uint k_at = AT(k, key_head) + column, v_at = AT(v, key_head) + column;
  device const Four* own = (device const Four*)(q + AT(q, head) + query * p.q_row + column);
  device const Four* fresh_key = (device const Four*)(new_k + AT(new_k, key_head) + column);
  device const Four* fresh_value = (device const Four*)(new_v + AT(new_v, key_head) + column);
  float4 low = float4(own[0]) * rsqrt(float(DEPTH)), high = float4(own[1]) * rsqrt(float(DEPTH));
  float4 sums[2] = {float4(0), float4(0)};
  float greatest = -INFINITY, total = 0;

  for (uint first = 0; first < p.keys; first += 4 * TEAMS) {
    Four keys[4][2], values[4][2];
    float added[4];
    #pragma unroll
    for (uint j = 0; j < 4; j++) {
      uint wanted = first + j * TEAMS + lane / TEAM, row = min(wanted, p.keys - 1);
      bool is_fresh = APPENDS && row == p.appended;
      device const Four* key = is_fresh ? fresh_key : (device const Four*)(k + k_at + row * p.k_row);
      device const Four* value = is_fresh ? fresh_value : (device const Four*)(v + v_at + row * p.v_row);
      keys[j][0] = key[0], keys[j][1] = key[1], values[j][0] = value[0], values[j][1] = value[1];
      added[j] = wanted >= p.keys ? -INFINITY : MASKED ? float(mask[AT(mask, head) + query * p.mask_row + row * p.mask_column]) : 0.0f;
    }
    #pragma unroll
    for (uint j = 0; j < 4; j++) {
      float score = dot(low, float4(keys[j][0])) + dot(high, float4(keys[j][1]));
      #pragma unroll
      for (ushort reach = 1; reach < TEAM; reach *= 2) score += simd_shuffle_xor(score, reach);
      score += added[j];
      float best = larger(greatest, score), shift = finite_or_zero(best), fade = exp(greatest - shift), weight = exp(score - shift);
      greatest = best;
      total = total * fade + weight;
      sums[0] = sums[0] * fade + weight * float4(values[j][0]);
      sums[1] = sums[1] * fade + weight * float4(values[j][1]);
    }
  }
  if (APPENDS && lane < TEAM && head % p.heads_per_key == 0) {
    for (uint i = 0; i < 2; i++) {
      ((device Four*)(k + k_at + p.appended * p.k_row))[i] = fresh_key[i];
      ((device Four*)(v + v_at + p.appended * p.v_row))[i] = fresh_value[i];
    }
  }

  float best = simd_max(greatest), fade = exp(greatest - finite_or_zero(best));
  total *= fade, sums[0] *= fade, sums[1] *= fade;
  #pragma unroll
  for (ushort reach = TEAM; reach < 32; reach *= 2) {
    total += simd_shuffle_xor(total, reach);
    sums[0] += simd_shuffle_xor(sums[0], reach);
    sums[1] += simd_shuffle_xor(sums[1], reach);
  }
  if (lane % 32 < TEAM) all_sums[lane / 32][column / 4] = sums[0], all_sums[lane / 32][column / 4 + 1] = sums[1];
  if (lane % 32 == 0) all_greatest[lane / 32] = best, all_totals[lane / 32] = total;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (lane >= DEPTH) return;
  float whole = 0, sum = 0;
  for (uint other = 0; other < ${THREADS / 32}; other++) best = larger(best, all_greatest[other]);
  for (uint other = 0; other < ${THREADS / 32}; other++) {
    float share = exp(all_greatest[other] - finite_or_zero(best));
    whole += share * all_totals[other];
    sum += share * ((threadgroup float*)all_sums[other])[lane];
  }
  out[group * DEPTH + lane] = ELEMENT(whole == 0 ? 0.0f : sum / whole);
}`;

const programs = new WeakMap<Device, Map<number, Program>>();

/** A team has to divide a SIMD group, and all but the mask are read in aligned vectors. */
export function suitsGpu({ integers }: Launch): boolean {
  const depth = integers[DEPTH];
  const isAligned = (step: number, at: number): boolean =>
    step % 4 === 0 || at >= 4 * INPUTS.length || (at >= MASK && at < MASK + 4);
  return depth === integers[WIDTH] && (depth & (depth - 1)) === 0 && integers.every(isAligned);
}

export function attendOnGpu({ dtype, inputs, integers, defines, shape }: Launch): Value {
  const [{ device }] = inputs;
  const depth = integers[DEPTH];
  if (!programs.has(device)) programs.set(device, new Map());
  const key =
    (((DTYPES[dtype].id * 16 + DTYPES[inputs[3].dtype].id) * 2 + defines.MASKED) * 2 + defines.APPENDS) * THREADS +
    depth;
  let program = programs.get(device)!.get(key);
  if (!program) {
    const macros = Object.entries({ ...defines, DEPTH: depth }).map(([name, text]) => `#define ${name} ${text}\n`);
    const source = layOutSource(`#include <metal_stdlib>\nusing namespace metal;\n\n${macros.join("")}${SOURCE}`);
    programs.get(device)!.set(key, (program = new Program(device, "attend_cache", source)));
  }
  const result = allocate(device, dtype, shape, inheritChecks(inputs));
  const grid = lineOfThreads(shape[0] * shape[1] * shape[2] * THREADS, THREADS);
  issue({ kind: "shader", program, scalars: integers, grid }, [...inputs, result].map(evaluate));
  return result;
}
