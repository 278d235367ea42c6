// Two sums for each channel, over all the other axes, in one pass with the chains that feed them inlined. Each job takes a
// chunk in a fixed order. When there are several chunks, the same shader runs again to merge them.

import { liesChannelsLast } from "../../graph/memory-order.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { packingFor } from "../../graph/shaders/packs.js";
import type { Shader } from "../../graph/shaders/shader.js";
import { combineTerms, lengthOf, locate, planWalk, type Walk } from "../../graph/shaders/walk.js";
import { sizeOf } from "../../graph/shape.js";
import { Trace } from "../../graph/trace.js";
import { allocate, type Value } from "../../graph/value.js";

/** MSL for a `Total`, which is a count and two floats, and for how totals are made and merged. */
export interface Summing {
  readonly helpers: string;
  /** The terms of the two sums, from the operands' elements and `pivot`, which is a nearby element of the first. */
  terms(...elements: string[]): readonly [string, string];
}

const TOTAL = "struct Total { float count; float first; float second; };";

/** Of `a` and of `a × b`. */
export const SUM_AND_DOT: Summing = {
  helpers: `${TOTAL}
    inline Total total_of(float count, float pivot, float first, float second) { return Total{count, first, second}; }
    inline Total merge(Total a, Total b) { return Total{a.count + b.count, a.first + b.first, a.second + b.second}; }`,
  terms: (a, b) => [a, `${a} * ${b}`],
};

/** The mean, and the sum of squared deviations from it. Sums about a pivot do not cancel, however large the mean is. */
export const MOMENTS: Summing = {
  helpers: `${TOTAL}
    inline Total total_of(float count, float pivot, float first, float second) {
      float shift = first / fmax(count, 1.0f), squares = second - first * shift;
      return Total{count, pivot + shift, squares < 0 ? 0.0f : squares};
    }
    inline Total merge(Total a, Total b) {
      float count = a.count + b.count, gap = b.first - a.first, shift = gap * (b.count / fmax(count, 1.0f));
      return Total{count, a.first + shift, a.second + b.second + gap * a.count * shift};
    }`,
  terms: (x) => [`${x} - pivot`, `(${x} - pivot) * (${x} - pivot)`],
};

const GROUP = 512;
/** Enough threadgroups to fill a large GPU, and enough to be worth saving a second launch. */
const MOST_GROUPS = 264;
const ENOUGH_GROUPS = 128;
const LOADS_IN_FLIGHT = 4;
const PACK = 4;
/** A CPU thread keeps sums for a run of neighbouring elements, over so many rows. */
const RUN = 512;
const ROWS = 256;

interface Job {
  readonly shader: Shader;
  readonly fused: Fused;
  readonly channels: Walk;
  readonly others: Walk;
  readonly isColumnwise: boolean;
  /** MSL for the first operand's element, and for the two terms. */
  readonly element: string;
  readonly terms: readonly [string, string];
  /** MSL that stores the `total` of channel `c` for chunk `part`. */
  readonly deliver: string;
}

const PARTIAL = "Total{partials[at], partials[at + p.channels], partials[at + 2 * p.channels]}";

/** Declares the partial totals, and gives the place of the scalar that switches the shader over to merging them. */
function declareChunks({ shader, channels }: Job, chunks: number): number {
  if (chunks > 1) shader.output("partials", allocate(shader.device, "float32", [chunks, 3, lengthOf(channels)]));
  else shader.buffer("partials", "float", shader.device.emptyBuffer);
  shader.positions({ channels: lengthOf(channels), chunks });
  shader.scalar("merging", "uint", 0);
  return shader.scalars.length - 1;
}

/** Leaves in each team's first member the merged `own` totals, of which each thread has `count`. */
const acrossTeams = (count: number): string => `
  for (uint reach = ${GROUP / 2}; reach >= p.width; reach /= 2) {
    if (lane >= reach && lane < 2 * reach) for (uint e = 0; e < ${count}; e++) totals[e * ${GROUP} + lane] = own[e];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (lane < reach) for (uint e = 0; e < ${count}; e++) own[e] = merge(own[e], totals[e * ${GROUP} + lane + reach]);
  }`;

