// One pass of a reduction. Each job folds a chunk of one output's elements, always in the same order.

import { DTYPES, type DType } from "../dtype.js";
import { fuse } from "../graph/fuse.js";
import { allocate, type Value } from "../graph/value.js";
import { SERIAL_BATCH, Shader } from "./shader.js";
import { combineTerms, lengthOf, locate, locateRuns, planWalk, type Located } from "./walk.js";

export interface Reducer {
  /** Of the running result. */
  readonly dtype: DType;
  readonly identity: number | bigint;
  combine(a: string, b: string): string;
}

/** Independent running results in a CPU thread, which is what lets the compiler use vectors. */
const ACCUMULATORS = 64;
const COLUMNS_PER_THREAD = 256;
const GROUP = 256;
/** Short runs of additions keep float32 sums accurate, and make enough jobs to fill a GPU. */
const STEPS_PER_THREAD = 64;

/** Folds `axes` of a value that is not empty, into partial results of shape [chunks, outputs]. */
export function reduceChunks(value: Value, axes: readonly number[], reducer: Reducer): Value {
  const { computed: type, stored } = DTYPES[reducer.dtype];
  const shader = new Shader(value.device, "reduce");
  const fused = fuse(shader, value);
  const keptAxes = [...value.shape.keys()].filter((axis) => !axes.includes(axis));
  const kept = planWalk(value.shape, keptAxes, fused.strides);
  const folded = planWalk(value.shape, axes, fused.strides);
  const [outputs, length] = [lengthOf(kept), lengthOf(folded)];
  const columnwise = outputs >= 8 && kept.at(-1)!.strides.includes(1) && !folded.at(-1)!.strides.includes(1);

  // A GPU's neighbouring threads should read neighbouring elements: along a row they share one output.
  const lanes = columnwise ? 1 : Math.min(2 ** Math.ceil(Math.log2(Math.ceil(length / 8))), GROUP);
  const serialChunk = columnwise ? 4 * STEPS_PER_THREAD : SERIAL_BATCH;
  const chunk = shader.serial ? serialChunk : lanes * STEPS_PER_THREAD;
  const chunks = Math.ceil(length / chunk);
  const [partials, buffer] = allocate(value.device, reducer.dtype, [chunks, outputs], value.checks);
  shader.output("out", stored, buffer);
  shader.positions({ outputs, length, chunk });
  shader.scalar("identity", stored, reducer.identity);
  shader.include(`inline ${type} combine(${type} a, ${type} b) { return ${reducer.combine("a", "b")}; }`);

  const inner = locate(shader, folded, "r");
  const bounds = (part: string): string =>
    `${shader.index} begin = (${part}) * p.chunk, end = p.length - begin < p.chunk ? p.length : begin + p.chunk;`;
  const accumulate = (into: string, outer: Located): string =>
    `${fused.statements(combineTerms(outer, inner))}    ${into} = combine(${into}, ${type}(${fused.result}));`;

  if (!shader.serial) {
    const outer = locate(shader, kept, "output");
    shader.positions({ lanes, jobs: chunks * outputs });
    const body = `
  threadgroup ${type} partial[${GROUP}];
  uint job = group * (${GROUP} / p.lanes) + lane / p.lanes, member = lane % p.lanes;
  ${type} total = ${type}(p.identity);
  if (job < p.jobs) {
    uint output = job % p.outputs;
    ${bounds("job / p.outputs")}
    ${outer.setup}
    for (uint r = begin + member; r < end; r += p.lanes) {
      ${inner.setup}${accumulate("total", outer)}
    }
  }
  partial[lane] = total;
  for (uint reach = p.lanes / 2; reach > 0; reach /= 2) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (member < reach) partial[lane] = combine(partial[lane], partial[lane + reach]);
  }
  if (member == 0 && job < p.jobs) out[job] = partial[lane];`;
    shader.runGroups(body, Math.ceil((chunks * outputs * lanes) / GROUP), GROUP);
  } else if (columnwise) {
    const runs = locateRuns(shader, kept, "job", COLUMNS_PER_THREAD);
    shader.position("jobs", runs.jobs);
    const body = `
  uint part = id / uint(p.jobs), job = id % uint(p.jobs);
  ${bounds("part")}${runs.setup}
  ${type} partial[${COLUMNS_PER_THREAD}];
  for (long k = 0; k < count; k++) partial[k] = ${type}(p.identity);
  for (long r = begin; r < end; r++) {
    ${inner.setup}
    for (long k = 0; k < count; k++) {
      long i = first + k;
      ${accumulate("partial[k]", runs)}
    }
  }
  for (long k = 0; k < count; k++) out[part * p.outputs + flat + first + k] = partial[k];`;
    shader.runThreads(body, chunks * runs.jobs, runs.work * Math.min(length, chunk));
  } else {
    const outer = locate(shader, kept, "output");
    const body = `
  long output = id % uint(p.outputs);
  ${bounds("id / uint(p.outputs)")}
  ${outer.setup}
  ${type} partial[${ACCUMULATORS}];
  long used = end - begin < ${ACCUMULATORS} ? end - begin : ${ACCUMULATORS};
  for (long k = 0; k < used; k++) partial[k] = ${type}(p.identity);
  for (long first = begin; first < end; first += ${ACCUMULATORS}) {
    long count = end - first < ${ACCUMULATORS} ? end - first : ${ACCUMULATORS};
    for (long k = 0; k < count; k++) {
      long r = first + k;
      ${inner.setup}${accumulate("partial[k]", outer)}
    }
  }
  for (; used > 1; used -= used / 2) {
    for (long k = 0; k < used / 2; k++) partial[k] = combine(partial[k], partial[k + used - used / 2]);
  }
  out[id] = partial[0];`;
    shader.runThreads(body, chunks * outputs, Math.min(length, chunk));
  }
  return partials;
}
