// Reads the report of native/host/cpu/checker, and finds the user's token for each place in it.
import {
  type Access,
  type Box,
  type MemoryTouch,
  type Observations,
  type Pattern,
  type Problem,
  problemKinds,
} from "../../device/inspection/observations.js";
import type { Token } from "../../msl/token.js";
import type { Binary } from "../host/toolchain.js";

type RawTouch = readonly [kind: number, thread: number, site: number];

export interface RawFinding extends Box {
  readonly numbers: readonly [
    kind: number,
    memory: number,
    offset: number,
    least: number,
    most: number,
    count: number,
    barrier: number,
  ];
  readonly touch: RawTouch;
  readonly other: RawTouch;
  readonly details: readonly number[];
}

export interface Report {
  readonly memories: Observations["memories"];
  readonly findings: readonly RawFinding[];
  readonly patterns: readonly (Pattern & { readonly memory: number; readonly site: number })[];
  readonly branches: readonly (readonly [token: number, executions: number, divergent: number])[];
  /** How many accesses and branches the run had. */
  readonly events: number;
  /** How many threadgroups ran before it skipped to the last, or zero if it skipped none. */
  readonly leadingGroups: number;
  readonly wasAbandoned: boolean;
  /** Of its results, if it used any undefined value. */
  readonly digest: string;
  readonly accesses: Buffer;
  readonly counts: Buffer;
}

export interface Locator {
  readonly binary: Binary;
  /** The source's tokens. */
  readonly tokens: readonly Token[];
  tokensAt(instructions: readonly number[]): (Token | undefined)[];
}

const touchKinds = [undefined, "read", "write", "atomic", "atomic", "atomic", "atomic"] as const;
const firstStoreKind = 5;
const accessBytes = 40;

export const kindOf = ({ numbers }: RawFinding): Problem["kind"] => problemKinds[numbers[0]];

export function readReport([json, accesses, counts]: readonly Buffer[]): Report {
  return { ...JSON.parse(json.toString()), accesses, counts };
}

/** The index of the name of the call at a line. Some compilers give a call the line of its closing bracket. */
function callAt({ lines }: Binary, line: number, name: RegExp): number {
  return lines.slice(0, line).findLastIndex(({ token }) => name.test(token?.text ?? ""));
}

export function decode(report: Report, { binary, tokens, tokensAt }: Locator): Observations {
  const { findings, accesses, patterns } = report;
  const barrierAt = (line: number, past: number): Token | undefined =>
    line > 0 ? binary.lines[callAt(binary, line, /group_barrier$/) + past]?.token : undefined;
  const byIndex = (site: number): Token => tokens[site];
  /** For the problems whose sites are not instructions. */
  const finders: Partial<Record<Problem["kind"], (site: number) => Token | undefined>> = {
    "divergent-barrier": (line) => barrierAt(line, 1),
    "inactive-lane": (line) => binary.lines[callAt(binary, line, /(simd|quad)_(shuffle|broadcast)/)]?.token,
    subscript: byIndex,
    misaligned: byIndex,
    "division-by-zero": byIndex,
    "missing-return": byIndex,
  };
  const starts = Array.from({ length: accesses.length / accessBytes }, (_, i) => i * accessBytes);
  const sites = [
    ...new Set([
      ...findings.filter((each) => !finders[kindOf(each)]).flatMap(({ touch, other }) => [touch[2], other[2]]),
      ...starts.map((at) => accesses.readUInt32LE(at + 8)),
    ]),
  ];
  const found = new Map(sites.length > 0 ? tokensAt(sites).map((token, i) => [sites[i], token]) : []);

  const problem = (finding: RawFinding): Problem => {
    const { low, high, details } = finding;
    const [kind, [, memory, offset, least, most, count, barrier]] = [kindOf(finding), finding.numbers];
    const [touch, other] = [finding.touch, finding.other].map(([how, thread, site]): MemoryTouch | undefined => {
      const token = finders[kind] ? finders[kind](site) : found.get(site);
      const pattern = patterns.find((each) => each.memory === memory && each.site === site);
      return touchKinds[how] && { kind: touchKinds[how], thread, token, pattern, isStore: how >= firstStoreKind };
    });
    return {
      kind,
      memory,
      offset,
      least,
      most,
      count,
      touch: touch!,
      other,
      barrier: barrierAt(barrier, 0),
      low,
      high,
      details,
    };
  };
  const access = (at: number): Access => ({
    thread: accesses.readUInt32LE(at),
    phase: accesses.readUInt32LE(at + 4),
    site: accesses.readUInt32LE(at + 8),
    token: found.get(accesses.readUInt32LE(at + 8)),
    memory: accesses.readUInt16LE(at + 12),
    kind: touchKinds[accesses[at + 14]]!,
    byteOffset: Number(accesses.readBigInt64LE(at + 16)),
    byteLength: accesses.readUInt32LE(at + 24),
    indexInGroup: accesses.readUInt32LE(at + 28),
    path: accesses.readUIntLE(at + 34, 6),
  });
  return {
    memories: report.memories,
    isPartial: report.leadingGroups > 0 || report.wasAbandoned,
    problems: findings.map(problem),
    accesses: starts.map(access),
    counts: new Uint32Array(new Uint8Array(report.counts).buffer),
    branches: report.branches.map(([at, executions, divergent]) => ({ token: tokens[at], executions, divergent })),
  };
}
