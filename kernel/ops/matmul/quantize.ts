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

// Each trial sends the block's extreme to some level near the lowest, and fits a scale to the levels that result, by
// least squares. The trials are the inner loop, so that a CPU runs them as one vector.
const SEARCH = `
  float own[BLOCK], units[BLOCK], reach[TRIALS], along[TRIALS], squares[TRIALS];
  // With the sign moved to the lowest bit, the bits order as the magnitudes do, and NaN is the greatest.
  uint most = 0;
  EACH(i, BLOCK) {
    own[i] = float(rows[ulong(id) * BLOCK + i]);
    most = max(most, rotate(as_type<uint>(own[i]), 1u));
  }
  float extreme = as_type<float>(rotate(most, 31u));
  EACH(i, BLOCK) units[i] = extreme == 0 ? 0.0f : own[i] / extreme;
  EACH(t, TRIALS) reach[t] = LOWEST + (t - 6) * 0.125f, along[t] = 0, squares[t] = 0;
  #pragma unroll
  for (int i = 0; i < BLOCK; i++) {
    EACH(t, TRIALS) {
      float level = nearest(units[i] * reach[t]);
      along[t] += level * units[i];
      squares[t] += level * level;
    }
  }
  // The low bits of each gain make way for the trial's number.
  uint best = 0;
  EACH(t, TRIALS) best = max(best, as_type<uint>(along[t] * along[t] / squares[t]) / TRIALS * TRIALS + t);
  float fitted = extreme == 0 ? 0.0f : along[best % TRIALS] / squares[best % TRIALS];
  half scale = half(fitted * extreme);
  scales[id] = scale;
  float inverse = scale == 0 || !isfinite(scale) ? 0.0f : 1 / float(scale);
  int chosen[BLOCK];
  EACH(i, BLOCK) chosen[i] = int(nearest(own[i] * inverse));`;

const STORE = {
  8: "EACH(i, BLOCK) levels[ulong(id) * BLOCK + i] = chosen[i];",
  4: "EACH(i, BLOCK / 2) levels[ulong(id) * (BLOCK / 2) + i] = (chosen[2 * i] & 15) | (chosen[2 * i + 1] & 15) << 4;",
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
        #define EACH(i, count) _Pragma("unroll 1") for (int i = 0; i < count; i++)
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
