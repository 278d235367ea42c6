// Counter-based random numbers: element i depends only on (seed, stream, i), so every device gives the same bits.

import type { Device } from "../../device/device.js";
import { seedMathRandom } from "../../base/provenance/math-random.js";
import { noteSeed, useDefaultSeed } from "../../base/provenance/seeds.js";
import { quote } from "../../base/validate.js";
import type { DType, FloatDType } from "../../graph/dtype.js";
import { defineCode, type Code } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { keep } from "../../graph/evaluate.js";
import { bounded, constant, positions, type Value } from "../../graph/value.js";
import { contiguousStrides, type Shape } from "../../graph/shape.js";
import type { ScalarArgument } from "../../graph/live-scalar.js";
import { assign, live } from "../../graph/tracing.js";
import { stepListener } from "../../graph/steps.js";

export type Seed = number | bigint;

export interface RandomSource<Seed = bigint, Stream = number> {
  readonly seed: Seed;
  readonly stream: Stream;
}

const ROTATIONS = [13, 15, 26, 6, 17, 29, 16, 24];

function threefryRound(round: number): string {
  const bits = ROTATIONS[round % 8];
  const mix = `  a += b; b = ((b << ${bits}) | (b >> ${32 - bits})) ^ a;`;
  const injection = (round + 1) / 4;
  return round % 4 < 3 ? mix : `${mix}\n  a += key${injection % 3}; b += key${(injection + 1) % 3} + ${injection}u;`;
}

/** Threefry-2x32 with 20 rounds (Salmon et al., 2011). It needs no wide multiply, so it vectorises on any CPU. */
export const THREEFRY = `
inline void threefry(ulong seed, thread uint& a, thread uint& b) {
  uint key0 = uint(seed), key1 = uint(seed >> 32), key2 = key0 ^ key1 ^ 0x1BD11BDAu;
  a += key0; b += key1;
${Array.from({ length: 20 }, (_, round) => threefryRound(round)).join("\n")}
}`;

const UNIFORM = `
inline float random_uniform(ulong seed, uint a, uint b, uint bits) {
  threefry(seed, a, b);
  return float(int(a >> (32 - bits))) / float(1 << bits);
}`;

const INTEGER = `
inline ulong random_integer(ulong seed, uint a, uint b, ulong least, ulong count) {
  threefry(seed, a, b);
  return least + ((ulong(a) << 32) | b) % count;
}`;

/** The same for a count under 2^20, in two steps that doubles hold. AVX2 converts only 32-bit signed integers in vectors. */
const FEW_INTEGERS = `
inline double double_of(uint word) { return double(int(word ^ 0x80000000u)) + ${2 ** 31}.0L; }
inline double remainder_of(double x, double y) { return x - floor(x / y) * y; }

inline ulong random_integer_of_few(ulong seed, uint a, uint b, ulong least, ulong count) {
  threefry(seed, a, b);
  double divisor = double(int(count));
  return least + uint(int(remainder_of(remainder_of(double_of(a), divisor) * ${2 ** 32}.0L + double_of(b), divisor)));
}`;

/** A count that is a power of two needs no division. */
const BITS = `
inline ulong random_bits(ulong seed, uint a, uint b, ulong least, ulong count) {
  threefry(seed, a, b);
  return least + (((ulong(a) << 32) | b) & (count - 1));
}`;

const NORMAL = `
inline float random_normal(ulong seed, uint a, uint b) {
  threefry(seed, a, b);
  float radius = sqrt(-2.0f * log(float(int(a >> 8) + 1) / 16777216.0f));
  return radius * cos(float(int(b >> 8)) * (6.283185307f / 16777216.0f));
}`;

/** Each number starts with the bits of the float32 one for the same seed. */
const OF_DOUBLES = `
inline double fraction_of(uint high, uint low) { return double((ulong(high) << 21) | (low >> 11)) / ${2 ** 53}.0L; }

inline double random_uniform_double(ulong seed, uint a, uint b) {
  threefry(seed, a, b);
  return fraction_of(a, b);
}

inline double random_normal_double(ulong seed, uint a, uint b) {
  threefry(seed, a, b);
  uint c = a, d = b;
  threefry(~seed, c, d);
  return sqrt(-2.0L * log(fraction_of(a, c) + ${2 ** -53}L)) * cos(fraction_of(b, d) * ${2 * Math.PI}L);
}`;

/** No more bits than the dtype holds, or rounding could reach 1. */
const UNIFORM_BITS: Record<FloatDType, number> = { float64: 53, float32: 24, float16: 11, bfloat16: 8 };

/** The next stream of the global seed, and that of the generators beside tensors. The seed is chosen at its first use. */
export const randomState: { seed: bigint | undefined; stream: number; sideStream: number } = {
  seed: undefined,
  stream: 0,
  sideStream: 0,
};

