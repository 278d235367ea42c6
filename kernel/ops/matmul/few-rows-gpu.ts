// A projection of a few rows on a GPU.

import { noteUse } from "../../graph/compute.js";
import { DTYPES } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { Shader } from "../../graph/shaders/shader.js";
import { combineTerms, locate, planWalk } from "../../graph/shaders/walk.js";
import { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { silu } from "../elementwise/activations.js";
import { mul } from "../elementwise/elementwise.js";
import type { Layer, Projection } from "./projection.js";
import { Quantized } from "./quantized.js";

const MAX_GPU_ROWS = 8;
/** The input has to fit in threadgroup memory. */
const MAX_GPU_DEPTH = 7168;
const TEAMS = 8;

/** MSL for eight neighbouring weights: their type in memory, and how to get each four of them as floats. */
function chunkOf(weight: Value | Quantized): string {
  const declare = (type: string, four: string): string =>
    `typedef ${type} Chunk;\ninline float4 four(Chunk c, uint i) { return ${four}; }`;
  if (weight instanceof Quantized) {
    const [isSigned, { bits }] = [weight.levels.dtype === "int8", weight];
    const word = bits === 8 ? "(i == 0 ? c.x : c.y)" : "(c >> 16 * i)";
    const shifted = `uint4(${word}) << (uint4(${32 - bits}) - uint4(0, 1, 2, 3) * ${bits}u)`;
    return declare(
      bits === 8 ? "uint2" : "uint",
      `float4(${isSigned ? `as_type<int4>(${shifted})` : `(${shifted})`} >> ${32 - bits})`,
    );
  }
  if (weight.dtype === "float32") return declare("float2x4", "c[i]");
  return declare("uint4", `float4(as_type<vec<${DTYPES[weight.dtype].stored}, 4>>(i == 0 ? c.xy : c.zw))`);
}

const GROUP_SUM = `
inline float group_sum(threadgroup float* parts, float x, uint lane) {
  float own = simd_sum(x);
  if (lane % 32 == 0) parts[lane / 32] = own;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  return simd_sum(lane % 32 < ${TEAMS} ? parts[lane % 32] : 0.0f);
}`;

const EACH_OWN = `#pragma unroll
  for (uint k = 0; k < OWN; k++) {
    uint i = min(lane + k * ${32 * TEAMS}, DEPTH - 1);
    bool inside = lane + k * ${32 * TEAMS} < DEPTH;`;

const MEAN = `float total = 0;
  ${EACH_OWN}
    total += inside ? own[k] : 0.0f;
  }
  float mean = group_sum(parts[0], total, lane) / DEPTH;`;

const moments = (centered: boolean): string => `
  threadgroup float parts[2][${TEAMS}];
  ${centered ? MEAN : "const float mean = 0;"}
  float spread = 0;
  ${EACH_OWN}
    spread += inside ? (own[k] - mean) * (own[k] - mean) : 0.0f;
  }
  float scale = rsqrt(group_sum(parts[1], spread, lane) / DEPTH + p.eps);`;

/** Each threadgroup computes one row of the input for itself, and each of its SIMD groups then makes one output. */
function ofLayer({ x, norm, residual }: Projection, { weight, bias }: Layer, rows: number): Value {
  const [outputs, depth] = weight.shape;
  const shader = new Shader(x.device, "project");
  const levels = weight instanceof Quantized ? weight : undefined;
  const tables = {
    bias,
    residual,
    gamma: norm?.weight,
    beta: norm?.bias,
    scales: levels?.scales,
    offsets: levels?.offsets,
  };
  shader.input("weights", stored(levels?.bytes ?? (weight as Value)));
  for (const [name, table] of Object.entries(tables)) if (table) shader.input(name, stored(table));
  noteUse(x);
  const fused = new Fused(shader, new Trace(x));
  const result = shader.result("out", x.dtype, x.shape.with(-1, outputs));
  const last = x.shape.length - 1;
  const row = locate(shader, planWalk(x.shape, x.shape.slice(0, last).keys(), fused.strides), "row");
  const columns = planWalk(x.shape, [last], fused.strides);
  const { before, inside } = fused.aroundLoop(combineTerms(row, locate(shader, columns, "i")), columns[0].strides);
  shader.positions({ rows, outputs });
  if (norm) shader.scalar("eps", "float", norm.eps);
  shader.include(`typedef ${DTYPES[x.dtype].stored} Out;
    #define DEPTH ${depth}u
    #define BLOCKS ${levels?.scales.shape[1] ?? 1}u
    #define OWN ${Math.ceil(depth / (32 * TEAMS))}
    #define CHUNKS ${Math.ceil(depth / 256)}
    ${chunkOf(weight)}`);
  if (norm) shader.include(GROUP_SUM);
  const block = "output * BLOCKS + chunk / (DEPTH / 8 / BLOCKS)";
  const body = `
    threadgroup float4 staged[DEPTH / 4];
    uint row = group % p.rows, wanted = group / p.rows * ${TEAMS} + lane / 32, output = min(wanted, p.outputs - 1);
    // The weights are asked for first, and arrive while the input is worked out.
    Chunk held[CHUNKS];
    #pragma unroll
    for (uint k = 0; k < CHUNKS; k++) {
      held[k] = ((device const Chunk*)weights)[output * (DEPTH / 8) + min(lane % 32 + 32 * k, DEPTH / 8 - 1)];
    }
    float added = ${bias ? "float(bias[output])" : "0.0f"};
    ${residual ? "float carried = float(residual[row * p.outputs + output]);" : ""}
    ${row.setup}${before}
    float own[OWN]${norm ? ", gammas[OWN], betas[OWN]" : ""};
    ${EACH_OWN}
      ${inside}own[k] = float(${fused.result});
      ${norm ? `gammas[k] = float(gamma[i]);\nbetas[k] = ${norm.bias ? "float(beta[i])" : "0.0f"};` : ""}
    }
    ${norm ? moments(!!norm.bias) : ""}
    ${EACH_OWN}
      if (inside) ((threadgroup float*)staged)[i] = ${norm ? "float(Out((own[k] - mean) * scale * gammas[k] + betas[k]))" : "own[k]"};
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    float4 sums = float4(0);
    #pragma unroll
    for (uint k = 0; k < CHUNKS; k++) {
      uint chunk = lane % 32 + 32 * k;
      if (chunk < DEPTH / 8) {
        float offset = ${levels?.offsets ? `float(offsets[${block}])` : "0.0f"};
        float4 part = (four(held[k], 0) - offset) * staged[2 * chunk] + (four(held[k], 1) - offset) * staged[2 * chunk + 1];
        sums += part${levels ? ` * float(scales[${block}])` : ""};
      }
    }
    Out rounded = Out(simd_sum((sums.x + sums.y) + (sums.z + sums.w)) + added);
    if (lane % 32 == 0 && wanted < p.outputs) out[row * p.outputs + output] = ${residual ? "Out(float(rounded) + carried)" : "rounded"};`;
  shader.runGroups(body, rows * Math.ceil(outputs / TEAMS), 32 * TEAMS);
  return result;
}

export function suitsGpu({ x }: Projection, rows: number): boolean {
  const depth = x.shape.at(-1)!;
  return rows <= MAX_GPU_ROWS && depth % 8 === 0 && depth <= MAX_GPU_DEPTH;
}

export function onGpu(projection: Projection, rows: number): Value[] {
  const results = projection.layers.map((layer) => ofLayer(projection, layer, rows));
  return projection.isGated ? [mul(silu(results[0]), results[1])] : results;
}
