// A projection on a GPU, in one launch. A threadgroup takes one row of the input and a few rows of weights. Its threads
// share out the depth, so the input stays in their registers, however long it is.

import { BARRIER, each } from "../../graph/shaders/decoding.js";
import { Shader } from "../../graph/shaders/shader.js";
import type { Value } from "../../graph/value.js";
import { onTensorCores, suitsTensorCores } from "./few-rows-tiles.js";
import { CHUNK, IS_INSIDE, MAX_DEPTH, passInputRow } from "./input-row.js";
import { passLayers } from "./projection-shader.js";
import type { Projection } from "./projection.js";
import { Quantized } from "./quantized.js";

/** Each row reads the weights again, from a cache. */
const MAX_ROWS = 8;
const SLOTS = 8;
/** How much a thread asks for before it has the input. */
const EARLY_BYTES = 128;

/** Each round halves the sums that a lane has. In the end lane i × 32 / SLOTS has slot i of its SIMD group. */
const SUM_OVER_LANES = `
  ${each("level", 5)} {
    uint reach = 16 >> level, kept = (SLOTS / 2) >> level;
    bool is_upper = kept > 0 && (lane & reach) != 0;
    ${each("j", "SLOTS / 2")} {
      if (j == 0 || j < kept) {
        float own = is_upper ? partial[j + kept] : partial[j], given = is_upper ? partial[j] : partial[j + kept];
        partial[j] = own + simd_shuffle_xor(given, ushort(reach));
      }
    }
  }`;

function byRow(projection: Projection, rows: number): Value[] {
  const [{ weight }] = projection.layers;
  const shader = new Shader(projection.x.device, "project");
  const input = passInputRow(shader, projection);
  const chunkBytes = weight instanceof Quantized ? weight.bits + 4 : (8 * weight.byteLength) / weight.size;
  const layers = passLayers(shader, projection, SLOTS);
  const early = Math.min(input.own, Math.max(1, Math.floor(EARLY_BYTES / SLOTS / chunkBytes)));
  shader.position("rows", rows);
  const body = `
    threadgroup float parts[SLOTS][THREADS / 32];
    uint row = ${rows === 1 ? "0" : "group % p.rows"}, block = ${rows === 1 ? "group" : "group / p.rows"};
    ${layers.locate}
    uint output = first + lane % SPAN;
    Held held[OWN][SLOTS];
    ${each("k", early)} {
      ${each("slot", "SLOTS")} ${layers.read("held[k][slot]", "slot", CHUNK)}
    }
    ${input.compute(`float3 addends = ${layers.addends};`)}
    float partial[SLOTS] = {};
    ${each("k", "OWN")} {
      ${each("slot", "SLOTS")} {
        Held chunk = held[k][slot];
        if (k + ${early} < OWN) ${layers.read(`held[min(k + ${early}, OWN - 1)][slot]`, "slot", `${CHUNK} + ${early} * THREADS`)}
        float4 low = ${layers.levelsOf("chunk", 0)}, high = ${layers.levelsOf("chunk", 1)};
        float sum = low.x * x[k][0].x;
        ${each("j", 7)} sum = j < 3 ? fma(low[(j + 1) % 4], x[k][0][(j + 1) % 4], sum) : fma(high[(j + 1) % 4], x[k][1][(j + 1) % 4], sum);
        if (${IS_INSIDE}) partial[slot] += sum * ${layers.scaleOf("chunk")};
      }
    }
    ${SUM_OVER_LANES}
    if (lane % (32 / SLOTS) == 0) parts[lane % 32 / (32 / SLOTS)][lane / 32] = partial[0];
    ${BARRIER}
    if (lane < SPAN) {
      float2 sums = float2(0);
      ${each("j", "THREADS / 32")} sums += float2(parts[lane][j], parts[lane + SLOTS - SPAN][j]);
      ${layers.finish("addends")}
    }`;
  shader.runGroups(body, rows * layers.blocks, input.threads);
  return layers.results;
}

export function suitsGpu({ x }: Projection, rows: number): boolean {
  const depth = x.shape.at(-1)!;
  return depth % 8 === 0 && depth <= MAX_DEPTH && (rows <= MAX_ROWS || suitsTensorCores(x, rows));
}

export const onGpu = (projection: Projection, rows: number): Value[] =>
  (suitsTensorCores(projection.x, rows) ? onTensorCores : byRow)(projection, rows);
