// A reduction, with the chain that feeds it inlined. Each job folds a chunk of one output's elements, in a fixed order.
// When there are several chunks, the same shader runs again to fold their partial results.

import { DTYPES, type DType } from "../../graph/dtype.js";
import { Trace } from "../../graph/trace.js";
import { allocate, type Value } from "../../graph/value.js";
import type { Shape } from "../../graph/shape.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { acrossLanes, foldHalves, lanesFor } from "../../graph/shaders/lanes.js";
import { packingFor, UNPACKED, type Packing } from "../../graph/shaders/packs.js";
import { COOPERATIVE_GROUP as GROUP, SERIAL_BATCH, Shader } from "../../graph/shaders/shader.js";
import { combineTerms, lengthOf, locate, locateRuns, planWalk, type Walk } from "../../graph/shaders/walk.js";
import { foldsByTiles, tiledFold } from "./tiled.js";

export interface Reducer {
  /** Of the running result. */
  readonly dtype: DType;
  readonly identity: number | bigint;
  combine(a: string, b: string): string;
  /** A step waits long for the one before it, so a CPU needs very many running results. */
  readonly isSlow?: boolean;
  /** Turns the total into the result. It may use `p.length`, the number of elements folded. */
  finish?(total: string): string;
}

export interface Outcome {
  readonly dtype: DType;
  readonly shape: Shape;
  /** The folded axes are short, as a pooling window's are, so a CPU should vectorise over the outputs. */
  readonly short?: boolean;
}

/** Independent running results in a CPU thread, which is what lets the compiler use vectors. */
const ACCUMULATORS = 32;
const COLUMNS_PER_THREAD = 4096;
/** Short runs of additions keep float32 sums accurate, and shorter ones make enough jobs to fill a GPU. */
const MOST_STEPS = 256;
const FEWEST_STEPS = 32;
const ENOUGH_THREADS = 2 ** 21;
const LOADS_IN_FLIGHT = 8;
const PACK_WIDTH = 4;
/** Up to here, a GPU folds columns sooner in one launch that reads out of order than in two. */
const SMALL = 2 ** 19;

export interface Folding {
  readonly shader: Shader;
  readonly fused: Fused;
  readonly kept: Walk;
  readonly folded: Walk;
  readonly type: string;
  readonly chunks: number;
  /** MSL that stores a job's total. */
  deliver(total: string, part: string, output: string): string;
  /** Switches the shader over to the partial results. */
  startFinishing(): void;
}

/** Folds `axes`, in ascending order, of a value that is not empty. */
export function reduce(value: Value, axes: readonly number[], reducer: Reducer, outcome: Outcome): Value {
  const { computed: type, stored } = DTYPES[reducer.dtype];
  const shader = new Shader(value.device, "reduce");
  const fused = new Fused(shader, new Trace(value), { storesShared: true });
  const keptAxes = [...value.shape.keys()].filter((axis) => !axes.includes(axis));
  const kept = planWalk(value.shape, keptAxes, fused.strides);
  const loads = fused.sources.filter(({ isLoad }) => isLoad);
  const stepOf = (axis: number): number => Math.abs(fused.strides[loads[0].array][axis]);
  // Only one array can say which order is that of memory.
  const inOrder = loads.length === 1 ? axes.toSorted((a, b) => stepOf(b) - stepOf(a)) : axes;
  const folded = planWalk(value.shape, inOrder, fused.strides);
  const [outputs, length] = [lengthOf(kept), lengthOf(folded)];
  const nearness = contiguity(kept, folded) - contiguity(folded, kept) || leastStep(folded) - leastStep(kept);
  const columnwise = outcome.short || (outputs > 1 && nearness > 0);

  // A GPU's neighbouring threads should read neighbouring elements: along a row they share one output.
  const isSmall = !outcome.short && value.size <= SMALL && length > FEWEST_STEPS && length <= 32 * FEWEST_STEPS;
  const isAcross = columnwise && outputs >= 8 && !isSmall;
  const [along, other] = isAcross ? [kept, folded] : [folded, kept];
  const mayPack = !shader.serial && !outcome.short && isAcross === columnwise;
  const packing = mayPack ? packingFor(shader, value.size, PACK_WIDTH, along, other) : UNPACKED;
  const mostLanes = columnwise && isSmall ? 32 : GROUP;
  const lanes = isAcross ? 1 : lanesFor(length, LOADS_IN_FLIGHT * Math.min(packing.width, 2), mostLanes);
  const steps = Math.min(Math.max(2 ** Math.floor(Math.log2(value.size / ENOUGH_THREADS)), FEWEST_STEPS), MOST_STEPS);
  const chunk = shader.serial ? (columnwise ? MOST_STEPS : SERIAL_BATCH) : lanes * steps;
  const tiled = shader.serial && !outcome.short && foldsByTiles(shader, fused, kept, folded, columnwise, reducer);
  const [chunks, byTiles] = tiled ? tiledFold(shader, fused, kept, folded, columnwise) : [Math.ceil(length / chunk)];
  const result = shader.result("out", outcome.dtype, outcome.shape);
  if (chunks > 1) shader.output("partials", allocate(value.device, reducer.dtype, [chunks, outputs]));
  else shader.buffer("partials", stored, value.device.emptyBuffer);
  shader.positions({ outputs, length, chunk, chunks });
  // A complex sum starts from zero, which fills both parts.
  shader.scalar("identity", reducer.dtype === "complex64" ? "float" : stored, reducer.identity);
  const finishing = shader.scalars.length;
  shader.scalar("finishing", "uint", 0);
  shader.include(`inline ${type} combine(${type} a, ${type} b) { return ${reducer.combine("a", "b")}; }`);

  const { computed: outType, stored: outStored } = DTYPES[outcome.dtype];
  const folding: Folding = {
    shader,
    fused,
    kept,
    folded,
    type,
    chunks,
    deliver: (total, part, output) =>
      `if (p.chunks > 1 && !p.finishing) partials[${part} * p.outputs + ${output}] = ${total};
      else out[${output}] = ${outStored}(${outType}(${reducer.finish?.(total) ?? total}));`,
    startFinishing: () => shader.change(finishing, 1),
  };
  if (byTiles) foldSerially(folding, byTiles(folding));
  else if (shader.serial) foldSerially(folding, columnwise ? byColumns(folding, chunk) : byRows(folding, chunk));
  else foldCooperatively(folding, lanes, packing, isAcross);
  fused.settleShared();
  return result;
}

