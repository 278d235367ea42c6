// A projection of several rows of halves, on NVIDIA's tensor cores. A threadgroup takes all the rows, and its SIMD groups
// share out the depth. A sum may take its terms in any order, so each lane multiplies whole chunks as they come from memory.

import { isHalf } from "../../graph/dtype.js";
import { BARRIER, each } from "../../graph/shaders/decoding.js";
import { Shader } from "../../graph/shaders/shader.js";
import type { Value } from "../../graph/value.js";
import { storedInput } from "./input-row.js";
import { includeChunks, passLayers } from "./projection-shader.js";
import type { Projection } from "./projection.js";
import { Quantized } from "./quantized.js";

const MAX_ROWS = 64;
/** Four lanes take a chunk each. */
const STEP = 32;

export const suitsTensorCores = ({ device, dtype, shape }: Value, rows: number): boolean =>
  device.driver.hasTensorCores === true && isHalf(dtype) && rows > 1 && rows <= MAX_ROWS && shape.at(-1)! % STEP === 0;

export function onTensorCores(projection: Projection, rows: number): Value[] {
  const { x } = projection;
  const [{ weight }] = projection.layers;
  const steps = x.shape.at(-1)! / STEP;
  const lines = projection.layers.reduce((sum, layer) => sum + layer.weight.shape[0], 0);
  // More tiles read the input fewer times. A small layer needs few tiles and many SIMD groups to fill a GPU.
  const tiles = lines > 2048 ? 4 : 2;
  const own = Math.ceil(steps / (lines >= 8192 || steps > 128 || rows > 32 ? 8 : 16));
  const warps = Math.ceil(steps / own);
  // How many steps ahead the weights and the input are asked for.
  const [ahead, aheadX] = [Math.min(own, 16 / tiles), Math.min(own, 2)];
  const shader = new Shader(x.device, "project_tiles");
  includeChunks(shader, x);
  shader.input("inputs", storedInput(projection, rows));
  const layers = passLayers(shader, projection, 8 * tiles);
  shader.position("rows", rows);
  shader.include(`#define WARPS ${warps}u
    #define OWN ${own}u
    #define TILES (SLOTS / 8)
    #define BANDS ${Math.ceil(rows / 16)}u
    #define RESULTS ((16 * SPAN + 32 * WARPS - 1) / (32 * WARPS))`);
  const chunkOf = (step: string): string => `(lane / 32 * OWN + ${step}) * 4 + lane % 4`;
  const readWeights = (step: string): string =>
    `${each("tile", "TILES")} ${layers.read(`held[(${step}) % ${ahead}][tile]`, "(8 * tile + lane % 32 / 4)", chunkOf(step))}`;
  const readInputs = (step: string): string => `${each("j", "2 * BANDS")} {
    uint row = min(8 * j + lane % 32 / 4, p.rows - 1);
    x[(${step}) % ${aheadX}][j] = ((device const uint4*)inputs)[row * CHUNKS + min(${chunkOf(step)}, CHUNKS - 1)];
  }`;
  const halvesOf = (half: number): string =>
    weight instanceof Quantized || weight.dtype !== x.dtype
      ? `as_type<uint2>(vec<Out, 4>(${layers.levelsOf("chunk", half)} * ${layers.scaleOf("chunk")}))`
      : `chunk.levels.${half === 0 ? "xy" : "zw"}`;
  const findResult = `uint item = min(lane + 32 * WARPS * j, 16 * SPAN - 1), slot = item % SPAN;
    uint row = 16 * band + item / SPAN, output = first + slot;`;
  const body = `
    threadgroup float4 parts[WARPS][TILES * 32];
    uint block = group;
    ${layers.locate}
    Held held[${ahead}][TILES];
    uint4 x[${aheadX}][2 * BANDS];
    ${each("step", ahead)} {
      ${readWeights("step")}
    }
    WAIT_FOR_EARLIER_KERNELS;
    ${each("step", aheadX)} {
      ${readInputs("step")}
    }
    float4 partial[BANDS][TILES] = {};
    ${each("step", "OWN")} {
      if (WARPS * OWN * 4 == CHUNKS || ${chunkOf("step")} < CHUNKS) {
        ${each("tile", "TILES")} {
          Held chunk = held[step % ${ahead}][tile];
          uint2 low = ${halvesOf(0)}, high = ${halvesOf(1)};
          ${each("band", "BANDS")} {
            uint4 upper = x[step % ${aheadX}][2 * band], lower = x[step % ${aheadX}][2 * band + 1];
            partial[band][tile] = __cuda_multiply_tile<Out>(partial[band][tile], upper.xy, lower.xy, low);
            partial[band][tile] = __cuda_multiply_tile<Out>(partial[band][tile], upper.zw, lower.zw, high);
          }
        }
      }
      if (step + ${ahead} < OWN) {
        ${readWeights(`step + ${ahead}`)}
      }
      if (step + ${aheadX} < OWN) {
        ${readInputs(`step + ${aheadX}`)}
      }
    }
    float3 addends[BANDS][RESULTS];
    ${each("band", "BANDS")} {
      ${each("j", "RESULTS")} {
        ${findResult}
        addends[band][j] = ${layers.addends};
      }
    }
    ${each("band", "BANDS")} {
      if (band > 0) ${BARRIER}
      ${each("tile", "TILES")} parts[lane / 32][32 * tile + lane % 32] = partial[band][tile];
      ${BARRIER}
      ${each("j", "RESULTS")} {
        ${findResult}
        // Where __cuda_multiply_tile left this row and slot.
        uint word = (slot / 8 * 32 + row % 8 * 4 + slot % 8 / 2) * 4 + row % 16 / 8 * 2 + slot % 2;
        float2 sums = float2(0);
        ${each("warp", "WARPS")} {
          threadgroup float* words = (threadgroup float*)parts[warp];
          sums += float2(words[word], words[word + 16 * (SLOTS - SPAN)]);
        }
        if (item == lane + 32 * WARPS * j) {
          ${layers.finish("addends[band][j]")}
        }
      }
    }`;
  shader.runGroups(body, layers.blocks, 32 * warps);
  return layers.results;
}