/** A group has `width` teams, side by side. Each takes a channel, or a pack of them if they lie side by side. */
function sumCooperatively(job: Job): void {
  const { shader, fused, channels, others, isColumnwise, element, terms, deliver } = job;
  const size = lengthOf(channels) * lengthOf(others);
  const packing = isColumnwise
    ? packingFor(shader, size, PACK, channels, others)
    : packingFor(shader, size, PACK, others, channels);
  const [across, down] = isColumnwise ? [packing.width, 1] : [1, packing.width];
  const [teams, length] = [lengthOf(channels) / across, lengthOf(others) / down];
  const widthFor = (count: number, most: number): number => Math.min(2 ** Math.ceil(Math.log2(count)), most);
  const width = isColumnwise ? widthFor(teams, 64 / across) : 1;
  const [tiles, round] = [Math.ceil(teams / width), (GROUP / width) * LOADS_IN_FLIGHT];
  const rounds = Math.ceil(length / round);
  const isOneChunk = tiles >= ENOUGH_GROUPS || rounds <= 3;
  const chunk = round * (isOneChunk ? rounds : Math.ceil(rounds / Math.floor(MOST_GROUPS / tiles)));
  const chunks = Math.ceil(length / chunk);
  const [outer, inner] = [locate(shader, channels, "channel"), locate(shader, others, "r")];
  const { declarations, loads, rest, stores } = fused.inBatches(combineTerms(outer, inner), LOADS_IN_FLIGHT, packing);
  const merging = declareChunks(job, chunks);
  shader.positions({ width, tiles, length, chunk });
  const eachPack = `
    #pragma unroll
    for (uint k = 0; k < ${LOADS_IN_FLIGHT}; k++) {
      uint r = min(start + k * members, end - 1) * ${down};
      ${inner.setup}`;
  const body = `
    threadgroup Total totals[${across * GROUP}];
    uint members = ${GROUP} / p.width, member = lane / p.width, part = group / p.tiles;
    uint team = (group - part * p.tiles) * p.width + lane - member * p.width, channel = team * ${across};
    Total own[${packing.width}] = {};
    if (p.merging) {
      #pragma unroll 4
      for (uint r = member; r < p.chunks; r += members) {
        uint at = r * 3 * p.channels + min(team, p.channels - 1);
        own[0] = merge(own[0], ${PARTIAL});
      }
      ${acrossTeams(1)}
    } else {
      uint begin = part * p.chunk, end = p.length - begin < p.chunk ? p.length : begin + p.chunk;
      float count = 0, pivots[${packing.width}] = {}, firsts[${packing.width}] = {}, seconds[${packing.width}] = {};
      ${declarations}
      for (uint start = begin + member; start < end && channel < p.channels; start += ${LOADS_IN_FLIGHT} * members) {
        ${loads && `${eachPack}${loads}}`}
        ${eachPack}if (start + k * members < end) {
            ${packing.each(`${rest}
              float pivot = pivots[e] = k == 0 && count == 0 ? ${element} : pivots[e];
              firsts[e] += ${terms[0]};
              seconds[e] += ${terms[1]};`)}
            ${stores}count += 1;
          }
        }
      }
      ${packing.each("own[e] = total_of(count, pivots[e], firsts[e], seconds[e]);")}
      ${down > 1 ? `for (uint e = 1; e < ${down}; e++) own[0] = merge(own[0], own[e]);` : ""}
      ${acrossTeams(across)}
    }
    #pragma unroll
    for (uint e = 0; e < ${across}; e++) {
      uint c = p.merging ? team : channel + e;
      if (member == 0 && c < p.channels && (e == 0 || !p.merging)) {
        Total total = own[e];
        ${deliver}
      }
    }`;
  shader.runGroups(body, chunks * tiles, GROUP);
  if (chunks === 1) return;
  const lastWidth = widthFor(lengthOf(channels), chunks > 64 ? 4 : 16);
  const lastTiles = Math.ceil(lengthOf(channels) / lastWidth);
  [1, lastWidth, lastTiles].forEach((value, at) => shader.change(merging + at, value));
  shader.runGroups(body, lastTiles, GROUP);
}

