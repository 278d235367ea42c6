import { groupBy } from "../../base/group-by.js";
import { type SourceLocation, locate } from "../../msl/shader-error.js";
import type { Token } from "../../msl/token.js";
import type { Size } from "../backend.js";
import type { Access, Branch } from "./observations.js";
import { type NamedMemory, type Observed, positionOf } from "./observed.js";
import { type BankConflicts, type Coalescing, bankConflictsOf, coalescingOf } from "./requests.js";

export interface TracedAccess {
  /** Its number, row-major in the grid. */
  readonly thread: number;
  /** The number of its threadgroup, row-major in the grid. */
  readonly group: number;
  /** How many barriers the thread had passed. */
  readonly phase: number;
  /** An index into the trace's `memories`. */
  readonly memory: number;
  /** Which element of that memory. */
  readonly index: number;
  /** What was done to the element. */
  readonly kind: Access["kind"];
  /** In the shader's source, from 1. */
  readonly line: number;
}

/** The branches and loops of one line. */
export interface Divergence {
  /** In the shader's source, from 1. */
  readonly line: number;
  /** The file, line and column. */
  readonly location: SourceLocation;
  /** How many times a SIMD group came to one. */
  readonly executions: number;
  /** How many of those times its lanes went different ways. */
  readonly divergent: number;
}

export const mostTraced = 200_000;

/** Which thread touched which element. */
export class Trace {
  /** The size of the grid, as [x, y, z]. */
  readonly threads: Size;
  /** The size of a threadgroup, as [x, y, z]. */
  readonly threadgroup: Size;
  /** The kernel's buffers, textures and threadgroup memory. */
  readonly memories: readonly NamedMemory[];
  /** In the order of each thread. Those out of bounds are left out. */
  readonly accesses: readonly TracedAccess[];
  /** `accesses`, `coalescing` and `bankConflicts` cover only the first 200,000 accesses. The rest cover all. */
  readonly truncated: boolean;
  /** By thread. An atomic update counts as a write. */
  readonly counts: {
    /** Each thread's reads of device memory. */
    readonly reads: Uint32Array;
    /** Each thread's writes to device memory. */
    readonly writes: Uint32Array;
    /** Each thread's reads of threadgroup memory. */
    readonly threadgroupReads: Uint32Array;
    /** Each thread's writes to threadgroup memory. */
    readonly threadgroupWrites: Uint32Array;
  };
  /** The threads that did no work, as when a guard sent them home: they touched no memory, but for single values. */
  readonly idle: readonly number[];
  /** For each line that uses device memory. */
  readonly coalescing: readonly Coalescing[];
  /** For each line that uses threadgroup memory. */
  readonly bankConflicts: readonly BankConflicts[];
  /** For each line with an `if`, a `switch` or a loop that some thread came to. */
  readonly divergence: readonly Divergence[];

  /** @internal */
  constructor(
    /** The kernel's name. */
    readonly kernel: string,
    observed: Observed,
  ) {
    ({ threads: this.threads, threadgroup: this.threadgroup } = observed.grid);
    this.memories = observed.named;
    this.truncated = observed.accesses.length > mostTraced;
    const lines = new Map<Token | undefined, number>([[undefined, 0]]);
    const pairs = observed.accesses.slice(0, mostTraced).flatMap((access) => {
      const { thread, phase, kind, token } = access;
      const place = observed.place(access.memory, access.byteOffset);
      if (!lines.has(token)) lines.set(token, locate(token!).line);
      if (!place || place.index < 0 || place.index >= this.memories[place.memory].length) return [];
      const { memory, index } = place;
      return [
        [access, { thread, group: this.groupOf(thread), phase, memory, index, kind, line: lines.get(token)! }] as const,
      ];
    });
    this.accesses = pairs.map(([, traced]) => traced);
    const inSpace = (space: NamedMemory["space"]): typeof pairs =>
      pairs.filter(([, { memory }]) => this.memories[memory].space === space);
    this.coalescing = coalescingOf(inSpace("device"));
    this.bankConflicts = bankConflictsOf(inSpace("threadgroup"));
    this.divergence = divergenceOf(observed.branches);
    const [reads, writes, threadgroupReads, threadgroupWrites] = [0, 1, 2, 3].map((column) =>
      observed.counts.filter((_, i) => i % 4 === column),
    );
    this.counts = { reads, writes, threadgroupReads, threadgroupWrites };
    // A guard may read the length that it compares with from a buffer.
    const work = reads.map((count, t) => count + writes[t] + threadgroupReads[t] + threadgroupWrites[t]);
    for (const { thread, memory, kind } of this.accesses) {
      const { length, space } = this.memories[memory];
      if (kind === "read" && length === 1 && space === "device") work[thread]--;
    }
    const idle: number[] = [];
    work.forEach((count, thread) => count === 0 && idle.push(thread));
    this.idle = idle;
  }

  /** @internal */
  groupOf(thread: number): number {
    const [x, y, z] = positionOf(thread, this.threads).map((at, axis) => Math.floor(at / this.threadgroup[axis]));
    const [across, down] = this.threads.map((count, axis) => Math.ceil(count / this.threadgroup[axis]));
    return (z * down + y) * across + x;
  }
}

function divergenceOf(branches: readonly Branch[]): Divergence[] {
  const located = branches.map((branch) => ({ ...branch, location: locate(branch.token) }));
  const byLine = groupBy(located, ({ location }) => `${location.file} ${location.line}`);
  return Array.from(byLine.values(), (own) => ({
    line: own[0].location.line,
    location: own[0].location,
    executions: own.reduce((sum, { executions }) => sum + executions, 0),
    divergent: own.reduce((sum, { divergent }) => sum + divergent, 0),
  }));
}
