// The sketch of kernel/notebook/fingerprint/numbers.ts, computed where the elements are.

import type { Buffer } from "../../device/buffer.js";
import { FIRST_MIXER, INFINITY_CODE, LEAST_SCALE, NAN_CODE, SECOND_MIXER, SUM_UNIT } from "./numbers.js";
import type { Sketch } from "./numbers.js";
import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";
import { Shader } from "../../graph/shaders/shader.js";

/** A thread's sum of so many weighted codes fits in 64 bits. */
const RUN = 4096;
/** Separate sums of floats, which a compiler may not make by itself. */
const LANES = 16;

const MIX = `
inline uint mix_bits(uint x) {
  x = (x ^ (x >> 16)) * ${FIRST_MIXER}u;
  x = (x ^ (x >> 13)) * ${SECOND_MIXER}u;
  return x ^ (x >> 16);
}`;

const FLOAT_STEP = `
    float x = float(elements[at]), size = fabs(x);
    uint low = as_type<uint>(x), high = 0;
    int finite = as_type<int>(size + p.scale) - as_type<int>(p.scale);
    int code = size < INFINITY ? finite : size == INFINITY ? ${INFINITY_CODE} : ${NAN_CODE};
    int weight = int(0x8000u | (key & 0x7fffu));
    sum += long(code) * long((int(key) < 0) != (x < 0) ? -weight : weight);`;

const INTEGER_STEP = `
    uint low = uint(elements[at]), high = uint(ulong(elements[at]) >> 32);`;

/** The same bits on any number of cores: each thread takes one run of a block, and the host adds the runs in order. */
export function sketchOnDevice(buffer: Buffer, dtype: DType, size: number, blocks: number): Sketch {
  const length = Math.ceil(size / blocks);
  const runs = Math.ceil(length / RUN);
  const sums = new Float64Array(Math.ceil(size / length));
  const threads = sums.length * runs;

  /** Each thread leaves two longs, from the elements between `start` and `end`. */
  function eachRun(name: string, scale: number, body: (index: string) => string): BigInt64Array {
    using results = buffer.device.scratch(16 * threads);
    const shader = new Shader(buffer.device, name);
    const { index } = shader;
    shader.include(MIX);
    shader.buffer("elements", `const ${DTYPES[dtype].stored}`, buffer);
    shader.buffer("out", "long", results);
    shader.positions({ size, length, runs });
    shader.scalar("scale", "float", scale);
    const range = `
  ${index} block = id / p.runs * p.length, start = block + id % p.runs * ${RUN};
  ${index} end = min(min(start + ${RUN}, block + p.length), p.size);`;
    shader.runThreads(range + body(index), threads, RUN);
    return results.read(BigInt64Array);
  }

  function findScale(): number {
    const add = (at: string): string =>
      `{ float size = fabs(float(elements[${at}])); lanes[lane] += size < 1.0f ? size : size < INFINITY ? 1.0f : 0.0f; }`;
    const body = (index: string): string => `
  float lanes[${LANES}] = {}, sum = 0;
  ${index} at = start;
  for (; at + ${LANES} <= end; at += ${LANES}) for (${index} lane = 0; lane < ${LANES}; lane++) ${add("at + lane")}
  for (${index} lane = 0; at + lane < end; lane++) ${add("at + lane")}
  for (${index} lane = 0; lane < ${LANES}; lane++) sum += lanes[lane];
  out[2 * id] = long(as_type<uint>(sum));
  out[2 * id + 1] = 0;`;
    const partial = new Float32Array(eachRun("sketch_scale", 0, body).buffer);
    return Math.max(Math.fround(partial.reduce((sum, part) => sum + part) / size), LEAST_SCALE);
  }

  const scale = isFloat(dtype) ? findScale() : undefined;
  const body = (index: string): string => `
  long sum = 0;
  uint first = 0, second = 0;
  for (${index} at = start; at < end; at++) {
    uint key = mix_bits(uint(at) + 1);${scale === undefined ? INTEGER_STEP : FLOAT_STEP}
    uint mixed = mix_bits(low ^ key);
    first += mixed;
    second += mix_bits(mixed + high + key);
  }
  out[2 * id] = sum;
  out[2 * id + 1] = long((ulong(first) << 32) | second);`;
  const results = eachRun("sketch_sums", scale ?? 0, body);
  let hash = 0n;
  for (let thread = 0; thread < threads; thread++) {
    sums[Math.floor(thread / runs)] += Number(results[2 * thread]) / SUM_UNIT;
    hash = BigInt.asUintN(64, hash + results[2 * thread + 1]);
  }
  return { hash: hash.toString(16), scale, sums: scale === undefined ? undefined : sums };
}
