// Threads and threadgroups are numbered row-major in the grid, as in a trace.
import type { Grid, Size } from "../backend.js";
import { positionOf } from "../inspection/observed.js";

const eachAxis = (value: (axis: number) => number): Size => [value(0), value(1), value(2)];

export const numberOf = ([x, y, z]: Size, [width, height]: Size): number => (z * height + y) * width + x;

export function groupCounts({ threads, threadgroup }: Grid): Size {
  return eachAxis((axis) => Math.ceil(threads[axis] / threadgroup[axis]));
}

export function groupOf(thread: number, grid: Grid): number {
  const position = positionOf(thread, grid.threads);
  return numberOf(
    eachAxis((axis) => Math.floor(position[axis] / grid.threadgroup[axis])),
    groupCounts(grid),
  );
}

/** In the order of `[[thread_index_in_threadgroup]]`. A threadgroup at the grid's edge has fewer. */
export function threadsOf(group: number, grid: Grid): number[] {
  const position = positionOf(group, groupCounts(grid));
  const origin = eachAxis((axis) => position[axis] * grid.threadgroup[axis]);
  const size = eachAxis((axis) => Math.min(grid.threadgroup[axis], grid.threads[axis] - origin[axis]));
  return Array.from({ length: size[0] * size[1] * size[2] }, (_, lane) => {
    const within = positionOf(lane, size);
    return numberOf(
      eachAxis((axis) => origin[axis] + within[axis]),
      grid.threads,
    );
  });
}

/** As errors and the checker name it: "7", or "(3, 2)" in a grid of two axes. */
export function nameOf(number: number, extent: Size): string {
  const axes = extent.findLastIndex((count) => count > 1) + 1;
  return axes > 1 ? `(${positionOf(number, extent).slice(0, axes).join(", ")})` : String(number);
}

/** Such as "threads 0–99, 128". `threads` ascend. */
export function nameThreads(threads: readonly number[], extent: Size, mostRanges: number = 3): string {
  const ranges: [first: number, last: number][] = [];
  for (const thread of threads) {
    if (ranges.at(-1)?.[1] === thread - 1) ranges.at(-1)![1] = thread;
    else ranges.push([thread, thread]);
  }
  const names = ranges
    .slice(0, mostRanges)
    .map((ends) => [...new Set(ends)].map((thread) => nameOf(thread, extent)).join("–"));
  if (ranges.length > mostRanges) return `${threads.length} threads: ${names.join(", ")} …`;
  return `${threads.length === 1 ? "thread" : "threads"} ${names.join(", ")}`;
}
