// The first step of topK and of sampling: the whole device reads the rows, and sums up each chunk of them. The step
// after it has only one team for a row, and uses the summaries to pass over most chunks.

import { stored } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { includeKeys } from "./keys.js";
import { COOPERATIVE_GROUP, Shader } from "../../graph/shaders/shader.js";

export const MAX_CHUNKS = 512;

/** The first `length` elements of each row, along the last axis. */
export interface Rows {
  readonly elements: Value;
  readonly count: number;
  readonly length: number;
  readonly chunk: number;
  readonly chunks: number;
}

export const SUMMARY = `
struct Summary {
  uint best;
  // The key of the least element that is above minus infinity.
  uint worst;
  // The sum of exp(x - the chunk's greatest).
  float mass;
};
inline float share_beside(float x, float greatest) { return x == greatest ? 1.0f : exp(x - greatest); }`;

export function rowsOf(value: Value, length: number): Rows {
  const chunk = 32 * Math.ceil(length / (32 * MAX_CHUNKS));
  return { elements: value, count: value.size / value.shape.at(-1)!, length, chunk, chunks: Math.ceil(length / chunk) };
}

export function passRows(shader: Shader, { elements, length, chunk, chunks }: Rows): void {
  includeKeys(shader, elements.dtype);
  shader.include(SUMMARY);
  shader.input("elements", stored(elements));
  shader.position("stride", elements.shape.at(-1)!);
  shader.scalar("length", "uint", length);
  shader.scalar("chunk", "uint", chunk);
  shader.scalar("chunks", "uint", chunks);
}

const NOTE_KEY = `
  uint key = key_of(x);
  best = min(best, key);
  worst = max(worst, zero_unless(key < MINUS_INFINITY_KEY, key));`;

/** On a CPU, exp spends half its time on overflow and subnormals, which a share of the greatest weight cannot need. */
const EXP_BELOW_ZERO = `
inline float exp_below_zero(float x) {
  x = x > -60.0f ? x : -60.0f;
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the low bits.
  float rounded = fma(x, M_LOG2E_F, 12582912.0f), n = rounded - 12582912.0f, r = fma(n, 2.12194440e-4f, fma(n, -0.693359375f, x));
  float series = 1 + r * (1 + r * (0.5f + r * (1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f))))));
  return as_type<float>(as_type<uint>(series) + (as_type<uint>(rounded) << 23));
}`;

const SERIAL = `
  device Summary* summaries = (device Summary*)summary_words;
  long row = id / p.chunks, begin = long(id % p.chunks) * p.chunk;
  long count = p.length - begin < p.chunk ? p.length - begin : p.chunk;
  device const Element* chunk = elements + row * p.stride + begin;
  uint best = ~0u, worst = 0;
  for (long i = 0; i < count; i++) {
    Element x = chunk[i];
    ${NOTE_KEY}
  }
  float greatest = float_of_key(best), mass = 0;
  if (p.weighs) {
    float masses[32] = {};
    long i = 0, quick = fabs(greatest) < INFINITY ? count : 0;
    for (; i + 32 <= quick; i += 32) for (long k = 0; k < 32; k++) masses[k] += exp_below_zero(float(chunk[i + k]) - greatest);
    for (; i < count; i++) mass += share_beside(float(chunk[i]), greatest);
    for (long k = 0; k < 16; k++) masses[k] += masses[k + 16];
    for (long k = 0; k < 16; k++) mass += masses[k];
  }
  summaries[id] = Summary{best, worst, mass};
  for (long i = long(id) * p.clears; i < long(id + 1) * p.clears && i < p.cleared; i++) zeros[i] = 0;`;

const eachLoaded = (statement: string): string => `
  for (uint first = member; first < count; first += 256) {
    Element loaded[8];
    #pragma unroll
    for (uint k = 0; k < 8; k++) loaded[k] = chunk[min(first + 32 * k, count - 1)];
    #pragma unroll
    for (uint k = 0; k < 8; k++) {
      Element x = loaded[k];
      ${statement}
    }
  }`;

const COOPERATIVE = `
  device Summary* summaries = (device Summary*)summary_words;
  // A SIMD group takes each chunk.
  uint job = group * ${COOPERATIVE_GROUP / 32} + lane / 32, member = lane % 32;
  if (job >= p.jobs) return;
  uint row = job / p.chunks, begin = (job - row * p.chunks) * p.chunk, count = min(p.chunk, p.length - begin);
  device const Element* chunk = elements + row * p.stride + begin;
  uint best = ~0u, worst = 0;
  ${eachLoaded(NOTE_KEY)}
  best = simd_min(best);
  worst = simd_max(worst);
  float greatest = float_of_key(best), mass = 0;
  if (p.weighs) {
    ${eachLoaded("mass += first + 32 * k < count ? share_beside(float(x), greatest) : 0.0f;")}
    mass = simd_sum(mass);
  }
  if (member == 0) summaries[job] = Summary{best, worst, mass};
  for (uint i = job * p.clears + member; i < (job + 1) * p.clears && i < p.cleared; i += 32) zeros[i] = 0;`;

/** Masses are left at 0 unless it `weighs`. It also fills `toClear`, of uint32, with zeros, which saves a launch. */
export function summarize(rows: Rows, weighs: boolean, toClear?: Value): Value {
  const { device } = rows.elements;
  const jobs = rows.count * rows.chunks;
  const shader = new Shader(device, "summarize_chunks");
  passRows(shader, rows);
  const summaries = shader.result("summary_words", "uint32", [jobs, 3]);
  if (toClear) shader.output("zeros", toClear);
  else shader.buffer("zeros", "uint", device.emptyBuffer);
  const cleared = toClear?.size ?? 0;
  shader.positions({ jobs, weighs: Number(weighs), cleared, clears: Math.ceil(cleared / jobs) });
  if (shader.serial) shader.include(EXP_BELOW_ZERO);
  if (shader.serial) shader.runThreads(SERIAL, jobs, rows.chunk);
  else shader.runGroups(COOPERATIVE, Math.ceil((jobs * 32) / COOPERATIVE_GROUP), COOPERATIVE_GROUP);
  return summaries;
}