export function checkSeed(operation: string, seed: unknown): bigint {
  if (typeof seed !== "bigint" && !Number.isInteger(seed)) {
    throw new RangeError(`${operation}: seed must be an integer, but is ${quote(seed)}.`);
  }
  if ((seed as Seed) < -(2 ** 63) || (seed as Seed) >= 2 ** 64)
    throw new RangeError(`${operation}: seed must fit in 64 bits, but is ${quote(seed)}.`);
  const bits = BigInt.asUintN(64, BigInt(seed as Seed));
  noteSeed(bits);
  return bits;
}

/** Makes all later random numbers and samples repeatable. */
export function seedGlobally(seed: Seed): void {
  const bits = checkSeed("seed", seed);
  assign(randomState, "seed", () => bits);
  assign(randomState, "stream", () => 0);
  assign(randomState, "sideStream", () => 0);
  seedMathRandom(bits);
}

const globalSeed = (): bigint => randomState.seed ?? useDefaultSeed();
const globalStream = (): number => randomState.stream;

/** For another generator. It follows the global seed, and leaves the numbers of tensors as they would have been. */
export function sideSource(): RandomSource {
  return { seed: globalSeed(), stream: randomState.sideStream++ >>> 0 };
}

/** A call's own seed is stream 0 of that seed. Without one, each call takes the next stream of the global seed. */
export function randomSource(operation: string, seed: Seed | undefined): RandomSource<ScalarArgument, ScalarArgument> {
  if (seed !== undefined) return { seed: checkSeed(operation, seed), stream: 0 };
  randomState.seed = globalSeed();
  const source = { seed: live(globalSeed), stream: live(globalStream) };
  assign(randomState, "stream", () => (randomState.stream + 1) >>> 0);
  return source;
}

const CODES = {
  rand: defineCode(
    (names, dtype) => `random_uniform(${names.join(", ")}, ${UNIFORM_BITS[dtype as FloatDType]})`,
    THREEFRY,
    UNIFORM,
  ),
  randn: defineCode((names) => `random_normal(${names.join(", ")})`, THREEFRY, NORMAL),
  randint: defineCode((names) => `random_integer(${names.join(", ")})`, THREEFRY, INTEGER),
};

const OF_FEW = defineCode((names) => `random_integer_of_few(${names.join(", ")})`, THREEFRY, FEW_INTEGERS);
const OF_BITS = defineCode((names) => `random_bits(${names.join(", ")})`, THREEFRY, BITS);

function integerCode(device: Device, count: bigint): Code {
  if ((count & (count - 1n)) === 0n) return OF_BITS;
  return device.backend === "cpu" && count < 2 ** 20 ? OF_FEW : CODES.randint;
}

const DOUBLE_CODES: Partial<typeof CODES> = {
  rand: defineCode((names) => `random_uniform_double(${names.join(", ")})`, THREEFRY, OF_DOUBLES),
  randn: defineCode((names) => `random_normal_double(${names.join(", ")})`, THREEFRY, OF_DOUBLES),
};

const IS_AT_LEAST: Code = {
  ...defineCode(
    ([seed, position, stream, least]) =>
      `random_uniform(${seed}, ${position}, ${stream}, ${UNIFORM_BITS.float32}) >= ${least}`,
    THREEFRY,
    UNIFORM,
  ),
  isCostly: true,
};

function counterOperands(operation: string, device: Device, shape: Shape, seed: Seed | undefined): Value[] {
  if (stepListener.current) return stepListener.current.note("random", counterOperands, operation, device, shape, seed);
  const source = randomSource(operation, seed);
  return [
    constant(device, "uint64", [], source.seed),
    positions(device, shape, contiguousStrides(shape)),
    constant(device, "uint32", [], source.stream),
  ];
}

/** `bounds` are randint's: the least integer, and how many there are. */
export function random(
  name: keyof typeof CODES,
  device: Device,
  dtype: DType,
  shape: Shape,
  seed: Seed | undefined,
  ...bounds: bigint[]
): Value {
  const limits = bounds.map((bound) => constant(device, "uint64", [], bound));
  const code =
    name === "randint" ? integerCode(device, bounds[1]) : (dtype === "float64" && DOUBLE_CODES[name]) || CODES[name];
  const value = compute(name, code, dtype, [...counterOperands(name, device, shape, seed), ...limits]);
  if (name === "randint") bounded(value, { least: Number(bounds[0]), most: Number(bounds[0] + bounds[1] - 1n) });
  // Too costly to inline into each shader that reads it.
  return keep(value);
}

/** Where the float32 numbers of `rand` are at least `least`. The numbers themselves are never stored. */
export function randomMask(operation: string, { device, shape }: Value, least: number, seed: Seed | undefined): Value {
  const operands = [...counterOperands(operation, device, shape, seed), constant(device, "float32", [], least)];
  const mask = compute(operation, IS_AT_LEAST, "bool", operands);
  return mask.graph ? mask : keep(mask);
}
