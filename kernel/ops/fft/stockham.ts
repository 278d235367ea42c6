// Stockham's FFT, for lengths with only small factors. Each launch takes out one factor, and leaves its results in order.

import { stored } from "../../graph/evaluate.js";
import { Shader } from "../../graph/shaders/shader.js";
import { sizeOf } from "../../graph/shape.js";
import { positions, tidily, type Value } from "../../graph/value.js";
import { OF_COMPLEX } from "../elementwise/functions.js";
import { butterfly } from "./butterfly.js";
import { twiddles } from "./roots.js";

export interface Transform {
  readonly axis: number;
  readonly isInverse: boolean;
  /** Multiplies the result. */
  readonly scale: number;
}

const RADICES = [8, 4, 2, 3, 5, 7, 11, 13];
/** How many butterflies a CPU thread takes, in a loop that vectorises. */
export const RUN = 1024;

/** The length's small factors. */
export function smallFactorsOf(length: number): number[] {
  const radix = RADICES.find((each) => length % each === 0);
  return radix ? [radix, ...smallFactorsOf(length / radix)] : [];
}

/** Undefined if the length has a larger prime factor. */
export function radicesOf(length: number): number[] | undefined {
  const radices = smallFactorsOf(length);
  return sizeOf(radices) === length ? radices : undefined;
}

interface Form {
  readonly radix: number;
  readonly isReal: boolean;
  readonly isLast: boolean;
  /** What a thread's run goes along, on a CPU. */
  readonly along: "part" | "column" | undefined;
}

/** Elements are read as [block, radix, part, column], and written as [block, part, radix, column]. */
function write({ radix, isReal, isLast, along }: Form): string {
  const each = (line: (k: number) => string): string => Array.from({ length: radix }, (_, k) => line(k)).join("\n");
  const { statements, outputs } = butterfly(Array.from({ length: radix }, (_, k) => `x${k}`));
  const columns = along === "part" ? "1" : "p.columns";
  const load = (k: number): string => {
    const element = `from[start + (${k} * p.parts + part) * ${columns} + column]`;
    return `float2 x${k} = ${isReal ? `float2(${element}, 0.0f)` : `${element} * float2(1.0f, p.first_sign)`};`;
  };
  const roots = isLast ? "" : each((k) => (k > 0 ? `float2 w${k} = roots[${k} * p.parts + part];` : ""));
  const store = (k: number): string => {
    const turned = k > 0 ? `complex_product(${outputs[k]}, w${k})` : outputs[k];
    const result = isLast ? `${outputs[k]} * float2(p.scale, p.scale * p.last_sign)` : turned;
    return `out[start + (part * ${radix} + ${k}) * ${columns} + column] = ${result};`;
  };
  const work = `${each(load)}\n${statements}\n${each(store)}`;
  if (!along) {
    return `
      uint line = id / p.columns, column = id - line * p.columns, block = line / p.parts, part = line - block * p.parts;
      uint start = block * ${radix} * p.parts * p.columns;
      ${roots}
      ${work}`;
  }
  return `
    uint line = id / uint(p.runs);
    long ${along === "part" ? "block = line, column = 0" : "block = line / uint(p.parts), part = line - block * p.parts"};
    long start = block * ${radix} * p.parts * p.columns, first = (id - line * p.runs) * ${RUN};
    long end = min(first + ${RUN}, p.${along}s);
    ${along === "column" ? roots : ""}
    #pragma clang loop vectorize(assume_safety)
    for (long ${along} = first; ${along} < end; ${along}++) {
      ${along === "part" ? roots : ""}
      ${work}
    }`;
}

const bodies = new Map<string, string>();

/** Kept, since writing it takes longer than a small transform. */
function bodyOf(form: Form): string {
  const key = Object.values(form).join();
  if (!bodies.has(key)) bodies.set(key, write(form));
  return bodies.get(key)!;
}

/**
 * Takes out the last of `radices`, after all before it. The inverse is the conjugate of the conjugate's transform.
 * `into` has just been allocated for the result.
 */
export function stockham(x: Value, transform: Transform, radices: readonly number[], into?: Value): Value {
  const { axis, isInverse, scale } = transform;
  const [{ device, shape, size }, radix, earlier] = [x, radices.at(-1)!, radices.slice(0, -1)];
  const parts = shape[axis] / sizeOf(radices);
  const columns = sizeOf(earlier) * sizeOf(shape.slice(axis + 1));
  // Nested so that each pass frees the one before it.
  return tidily(() => {
    const from = stored(earlier.length > 0 ? stockham(x, transform, earlier) : x);
    const shader = new Shader(device, "fft");
    shader.include(OF_COMPLEX);
    shader.input("from", from);
    if (parts > 1) {
      const [k, part] = [positions(device, [radix, 1], [1, 0]), positions(device, [radix, parts], [0, 1])];
      shader.input("roots", stored(twiddles(k, part, radix * parts)));
    }
    if (into) shader.output("out", into);
    const result = into ?? shader.result("out", "complex64", shape);
    const along = shader.serial ? (columns === 1 ? "part" : "column") : undefined;
    const length = along ? { part: parts, column: columns }[along] : 1;
    const runs = Math.ceil(length / RUN);
    shader.positions({ parts, columns, runs });
    shader.scalar("first_sign", "float", isInverse && earlier.length === 0 ? -1 : 1);
    shader.scalar("last_sign", "float", isInverse ? -1 : 1);
    shader.scalar("scale", "float", scale);
    const body = bodyOf({ radix, isReal: from.dtype !== "complex64", isLast: parts === 1, along });
    shader.runThreads(body, (size / radix / length) * runs, 4 * radix * Math.min(length, RUN));
    return result;
  });
}