/** How much of what is read lies side by side along `walk`. An array that is broadcast along `other` counts for little. */
function contiguity(walk: Walk, other: Walk): number {
  const weightOf = (array: number): number => (other.at(-1)!.strides[array] === 0 ? 1 : 4);
  return walk.at(-1)!.strides.reduce((sum, stride, array) => sum + (stride === 1 ? weightOf(array) : 0), 0);
}

/** Where nothing lies side by side, the nearer neighbours still share lines of the cache. */
function leastStep(walk: Walk): number {
  return Math.min(...walk.at(-1)!.strides.map((stride) => Math.abs(stride) || 2 ** 32), 2 ** 32);
}

function bounds(index: string, part: string): string {
  return `${index} begin = ${part} * p.chunk, end = p.length - begin < p.chunk ? p.length : begin + p.chunk;`;
}

/** Packs lie along the folded axes, or `isAcross` them: then a thread keeps a total for each of several outputs. */
function foldCooperatively(folding: Folding, lanes: number, packing: Packing, isAcross: boolean): void {
  const { shader, fused, kept, folded, type, chunks, deliver } = folding;
  const outputs = lengthOf(kept);
  const [across, along] = isAcross ? [packing.width, 1] : [1, packing.width];
  const inFlight = packing.width > 1 && (!isAcross || fused.strides.length > 1) ? LOADS_IN_FLIGHT / 2 : LOADS_IN_FLIGHT;
  const [outer, inner] = [locate(shader, kept, "output"), locate(shader, folded, "r")];
  const { declarations, loads, rest, stores } = fused.inBatches(combineTerms(outer, inner), inFlight, packing);
  const [first, jobs] = [shader.scalars.length, (chunks * outputs) / across];
  shader.positions({ lanes, jobs });
  const eachPack = `
    #pragma unroll
    for (uint k = 0; k < ${inFlight}; k++) {
      uint r = min(first + k * step, end - ${along});
      ${inner.setup}`;
  const own = across > 1 ? packing.element("several") : "total";
  const body = `
    threadgroup ${type} totals[32];
    // Each run of p.lanes threads shares a job.
    uint job = group * (${GROUP} / p.lanes) + lane / p.lanes, member = lane & (p.lanes - 1);
    uint place = p.finishing ? job : job * ${across}, part = place / p.outputs, output = place - part * p.outputs;
    ${type} total = ${type}(p.identity);
    if (job < p.jobs && p.finishing) {
      for (uint first = member; first < p.chunks; first += ${LOADS_IN_FLIGHT} * p.lanes) {
        ${type} some[${LOADS_IN_FLIGHT}];
        #pragma unroll
        for (uint k = 0; k < ${LOADS_IN_FLIGHT}; k++) {
          uint r = first + k * p.lanes;
          some[k] = r < p.chunks ? ${type}(partials[r * p.outputs + output]) : ${type}(p.identity);
        }
        #pragma unroll
        for (uint k = 0; k < ${LOADS_IN_FLIGHT}; k++) total = combine(total, some[k]);
      }
    } else if (job < p.jobs) {
      ${bounds("uint", "part")}
      ${outer.setup}${declarations}
      ${across > 1 ? `${packing.typeOf(type)} several;\n${packing.each(`${own} = total;`)}` : ""}
      uint step = p.lanes * ${along};
      for (uint first = begin + member * ${along}; first < end; first += ${inFlight} * step) {
        ${loads && `${eachPack}${loads}}`}
        ${eachPack}bool inside = first + k * step < end;
          ${packing.each(`${rest}if (inside) ${own} = combine(${own}, ${type}(${fused.result}));`)}
          ${stores && `if (inside) {\n${stores}}`}
        }
      }
      ${across > 1 ? packing.each(deliver(own, "part", "output + e")) : ""}
    }
    ${acrossLanes("total", type, "combine", "totals")}
    if (member == 0 && job < p.jobs${across > 1 ? " && p.finishing" : ""}) {
      ${deliver("total", "part", "output")}
    }`;
  shader.runGroups(body, Math.ceil((jobs * lanes) / GROUP), GROUP);
  if (chunks === 1) return;
  const lastLanes = lanesFor(chunks, outputs < GROUP ? LOADS_IN_FLIGHT : FEWEST_STEPS, GROUP);
  folding.startFinishing();
  shader.change(first, lastLanes);
  shader.change(first + 1, outputs);
  shader.runGroups(body, Math.ceil((outputs * lastLanes) / GROUP), GROUP);
}

