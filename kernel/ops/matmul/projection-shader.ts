// The pieces of MSL that a projection's GPU kernels share. They read a row, of weights or of the input, in chunks of
// eight elements. A threadgroup takes SLOTS rows of weights: of one layer, or half each of a gated pair.

import { DTYPES } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { decodingHelpers } from "../../graph/shaders/decoding.js";
import type { Shader } from "../../graph/shaders/shader.js";
import type { Value } from "../../graph/value.js";
import type { Layer, Projection } from "./projection.js";
import { Quantized } from "./quantized.js";

const typeOf = ({ dtype }: Value): string => DTYPES[dtype].stored;

/** Declares what every piece needs, for rows like those of `x`. */
export function includeChunks(shader: Shader, x: Value): void {
  shader.include(decodingHelpers(x.device));
  shader.include(`typedef ${typeOf(x)} Out;
    typedef ChunkOf<Out>::Type Inputs;
    #define DEPTH ${x.shape.at(-1)}u
    #define CHUNKS (DEPTH / 8)`);
}

/** Declares `Levels`, a chunk of weights in memory, and `levels_of`, which gives either half of it before any scale. */
function declareLevels(weight: Layer["weight"]): string {
  const declare = (type: string, body: string): string =>
    `typedef ${type} Levels;\ninline float4 levels_of(Levels chunk, uint i) {\n${body}\n}`;
  if (!(weight instanceof Quantized)) {
    return declare(`ChunkOf<${typeOf(weight)}>::Type`, `return four<${typeOf(weight)}>(chunk, i);`);
  }
  const { bits } = weight;
  const sign = weight.levels.dtype === "int8" ? 2 ** (bits - 1) : 0;
  const words =
    bits === 8
      ? "uint4 words = uint4(chunk[i]) >> uint4(0, 0, 16, 16), shifts = uint4(0, 8, 0, 8);"
      : "uint4 words = uint4(chunk >> 16 * i), shifts = uint4(0, 4, 8, 12);";
  return declare(
    bits === 8 ? "uint2" : "uint",
    `${words}
    // Converting an integer is slow. Each level goes into a float whose exponent gives the level's lowest bit the worth of 1.
    uint4 zeros = ((uint4(150) - shifts) << 23) | (uint4(${sign}) << shifts);
    return as_type<float4>((words & (uint4(${2 ** bits - 1}) << shifts)) ^ zeros) - as_type<float4>(zeros);`,
  );
}

function tablesOf({ weight, bias }: Layer): Record<string, Value | undefined> {
  if (!(weight instanceof Quantized)) return { weights: weight, bias };
  return { weights: weight.bytes, scales: weight.scales, offsets: weight.offsets, bias };
}

export interface Layers {
  readonly results: Value[];
  /** How many blocks of SLOTS rows there are. */
  readonly blocks: number;
  /** From `block`, finds the `first` output of this threadgroup, and the count of `outputs` in its layer. */
  readonly locate: string;
  /** Fills `held`, of type Held, with a chunk of a slot. */
  read(held: string, slot: string, chunk: string): string;
  /** Half of what is held, to be multiplied by `scaleOf` it. */
  levelsOf(held: string, half: number): string;
  scaleOf(held: string): string;
  /** A float3 of what `finish` adds for `row` and `output`. It is read ahead, to be there in time. */
  readonly addends: string;
  /** Stores the result for `row` and `output`, from their `sums`, of which only a gated pair has two. */
  finish(addends: string): string;
}

/** Passes the layers and the residual, and makes the results. The input must have been passed. */
export function passLayers(shader: Shader, { x, layers, isGated, residual }: Projection, slots: number): Layers {
  const tables = layers.map(tablesOf);
  tables.forEach((own, at) => {
    for (const name in own) if (own[name]) shader.input(`${name}${at}`, stored(own[name]));
  });
  if (residual) shader.input("residual", stored(residual));
  const span = isGated ? slots / 2 : slots;
  let blocks = 0;
  const results = (isGated ? layers.slice(0, 1) : layers).map(({ weight: { shape } }, at) => {
    shader.positions({ [`outputs${at}`]: shape[0], [`start${at}`]: blocks });
    blocks += Math.ceil(shape[0] / span);
    return shader.result(`out${at}`, x.dtype, x.shape.with(-1, shape[0]));
  });

  const [{ scales, offsets, bias }] = tables;
  shader.include(`#define SLOTS ${slots}u
    #define SPAN ${span}u
    #define SCALES ${scales?.shape[1] ?? 1}u
    ${declareLevels(layers[0].weight)}
    struct Held {
      Levels levels;
      ${scales ? `${typeOf(scales)} scale;` : ""}
      ${offsets ? `${typeOf(offsets)} offset;` : ""}
    };`);

  const ofBlock = (name: string): string =>
    results
      .map((_, at) => at)
      .reduce((sofar, at) => (at === 0 ? sofar : `(block >= p.start${at} ? ${name}${at} : ${sofar})`), `${name}0`);
  const ofSlot = (name: string, slot: string): string =>
    isGated ? `(${slot} < SPAN ? ${name}0 : ${name}1)` : ofBlock(name);
  const biasOf = (slot: string): string => (bias ? `float(${ofSlot("bias", slot)}[min(output, outputs - 1)])` : "0.0f");
  const carried = "float(residual[min(row, p.rows - 1) * outputs + min(output, outputs - 1)])";
  const result = isGated ? "float(Out(own.x / (1.0f + exp(-own.x)))) * own.y" : residual ? "own.x + added.z" : "own.x";
  return {
    results,
    blocks,
    locate: `uint first = (block - ${ofBlock("p.start")}) * SPAN, outputs = ${ofBlock("p.outputs")};`,
    read(held, slot, chunk) {
      const ofTable = (name: string): string => `${ofSlot(name, slot)}[line * SCALES + at / (CHUNKS / SCALES)]`;
      return `{
        uint line = min(first + ${slot} % SPAN, outputs - 1), at = min(${chunk}, CHUNKS - 1);
        ${held}.levels = READ_ONCE((device const Levels*)${ofSlot("weights", slot)} + ulong(line) * CHUNKS + at);
        ${scales ? `${held}.scale = ${ofTable("scales")};` : ""}
        ${offsets ? `${held}.offset = ${ofTable("offsets")};` : ""}
      }`;
    },
    levelsOf: (held, half) => `(levels_of(${held}.levels, ${half})${offsets ? ` - float(${held}.offset)` : ""})`,
    scaleOf: (held) => (scales ? `float(${held}.scale)` : "1.0f"),
    addends: `float3(${biasOf("0")}, ${isGated ? biasOf("SPAN") : "0.0f"}, ${residual ? carried : "0.0f"})`,
    finish: (addends) => `float3 added = ${addends};
      float2 own = float2(vec<Out, 2>(sums + added.xy));
      if (row < p.rows && output < outputs) ${ofBlock("out")}[row * outputs + output] = Out(${result});`,
  };
}
