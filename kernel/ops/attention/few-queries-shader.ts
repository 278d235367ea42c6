// `attendFew` on a GPU. A threadgroup takes one query of one head.

import type { Device } from "../../device/device.js";
import { DTYPES } from "../../graph/dtype.js";
import { inheritChecks } from "../../graph/checks.js";
import { issue } from "../../graph/commands.js";
import { evaluate } from "../../graph/evaluate.js";
import { allocate, type Value } from "../../graph/value.js";
import { decodingHelpers, each } from "../../graph/shaders/decoding.js";
import { layOutSource } from "../../graph/shaders/layout.js";
import { Program } from "../../graph/shaders/program.js";
import { lineOfThreads } from "../../graph/shaders/shader.js";
import type { Launch } from "./few-queries.js";
import { MAX_HEAD_LENGTH } from "./problem.js";
import { absorb, DECLARE, HELPERS, mergeTeams, RESULT, teamFor } from "./running-softmax.js";

const THREADS = 512;
const INPUTS = ["q", "k", "v", "mask", "new_k", "new_v"];
const FIELDS = [
  ...INPUTS.flatMap((name) => ["start", "batch", "head", "row", "column"].map((field) => `${name}_${field}`)),
  ..."heads heads_per_key queries keys depth width diagonal appended".split(" "),
];

const SOURCE = `
#define THREADS ${THREADS}u
#define HEADS 1u
#define AT(name, head) (p.name##_start + batch * p.name##_batch + (head) * p.name##_head)
${HELPERS}

struct Parameters {
  ${FIELDS.map((field) => `uint ${field};`).join("\n")}
  float scale;
};

kernel void attend_cache(
  @device const ELEMENT* q, device ELEMENT* k, device ELEMENT* v, device const MASK* mask,
  @device const ELEMENT* new_k, device const ELEMENT* new_v, device ELEMENT* out, constant Parameters& p,
  @uint group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_threadgroup]]) {
  ${DECLARE}
  uint query = group % p.queries, head = group / p.queries % p.heads, batch = group / p.queries / p.heads;
  uint key_head = head / p.heads_per_key;
  uint visible = uint(clamp(int(query + 1 + p.diagonal), 0, int(p.keys)));
  device ELEMENT* own_keys = k + AT(k, key_head);
  device ELEMENT* own_values = v + AT(v, key_head);
  device const ELEMENT* own = q + (AT(q, head) + query * p.q_row);
  device const ELEMENT* fresh_key = new_k + AT(new_k, key_head);
  device const ELEMENT* fresh_value = new_v + AT(new_v, key_head);
  ${each("i", 2)} queries[0][i] = float4(four_at(own, column + 4 * i, p.q_column, DEPTH)) * p.scale;

  for (uint first = 0; first < visible; first += KEYS * TEAMS) {
    float added[KEYS];
    ${each("j", "KEYS")} {
      uint wanted = first + j * TEAMS + lane / TEAM, row = min(wanted, visible - 1);
      bool is_fresh = APPENDS && row == p.appended;
      keys[j] = chunk_at(is_fresh ? fresh_key : own_keys + int(row * p.k_row), column, p.k_column, DEPTH);
      values[j] = chunk_at(is_fresh ? fresh_value : own_values + int(row * p.v_row), column, p.v_column, WIDTH);
      float given = MASKED ? float(mask[AT(mask, head) + query * p.mask_row + row * p.mask_column]) : 0.0f;
      added[j] = wanted >= visible || (SELECTS && given == 0) ? -INFINITY : SELECTS ? 0.0f : given;
    }
    ${absorb("SELECTS && added[j] != 0 ? -INFINITY : score + added[j]")}
  }
  if (APPENDS && lane < TEAM && head % p.heads_per_key == 0) {
    for (uint at = column; at < column + 8; at += 4) {
      if (at < DEPTH) *(device Four*)(own_keys + int(p.appended * p.k_row) + at) = four_at(fresh_key, at, 1, DEPTH);
      if (at < WIDTH) *(device Four*)(own_values + int(p.appended * p.v_row) + at) = four_at(fresh_value, at, 1, WIDTH);
    }
  }
  ${mergeTeams(`out[group * WIDTH + at] = ${RESULT};`)}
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
    const [TEAM, VECTOR] = [teamFor(depth, width), isInFours ? 4 : 1];
    const own = { DEPTH: depth, WIDTH: width, TEAM, VECTOR, SELECTS: maskDType === "bool" };
    const macros = Object.entries({ ...defines, ...own }).map(([name, text]) => `#define ${name} ${text}\n`);
    const head = `#include <metal_stdlib>\nusing namespace metal;\n\n${macros.join("")}${decodingHelpers(device)}`;
    const source = layOutSource(`${head}\n${SOURCE}`);
    programs.get(device)!.set(key, (program = new Program(device, "attend_cache", source)));
  }
  const result = allocate(device, dtype, shape, inheritChecks(inputs));
  const grid = lineOfThreads(shape[0] * shape[1] * shape[2] * THREADS, THREADS);
  issue({ kind: "shader", program, scalars: [...integers, ...floats], grid }, [...inputs, result].map(evaluate));
  result.source = program.source;
  return result;
}
