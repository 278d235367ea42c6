// A wrong answer, and how the kernel came by it.

import { formatNumber } from "../base/numbers.js";
import type { Trace, TracedAccess } from "../device/inspection/trace.js";
import type { Shape } from "../graph/shape.js";
import { elementOf, linesOf, listOf, threadOf } from "./accesses.js";
import type { PuzzleArray } from "./definition.js";

/** The first output that came out wrong. */
export interface Mistake {
  readonly array: PuzzleArray;
  readonly inputs: Readonly<Record<string, readonly number[]>>;
  readonly expected: ArrayLike<number>;
  readonly actual: ArrayLike<number>;
  /** The indices at which they differ. */
  readonly wrong: readonly number[];
  /** Absent if the trace is of other inputs, or incomplete. */
  readonly history?: History;
}

/** What happened to the first wrong element. */
interface History {
  readonly touches: readonly TracedAccess[];
  /** The last write to it. */
  readonly store: TracedAccess | undefined;
  /** What that thread had read, each element once. */
  readonly sources: readonly TracedAccess[];
}

const ELEMENT_BYTES = 4;

/** The indices that an access covers in a puzzle's array. There are several if the kernel takes it as vectors. */
export function indicesOf({ memories }: Trace, { memory, index }: TracedAccess): number[] {
  const width = Math.ceil(memories[memory].elementSize / ELEMENT_BYTES);
  return Array.from({ length: width }, (_, part) => index * width + part);
}

export function withHistory(mistake: Mistake, trace: Trace): Mistake {
  if (trace.truncated) return mistake;
  const { accesses, memories } = trace;
  const touches = accesses.filter(
    (access) =>
      memories[access.memory].name === mistake.array.name && indicesOf(trace, access).includes(mistake.wrong[0]),
  );
  const store = touches
    .filter(({ kind }) => kind !== "read")
    .sort((a, b) => a.phase - b.phase)
    .at(-1);
  const before = accesses
    .slice(0, store ? accesses.indexOf(store) : 0)
    .filter(({ thread, kind }) => thread === store!.thread && kind === "read");
  // What a thread fetches for its group says little about its own answer.
  const shared = before.filter(({ memory }) => memories[memory].space === "threadgroup");
  const reads = shared.length > 0 ? shared : before;
  const sources = [...new Map(reads.map((read) => [elementOf(trace, read), read])).values()];
  return { ...mistake, history: { touches, store, sources } };
}

/** The place of a flat index along each axis. */
export function coordinatesOf(index: number, shape: Shape): number[] {
  let rest = index;
  const lastFirst = shape.toReversed().map((length) => {
    const at = rest % length;
    rest = Math.floor(rest / length);
    return at;
  });
  return lastFirst.reverse();
}

function placeOf({ name, shape }: PuzzleArray, index: number): string {
  const at = coordinatesOf(index, shape);
  if (shape.length < 2) return `${name}[${index}]`;
  return `${name}[${index}], ${shape.length === 2 ? `in row ${at[0]} and column ${at[1]}` : `at (${at.join(", ")})`},`;
}

function causeOf({ array, actual, wrong, history }: Mistake, trace: Trace): string {
  if (!history?.store) return "";
  const { touches, store, sources } = history;
  const value = actual[wrong[0]];
  if (Number.isNaN(value) && array.startsAsNaN && touches[0].kind !== "write")
    return ` It starts as NaN, and ${linesOf([touches[0]])} builds on that. Work out the whole value, and store it with \`=\`.`;
  if (store.kind === "atomic") return "";
  const from = sources.length > 0 ? `, after reading ${listOf(sources.map((read) => elementOf(trace, read)))}` : "";
  const overflow = Number.isFinite(value)
    ? ""
    : " Look for an overflow, such as `exp` of over 88, or a division by zero.";
  return ` Thread ${threadOf(trace, store.thread)} wrote it on ${linesOf([store])}${from}.${overflow}`;
}

/** Names an output whose random start the kernel builds on, as a counter that it takes for zero. */
export function describeJunk(arrays: readonly PuzzleArray[], trace: Trace): string {
  for (const { name } of arrays.filter(({ startsAsJunk }) => startsAsJunk)) {
    const touches = trace.accesses.filter(({ memory }) => trace.memories[memory].name === name);
    const stored = new Set(touches.filter(({ kind }) => kind === "write").map(({ index }) => index));
    const use = touches.find(({ kind, index }, at) => kind !== "write" && (at === 0 || !stored.has(index)));
    if (use)
      return ` \`${name}\` starts as random numbers, since the puzzle gives it no \`fill\`, and ${linesOf([use])} may count on zeros.`;
  }
  return "";
}

export function describeMistake(mistake: Mistake, trace: Trace): string {
  const { array, expected, actual, wrong, history } = mistake;
  const [first] = wrong;
  const found =
    history && !history.store
      ? "was never written"
      : !history && Number.isNaN(actual[first])
        ? "was never written, or is NaN"
        : `is ${formatNumber(actual[first], 6)}`;
  const count = `${wrong.length} of ${actual.length} wrong`;
  return `${placeOf(array, first)} should be ${formatNumber(expected[first], 6)}, but ${found}. ${count}.${causeOf(mistake, trace)}`;
}
