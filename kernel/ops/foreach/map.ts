// Elementwise work on many tensors at once, with several results for each.

import { COOPERATIVE_GROUP } from "../../graph/shaders/shader.js";
import { runTogether, type Element, type Job, type Pattern } from "./launch.js";

const PER_THREAD = 4;

const storesOf = ({ results, types }: Element): string =>
  results.map((result, at) => `out${at}[start${at} + i] = ${types[at]}(${result});`).join("\n");

/**
 * MSL in which a GPU thread runs `last` for each of its `count` elements that `isInside` the block. It asks memory for
 * all of them before it needs any.
 */
export function eachOfThread({ fused, position }: Element, count: number, last: string): string {
  const { declarations, loads, rest } = fused.inBatches(position, count);
  const loop = `
    #pragma unroll
    for (uint k = 0; k < ${count}; k++) {
      bool isInside = lane + k * ${COOPERATIVE_GROUP} < end - first;
      uint i = isInside ? first + lane + k * ${COOPERATIVE_GROUP} : first;`;
  return `${declarations}
    ${loop}
      ${loads}
    }
    ${loop}
      ${rest}
      if (isInside) {
        ${last}
      }
    }`;
}

const MAP: Pattern = {
  name: "map_each",
  perThread: PER_THREAD,
  serial(element) {
    const { before, inside } = element.fused.aroundLoop(element.position, element.strides);
    return `${before}
      for (long i = first; i < end; i++) {
        ${inside}${storesOf(element)}
      }`;
  },
  cooperative: (element) => eachOfThread(element, PER_THREAD, storesOf(element)),
};

/** Writes each job's results to its targets, which nothing else refers to yet. */
export function mapEach(jobs: readonly Job[]): void {
  runTogether(MAP, jobs);
}
