// A short record of an array, by which a later one can be compared with it element by element, within a tolerance.
//
// A small array is kept whole. A large one keeps a hash, and for floats also a sum for each block of elements. Each
// float becomes an integer code that grows as the logarithm of |x| + scale, so a change of one part in n moves it alike
// whatever its size. The codes are added exactly, with weights of either sign that depend on the position and are at
// least 1. So one element's change moves its block's sum by at least as much, however long the block is.

import { createHash } from "node:crypto";
import { recording } from "./format.js";

export type Elements = ArrayLike<number | bigint> & ArrayBufferView;

export interface Sketch {
  readonly hash: string;
  /** The mean of min(|x|, 1). Changes to smaller elements are measured against it. */
  readonly scale?: number;
  /** Each block's sum, in units of relative change in one element. */
  readonly sums?: Float64Array;
}

export interface NumbersRecord {
  readonly dtype: string;
  readonly shape: readonly number[];
  /** The class of typed array that `elements` fills. */
  readonly array?: string;
  /** Little-endian, in base 64, as are `sums`. */
  readonly elements?: string;
  readonly hash?: string;
  readonly scale?: number;
  readonly sums?: string;
  /**
   * Columns of whole numbers are recorded separately, since `sums` cannot tell a large whole number from its neighbour.
   */
  readonly whole?: readonly WholeColumn[];
}

/** A column of a table of floats that has no fractions. An array that is no table is one column. */
export type WholeColumn = readonly [column: number, largest: number, hash: number];

export const LEAST_SCALE = 2 ** -126;
export const [INFINITY_CODE, NAN_CODE] = [0x7fc00000, 0x7fffffff];
/** A weight of 1, times the change of a code when a float doubles. */
export const SUM_UNIT = 2 ** 15 * 2 ** 23;
export const [FIRST_MIXER, SECOND_MIXER] = [0x85ebca6b, 0xc2b2ae35];
const MOST_BLOCKS = 512;
const MOST_COLUMNS = 64;
/** Rows are read a few at first, since most arrays of floats show a fraction at once. */
const [FIRST_ROWS, LATER_ELEMENTS] = [256, 1 << 20];
const LARGEST_FLOAT32 = 2 ** 128 - 2 ** 104;

const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer =>
  Buffer.from(buffer, byteOffset, byteLength);

export const columnsOf = (shape: readonly number[]): number =>
  shape.length > 1 && shape.at(-1)! <= MOST_COLUMNS ? shape.at(-1)! : 1;

/** Past this, every float of the type is whole, so being whole says nothing. */
export function largestExact(dtype: string): number {
  if (dtype === "bfloat16") return 2 ** 8;
  if (/16(Float|Array)$|^float16$/.test(dtype)) return 2 ** 11;
  return /32|^complex64$/.test(dtype) ? 2 ** 24 : 2 ** 53;
}

/** Numbers that a fingerprint should record, wherever they are kept. */
export class Numbers {
  readonly size: number;

  constructor(
    readonly dtype: string,
    readonly shape: readonly number[],
    readonly read: () => Elements,
    readonly sketch: (blocks: number) => Sketch = (blocks) => sketchOf(read(), blocks),
    /** Without it, the elements are read all at once. */
    private readonly readSome?: (start: number, count: number) => Elements,
  ) {
    this.size = shape.reduce((product, length) => product * length, 1);
  }

  /** `room` is about how many elements the record may take. */
  record(room: number): NumbersRecord {
    const { dtype, shape } = this;
    if (this.size <= room) {
      const elements = this.read();
      const array = (elements as unknown as Uint8Array)[Symbol.toStringTag];
      return { dtype, shape, array, elements: bytesOf(elements).toString("base64") };
    }
    const { hash, scale, sums } = this.sketch(Math.min(Math.ceil(room / 2), MOST_BLOCKS));
    const whole = sums && this.#wholeColumns();
    return { dtype, shape, hash, scale, sums: sums && bytesOf(sums).toString("base64"), whole };
  }

