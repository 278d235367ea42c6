import { cpus, totalmem } from "node:os";
import type { Backend, Bindings, Capabilities, Grid, PipelineSource, RoutineDefines } from "../../device/backend.js";
import type { Observations, Request, Steps } from "../../device/inspection/observations.js";
import type { Logs, RecordRequest } from "../../device/debug/request.js";
import { threadCount } from "../../base/installation/cores.js";
import { alignUp } from "../../msl/reflect/types.js";
import type { Diagnostic } from "../../msl/shader-error.js";
import { addon } from "../host/addon.js";
import type { FaultReport } from "../host/command-stream.js";
import type { EncodedDispatch } from "../host/dispatch-encoding.js";
import { explainFault } from "../host/fault-message.js";
import { Heap } from "../host/heap.js";
import { HostBackend } from "../host/host-backend.js";
import { type Arena, type HostMemory, createArena } from "../host/host-memory.js";
import { HostProcess } from "../host/host-process.js";
import type { Loadable } from "../host/pipelines.js";
import type { Fault, Ring } from "../host/ring.js";
import type { Tuning } from "../host/toolchain.js";
import { SystemCompiler } from "./compiler.js";
import { diagnose } from "./diagnosis.js";
import { buildInBackground, observe } from "./observation.js";
import { record } from "./recording.js";
import { routineRequests } from "./routines.js";
import { SideHost } from "./side-host.js";

// Shared memory is granted first and paid for when touched, so we must refuse before the system starts to kill.
const usableMemoryShare = 0.75;

function capabilities(): Capabilities {
  const memory = Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) * usableMemoryShare);
  // Linux does not name most Arm processors.
  const model = cpus()[0]?.model.trim();
  return {
    backend: "cpu",
    name: model && model !== "unknown" ? model : `${process.arch} CPU`,
    hasUnifiedMemory: true,
    maxBufferLength: memory,
    recommendedMaxWorkingSetSize: memory,
    // Apple's limits, so that what runs here runs there.
    maxThreadsPerThreadgroup: 1024,
    maxThreadgroupSize: [1024, 1024, 1024],
    maxThreadgroupMemoryLength: 32768,
  };
}

// Narrower rows of threads than this are not worth vectorizing.
const narrowestRow = 8;

function tuningFor(
  { library }: PipelineSource,
  { buffers }: Bindings,
  { threads, threadgroup }: Grid,
): Tuning | undefined {
  const isNarrow = Math.min(threads[0], threadgroup[0]) < narrowestRow;
  const suits = library.builtIn || (!isNarrow && buffers.every(({ byteLength }) => byteLength < 2 ** 31));
  return suits ? undefined : modest;
}

const modest: Tuning = { rewrites: "barriers" };

class CpuBackend extends HostBackend {
  readonly spinMicroseconds = 30;
  // Spinning through a long queue would take a core from it.
  readonly mostCommandsToSpinFor = 16;
  protected readonly heaps: readonly Heap[];
  private readonly arena: Arena = createArena(this.capabilities.maxBufferLength);
  private readonly sideHost = new SideHost(this);
  private readonly pageSize = addon().pageSize;
  private readonly threads = threadCount();

  constructor() {
    super(capabilities(), new SystemCompiler());
    const source = {
      create: () => true,
      release: ({ offset, size }: { offset: number; size: number }) =>
        addon().discard(this.arena.address + offset, size),
    };
    this.heaps = [new Heap(source, { offset: 0, size: this.arena.size }, this.pageSize)];
  }

  allocate(byteLength: number, mapped: boolean): HostMemory | undefined {
    const [heap] = this.heaps;
    const block = heap.allocate(byteLength);
    if (!block) return undefined;
    // It ends where a page does, so that the first byte past it faults.
    const offset = block.offset + (mapped ? 0 : alignUp(byteLength, this.pageSize) - byteLength);
    return { byteLength, footprint: block.size, offset, address: this.arena.address + offset, heap, block };
  }

  spawn(): HostProcess {
    return new HostProcess("cpu");
  }

  open(host: HostProcess): void {
    host.request("open", [this.arena.size], this.arena.descriptor);
  }

  findFault(_host: HostProcess, ring: Ring): FaultReport {
    return { fault: ring.fault, culprit: ring.completed };
  }

  start(host: HostProcess, ring: Ring): void {
    host.request("start", [this.threads], ring.memory.descriptor);
  }

  observe(request: Request): Steps<Observations> {
    return observe(this.compiler, this.sideHost, request);
  }

  record(request: RecordRequest): Logs | undefined {
    this.wait();
    return record(this.compiler, this.sideHost, request);
  }

  *prepareToObserve(source: PipelineSource): Steps<void> {
    yield* buildInBackground(this.compiler, source);
  }

  override cancel(): void {
    this.sideHost.stop();
    super.cancel();
  }

  protected readonly tuningFor = tuningFor;

  protected routineRequests(name: string, defines: RoutineDefines): Loadable[] {
    return routineRequests(this.compiler, name, defines);
  }

  protected locateFault(source: PipelineSource, dispatch: EncodedDispatch, first: Fault): Diagnostic {
    const { fault, token } = diagnose(this.compiler, this.sideHost, source, dispatch, first);
    return explainFault(source, dispatch, fault, token);
  }
}

export function findDevices(): Backend[] {
  return [new CpuBackend()];
}
