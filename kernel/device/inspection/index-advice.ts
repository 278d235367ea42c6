// Tells from an access's pattern which of the usual slips its index is.
import type { Grid } from "../backend.js";
import type { Axis, IndexPattern } from "./index-pattern.js";

export interface Advice {
  readonly fix: string;
  /** The same in all findings that come of one mistake. */
  readonly cause?: string;
  /** For a missing guard: the position, on each axis, from which threads have no work. */
  readonly limits?: readonly number[];
}

/** An access, and what is known of the kernel round it. */
export interface Situation {
  readonly name: string;
  readonly length: number;
  readonly space: "device" | "threadgroup" | "thread";
  readonly grid: Grid;
  readonly pattern: IndexPattern | undefined;
  readonly hasBarrier: boolean;
  /** The line of a loop round it that counts from zero up to and including its bound. */
  readonly inclusiveLoop: number | undefined;
}

const AXES = ["x", "y", "z"];
const product = (axes: readonly Axis[]): number => axes.reduce((all, { count }) => all * count, 1);
const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The innermost first. */
function movingAxes(pattern: IndexPattern | undefined): Axis[] {
  const moving = pattern?.axes.filter(({ step, count }) => step !== 0 && count > 1) ?? [];
  return moving.sort((a, b) => Math.abs(a.step) - Math.abs(b.step));
}

/** `reached` is how many threads on each axis got as far as the access. */
export function guardAdvice(
  { grid, hasBarrier }: Pick<Situation, "grid" | "hasBarrier">,
  limits: readonly number[],
  reached: readonly number[],
): Advice {
  const isFlat = grid.threads[1] * grid.threads[2] === 1;
  const over = [0, 1, 2].filter((d) => limits[d] < reached[d]);
  const nameOf = (d: number): string => (isFlat ? "i" : AXES[d]);
  const tests = (operator: string, joint: string): string =>
    over.map((d) => `${nameOf(d)} ${operator} ${limits[d]}`).join(joint);
  const advice = { cause: "guard", limits };
  if (over.every((d) => reached[d] === limits[d] + 1) && over.some((d) => grid.threads[d] > reached[d])) {
    const fix = `The guard is off by one: it lets ${tests("=", " and ")} through. Go on only if \`${tests("<", " && ")}\`: use \`<\` in place of \`<=\`, or \`>=\` in place of \`>\`.`;
    return { ...advice, fix };
  }
  const guard = hasBarrier
    ? `Guard the access with \`if (${tests("<", " && ")})\`, but let every thread reach the barriers`
    : `Guard against the rest, as in \`if (${tests(">=", " || ")}) return;\``;
  const size = grid.threads.slice(0, isFlat ? 1 : grid.threads[2] > 1 ? 3 : 2).join(" × ");
  return {
    ...advice,
    fix: `The grid has ${size} threads, and only those with ${tests("<", " and ")} have an element. ${guard}, or dispatch fewer threads.`,
  };
}

/** The threads would cover the array, or a part of it, if the step from row to row were the length of a row. */
function strideAdvice({ name, length }: Situation, axes: readonly Axis[], mustCoverAll: boolean): Advice | undefined {
  if (axes.length < 2 || axes.some(({ step }) => step < 0)) return undefined;
  const extent = product(axes) * axes[0].step;
  const wrong = axes.findIndex(({ step }, i) => i > 0 && step !== axes[i - 1].step * axes[i - 1].count);
  if (wrong < 0 || extent > length || (mustCoverAll && extent < length)) return undefined;
  const [inner, outer] = [axes[wrong - 1], axes[wrong]];
  const right = inner.step * inner.count;
  const cause = `stride ${outer.step} ${right}`;
  if (inner.dimension === 1 && outer.dimension === 0 && inner.step === 1) {
    const fix = `x and y may be swapped: x moves from row to row of "${name}", and y along a row. For rows of ${outer.count}, write \`y * ${outer.count} + x\`. If "${name}" is meant to be transposed, its row stride is ${right}, not ${outer.step}.`;
    return { cause, fix };
  }
  const fix = `The row stride is wrong: the index moves by ${outer.step} from one row to the next, but a row of "${name}" has ${plural(right, "element")}. Multiply the row by the width, ${right}.`;
  return { cause, fix };
}