/** The inner loop runs along the channels, or else along the last of the other axes. */
function sumSerially(job: Job): void {
  const { shader, fused, channels, others, isColumnwise, element, terms, deliver } = job;
  const [along, down] = isColumnwise ? [channels, others] : [others.slice(-1), others.slice(0, -1)];
  const [width, rows, count] = [lengthOf(along), lengthOf(down), lengthOf(channels)];
  const [runs, bands] = [Math.ceil(width / RUN), Math.ceil(rows / ROWS)];
  const chunks = isColumnwise ? bands : bands * runs;
  const row = locate(shader, down, "r");
  const position = combineTerms(row, locate(shader, along, "i"), locate(shader, isColumnwise ? [] : channels, "c"));
  const { before, inside } = fused.aroundLoop(position, along[0].strides);
  const merging = declareChunks(job, chunks);
  shader.positions({ width, rows, runs, bands });
  const eachElement = `${row.setup}${before}
    for (long k = 0; k < count; k++) {
      long i = start + k;
      ${inside}`;
  const finish = isColumnwise
    ? `for (long k = 0; k < count; k++) {
        long c = start + k, part = band;
        Total total = total_of(float(end - begin), pivots[k], firsts[k], seconds[k]);
        ${deliver}
      }`
    : `float first = 0, second = 0;
      for (long k = 0; k < count; k++) {
        first += firsts[k];
        second += seconds[k];
      }
      long part = band * p.runs + run;
      Total total = total_of(float((end - begin) * count), pivots[0], first, second);
      ${deliver}`;
  const body = `
    if (p.merging) {
      long c = id, part = 0;
      Total total = Total{0, 0, 0};
      for (long at = c; at < p.chunks * 3 * p.channels; at += 3 * p.channels) total = merge(total, ${PARTIAL});
      ${deliver}
      return;
    }
    long run = id % uint(p.runs), band = id / uint(p.runs) % uint(p.bands)${isColumnwise ? "" : ", c = id / uint(p.runs * p.bands)"};
    long start = run * ${RUN}, count = p.width - start < ${RUN} ? p.width - start : ${RUN};
    long begin = band * ${ROWS}, end = p.rows - begin < ${ROWS} ? p.rows : begin + ${ROWS};
    float pivots[${RUN}], firsts[${RUN}], seconds[${RUN}];
    {
      long r = begin;
      ${eachElement}
        pivots[k] = ${element};
        firsts[k] = seconds[k] = 0;
      }
    }
    for (long r = begin; r < end; r++) {
      ${eachElement}
        float pivot = pivots[${isColumnwise ? "k" : "0"}];
        firsts[k] += ${terms[0]};
        seconds[k] += ${terms[1]};
      }
    }
    ${finish}`;
  shader.runThreads(body, runs * bands * (isColumnwise ? 1 : count), Math.min(width, RUN) * Math.min(rows, ROWS));
  if (chunks === 1) return;
  shader.change(merging, 1);
  shader.runThreads(body, count, 16 * chunks);
}

/**
 * Sums float32 operands of one shape, which is not empty. `declare` adds the shader's other arguments, and `finish` is
 * MSL that writes the results of channel `c` from its `total`.
 */
export function sumChannels<Results>(
  shader: Shader,
  operands: readonly Value[],
  axis: number,
  summing: Summing,
  finish: string,
  declare: () => Results,
): Results {
  const { shape } = operands[0];
  const isColumnwise = sizeOf(shape.slice(axis + 1)) === 1 || (axis === 1 && liesChannelsLast(operands.at(-1)!));
  const fused = new Fused(shader, new Trace(operands[0], operands.slice(1)), { storesShared: true });
  const variables = operands.map(({ step }) => `v${step}`);
  const results = declare();
  shader.include(summing.helpers);
  const job: Job = {
    shader,
    fused,
    channels: planWalk(shape, [axis], fused.strides),
    others: planWalk(shape, [...shape.keys()].toSpliced(axis, 1), fused.strides),
    isColumnwise,
    element: variables[0],
    terms: summing.terms(...variables),
    deliver: `if (p.chunks > 1 && !p.merging) {
        partials[part * 3 * p.channels + c] = total.count;
        partials[(part * 3 + 1) * p.channels + c] = total.first;
        partials[(part * 3 + 2) * p.channels + c] = total.second;
      } else {
        ${finish}
      }`,
  };
  if (shader.serial) sumSerially(job);
  else sumCooperatively(job);
  fused.settleShared();
  return results;
}