  #wholeColumns(): WholeColumn[] | undefined {
    const [width, limit] = [columnsOf(this.shape), largestExact(this.dtype)];
    let columns = Array.from({ length: width }, (_, column) => ({ column, largest: 0, hash: 0 }));
    let count = this.readSome ? FIRST_ROWS * width : this.size;
    for (let start = 0; start < this.size; start += count, count = Math.floor(LATER_ELEMENTS / width) * width) {
      const floats = (this.readSome?.(start, Math.min(count, this.size - start)) ?? this.read()) as Float64Array;
      columns = columns.filter((found) => {
        let { largest, hash } = found;
        for (let at = found.column; at < floats.length; at += width) {
          const x = floats[at];
          const isExact = Math.abs(x) <= limit;
          if (isExact && !Number.isInteger(x)) return false;
          if (Math.abs(x) > largest && Number.isFinite(x)) largest = Math.abs(x);
          hash = mix((hash + 1) ^ (isExact ? x ^ mix(x / 2 ** 32) : 0));
        }
        return Object.assign(found, { largest, hash });
      });
      // A display must not read all of a huge tensor, so if every column is whole so far, the rest is left for
      // `--check` to read.
      const isLeft = columns.length === width && this.size > LATER_ELEMENTS && !recording.isChecking;
      if (columns.length === 0 || isLeft) return undefined;
    }
    return columns.map(({ column, largest, hash }) => [column, largest, hash]);
  }
}

/** A tensor's numbers, which are recorded even in a private field. Other arrays there may be scratch space. */
export class TensorNumbers extends Numbers {}

/** MurmurHash3's last step. */
function mix(x: number): number {
  x = Math.imul(x ^ (x >>> 16), FIRST_MIXER);
  x = Math.imul(x ^ (x >>> 13), SECOND_MIXER);
  return x ^ (x >>> 16);
}

/** Undefined for doubles that only a hash can tell apart: whole numbers such as ids, and those past float32's range. */
function scaleOf(floats: Float32Array | Float64Array): number | undefined {
  let [sum, isWhole, isInRange] = [0, true, true];
  for (let at = 0; at < floats.length; at++) {
    const size = Math.abs(floats[at]);
    if (!(size < Infinity)) continue;
    sum += Math.min(size, 1);
    isWhole &&= Number.isInteger(size);
    isInRange &&= size <= LARGEST_FLOAT32;
  }
  const mean = sum / floats.length;
  if (floats instanceof Float64Array && (isWhole || !isInRange || mean < LEAST_SCALE)) return undefined;
  return Math.max(Math.fround(mean), LEAST_SCALE);
}

/** kernel/notebook/fingerprint/sketch.ts computes the same sums on a device. */
export function sketchOf(elements: Elements, blocks: number): Sketch {
  const hash = createHash("sha256");
  // One call of `update` accepts less than 2 GiB.
  for (let at = 0; at < elements.byteLength; at += 1 << 30) hash.update(bytesOf(elements).subarray(at, at + (1 << 30)));
  const digest = hash.digest("hex").slice(0, 32);
  const floats = elements instanceof Float32Array || elements instanceof Float64Array ? elements : undefined;
  const scale = floats && scaleOf(floats);
  if (!floats || scale === undefined) return { hash: digest };

  const float = Float32Array.of(scale);
  const bits = new Int32Array(float.buffer);
  const origin = bits[0];
  const length = Math.ceil(floats.length / blocks);
  const sums = Float64Array.from({ length: Math.ceil(floats.length / length) }, (_, block) => {
    let sum = 0;
    for (let at = block * length, end = Math.min(at + length, floats.length); at < end; at++) {
      const x = floats[at];
      const size = Math.abs(x);
      float[0] = size + scale;
      const code = size < Infinity ? bits[0] - origin : size === Infinity ? INFINITY_CODE : NAN_CODE;
      const key = mix(at + 1);
      sum += code * (0x8000 | (key & 0x7fff)) * (1 - 2 * ((key >>> 31) ^ Number(x < 0)));
    }
    return sum / SUM_UNIT;
  });
  return { hash: digest, scale, sums };
}
