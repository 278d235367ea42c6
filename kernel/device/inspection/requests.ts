// What a GPU's memory makes of the accesses that the lanes of a SIMD group make together.
import { groupBy } from "../../base/group-by.js";
import type { Token } from "../../msl/token.js";
import type { Access } from "./observations.js";
import type { TracedAccess } from "./trace.js";

/** The reads, or the writes, of one memory on one line. */
interface Use {
  /** An index into the trace's `memories`. */
  readonly memory: number;
  /** In the shader's source, from 1. */
  readonly line: number;
  /** What was done to the memory. */
  readonly kind: Access["kind"];
}

export interface Coalescing extends Use {
  /** The bytes that SIMD groups asked for, over the bytes in the sectors that they touched. At most 1. */
  readonly efficiency: number;
}

export interface BankConflicts extends Use {
  /** The most words that a SIMD group wanted from one bank at once, each of which takes a turn. 1 is no conflict. */
  readonly ways: number;
  /** How many times a SIMD group made the access. */
  readonly requests: number;
  /** How many of those requests had a conflict. */
  readonly conflicted: number;
}

export type Pair = readonly [Access, TracedAccess];

// A GPU moves device memory in pieces of this size or larger.
const sectorBytes = 32;
export const BANKS = 32;
const wordBytes = 4;

/** Lanes make one request when each reaches a place in the source by the same path, for the same time. */
function requestsByUse(pairs: readonly Pair[]): { use: Use; requests: Access[][] }[] {
  const visits = new Map<string, number>();
  // The compiler may have given some lanes another copy of the instruction.
  const firstSites = new Map<Token | number, number>();
  const requestOf = ([{ site: instruction, token, indexInGroup, path }, { thread, group }]: Pair): string => {
    if (!firstSites.has(token ?? instruction)) firstSites.set(token ?? instruction, instruction);
    const site = `${firstSites.get(token ?? instruction)} ${path}`;
    const visit = visits.get(`${thread} ${site}`) ?? 0;
    visits.set(`${thread} ${site}`, visit + 1);
    return `${group} ${indexInGroup >> 5} ${site} ${visit}`;
  };
  return Array.from(groupBy(pairs, ([, { memory, line, kind }]) => `${memory} ${line} ${kind}`).values(), (own) => {
    const { memory, line, kind } = own[0][1];
    visits.clear();
    const requests = Array.from(groupBy(own, requestOf).values(), (request) => request.map(([access]) => access));
    return { use: { memory, line, kind }, requests };
  });
}

/** The numbers of the pieces of memory that a range of bytes lies in. */
function piecesUnder(byteOffset: number, byteLength: number, size: number): number[] {
  const first = Math.floor(byteOffset / size);
  return Array.from({ length: Math.ceil((byteOffset + byteLength) / size) - first }, (_, i) => first + i);
}

export function coalescingOf(pairs: readonly Pair[]): Coalescing[] {
  return requestsByUse(pairs).map(({ use, requests }) => {
    let [bytes, sectors] = [0, 0];
    for (const request of requests) {
      bytes += request.reduce((sum, { byteLength }) => sum + byteLength, 0);
      sectors += new Set(request.flatMap((each) => piecesUnder(each.byteOffset, each.byteLength, sectorBytes))).size;
    }
    return { ...use, efficiency: Math.min(bytes / (sectors * sectorBytes), 1) };
  });
}

/**
 * All banks together give 128 bytes a turn, so vectors of 8 bytes are served half a SIMD group at a time, and those of
 * 16 a quarter. Anything else is moved a word at a time. Lanes that want the same word share it.
 */
function waysOf(request: readonly Access[]): number {
  const isMadeOf = (size: number): boolean =>
    request.every(({ byteOffset, byteLength }) => byteOffset % size === 0 && byteLength > size / 2);
  const width = [16, 8].find(isMadeOf) ?? wordBytes;
  const lanesAtOnce = (BANKS * wordBytes) / width;
  const wanted = request.flatMap(({ byteOffset, byteLength, indexInGroup }) =>
    piecesUnder(byteOffset, byteLength, wordBytes).map((word, i) => {
      const turn = `${Math.floor((indexInGroup % 32) / lanesAtOnce)} ${Math.floor((i * wordBytes) / width)}`;
      return { word, slot: `${turn} ${word % BANKS}` };
    }),
  );
  const banks = [...groupBy(wanted, ({ slot }) => slot).values()];
  return banks.reduce((most, bank) => Math.max(most, new Set(bank.map(({ word }) => word)).size), 1);
}

export function bankConflictsOf(pairs: readonly Pair[]): BankConflicts[] {
  return requestsByUse(pairs).map(({ use, requests }) => {
    const each = requests.map(waysOf);
    const ways = each.reduce((a, b) => Math.max(a, b));
    return { ...use, ways, requests: each.length, conflicted: each.filter((count) => count > 1).length };
  });
}
