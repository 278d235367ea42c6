import { DTYPES } from "../../graph/dtype.js";
import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { constant, positions, type Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { add, mul, sub } from "../elementwise/elementwise.js";
import { gather } from "../indexing/gather.js";
import { expandDims, reshape } from "../shapes/views.js";
import { contiguousStrides, type Shape } from "../../graph/shape.js";

/** An element may straddle two bytes, so the table has one to spare. */
const UNPACK = defineCode(([at, bits, bytes], dtype) => {
  const [byte, shift] = [`ulong(${at}) * ${bits} / 8`, `uint(ulong(${at}) * ${bits} % 8)`];
  const field = `(uint(${bytes}[${byte}]) | uint(${bytes}[${byte} + 1]) << 8) >> ${shift} << (32 - ${bits})`;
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

  /** The elements at these flat positions; by default, all. */
  unpack(at: Value = positions(this.bytes.device, this.shape, contiguousStrides(this.shape))): Value {
    const bits = constant(at.device, "uint32", [], this.bits);
    return compute("unpack", UNPACK, this.dtype, [at, bits], undefined, this.bytes);
  }
}

/** A matrix of weights that stays as levels of four or eight bits. Each row has equal blocks, each with a scale. */
export class Quantized {
  constructor(
    readonly levels: Value | Packed,
    /** [rows, blocks], and likewise the offsets. */
    readonly scales: Value,
    readonly offsets: Value | undefined,
  ) {}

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
  expand(indices: Value = positions(this.scales.device, [this.shape[0]], [1])): Value {
    const { levels, scales, offsets } = this;
    const [depth, blocks] = [this.shape[1], scales.shape[1]];
    const flat = reshape(indices, [-1]);
    const within = positions(flat.device, [flat.size, blocks, depth / blocks], [0, depth / blocks, 1]);
    const at = add(mul(astype(reshape(flat, [-1, 1, 1]), within.dtype), depth), within);
    const numbers = widen(levels instanceof Packed ? levels.unpack(at) : gather(reshape(levels, [-1]), at, 0));
    const ofBlocks = (table: Value): Value => expandDims(gather(table, flat, 0), 2);
    const weights = mul(offsets ? sub(numbers, ofBlocks(offsets)) : numbers, ofBlocks(scales));
    return reshape(astype(weights, scales.dtype), [...indices.shape, depth]);
  }
}
