// Node's side of native/host/cpu/checker.
import type { PipelineSource } from "../../device/backend.js";
import type { Observations, Request, Steps } from "../../device/inspection/observations.js";
import { ShaderError } from "../../msl/shader-error.js";
import { Build } from "../host/builds.js";
import { EncodedDispatch, dispatchPayloadBytes, encodeDispatch } from "../host/dispatch-encoding.js";
import { explainFault } from "../host/fault-message.js";
import { type Binary, type Compiler, type KernelOptions, buildKernel, buildsOfKernel } from "../host/toolchain.js";
import { type RawFinding, type Report, decode, kindOf, readReport } from "./report.js";
import type { SideHost } from "./side-host.js";

/** A run in which the values that are undefined at some places consist of one byte, and not of zeros. */
interface Poisoning {
  readonly byte: number;
  readonly suspects: readonly RawFinding[];
  readonly mostEvents: number;
  readonly leadingGroups: number;
}

const buildOptions = ({ kernel }: PipelineSource, isTrace: boolean): KernelOptions => ({
  diagnostic: true,
  checked: true,
  // The texture functions are three times as fast for it. A trace must keep the loads that it would merge.
  optimized: !isTrace && kernel.arguments.some(({ kind }) => kind === "texture"),
});

// Accesses and branches. This many take about a fifth of a second.
const eventsInBackground = 4_000_000;

// As any type of number, the first is large and the second far below zero. The third is a `bool` that is true.
const poisons = [0x7b, 0xfb, 0x01];
const mostSuspects = 16;

/** Undefined if the kernel faulted. */
function* run(binary: Binary, side: SideHost, request: Request, poisoning?: Poisoning): Steps<Report | undefined> {
  const { source, bindings, grid, elementSizes } = request;
  const enoughEvents = request.inBackground && !poisoning ? eventsInBackground : 0;
  const { byte = 0, suspects = [], mostEvents = 3 * enoughEvents, leadingGroups = 0 } = poisoning ?? {};
  const written = source.layout.placements.filter(({ parameter }) => "writes" in parameter && parameter.writes);
  const watched = written.reduce(
    (bits, { slot }) => bits | (1n << BigInt(bindings.buffers.indexOf(bindings.buffers[slot]))),
    0n,
  );
  // Fences let threadgroups hand data to each other, in ways that the checker cannot follow.
  const betweenGroups = !source.kernel.uses.has("atomic_thread_fence");
  const host = side.start(binary);
  try {
    const places = suspects.flatMap(({ numbers: [kind, place] }) => [kind, place]);
    const limits = [request.mostTraced, enoughEvents, leadingGroups, mostEvents];
    const options = [Number(betweenGroups), ...limits, byte, suspects.length];
    host.request("check", [String(watched), ...options, ...places, ...elementSizes]);
    let dispatch: EncodedDispatch | undefined;
    side.submit((start) => {
      encodeDispatch(side.ring, start, { id: 0, source }, bindings, grid);
      dispatch = EncodedDispatch.inRing(side.ring, start, dispatchPayloadBytes(bindings));
      return dispatch.encodeDiagnostic(side.ring, start);
    });
    if (!request.inBackground) side.wait();
    while (side.isRunning) yield;
    if (side.hasFinished) return readReport(host.request("report").fields);
    if (!side.ring.hasFault) throw new Error("The checker was killed, perhaps for lack of memory. Try a smaller grid.");
    if (poisoning) return undefined;
    const { fault } = side.ring;
    throw new ShaderError([explainFault(source, dispatch!, fault, side.tokensAt([Number(fault.instruction)])[0])]);
  } finally {
    side.stop();
  }
}

const isSuspect = (finding: RawFinding): boolean => /^(unset-local|inactive-lane)$/.test(kindOf(finding));
const sourceOf = ({ numbers: [kind, place] }: RawFinding): string => `${kind} ${place}`;
const identityOf = (finding: RawFinding): string => `${sourceOf(finding)} ${finding.touch[2]} ${finding.other[2]}`;

/**
 * Right code often makes an undefined value and drops it, as the upper lanes of a reduction do. So such a value counts
 * only if another in its place changes what the kernel does.
 */
function* confirmedFindings(
  first: Report,
  rerun: (poisoning: Poisoning) => Steps<Report | undefined>,
): Steps<RawFinding[]> {
  const sure = first.findings.filter((finding) => !isSuspect(finding));
  const suspects = [...new Map(first.findings.filter(isSuspect).map((each) => [sourceOf(each), each])).values()];
  if (first.wasAbandoned) return sure;
  // A loop's bound may be poisoned.
  const limits = { mostEvents: 4 * first.events + 1_000_000, leadingGroups: first.leadingGroups };
  const surelyFound = ({ findings }: Report): string[] => findings.filter((each) => !isSuspect(each)).map(identityOf);
  const differs = (report: Report | undefined): boolean =>
    report?.digest !== first.digest || report.wasAbandoned || surelyFound(report).join() !== surelyFound(first).join();
  for (const byte of suspects.length > 0 ? poisons : []) {
    const poisoned = yield* rerun({ byte, suspects, ...limits });
    if (!differs(poisoned)) continue;
    const guilty = new Set<string>();
    for (const suspect of suspects.length > 1 ? suspects.slice(0, mostSuspects) : []) {
      for (const each of poisons.slice(poisons.indexOf(byte), poisons.indexOf(byte) + 2)) {
        if (!differs(yield* rerun({ byte: each, suspects: [suspect], ...limits }))) continue;
        guilty.add(sourceOf(suspect));
        break;
      }
    }
    if (guilty.size === 0) guilty.add(sourceOf(suspects.at(-1)!));
    // What went wrong only while the value was zero follows from it.
    const again = poisoned && !poisoned.wasAbandoned ? new Set(surelyFound(poisoned)) : undefined;
    return first.findings.filter((each) =>
      isSuspect(each) ? guilty.has(sourceOf(each)) : (again?.has(identityOf(each)) ?? true),
    );
  }
  return sure;
}

/** For a check. Its compile is stopped if it is given up. */
export function* buildInBackground(compiler: Compiler, source: PipelineSource): Steps<Binary> {
  const builds = buildsOfKernel(compiler, source, buildOptions(source, false), Build.IN_BACKGROUND);
  for (let step = builds.next(); ; step = builds.next()) {
    if (step.done) return step.value;
    const build = step.value;
    try {
      build.request();
      for (Build.advance(); build.isQueued; Build.advance()) yield;
    } finally {
      build.stop();
    }
  }
}

export function* observe(compiler: Compiler, side: SideHost, request: Request): Steps<Observations> {
  const { source, inBackground } = request;
  const isTrace = request.mostTraced > 0;
  const binary = inBackground
    ? yield* buildInBackground(compiler, source)
    : buildKernel(compiler, source, buildOptions(source, isTrace));
  const first = (yield* run(binary, side, request))!;
  const findings = isTrace ? [] : yield* confirmedFindings(first, (poisoning) => run(binary, side, request, poisoning));
  const { tokens } = source.library.shader.program.code;
  return decode({ ...first, findings }, { binary, tokens, tokensAt: (sites) => side.tokensAt(sites) });
}
