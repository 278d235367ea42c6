// Node's side of native/host/cpu/checker.
import type { Observations, Request, Steps } from "../../device/inspection/observations.js";
import { ShaderError } from "../../msl/shader-error.js";
import { Build } from "../host/builds.js";
import { EncodedDispatch, dispatchPayloadBytes, encodeDispatch } from "../host/dispatch-encoding.js";
import { explainFault } from "../host/fault-message.js";
import { type Binary, type Compiler, buildKernel, buildsOfKernel } from "../host/toolchain.js";
import { type RawFinding, type Report, decode, kindOf, readReport } from "./report.js";
import type { SideHost } from "./side-host.js";

/** A run in which the values that are undefined at some places consist of one byte, and not of zeros. */
interface Poisoning {
  readonly byte: number;
  readonly suspects: readonly RawFinding[];
  readonly mostEvents: number;
}

const checkedBuild = { diagnostic: true, checked: true };

// As any type of number, the first is large and the second far below zero. The third is a `bool` that is true.
const poisons = [0x7b, 0xfb, 0x01];
const mostSuspects = 16;

/** Undefined if the kernel faulted. */
function* run(binary: Binary, side: SideHost, request: Request, poisoning?: Poisoning): Steps<Report | undefined> {
  const { source, bindings, grid, elementSizes } = request;
  const { byte = 0, suspects = [], mostEvents = 0 } = poisoning ?? {};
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
    const options = [Number(betweenGroups), poisoning ? 0 : request.mostTraced, mostEvents, byte, suspects.length];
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
  // A loop's bound may be poisoned.
  const mostEvents = 4 * first.events + 1_000_000;
  const surelyFound = ({ findings }: Report): string[] => findings.filter((each) => !isSuspect(each)).map(identityOf);
  const differs = (report: Report | undefined): boolean =>
    report?.digest !== first.digest ||
    report.events === mostEvents ||
    surelyFound(report).join() !== surelyFound(first).join();
  for (const byte of suspects.length > 0 ? poisons : []) {
    const poisoned = yield* rerun({ byte, suspects, mostEvents });
    if (!differs(poisoned)) continue;
    const guilty = new Set<string>();
    for (const suspect of suspects.length > 1 ? suspects.slice(0, mostSuspects) : []) {
      for (const each of poisons.slice(poisons.indexOf(byte), poisons.indexOf(byte) + 2)) {
        if (!differs(yield* rerun({ byte: each, suspects: [suspect], mostEvents }))) continue;
        guilty.add(sourceOf(suspect));
        break;
      }
    }
    if (guilty.size === 0) guilty.add(sourceOf(suspects.at(-1)!));
    // What went wrong only while the value was zero follows from it.
    const again = poisoned && poisoned.events < mostEvents ? new Set(surelyFound(poisoned)) : undefined;
    return first.findings.filter((each) =>
      isSuspect(each) ? guilty.has(sourceOf(each)) : (again?.has(identityOf(each)) ?? true),
    );
  }
  return sure;
}

/** It comes after whatever else is queued. */
function* buildInBackground(compiler: Compiler, { source }: Request): Steps<Binary> {
  const builds = buildsOfKernel(compiler, source, checkedBuild, 0);
  for (let step = builds.next(); ; step = builds.next()) {
    if (step.done) return step.value;
    step.value.request();
    for (Build.advance(); step.value.isQueued; Build.advance()) yield;
  }
}

export function* observe(compiler: Compiler, side: SideHost, request: Request): Steps<Observations> {
  const binary = request.inBackground
    ? yield* buildInBackground(compiler, request)
    : buildKernel(compiler, request.source, checkedBuild);
  const first = (yield* run(binary, side, request))!;
  const isTrace = request.mostTraced > 0;
  const findings = isTrace ? [] : yield* confirmedFindings(first, (poisoning) => run(binary, side, request, poisoning));
  const { tokens } = request.source.library.shader.program.code;
  return decode({ ...first, findings }, { binary, tokens, tokensAt: (sites) => side.tokensAt(sites) });
}
