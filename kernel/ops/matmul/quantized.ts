import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { DTYPES, type DType } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import { contiguousStrides, type Shape } from "../../graph/shape.js";
import { constant, positions, type Value } from "../../graph/value.js";

/** An element may straddle two bytes. */
const UNPACK = defineCode(([at, bits, bytes], dtype) => {
  const [byte, shift] = [`ulong(${at}) * ${bits} / 8`, `uint(ulong(${at}) * ${bits} % 8)`];
  const last = `(ulong(${at}) * ${bits} + ${bits} - 1) / 8`;
  const field = `(uint(${bytes}[${byte}]) | uint(${bytes}[${last}]) << 8) >> ${shift} << (32 - ${bits})`;
  return `${dtype === "int8" ? "int" : "uint"}(${field}) >> (32 - ${bits})`;
});

/** Integers of fewer than eight bits, low bits first. */
export class Packed {
  constructor(
    readonly bytes: Value,
    readonly bits: number,
    readonly dtype: "int8" | "uint8",
    readonly shape: Shape,
  ) {}

  unpack(): Value {
    const at = positions(this.bytes.device, this.shape, contiguousStrides(this.shape));
    const bits = constant(at.device, "uint32", [], this.bits);
    return compute("unpack", UNPACK, this.dtype, [at, bits], undefined, this.bytes);
  }
}

/** All of a `Quantized` but its values, as a primitive's params hold it. */
export interface Format {
  readonly shape: Shape;
  readonly packing: Pick<Packed, "bits" | "dtype"> | undefined;
  readonly roundsInputs: boolean;
}

/**
 * A matrix of weights that stays as levels of four or eight bits. Each row has equal blocks, each with a scale, whose
 * length is a multiple of 32.
 */
export class Quantized {
  constructor(
    readonly levels: Value | Packed,
    /** [rows, blocks], and likewise the offsets. */
    readonly scales: Value,
    readonly offsets: Value | undefined,
    /** Whether a product may round each 32 of its inputs to eight bits. The levels are then signed, in blocks of 32. */
    readonly roundsInputs: boolean = false,
  ) {}

  static of(
    { shape, packing, roundsInputs }: Format,
    [bytes, scales, offsets]: readonly (Value | undefined)[],
  ): Quantized {
    const levels = packing ? new Packed(bytes!, packing.bits, packing.dtype, shape) : bytes!;
    return new Quantized(levels, scales!, offsets, roundsInputs);
  }

  get format(): Format {
    const { levels, shape, roundsInputs } = this;
    const packing = levels instanceof Packed ? { bits: levels.bits, dtype: levels.dtype } : undefined;
    return { shape, packing, roundsInputs };
  }

  get tables(): Value[] {
    return [this.bytes, this.scales, ...(this.offsets ? [this.offsets] : [])];
  }

  get shape(): Shape {
    return this.levels.shape;
  }

  get bits(): number {
    return this.levels instanceof Packed ? this.levels.bits : 8 * DTYPES[this.levels.dtype].bytes;
  }

  get bytes(): Value {
    return this.levels instanceof Packed ? this.levels.bytes : this.levels;
  }

  /** The rows at these indices, which are in range; by default, all. */
  expand(
    indices: Value = positions(this.scales.device, [this.shape[0]], [1]),
    dtype: DType = this.scales.dtype,
  ): Value {
    return dequantize([indices, ...this.tables], { format: this.format, dtype })[0];
  }
}

function expandRows(matrix: Quantized, indices: Value, dtype: DType): Value {
  const { bits, shape, levels, scales, offsets } = matrix;
  const shader = new Shader(indices.device, "dequantize");
  shader.input("indices", stored(indices));
  matrix.tables.forEach((table, at) => shader.input(["bytes", "scales", "offsets"][at], stored(table)));
  const rows = shader.result("rows", dtype, [...indices.shape, shape[1]]);
  const run = shader.serial ? 32 : 4;
  shader.positions({ runs: shape[1] / run, blocks: scales.shape[1], runsInBlock: shape[1] / run / scales.shape[1] });
  const put = (at: string, byte: string, shift: number): string => {
    const level = `${levels.dtype === "int8" ? "int" : "uint"}(uint(${byte}) << ${32 - bits - shift}) >> ${32 - bits}`;
    return `rows[to + ${at}] = ${DTYPES[dtype].stored}((float(${level}) - offset) * scale);`;
  };
  const body = `
    ulong row = indices[id / uint(p.runs)], run = id % uint(p.runs), to = ulong(id) * ${run};
    ulong from = (row * p.runs + run) * ${(run * bits) / 8}, block = row * p.blocks + uint(run) / uint(p.runsInBlock);
    float scale = float(scales[block]), offset = ${offsets ? "float(offsets[block])" : "0.0f"};
    uchar own[${(run * bits) / 8}];
    for (int i = 0; i < ${(run * bits) / 8}; i++) own[i] = uchar(bytes[from + i]);
    for (int i = 0; i < ${(run * bits) / 8}; i++) {
      ${bits === 8 ? put("i", "own[i]", 0) : put("2 * i", "own[i]", 0) + put("2 * i + 1", "own[i]", 4)}
    }`;
  shader.runThreads(body, rows.size / run, run);
  return rows;
}

const dequantize = definePrimitive<{ readonly format: Format; readonly dtype: DType }>({
  name: "dequantize",
  shape: ([indices], { format, dtype }) => [{ dtype, shape: [...indices.shape, format.shape[1]] }],
  gradient: "none",
  implementations: [
    ([indices, ...tables], { format, dtype }) => [expandRows(Quantized.of(format, tables), indices, dtype)],
  ],
});
