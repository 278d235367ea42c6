// Node's side of native/host/cpu/checker.
import type { Access, Bindings, Grid, Observations, PipelineSource, Problem, Touch } from "../../device/backend.js";
import type { UnfencedRace } from "../../device/inspection/observed.js";
import { ShaderError } from "../../msl/shader-error.js";
import type { Token } from "../../msl/token.js";
import { EncodedDispatch, dispatchPayloadBytes, encodeDispatch } from "../host/dispatch-encoding.js";
import { explainFault } from "../host/fault-message.js";
import { type Binary, type Compiler, buildKernel } from "../host/toolchain.js";
import type { SideHost } from "./side-host.js";

export interface Request {
  readonly source: PipelineSource;
  readonly bindings: Bindings;
  readonly grid: Grid;
  readonly elementSizes: readonly number[];
  readonly mostTraced: number;
}

const problemKinds = [
  "out-of-bounds",
  "race-in-group",
  "race-between-groups",
  "uninitialized",
  "divergent-barrier",
] as const;
const touchKinds = [undefined, "read", "write", "atomic", "atomic", "atomic"] as const;
const [findingBytes, accessBytes] = [64, 32];

const starts = ({ length }: Buffer, size: number): number[] =>
  Array.from({ length: length / size }, (_, i) => i * size);

/** The name and the opening bracket of the barrier at a line. Some compilers give a call the line of its closing one. */
function barrierAt({ lines }: Binary, line: number): (Token | undefined)[] {
  const name = lines.slice(0, line).findLastIndex(({ token }) => token?.text.endsWith("group_barrier"));
  return name < 0 ? [] : [lines[name].token, lines[name + 1].token];
}

function decode(
  side: SideHost,
  binary: Binary,
  [memories, findings, accesses, counts]: readonly Buffer[],
): Observations {
  const kindAt = (at: number): Problem["kind"] => problemKinds[findings.readUInt32LE(at)];
  const sites = [
    ...new Set([
      ...starts(findings, findingBytes)
        .filter((at) => kindAt(at) !== "divergent-barrier")
        .flatMap((at) => [at + 24, at + 40].map((site) => findings.readUInt32LE(site))),
      ...starts(accesses, accessBytes).map((at) => accesses.readUInt32LE(at + 8)),
    ]),
  ];
  const tokens = new Map(side.tokensAt(sites).map((token, i) => [sites[i], token]));
  const touch = (at: number, isWait: boolean): Touch | undefined => {
    const [kind, thread, site] = [
      touchKinds[findings[at + 14]],
      findings.readUInt32LE(at + 4),
      findings.readUInt32LE(at + 8),
    ];
    return kind && { kind, thread, token: isWait ? barrierAt(binary, site)[1] : tokens.get(site) };
  };
  const problem = (at: number): Problem | UnfencedRace => {
    const kind = kindAt(at);
    const [barrier] = barrierAt(binary, findings.readUInt32LE(at + 56));
    return {
      kind,
      memory: findings.readUInt32LE(at + 4),
      byteOffset: Number(findings.readBigInt64LE(at + 8)),
      touch: touch(at + 16, kind === "divergent-barrier")!,
      other: touch(at + 32, kind === "divergent-barrier"),
      count: Number(findings.readBigUInt64LE(at + 48)),
      ...(barrier && { barrier }),
    };
  };
  const access = (at: number): Access => ({
    thread: accesses.readUInt32LE(at),
    phase: accesses.readUInt32LE(at + 4),
    site: accesses.readUInt32LE(at + 8),
    token: tokens.get(accesses.readUInt32LE(at + 8)),
    memory: accesses.readUInt16LE(at + 12),
    kind: touchKinds[accesses[at + 14]]!,
    byteOffset: Number(accesses.readBigInt64LE(at + 16)),
    byteLength: accesses.readUInt32LE(at + 24),
    indexInGroup: accesses.readUInt32LE(at + 28),
  });
  return {
    memories: [...memories.toString().matchAll(/(\d+) (\d+) (.*)/g)].map(([, byteLength, elementSize, name]) => ({
      name,
      byteLength: Number(byteLength),
      elementSize: Number(elementSize),
    })),
    problems: starts(findings, findingBytes).map(problem),
    accesses: starts(accesses, accessBytes).map(access),
    counts: new Uint32Array(new Uint8Array(counts).buffer),
  };
}

export function observe(compiler: Compiler, side: SideHost, request: Request): Observations {
  const { source, bindings, grid, elementSizes, mostTraced } = request;
  const binary = buildKernel(compiler, source, { diagnostic: true, checked: true });
  const written = source.layout.placements.filter(({ parameter }) => "writes" in parameter && parameter.writes);
  const watched = written.reduce(
    (bits, { slot }) => bits | (1n << BigInt(bindings.buffers.indexOf(bindings.buffers[slot]))),
    0n,
  );
  // Fences let threadgroups hand data to each other, in ways that the checker cannot follow.
  const betweenGroups = !source.kernel.uses.has("atomic_thread_fence");
  const host = side.start(binary);
  try {
    host.request("check", [String(watched), Number(betweenGroups), mostTraced, ...elementSizes]);
    let dispatch: EncodedDispatch | undefined;
    const finished = side.run((start) => {
      encodeDispatch(side.ring, start, { id: 0, source }, bindings, grid);
      dispatch = EncodedDispatch.inRing(side.ring, start, dispatchPayloadBytes(bindings));
      return dispatch.encodeDiagnostic(side.ring, start);
    });
    if (finished) return decode(side, binary, host.request("report").fields);
    if (!side.ring.hasFault) throw new Error("The checker was killed, perhaps for lack of memory. Try a smaller grid.");
    const { fault } = side.ring;
    throw new ShaderError([explainFault(source, dispatch!, fault, side.tokensAt([Number(fault.instruction)])[0])]);
  } finally {
    side.stop();
  }
}
