// Rounds rows of weights to levels of four or eight bits, in blocks that each have a scale.

import { stored } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import type { Value } from "../../graph/value.js";
import { padWith } from "../shapes/pad.js";
import { Packed, Quantized } from "./quantized.js";

export const BLOCK = 32;

export type Bits = 4 | 8;

/** A matrix as it is kept. Each part has the matrix's rows. */
export interface QuantizedParts<Part = Value> {
  /** int8, or uint8 with two signed levels in each, the low bits first. */
  readonly levels: Part;
  /** float16, one for each block. */
  readonly scales: Part;
}

// Each trial sends the block's extreme to some level near the lowest, and fits a scale to the levels that result. The
// trials are the inner loop, so that a CPU runs them as one vector.
const SEARCH = `
  float own[BLOCK], extreme = 0, poison = 0;
  for (uint i = 0; i < BLOCK; i++) own[i] = float(rows[ulong(id) * BLOCK + i]);
  for (uint i = 0; i < BLOCK; i++) {
    extreme = abs(own[i]) > abs(extreme) ? own[i] : extreme;
    poison = isfinite(own[i]) ? poison : own[i];
  }
  float reach[TRIALS], along[TRIALS], squares[TRIALS];
  for (int t = 0; t < TRIALS; t++) reach[t] = LOWEST + (t - 6) * STRIDE, along[t] = 0, squares[t] = 0;
  for (uint i = 0; i < BLOCK; i++) {
    float unit = extreme == 0 ? 0.0f : own[i] / extreme, importance = IMPORTANCE;
    #pragma unroll 1
    for (int t = 0; t < TRIALS; t++) {
      float level = nearest(unit * reach[t]);
      along[t] += importance * unit * level;
      squares[t] += importance * level * level;
    }
  }
  float best = 0, fitted = 0;
  for (int t = 0; t < TRIALS; t++) {
    float fit = along[t] / squares[t], gain = fit * along[t];
    fitted = gain > best ? fit : fitted;
    best = gain > best ? gain : best;
  }
  half scale = half(fitted * extreme + poison);
  scales[id] = scale;
  float inverse = scale == 0 || !isfinite(scale) ? 0.0f : 1 / float(scale);
  int chosen[BLOCK];
  for (uint i = 0; i < BLOCK; i++) chosen[i] = int(nearest(own[i] * inverse));`;

const STORE = {
  8: "for (uint i = 0; i < BLOCK; i++) levels[ulong(id) * BLOCK + i] = chosen[i];",
  4: "for (uint i = 0; i < BLOCK / 2; i++) levels[ulong(id) * (BLOCK / 2) + i] = (chosen[2 * i] & 15) | (chosen[2 * i + 1] & 15) << 4;",
};

const quantize = definePrimitive<{ readonly bits: Bits }>({
  name: "quantize",
  shape: ([{ shape }], { bits }) => [
    { dtype: bits === 8 ? "int8" : "uint8", shape: [shape[0], (shape[1] * bits) / 8] },
    { dtype: "float16", shape: [shape[0], shape[1] / BLOCK] },
  ],
  gradient: "none",
  implementations: [
    ([rows], { bits }, outlines) => {
      const shader = new Shader(rows.device, "quantize");
      shader.input("rows", stored(rows));
      const parts = outlines.map(({ dtype, shape }, at) => shader.result(["levels", "scales"][at], dtype, shape));
      shader.include(`#define BLOCK ${BLOCK}
        #define TRIALS 16
        #define LOWEST (-${2 ** (bits - 1)}.0f)
        #define STRIDE 0.125f
        #define IMPORTANCE unit * unit
        inline float nearest(float x) { return rint(x > LOWEST ? (x < -LOWEST - 1 ? x : -LOWEST - 1) : LOWEST); }`);
      shader.runThreads(SEARCH + STORE[bits], parts[1].size, 16 * BLOCK);
      return parts;
    },
  ],
});

/** Fills the last axis with zeros, to whole blocks. */
export function inWholeBlocks(value: Value): Value {
  const { shape } = value;
  const missing = (BLOCK - (shape.at(-1)! % BLOCK)) % BLOCK;
  return padWith(
    value,
    shape.map((_, axis) => [0, axis === shape.length - 1 ? missing : 0]),
    0,
  );
}

export function quantizeRows(rows: Value, bits: Bits): QuantizedParts {
  const [levels, scales] = quantize([inWholeBlocks(rows)], { bits });
  return { levels, scales };
}

/** The matrix that `quantizeRows` made, with its padding. */
export function fromParts({ levels, scales }: QuantizedParts): Quantized {
  const shape = [scales.shape[0], scales.shape[1] * BLOCK];
  return new Quantized(
    levels.dtype === "int8" ? levels : new Packed(levels, 4, "int8", shape),
    scales,
    undefined,
    true,
  );
}
