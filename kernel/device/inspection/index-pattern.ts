// Describes an access as a sum of steps, such as `y * 8 + x`, from where its threads were seen to go.
import type { Grid } from "../backend.js";
import type { Pattern, Sample } from "./observations.js";
import { positionOf } from "./observed.js";

/** Something that counts up, and moves the index by `step` each time. */
export interface Axis {
  /** The axis of the grid, or undefined for a loop. */
  readonly dimension: number | undefined;
  readonly step: number;
  readonly count: number;
  /** How many threads share each of its values, as `width` do in `i / width`. */
  readonly unit: number;
}

export interface IndexPattern {
  /** What the index would be in the first round of the thread at the grid's origin. */
  readonly origin: number;
  readonly axes: readonly Axis[];
}

/** An unsigned index that went below zero is seen as a huge one. */
export const signed = (index: number): number => (index >= 2 ** 31 && index < 2 ** 32 ? index - 2 ** 32 : index);

type Point = { readonly position: readonly number[]; readonly index: number };

/** One axis, or two if the index jumps at intervals, as one made from `i % width` and `i / width` does. */
function axesAlong(dimension: number, points: readonly Point[], { low, high }: Pattern): Axis[] | undefined {
  if (low[dimension] === high[dimension]) return [];
  const [base] = points;
  const line = points.filter(({ position }) => position.every((at, d) => d === dimension || at === base.position[d]));
  if (line.length < 2) return undefined;
  const [unit, step] = [line[1].position[dimension] - base.position[dimension], line[1].index - base.index];
  const count = Math.floor((high[dimension] - low[dimension]) / unit) + 1;
  const run = line.findIndex(({ index }, i) => index !== base.index + i * step);
  if (run < 0) return [{ dimension, step, count, unit }];
  return [
    { dimension, step, count: run, unit },
    { dimension, step: line[run].index - base.index, count: Math.ceil(count / run), unit: unit * run },
  ];
}

function loopAxes(samples: readonly Sample[], indexOf: (byteOffset: number) => number): Axis[] | undefined {
  const [, count, ...offsets] = samples.reduce((most, each) => (each[1] > most[1] ? each : most));
  const [first, second, last] = offsets.map(indexOf);
  const step = second - first;
  if (count === 1) return [];
  return last === first + (count - 1) * step ? [{ dimension: undefined, step, count, unit: 1 }] : undefined;
}

/** Undefined if no such sum fits every sample. */
export function fitPattern(
  pattern: Pattern,
  grid: Grid,
  indexOf: (byteOffset: number) => number,
): IndexPattern | undefined {
  const points = pattern.samples
    .toSorted(([a], [b]) => a - b)
    .map(([thread, , first]) => ({ position: positionOf(thread, grid.threads), index: indexOf(first) }));
  const found = [...[0, 1, 2].map((d) => axesAlong(d, points, pattern)), loopAxes(pattern.samples, indexOf)];
  if (found.includes(undefined)) return undefined;
  const axes = found.flat() as Axis[];
  const [base] = points;
  const predict = (position: readonly number[]): number =>
    axes.reduce((sum, { dimension, step, count, unit }) => {
      const value = dimension === undefined ? 0 : Math.floor((position[dimension] - base.position[dimension]) / unit);
      return sum + step * (value % count);
    }, base.index);
  if (points.some(({ position, index }) => predict(position) !== index)) return undefined;
  const skipped = found
    .slice(0, 3)
    .map((along, d) => (along?.length === 1 ? along[0].step * Math.floor(base.position[d] / along[0].unit) : 0));
  return { origin: skipped.reduce((rest, part) => rest - part, base.index), axes };
}
