// A decoding step's attention on a GPU: it turns the query and the key, appends to the cache, and attends. A long cache
// is cut into spans, which a second launch merges. Spans have a fixed length, so the cache's capacity changes no bits.

import { DTYPES, isFloat } from "../../graph/dtype.js";
import { asStrided, stored } from "../../graph/evaluate.js";
import { BARRIER, decodingHelpers, each } from "../../graph/shaders/decoding.js";
import { Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import type { Value } from "../../graph/value.js";
import type { StepParams } from "./cached.js";
import { MAX_HEAD_LENGTH } from "./problem.js";
import { absorb, DECLARE, HELPERS, KEYS, mergeParts, mergeTeams, RESULT, teamFor } from "./running-softmax.js";

/** With this many threadgroups a GPU is full, so it pays to read each key once for several heads. */
const MANY_GROUPS = 96;
/** The registers and the threadgroup memory hold this many heads, and this many of their columns. */
const [MOST_HEADS, MOST_COLUMNS] = [4, 512];

/** The keys from `begin` to `end` are this span's. The new one is at `length`. */
const FIND_SPAN = `
  uint length = uint(lengths[batch]), oldest = length + 1 - min(length + 1, p.window);
  uint begin = oldest + span * SPAN, end = min(begin + SPAN, length + 1);`;

const FETCH = `
  ${each("j", "KEYS")} {
    ulong row = cached + min(first + j * TEAMS + lane / TEAM, end - 1);
    keys[j] = chunk_at(key_cache + row * DEPTH, column, 1, DEPTH);
    values[j] = chunk_at(value_cache + row * WIDTH, column, 1, WIDTH);
  }`;

const FIND_ANGLE = `
  uint partner = own < PAIRS ? own + PAIRS : own < 2 * PAIRS ? own - PAIRS : own;
  float angle = float(length) * frequencies[own % PAIRS];
  float cosine = precise::cos(angle) * p.rope_scale, sine = precise::sin(angle) * (own < PAIRS ? -p.rope_scale : p.rope_scale);`;

const STORE_SPAN = `
  device float* part = spans + (ulong(job * HEADS + h) * p.spans + span) * (WIDTH + 2);
  part[at] = sum;
  if (at == 0) part[WIDTH] = best, part[WIDTH + 1] = whole;`;

const bodyOf = (turns: boolean, isSplit: boolean): string => `
  // The queries, then the new key and the new value.
  threadgroup Chunk fresh[HEADS + 2][TEAM];
  uint job = group % p.jobs, span = group / p.jobs, batch = job / p.groups, head = job % p.groups * HEADS;
  uint key_head = head / HEADS_PER_KEY, own = lane % (8 * TEAM);
  ${FIND_SPAN}
  if (begin >= end) return;
  ulong cached = ulong(job * HEADS / HEADS_PER_KEY) * p.capacity;
  ${DECLARE}
  uint first = begin;
  ${FETCH}
  ${turns ? FIND_ANGLE : ""}
  WAIT_FOR_EARLIER_KERNELS;

  ${each("round", "((HEADS + 2) * 8 * TEAM + THREADS - 1) / THREADS")} {
    uint line = (lane + round * THREADS) / (8 * TEAM), size = line > HEADS ? WIDTH : DEPTH;
    device const ELEMENT* from = line < HEADS ? q + (p.q_start + batch * p.q_batch + (head + line) * p.q_head)
      : line == HEADS ? k + (p.k_start + batch * p.k_batch + key_head * p.k_head)
      : v + (p.v_start + batch * p.v_batch + key_head * p.v_head);
    uint step = line < HEADS ? p.q_column : line == HEADS ? p.k_column : p.v_column;
    float element = float(from[int(min(own, size - 1) * step)]);
    ${turns ? "float other = float(from[int(min(partner, size - 1) * step)]);" : ""}
    ${turns ? "if (line <= HEADS && partner != own) element = element * cosine + other * sine;" : ""}
    if (line < HEADS + 2) ((threadgroup ELEMENT*)fresh[line])[own] = ELEMENT(own < size ? element : 0.0f);
    if (line >= HEADS && line < HEADS + 2 && own < size && end > length && head % HEADS_PER_KEY == 0) {
      (line == HEADS ? key_cache : value_cache)[(cached + length) * size + own] = ELEMENT(element);
    }
  }
  ${BARRIER}
  ${each("i", "2 * HEADS")} queries[i / 2][i % 2] = four<ELEMENT>(fresh[i / 2][lane % TEAM], i % 2) * p.scale;

  while (first < end) {
    ${each("j", "KEYS")} {
      if (first + j * TEAMS + lane / TEAM >= length) keys[j] = fresh[HEADS][lane % TEAM], values[j] = fresh[HEADS + 1][lane % TEAM];
    }
    ${absorb("first + j * TEAMS + lane / TEAM < end ? score : -INFINITY")}
    first += KEYS * TEAMS;
    if (first < end) {
      ${FETCH}
    }
  }
  ${mergeTeams(isSplit ? STORE_SPAN : `out[(job * HEADS + h) * WIDTH + at] = ${RESULT};`)}`;

const partOf = (at: string): string => `parts[part * (WIDTH + 2) + ${at}]`;

const MERGE_SPANS = `
  uint count = (min(uint(lengths[group / p.heads]) + 1, p.window) + SPAN - 1) / SPAN;
  WAIT_FOR_EARLIER_KERNELS;
  device const float* parts = spans + ulong(group) * p.spans * (WIDTH + 2);
  ${mergeParts("count", 16, `float3(${["WIDTH", "WIDTH + 1", "lane"].map(partOf).join(", ")})`)}
  out[group * WIDTH + lane] = ${RESULT};`;

/** Takes the inputs of the `step` primitive. Undefined, with nothing done, if it does not suit. */
export function attendStepByShader(
  inputs: readonly Value[],
  { scale, window, ropeScale }: StepParams,
): Value[] | undefined {
  const [q, k, v, keys, values, lengths, frequencies] = inputs;
  const { device, dtype } = q;
  const [[batch, heads, , depth], [, keyHeads, capacity, width]] = [q.shape, values.shape];
  if (styleOf(device) !== "cooperative" || !isFloat(dtype) || Math.max(depth, width) > MAX_HEAD_LENGTH)
    return undefined;

  const [team, headsPerKey] = [teamFor(depth, width), heads / keyHeads];
  let shared = Math.min(MOST_HEADS, MOST_COLUMNS / (8 * team));
  while (shared > 1 && (headsPerKey % shared !== 0 || (batch * heads) / shared < MANY_GROUPS)) shared--;
  const jobs = (batch * heads) / shared;
  const threads = jobs < MANY_GROUPS ? 512 : jobs < 2 * MANY_GROUPS ? 256 : 128;
  const span = (jobs < MANY_GROUPS ? 4 : 16) * KEYS * (threads / team);
  const seen = Math.min(window ?? capacity, capacity);
  const spans = Math.ceil(seen / span);

  const start = (name: string): Shader => {
    const shader = new Shader(device, name);
    shader.include(`#define ELEMENT ${DTYPES[dtype].stored}
      #define DEPTH ${depth}u
      #define WIDTH ${width}u
      #define VECTOR ${[8, 4, 1].find((size) => depth % size === 0 && width % size === 0)}
      #define PAIRS ${frequencies?.size ?? 0}u
      #define HEADS ${shared}u
      #define HEADS_PER_KEY ${headsPerKey}u
      #define TEAM ${team}u
      #define THREADS ${threads}u
      #define SPAN ${span}u`);
    shader.include(decodingHelpers(device));
    shader.include(HELPERS);
    shader.input("lengths", stored(lengths));
    shader.positions({ window: seen, spans });
    return shader;
  };

  const shader = start("attend_step");
  for (const [name, value] of Object.entries({ q, k, v })) {
    const { base, offset, strides } = asStrided(value);
    shader.input(name, base);
    const steps = { start: offset, batch: strides[0], head: strides[1], column: strides[3] };
    for (const [axis, step] of Object.entries(steps)) shader.position(`${name}_${axis}`, step);
  }
  if (frequencies) shader.input("frequencies", stored(frequencies));
  shader.output("key_cache", keys);
  shader.output("value_cache", values);
  shader.positions({ jobs, groups: heads / shared, capacity });
  shader.scalar("scale", "float", scale);
  shader.scalar("rope_scale", "float", ropeScale ?? 1);
  const shape = q.shape.with(3, width);
  const result =
    spans > 1
      ? shader.result("spans", "float32", [batch, heads, spans, width + 2])
      : shader.result("out", dtype, shape);
  shader.runGroups(bodyOf(!!frequencies, spans > 1), jobs * spans, threads);
  if (spans === 1) return [result];

  const merger = start("merge_spans");
  merger.input("spans", result);
  const merged = merger.result("out", dtype, shape);
  merger.position("heads", heads);
  merger.runGroups(MERGE_SPANS, batch * heads, width);
  return [merged];
}
