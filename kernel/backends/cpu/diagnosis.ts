// Vectorized code cannot say which thread faulted, or on which line. The threadgroups that did are run again, slowly.
import type { PipelineSource } from "../../device/backend.js";
import type { Token } from "../../msl/token.js";
import type { EncodedDispatch } from "../host/dispatch-encoding.js";
import { type Fault, FaultKind } from "../host/ring.js";
import { type Compiler, buildKernel } from "../host/toolchain.js";
import type { SideHost } from "./side-host.js";

// The first run may have changed the data so that the second never ends.
const patienceMs = 10_000;

export function diagnose(
  compiler: Compiler,
  side: SideHost,
  source: PipelineSource,
  dispatch: EncodedDispatch,
  first: Fault,
): { fault: Fault; token?: Token } {
  const binary = buildKernel(compiler, source, { diagnostic: true });
  const faultsIn = (groups?: Fault): boolean => {
    side.start(binary);
    side.run((start) => dispatch.encodeDiagnostic(side.ring, start, groups), patienceMs);
    side.stop();
    return side.ring.hasFault;
  };
  // An access just before a buffer is reported by whichever core finishes first.
  if (!faultsIn(first) && !(first.kind === FaultKind.Index && faultsIn())) return { fault: first };
  const { fault } = side.ring;
  return {
    fault,
    token: fault.site ? binary.lines[fault.site - 1]?.token : side.tokensAt([Number(fault.instruction)])[0],
  };
}
