import { locate } from "../../msl/shader-error.js";
import type { Token } from "../../msl/token.js";
import type { Access, Size } from "../backend.js";
import { type NamedMemory, type Observed, positionOf } from "./observed.js";

export interface TracedAccess {
  /** Row-major in the grid, as is `group`. */
  readonly thread: number;
  readonly group: number;
  /** How many barriers the thread had passed. */
  readonly phase: number;
  /** An index into the trace's `memories`. */
  readonly memory: number;
  readonly index: number;
  readonly kind: Access["kind"];
  readonly line: number;
}

export interface Coalescing {
  readonly memory: number;
  readonly line: number;
  readonly kind: Access["kind"];
  /** The bytes that SIMD groups asked for, over the bytes in the sectors that they touched. At most 1. */
  readonly efficiency: number;
}

export const mostTraced = 200_000;
// A GPU moves memory in pieces of this size or larger.
const sectorBytes = 32;

/** Which thread touched which element. */
export class Trace {
  readonly threads: Size;
  readonly threadgroup: Size;
  readonly memories: readonly NamedMemory[];
  /** In the order of each thread. Those out of bounds are left out. */
  readonly accesses: readonly TracedAccess[];
  /** `accesses` and `coalescing` cover only the first 200,000 accesses. `counts` always covers all. */
  readonly truncated: boolean;
  /** By thread. An atomic update counts as a write. */
  readonly counts: Readonly<Record<"reads" | "writes" | "threadgroupReads" | "threadgroupWrites", Uint32Array>>;
  /** The threads that did no work, as when a guard sent them home: they touched no memory, but for single values. */
  readonly idle: readonly number[];
  /** For each line that uses device memory. */
  readonly coalescing: readonly Coalescing[];

  /** @internal */
  constructor(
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
      const isInside = place && place.index >= 0 && place.index < this.memories[place.memory].length;
      return isInside
        ? [[access, { thread, group: this.groupOf(thread), phase, ...place, kind, line: lines.get(token)! }] as const]
        : [];
    });
    this.accesses = pairs.map(([, traced]) => traced);
    this.coalescing = coalescingOf(pairs.filter(([, { memory }]) => this.memories[memory].space === "device"));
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

/** The lanes of a SIMD group make one request when each reaches a place in the source for the same time. */
function coalescingOf(pairs: readonly (readonly [Access, TracedAccess])[]): Coalescing[] {
  const visits = new Map<string, number>();
  const rows = new Map<string, { first: TracedAccess; bytes: number; sectors: Set<string> }>();
  // The compiler may have given some lanes another copy of the instruction.
  const firstSites = new Map<Token | number, number>();
  for (const [{ site: instruction, token, indexInGroup, byteOffset, byteLength }, traced] of pairs) {
    const { thread, group, memory, line, kind } = traced;
    if (!firstSites.has(token ?? instruction)) firstSites.set(token ?? instruction, instruction);
    const site = `${firstSites.get(token ?? instruction)} ${memory} ${kind}`;
    const visit = visits.get(`${thread} ${site}`) ?? 0;
    visits.set(`${thread} ${site}`, visit + 1);
    const key = `${memory} ${line} ${kind}`;
    if (!rows.has(key)) rows.set(key, { first: traced, bytes: 0, sectors: new Set() });
    const row = rows.get(key)!;
    row.bytes += byteLength;
    for (let sector = Math.floor(byteOffset / sectorBytes); sector * sectorBytes < byteOffset + byteLength; sector++)
      row.sectors.add(`${group} ${indexInGroup >> 5} ${site} ${visit} ${sector}`);
  }
  return [...rows.values()].map(({ first: { memory, line, kind }, bytes, sectors }) => ({
    memory,
    line,
    kind,
    efficiency: Math.min(bytes / (sectors.size * sectorBytes), 1),
  }));
}
