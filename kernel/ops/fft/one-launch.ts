// On a GPU, a transform along the last axis that fits threadgroup memory takes all of Stockham's passes in one launch.
// The shader is written for its length, so that no index needs a division.

import { stored } from "../../graph/evaluate.js";
import { COOPERATIVE_GROUP as THREADS, Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { OF_COMPLEX } from "../elementwise/functions.js";
import { butterfly } from "./butterfly.js";
import { OF_REAL } from "./real.js";
import { UNIT_ROOT } from "./roots.js";
import type { Transform } from "./stockham.js";

/** The 32 KiB that every GPU gives a threadgroup. */
const LONGEST = 4096;
/** Short lines share a threadgroup, so that each thread has a butterfly. */
const USUAL = 8 * THREADS;

// Without this, the strided stores of a pass would fall in one bank.
const PLACE = "inline uint place(uint at) { return at ^ ((at >> 4) & 15); }";

interface Form {
  readonly radices: readonly number[];
  readonly isInverse: boolean;
  /** Whether the signal is read or written as pairs. See real.ts. */
  readonly isPaired: boolean;
  readonly isReal: boolean;
}

const linesFor = (length: number): number => Math.max(Math.floor(USUAL / length), 1);

/** In place: every thread holds its results until all have read. */
function passOf(length: number, radix: number, columns: number): string {
  const each = (line: (k: number) => string): string => Array.from({ length: radix }, (_, k) => line(k)).join("\n");
  const { statements, outputs } = butterfly(Array.from({ length: radix }, (_, k) => `x${k}`));
  const [across, parts] = [length / radix, length / radix / columns];
  const count = linesFor(length) * across;
  const rounds = Math.ceil(count / THREADS);
  const inRounds = (work: string): string => `
    #pragma unroll
    for (uint turn = 0; turn < ${rounds}; turn++) {
      uint id = turn * ${THREADS} + lane, start = id / ${across} * ${length};
      uint part = id % ${across} / ${columns}, column = id % ${columns};
      if (id < ${count}) {\n${work}\n}
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);`;
  // A product of roots is cheaper than a sine, and takes few roundings if its factors are powers of two.
  const root = (k: number): string => {
    const power = 2 ** Math.floor(Math.log2(k));
    return k === power ? `unit_root(${k} * part, ${radix * parts})` : `complex_product(w${power}, w${k - power})`;
  };
  const isTurned = (k: number): boolean => k > 0 && parts > 1;
  return `{
    float2 held[${rounds * radix}];
    ${inRounds(`${each((k) => `float2 x${k} = tile[place(start + ${k * across} + id % ${across})];`)}
      ${statements}
      ${each((k) => (isTurned(k) ? `float2 w${k} = ${root(k)};` : ""))}
      ${each((k) => `held[turn * ${radix} + ${k}] = ${isTurned(k) ? `complex_product(${outputs[k]}, w${k})` : outputs[k]};`)}`)}
    ${inRounds(each((k) => `tile[place(start + (part * ${radix} + ${k}) * ${columns} + column)] = held[turn * ${radix} + ${k}];`))}
  }`;
}

function write({ radices, isInverse, isPaired, isReal }: Form): string {
  const length = sizeOf(radices);
  const [lines, root] = [linesFor(length), `unit_root(k, ${2 * length})`];
  // The inverse is the conjugate of the conjugate's transform.
  const load =
    isPaired && isInverse
      ? `uint k = at % ${length}, own = (first + at / ${length}) * ${length + 1} + k;
        float2 a = from[own], b = from[own + ${length} - 2 * k];
        z = k == 0 ? edge_to_pairs(a, b) : to_pairs(a, b, ${root});`
      : isReal && !isPaired
        ? `z = float2(from[first * ${length} + at], 0.0f);`
        : `z = ((device const float2*)from)[first * ${length} + at];`;
  const store =
    isPaired && !isInverse
      ? `uint k = at % ${length}, own = (first + at / ${length}) * ${length + 1} + k;
        if (k == 0) {
          out[own] = edge_from_pairs(z, 1.0f) * p.scale;
          out[own + ${length}] = edge_from_pairs(z, -1.0f) * p.scale;
        } else out[own] = from_pairs(z, tile[place(at + ${length} - 2 * k)], ${root}) * p.scale;`
      : `((device float2*)out)[first * ${length} + at] = z * float2(p.scale, p.scale * p.sign);`;
  return `
    threadgroup float2 tile[${Math.ceil((lines * length) / 16) * 16}];
    uint first = group * ${lines}, count = min(uint(p.lines) - first, ${lines}u) * ${length};
    #pragma unroll
    for (uint turn = 0; turn < ${Math.ceil((lines * length) / THREADS)}; turn++) {
      uint at = turn * ${THREADS} + lane;
      float2 z = float2(0.0f);
      if (at < count) {\n${load}\n}
      if (at < ${lines * length}) tile[place(at)] = z * float2(1.0f, p.sign);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    ${radices.map((radix, at) => passOf(length, radix, sizeOf(radices.slice(0, at)))).join("\n")}
    for (uint at = lane; at < count; at += ${THREADS}) {
      float2 z = tile[place(at)];
      ${store}
    }`;
}

const bodies = new Map<string, string>();

export function suitsOneLaunch({ device, shape }: Value, axis: number, radices: readonly number[]): boolean {
  return styleOf(device) === "cooperative" && sizeOf(shape.slice(axis + 1)) === 1 && sizeOf(radices) <= LONGEST;
}

/** If it `isPaired`, it is between a real signal and half of its spectrum, and `radices` are those of half the length. */
export function inOneLaunch(x: Value, transform: Transform, radices: readonly number[], isPaired: boolean): Value {
  const [{ axis, isInverse, scale }, length] = [transform, sizeOf(radices)];
  const shader = new Shader(x.device, "fft");
  for (const helper of [OF_COMPLEX, OF_REAL, UNIT_ROOT, PLACE]) shader.include(helper);
  shader.input("from", stored(x));
  const shape = isPaired ? x.shape.with(axis, isInverse ? 2 * length : length + 1) : x.shape;
  const result = shader.result("out", isPaired && isInverse ? "float32" : "complex64", shape);
  const lines = x.size / x.shape[axis];
  shader.position("lines", lines);
  shader.scalar("sign", "float", isInverse ? -1 : 1);
  shader.scalar("scale", "float", scale);
  const form = { radices, isInverse: isInverse && isPaired, isPaired, isReal: x.dtype !== "complex64" };
  const key = Object.values(form).join();
  if (!bodies.has(key)) bodies.set(key, write(form));
  shader.runGroups(bodies.get(key)!, Math.ceil(lines / linesFor(length)), THREADS);
  return result;
}
