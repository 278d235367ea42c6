// Vectorized code cannot say which thread faulted, or on which line. The threadgroups that did are run again, in a host
// of their own, as a slow build whose writes are thrown away.
import { spawnSync } from "node:child_process";
import type { PipelineSource } from "../../device/backend.js";
import type { Token } from "../../msl/token.js";
import { generatedFileName } from "../../msl/translate/compiler-log.js";
import type { EncodedDispatch } from "../host/dispatch-encoding.js";
import type { HostProcess } from "../host/host-process.js";
import { Command, type Fault, Ring } from "../host/ring.js";
import { type Binary, type Compiler, buildKernel } from "../host/toolchain.js";

// The first run may have changed the data so that the second never ends.
const patienceMs = 10_000;

let ring: Ring | undefined;
let lastHost: HostProcess | undefined;

/** The innermost line of the user's code, which our inlined headers lie within. */
function lineOf({ path }: Binary, instruction: bigint): number {
  const { stdout } = spawnSync("addr2line", ["-i", "-e", path, instruction.toString(16)], { encoding: "utf8" });
  return Number(new RegExp(`${generatedFileName}:(\\d+)`).exec(stdout ?? "")?.[1] ?? 0);
}

export function diagnose(
  compiler: Compiler,
  open: () => HostProcess,
  source: PipelineSource,
  dispatch: EncodedDispatch,
  first: Fault,
): { fault: Fault; token?: Token } {
  const binary = buildKernel(compiler, source, { diagnostic: true });
  lastHost?.stop();
  ring ??= new Ring();
  ring.reset();
  ring.completed = ring.submitted;
  const host = (lastHost = open());
  host.request("load", [0, binary.path]);
  host.request("start", [1], ring.memory.descriptor);
  const start = ring.place(0, ring.submitted);
  ring.submit(start, Command.Dispatch, dispatch.encodeDiagnostic(ring, start, 0, first.firstGroup, first.endGroup));
  const deadline = performance.now() + patienceMs;
  while (ring.completed < ring.submitted && !host.hasEnded && performance.now() < deadline)
    ring.pause(ring.submitted, 0, 1000);
  host.stop();
  if (!ring.hasFault) return { fault: first };
  const { fault } = ring;
  return { fault, token: binary.lines[(fault.site || lineOf(binary, fault.instruction)) - 1]?.token };
}