/** The index is right, but more threads come to it than there are elements. */
function surplusAdvice(situation: Situation, axes: readonly Axis[]): Advice | undefined {
  const { name, length, space, grid, pattern } = situation;
  const [limits, reached] = [
    [Infinity, Infinity, Infinity],
    [0, 0, 0],
  ];
  if (axes.length === 0 || product(axes) * Math.abs(axes[0].step) <= length) return undefined;
  for (const [i, { dimension, step, count, unit }] of axes.entries()) {
    const room = (axes[i + 1]?.step ?? length) / Math.abs(step);
    if (count <= room) continue;
    // The elements before the origin are the thread's own, as in `a[2 * i + 1]`.
    const fits = Number.isInteger(room) && (step < 0 ? pattern!.origin === length - 1 : pattern!.origin < axes[0].step);
    if (dimension === undefined || !fits || (i < axes.length - 1 && room === 1)) return undefined;
    [limits[dimension], reached[dimension]] = [room * unit, Math.min(count * unit, grid.threads[dimension])];
  }
  const over = [0, 1, 2].filter((d) => reached[d] > 0);
  if (over.length === 0) return undefined;
  if (space === "device") return guardAdvice(situation, limits, reached);
  if (over.some((d) => reached[d] > grid.threadgroup[d])) {
    const fix = `The index follows the thread's position in the grid, but each threadgroup has its own "${name}". Index it with [[thread_position_in_threadgroup]].`;
    return { cause: "grid position", fix };
  }
  const needed = product(axes) * Math.abs(axes[0].step);
  return {
    cause: `size of ${name}`,
    fix: `"${name}" is too small for this threadgroup, which needs ${needed} elements. Make it that large, or dispatch smaller threadgroups.`,
  };
}

/** `least` and `most` are those of the indices that were out of bounds. */
export function boundsAdvice(situation: Situation, least: number, most: number): Advice {
  const { name, length, pattern, inclusiveLoop } = situation;
  const axes = movingAxes(pattern);
  const falling = axes.findLast(({ step }) => step < 0);
  const loop = axes.find(({ dimension }) => dimension === undefined);
  if (falling && most >= length && most < length - falling.step) {
    const fix = `The index counts down, and starts one too high: the last element of "${name}" is ${length - 1}. Subtract one more, as in \`n - 1 - i\`.`;
    return { cause: "reversed", fix };
  }
  if (inclusiveLoop !== undefined && least >= length && most < length + (loop?.step ?? 1)) {
    const fix = `The loop on line ${inclusiveLoop} is off by one: it runs a round too many. Counting from zero, its test is \`<\`, not \`<=\`.`;
    return { cause: `loop ${inclusiveLoop}`, fix };
  }
  const isSpread = axes.length === 1 && axes[0].step > 1 && axes[0].count <= length;
  const structural = strideAdvice(situation, axes, true) ?? surplusAdvice(situation, axes);
  if (isSpread && !loop) {
    const [{ step, count }] = axes;
    const fix = `The index moves by ${step} from one thread to the next, so ${count} threads need ${step * count} elements. If that stride is right, only the first ${Math.ceil(length / step)} have work: guard against the rest.`;
    return { ...structural, fix };
  }
  if (structural) return structural;
  if (least < 0) {
    const fix =
      "The index went below zero, where an unsigned one wraps round. Test for the edge before you subtract, as in `i > 0 ? a[i - 1] : 0`, or clamp a signed index.";
    return { cause: `below ${least}`, fix };
  }
  if (loop && axes.length === 1) {
    const [from, to] = [pattern!.origin, pattern!.origin + loop.step * (loop.count - 1)];
    return {
      fix: `The loop takes the index from ${from} to ${to}, but "${name}" ends at ${length - 1}. Check where the loop starts and stops.`,
    };
  }
  if (axes.length > 0 && pattern!.origin > 0 && most - pattern!.origin < length) {
    const { origin } = pattern!;
    const fix = `The index runs ${origin} ahead of the thread's position, and indices end at ${length - 1}. ${origin === 1 ? "If it is off by one, count from zero. If it is meant for a neighbour, test" : "Test"} that it is below ${length} first, or clamp it.`;
    return { cause: `ahead ${origin}`, fix };
  }
  if (most === length && axes.length === 0 && pattern)
    return { fix: `The index is off by one: they count from zero, so the last element of "${name}" is ${length - 1}.` };
  return {
    fix: `Indices of "${name}" run from 0 to ${length - 1}. Test that this one is below ${length} before you use it, or clamp it.`,
  };
}

/** For threads that store to one element. Undefined if the index looks as if it were meant to be shared. */
export function overlapAdvice(situation: Situation, updates: boolean): Advice | undefined {
  const { name, length, space, grid, pattern } = situation;
  const axes = movingAxes(pattern);
  const overlaps = axes.some(({ step }, i) => i > 0 && step < axes[i - 1].step * axes[i - 1].count);
  if (overlaps) return strideAdvice(situation, axes, updates) ?? surplusAdvice(situation, axes);
  const ignored = pattern?.axes.find(
    ({ dimension, step, count }) => dimension !== undefined && step === 0 && count > 1,
  );
  if (!ignored || axes.length === 0 || product(axes) * ignored.count > length) return undefined;
  const dimension = ignored.dimension!;
  if (
    space === "device" &&
    ignored.unit === grid.threadgroup[dimension] &&
    axes.some((each) => each.dimension === dimension)
  ) {
    const fix = `The index starts again in each threadgroup, so all of them use the same part of "${name}". Index it with [[thread_position_in_grid]].`;
    return { cause: "threadgroup position", fix };
  }
  if (updates || axes.some((each) => each.dimension === dimension)) return undefined;
  return {
    cause: `ignores ${dimension}`,
    fix: `The index does not depend on ${AXES[dimension]}, so threads that differ only in that share an element. Use both, as in \`y * width + x\`.`,
  };
}
