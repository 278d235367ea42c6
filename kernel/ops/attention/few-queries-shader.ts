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
import type { Launch } from "./few-queries.js";
import { MAX_HEAD_LENGTH } from "./problem.js";

const THREADS = 512;
const INPUTS = ["q", "k", "v", "mask", "new_k", "new_v"];
const FIELDS = [
  ...INPUTS.flatMap((name) => ["start", "batch", "head", "row", "column"].map((field) => `${name}_${field}`)),
  ..."heads heads_per_key queries keys depth width diagonal appended".split(" "),
];

const SOURCE = `
#define TEAMS (${THREADS} / TEAM)
#define AT(name, head) (p.name##_start + batch * p.name##_batch + (head) * p.name##_head)
typedef vec<ELEMENT, 4> Four;

struct Parameters {
  ${FIELDS.map((field) => `uint ${field};`).join("\n")}
  float scale;
};

// While a query has seen only masked keys, its greatest score is minus infinity, which must not be taken from itself.
inline float finite_or_zero(float greatest) { return greatest == -INFINITY ? 0.0f : greatest; }
inline float larger(float a, float b) { return a > b ? a : b; }

// Columns past the row's length are 0.
inline Four four(device const ELEMENT* row, uint column, uint step, uint length) {
  if (IN_FOURS) return length == 8 * TEAM || column < length ? *(device const Four*)(row + column) : Four(ELEMENT(0));
  Four elements;
  for (uint i = 0; i < 4; i++) elements[i] = column + i < length ? row[int((column + i) * step)] : ELEMENT(0);
  return elements;
}

kernel void attend_cache(
  @device const ELEMENT* q, device ELEMENT* k, device ELEMENT* v, device const MASK* mask,
  @device const ELEMENT* new_k, device const ELEMENT* new_v, device ELEMENT* out, constant Parameters& p,
  @uint group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_threadgroup]]) {
  threadgroup float all_greatest[${THREADS / 32}], all_totals[${THREADS / 32}];
  threadgroup float4 all_sums[${THREADS / 32}][2 * TEAM];
  uint query = group % p.queries, head = group / p.queries % p.heads, batch = group / p.queries / p.heads;
  uint key_head = head / p.heads_per_key, column = lane % TEAM * 8;
  uint visible = uint(clamp(int(query + 1 + p.diagonal), 0, int(p.keys)));
  device ELEMENT* own_keys = k + AT(k, key_head);
  device ELEMENT* own_values = v + AT(v, key_head);
  device const ELEMENT* own = q + (AT(q, head) + query * p.q_row);
  device const ELEMENT* fresh_key = new_k + AT(new_k, key_head);
  device const ELEMENT* fresh_value = new_v + AT(new_v, key_head);
  float4 low = float4(four(own, column, p.q_column, DEPTH)) * p.scale;
  float4 high = float4(four(own, column + 4, p.q_column, DEPTH)) * p.scale;
  float4 sums[2] = {float4(0), float4(0)};
  float greatest = -INFINITY, total = 0;

  for (uint first = 0; first < visible; first += 4 * TEAMS) {
    Four keys[4][2], values[4][2];
    float added[4];
    #pragma unroll
    for (uint j = 0; j < 4; j++) {
      uint wanted = first + j * TEAMS + lane / TEAM, row = min(wanted, visible - 1);
      bool is_fresh = APPENDS && row == p.appended;
      device const ELEMENT* key = is_fresh ? fresh_key : own_keys + int(row * p.k_row);
      device const ELEMENT* value = is_fresh ? fresh_value : own_values + int(row * p.v_row);
      #pragma unroll
      for (uint i = 0; i < 2; i++) {
        keys[j][i] = four(key, column + 4 * i, p.k_column, DEPTH);
        values[j][i] = four(value, column + 4 * i, p.v_column, WIDTH);
      }
      float given = MASKED ? float(mask[AT(mask, head) + query * p.mask_row + row * p.mask_column]) : 0.0f;
      added[j] = wanted >= visible || (SELECTS && given == 0) ? -INFINITY : SELECTS ? 0.0f : given;
    }
    #pragma unroll
    for (uint j = 0; j < 4; j++) {
      float score = dot(low, float4(keys[j][0])) + dot(high, float4(keys[j][1]));
      #pragma unroll
      for (ushort reach = 1; reach < TEAM; reach *= 2) score += simd_shuffle_xor(score, reach);
      score = SELECTS && added[j] != 0 ? -INFINITY : score + added[j];
      float best = larger(greatest, score), shift = finite_or_zero(best), fade = exp(greatest - shift), weight = exp(score - shift);
      greatest = best;
      total = total * fade + weight;
      sums[0] = sums[0] * fade + weight * float4(values[j][0]);
      sums[1] = sums[1] * fade + weight * float4(values[j][1]);
    }
  }
  if (APPENDS && lane < TEAM && head % p.heads_per_key == 0) {
    for (uint at = column; at < column + 8; at += 4) {
      if (at < DEPTH) *(device Four*)(own_keys + int(p.appended * p.k_row) + at) = four(fresh_key, at, 1, DEPTH);
      if (at < WIDTH) *(device Four*)(own_values + int(p.appended * p.v_row) + at) = four(fresh_value, at, 1, WIDTH);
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
  if (lane >= WIDTH) return;
  float whole = 0, sum = 0;
  for (uint other = 0; other < ${THREADS / 32}; other++) best = larger(best, all_greatest[other]);
  for (uint other = 0; other < ${THREADS / 32}; other++) {
    float share = exp(all_greatest[other] - finite_or_zero(best));
    whole += share * all_totals[other];
    sum += share * ((threadgroup float*)all_sums[other])[lane];
  }
  out[group * WIDTH + lane] = ELEMENT(whole == 0 ? 0.0f : sum / whole);
}`;

const programs = new WeakMap<Device, Map<number, Program>>();

/** `isInFours` says that every row but the mask's is made of aligned vectors of four. */
export function attendFewByShader(launch: Launch, depth: number, isInFours: boolean): Value {
  const { dtype, inputs, integers, floats, defines, shape } = launch;
  const [{ device }, width, maskDType] = [inputs[0], shape[3], inputs[3].dtype];
  if (!programs.has(device)) programs.set(device, new Map());
  const parts = [DTYPES[dtype].id, DTYPES[maskDType].id, depth, width];
  const flags = 4 * defines.MASKED + 2 * defines.APPENDS + Number(isInFours);
  const key = parts.reduce((sofar, part) => sofar * (MAX_HEAD_LENGTH + 1) + part, flags);
  let program = programs.get(device)!.get(key);
  if (!program) {
    // A team has to divide a SIMD group.
    const TEAM = 2 ** Math.ceil(Math.log2(Math.max(depth, width, 8) / 8));
    const own = { DEPTH: depth, WIDTH: width, TEAM, IN_FOURS: isInFours, SELECTS: maskDType === "bool" };
    const macros = Object.entries({ ...defines, ...own }).map(([name, text]) => `#define ${name} ${text}\n`);
    const source = layOutSource(`#include <metal_stdlib>\nusing namespace metal;\n\n${macros.join("")}${SOURCE}`);
    programs.get(device)!.set(key, (program = new Program(device, "attend_cache", source)));
  }
  const result = allocate(device, dtype, shape, inheritChecks(inputs));
  const grid = lineOfThreads(shape[0] * shape[1] * shape[2] * THREADS, THREADS);
  issue({ kind: "shader", program, scalars: [...integers, ...floats], grid }, [...inputs, result].map(evaluate));
  result.source = program.source;
  return result;
}