export interface SerialPass {
  readonly body: string;
  readonly threads: number;
  readonly elements: number;
}

function foldSerially(folding: Folding, { body, threads, elements }: SerialPass): void {
  const { shader, kept, type, chunks, deliver } = folding;
  const whole = `
    if (p.finishing) {
      ${type} total = ${type}(p.identity);
      for (long first = 0; first < p.chunks; first += 256) {
        ${type} some = ${type}(p.identity);
        for (long r = first; r < first + 256 && r < p.chunks; r++) some = combine(some, partials[r * p.outputs + id]);
        total = combine(total, some);
      }
      ${deliver("total", "0", "id")}
      return;
    }
    ${body}`;
  shader.runThreads(whole, threads, elements);
  if (chunks === 1) return;
  folding.startFinishing();
  shader.runThreads(whole, lengthOf(kept), chunks);
}

/** Each thread keeps a run of neighbouring outputs. */
function byColumns({ shader, fused, kept, folded, type, chunks, deliver }: Folding, chunk: number): SerialPass {
  const runs = locateRuns(shader, kept, "job", COLUMNS_PER_THREAD);
  const inner = locate(shader, folded, "r");
  const { before, inside } = fused.aroundLoop(combineTerms(runs, inner), kept.at(-1)!.strides);
  shader.position("jobs", runs.jobs);
  const body = `
    uint part = id / uint(p.jobs), job = id % uint(p.jobs);
    ${bounds("long", "part")}${runs.setup}
    ${type} totals[${COLUMNS_PER_THREAD}];
    for (long k = 0; k < count; k++) totals[k] = ${type}(p.identity);
    for (long r = begin; r < end; r++) {
      ${inner.setup}${before}
      for (long k = 0; k < count; k++) {
        long i = first + k;
        ${inside}totals[k] = combine(totals[k], ${type}(${fused.result}));
      }
    }
    for (long k = 0; k < count; k++) {
      ${deliver("totals[k]", "part", "row * p.width + first + k")}
    }`;
  return { body, threads: chunks * runs.jobs, elements: runs.work * Math.min(lengthOf(folded), chunk) };
}

/** Each thread keeps one output, and reads along the last folded axis. */
function byRows({ shader, fused, kept, folded, type, chunks, deliver }: Folding, chunk: number): SerialPass {
  const outer = locate(shader, kept, "output");
  const rows = locate(shader, folded.slice(0, -1), "row");
  const column = locate(shader, folded.slice(-1), "i");
  const { before, inside } = fused.aroundLoop(combineTerms(outer, rows, column), folded.at(-1)!.strides);
  shader.position("width", folded.at(-1)!.length);
  const body = `
    long part = id / uint(p.outputs), output = id - part * p.outputs;
    ${bounds("long", "part")}
    ${outer.setup}
    ${type} total = ${type}(p.identity), totals[${ACCUMULATORS}];
    for (long k = 0; k < ${ACCUMULATORS}; k++) totals[k] = ${type}(p.identity);
    for (long row = ${folded.length > 1 ? "uint(begin) / uint(p.width)" : "0"}; begin < end; row++) {
      long first = begin - row * p.width, last = end - row * p.width < p.width ? end - row * p.width : p.width;
      begin += last - first;
      ${rows.setup}${before}
      for (; first + ${ACCUMULATORS} <= last; first += ${ACCUMULATORS}) {
        for (long k = 0; k < ${ACCUMULATORS}; k++) {
          long i = first + k;
          ${inside}totals[k] = combine(totals[k], ${type}(${fused.result}));
        }
      }
      for (long i = first; i < last; i++) {
        ${inside}total = combine(total, ${type}(${fused.result}));
      }
    }
    if (p.width >= ${ACCUMULATORS}) {
      ${foldHalves("totals", ACCUMULATORS, "combine")}
      total = combine(total, totals[0]);
    }
    ${deliver("total", "part", "output")}`;
  return { body, threads: chunks * lengthOf(kept), elements: Math.min(lengthOf(folded), chunk) };
}
