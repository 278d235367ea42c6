// Node's side of native/host/cpu/recorder.
import { groupCounts } from "../../device/debug/groups.js";
import type { Logs, RecordRequest } from "../../device/debug/request.js";
import { ShaderError } from "../../msl/shader-error.js";
import { EncodedDispatch, dispatchPayloadBytes, encodeDispatch } from "../host/dispatch-encoding.js";
import { causeOfFault, explainFault } from "../host/fault-message.js";
import { readFault } from "../host/ring.js";
import { type Binary, type Compiler, recordedKernel } from "../host/toolchain.js";
import type { SideHost } from "./side-host.js";

// A second or two.
const mostStatementsSearched = 30_000_000;

/** Rows of 64-bit numbers. */
function rowsOf(bytes: Buffer, columns: number): number[][] {
  return Array.from({ length: bytes.length / 8 / columns }, (_, row) =>
    Array.from({ length: columns }, (_, column) => Number(bytes.readBigUInt64LE(8 * (row * columns + column)))),
  );
}

/** The kernel has compiled as it is, so the mistake is not the user's. */
function built(build: () => Binary): Binary {
  try {
    return build();
  } catch (error) {
    if (!(error instanceof ShaderError)) throw error;
    const [{ location, message }] = error.diagnostics;
    const advice = "Write it in a plainer way, or as several statements.";
    const text = `this code can run, but it cannot be recorded. ${advice} The compiler said: ${message}`;
    throw new ShaderError([{ location, message: text }]);
  }
}

/** Undefined if a search has nothing to look for. */
export function record(compiler: Compiler, side: SideHost, request: RecordRequest): Logs | undefined {
  const { source, bindings, grid, group, mostStatements, mostBytes } = request;
  const { outline, build } = recordedKernel(compiler, source);
  const isSearch = typeof group === "object";
  const sought = isSearch ? group.sites(outline) : [];
  if (isSearch && sought.length === 0) return undefined;
  const [firstGroup, endGroup] = isSearch
    ? [group.from, groupCounts(grid).reduce((a, b) => a * b)]
    : [group, group + 1];
  const host = side.start(built(build));
  try {
    host.request("record", [mostStatements, mostBytes, mostStatementsSearched, ...sought]);
    let dispatch: EncodedDispatch | undefined;
    const hasFinished = side.run((start) => {
      encodeDispatch(side.ring, start, { id: 0, source }, bindings, grid);
      dispatch = EncodedDispatch.inRing(side.ring, start, dispatchPayloadBytes(bindings));
      return dispatch.encodeDiagnostic(side.ring, start, { firstGroup, endGroup });
    });
    if (side.ring.hasFault) throw new ShaderError([explainFault(source, dispatch!, side.ring.fault, undefined)]);
    if (!hasFinished) throw new Error("The recording was killed, perhaps for lack of memory. Try fewer maxSteps.");
    const [summary, types, buffers, shared, ...rest] = host.request("recording").fields;
    const [[groups, isFound, wasCut, threadCount]] = rowsOf(summary, 4);
    const explain = (fault: Buffer): string | undefined =>
      fault.length > 0 ? causeOfFault(source, dispatch!, readFault(fault)) : undefined;
    return {
      outline,
      group: firstGroup + groups - 1,
      isFound: isFound !== 0,
      wasCut: wasCut !== 0,
      types: types.toString(),
      buffers: rowsOf(buffers, 2).map(([address, length]) => ({ address, length })),
      shared: rowsOf(shared, 4).map(([probe, type, address, offset]) => ({ probe, type, address, offset })),
      threads: Array.from({ length: threadCount }, (_, i) => ({ log: rest[2 * i], fault: explain(rest[2 * i + 1]) })),
      snapshots: rest.slice(2 * threadCount),
    };
  } finally {
    side.stop();
  }
}
