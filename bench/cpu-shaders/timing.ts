import { metal } from "metalbook";
import { median } from "../shaders/measure.js";

export const PRELUDE = "#include <metal_stdlib>\nusing namespace metal;\n";
export const BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);";

const ROUNDS = 9;
const BATCH_MS = 30;

function timeOf(work: () => unknown, count: number): number {
  const start = performance.now();
  for (let done = 0; done < count; done++) work();
  metal.device.synchronize();
  return (performance.now() - start) / count;
}

/** Milliseconds for each piece of work: the median of batches that are taken in turns. */
export function inTurns(works: readonly (() => unknown)[]): number[] {
  const counts = works.map((work) => Math.ceil(BATCH_MS / Math.min(timeOf(work, 1), timeOf(work, 1))));
  const rounds = Array.from({ length: ROUNDS }, () => works.map((work, at) => timeOf(work, counts[at])));
  return works.map((_, at) => median(rounds.map((round) => round[at])));
}
