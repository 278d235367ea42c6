// One row of a projection's input, normalised, in a threadgroup's registers. Thread `lane` has the chunks lane + k × THREADS.

import { noteUse } from "../../graph/compute.js";
import { DTYPES } from "../../graph/dtype.js";
import { stored, wholeBase } from "../../graph/evaluate.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { BARRIER, each } from "../../graph/shaders/decoding.js";
import { Shader } from "../../graph/shaders/shader.js";
import { combineTerms, locate, planWalk } from "../../graph/shaders/walk.js";
import { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { includeChunks } from "./projection-shader.js";
import type { Projection } from "./projection.js";

const THREADS = 256;
/** Chunks of a thread. Past this many, there are twice the threads. */
const MOST_OWN = 8;
export const MAX_DEPTH = 2 * THREADS * MOST_OWN * 8;
/** Metal passes a shader 31 buffers, of which three layers and a norm may take 17. */
const MOST_FUSED_BUFFERS = 12;

export interface InputRow {
  readonly threads: number;
  /** The most chunks that a thread has. */
  readonly own: number;
  /** Waits for earlier kernels, runs `meanwhile` as the input arrives, and leaves `row` in `float4 x[OWN][2]`. */
  compute(meanwhile?: string): string;
}

export const CHUNK = "lane + k * THREADS";
export const IS_INSIDE = `(CHUNKS % THREADS == 0 || ${CHUNK} < CHUNKS)`;
const CLAMPED = `min(${CHUNK}, CHUNKS - 1)`;

function readInput(shader: Shader, x: Value): string {
  noteUse(x);
  const trace = new Trace(x);
  if (wholeBase(x) || trace.buffers.length > MOST_FUSED_BUFFERS) {
    shader.input("inputs", stored(x));
    return `${each("k", "OWN")} {
      Inputs chunk = ((device const Inputs*)inputs)[row * CHUNKS + ${CLAMPED}];
      x[k][0] = four<Out>(chunk, 0), x[k][1] = four<Out>(chunk, 1);
    }`;
  }
  const fused = new Fused(shader, trace);
  const last = x.shape.length - 1;
  const row = locate(shader, planWalk(x.shape, x.shape.slice(0, last).keys(), fused.strides), "row");
  const columns = planWalk(x.shape, [last], fused.strides);
  const { before, inside } = fused.aroundLoop(combineTerms(row, locate(shader, columns, "i")), columns[0].strides);
  return `${row.setup}${before}
    ${each("j", "8 * OWN")} {
      uint k = j / 8, i = ${CLAMPED} * 8 + j % 8;
      ${inside}x[k][j / 4 % 2][j % 4] = float(${fused.result});
    }`;
}

/** Declares the mean over the row of `term`, which is a float4 in terms of `four`. */
const meanOf = (name: string, term: string): string => `
  threadgroup float ${name}_parts[THREADS / 32];
  float4 ${name}_terms = float4(0);
  ${each("k", "OWN")} {
    ${each("i", 2)} if (${IS_INSIDE}) ${name}_terms += ${term};
  }
  float ${name} = simd_sum((${name}_terms.x + ${name}_terms.y) + (${name}_terms.z + ${name}_terms.w));
  if (lane % 32 == 0) ${name}_parts[lane / 32] = ${name};
  ${BARRIER}
  ${name} = 0;
  ${each("j", "THREADS / 32")} ${name} += ${name}_parts[j];
  ${name} *= 1.0f / DEPTH;`;

function readNorm(
  shader: Shader,
  { weight, bias, eps }: NonNullable<Projection["norm"]>,
): [early: string, late: string] {
  shader.scalar("eps", "float", eps);
  const [gamma, beta] = Object.entries({ gamma: weight, beta: bias }).map(([name, table]) => {
    if (!table) return undefined;
    shader.input(name, stored(table));
    const type = DTYPES[table.dtype].stored;
    return {
      read: `ChunkOf<${type}>::Type ${name}s[OWN];
        ${each("k", "OWN")} ${name}s[k] = ((device const ChunkOf<${type}>::Type*)${name})[${CLAMPED}];`,
      four: `four<${type}>(${name}s[k], i)`,
    };
  });
  const deviation = beta ? "(x[k][i] - mean)" : "x[k][i]";
  const normalize = `${beta ? meanOf("mean", "x[k][i]") : ""}
    ${meanOf("variance", `${deviation} * ${deviation}`)}
    float scale = rsqrt(variance + p.eps);
    ${each("k", "OWN")} {
      ${each("i", 2)} x[k][i] = float4(vec<Out, 4>(${deviation} * scale * ${gamma!.four}${beta ? ` + ${beta.four}` : ""}));
    }`;
  return [`${gamma!.read}\n${beta?.read ?? ""}`, normalize];
}

export function passInputRow(shader: Shader, { x, norm }: Projection): InputRow {
  const chunks = x.shape.at(-1)! / 8;
  const own = Math.min(Math.ceil(chunks / THREADS), MOST_OWN);
  const threads = 32 * Math.ceil(chunks / own / 32);
  includeChunks(shader, x);
  shader.include(`#define THREADS ${threads}u\n#define OWN ${own}u`);
  const read = readInput(shader, x);
  const [early, late] = norm ? readNorm(shader, norm) : ["", ""];
  const compute = (meanwhile = ""): string => `${early}
    WAIT_FOR_EARLIER_KERNELS;
    float4 x[OWN][2];
    ${read}
    ${meanwhile}
    ${late}`;
  return { threads, own, compute };
}

/** The whole input, stored. Unlike the norm's own shader, this one does not break a chain of early starts. */
export function storedInput(projection: Projection, rows: number): Value {
  const { x, norm } = projection;
  if (!norm) return stored(x);
  const shader = new Shader(x.device, "normalize");
  const { threads, compute } = passInputRow(shader, projection);
  const result = shader.result("out", x.dtype, x.shape);
  const body = `
    // It is so short that the next should not wait for it to begin.
    START_NEXT_KERNEL;
    uint row = group;
    ${compute()}
    ${each("k", "OWN")} {
      ${each("i", 2)} if (${IS_INSIDE}) ((device vec<Out, 4>*)out)[2 * (row * CHUNKS + ${CHUNK}) + i] = vec<Out, 4>(x[k][i]);
    }`;
  shader.runGroups(body, rows, threads);
  return result;
}
