import { closeSync } from "node:fs";
import {
  type Backend,
  type Bindings,
  type Capabilities,
  type Grid,
  type Memory,
  NeedsSetup,
  type Pipeline,
  type PipelineSource,
  type RoutineDefines,
} from "../../device/backend.js";
import { byteOffsetOf, tailOf, wholeOf } from "../../device/memory-tail.js";
import { byteCount } from "../../base/describe.js";
import type { Diagnostic } from "../../msl/shader-error.js";
import { addon } from "../host/addon.js";
import type { FaultReport } from "../host/command-stream.js";
import type { EncodedDispatch } from "../host/dispatch-encoding.js";
import { explainFault } from "../host/fault-message.js";
import { type Extent, Heap, slabAlignment } from "../host/heap.js";
import { HostBackend } from "../host/host-backend.js";
import { type Arena, type HostMemory, addressSpaceFor, createArena } from "../host/host-memory.js";
import { HostProcess } from "../host/host-process.js";
import type { HostPipeline, Loadable } from "../host/pipelines.js";
import { type Fault, FaultKind, type Ring, readViolation } from "../host/ring.js";
import { type Compiler, buildKernel } from "../host/toolchain.js";
import { NvrtcCompiler } from "./compiler.js";
import { type Gpu, computeCapability, findGpus } from "./find-gpus.js";
import { tooNewNvrtc } from "./find-libraries.js";
import { Nvrtc } from "./nvrtc.js";
import { Rehearsals, isWorthRehearsing, writtenSlots } from "./rehearsals.js";
import { routineRequests } from "./routines.js";
import { tuningFor } from "./tuning.js";

interface Slab extends Extent {
  /** What keeps a GPU slab alive between hosts. Absent for one in shared memory. */
  readonly descriptor?: number;
}

// Enough for any vector type, and for coalesced access.
const granule = 512;
// An overrun through a pointer that may lead to several buffers shows only if it lands in none of them.
const gapBytes = 256;
// A gap after a larger buffer would waste much of a slab.
const mostPadded = 1 << 20;
// Under WSL, an allocation of 4 GiB cannot be shared between processes. A larger slab is pieces that are mapped in a row.
const largestPiece = 2 ** 31;

class CudaBackend extends HostBackend {
  readonly spinMicroseconds = 2000;
  // A GPU reports its commands done all together, so a decoding step that is nearly over still counts in full.
  readonly mostCommandsToSpinFor = 1024;
  readonly hasGraphs = true;
  protected readonly heaps: readonly [onGpu: Heap, shared: Heap];
  private readonly arenaSize = addressSpaceFor(this.capabilities.maxBufferLength);
  private readonly slabs = new Map<number, Slab>();
  private readonly rehearsals = new Rehearsals();
  /** Those of the rehearsal that is being queued, by their originals. An interrupt runs no `finally`. */
  private readonly copies = new Map<Memory, HostMemory>();
  private sharedArena: Arena | undefined;

  constructor(
    capabilities: Capabilities,
    compiler: Compiler,
    private readonly ordinal: number,
    private readonly driverMajor: number,
    readonly hasTensorCores: boolean,
    /** The host that found this GPU, which has already paid for starting the driver. */
    private warm: HostProcess | undefined,
  ) {
    super(capabilities, compiler);
    const release = (slab: Extent): void => this.releaseWithin(slab);
    this.heaps = [
      // The first slab is the hosts' own, for their record of progress.
      new Heap(
        { create: (slab) => this.createPieces(slab), release },
        { offset: slabAlignment, size: this.arenaSize - slabAlignment },
        granule,
      ),
      new Heap(
        { create: (slab) => this.createSharedSlab(slab), release },
        { offset: this.arenaSize, size: this.arenaSize },
        addon().pageSize,
      ),
    ];
  }

  allocate(byteLength: number, mapped: boolean): HostMemory | undefined {
    const heap = this.heaps[Number(mapped)];
    const block = heap.allocate(byteLength + (byteLength <= mostPadded ? gapBytes : 0));
    const address = block && mapped ? this.sharedAddress(block.offset) : undefined;
    return block && { byteLength, footprint: block.size, offset: block.offset, address, heap, block };
  }

  spawn(): HostProcess {
    const host = this.warm?.hasEnded === false ? this.warm : new HostProcess("cuda");
    this.warm = undefined;
    return host;
  }

  open(host: HostProcess): void {
    try {
      host.request("open", [this.ordinal, this.arenaSize]);
      for (const slab of this.slabs.values()) this.placeSlab(host, slab);
      if (this.slabs.size === 0 && !this.createSlab(host, { offset: 0, size: slabAlignment }))
        throw new Error("other programs have filled its memory");
    } catch (error) {
      host.stop();
      throw new Error(`${this.capabilities.name} could not be opened: ${(error as Error).message}`, { cause: error });
    }
  }

  /** Reads a Progress, of native/metal_stdlib/runtime/abi.h. */
  findFault(host: HostProcess, ring: Ring): FaultReport {
    this.rehearsals.forget();
    const [progress] = host.request("takeProgress").fields;
    const view = new DataView(progress.buffer, progress.byteOffset);
    const [running, culprit, kind] = [0, 4, 8].map((at) => view.getUint32(at, true));
    // A stamp has the low bits of one more than a command's number.
    const commandOf = (stamp: number): number => ring.submitted - ((ring.submitted + 1 - stamp) & 0x7fffffff);
    ring.completed = Math.max(ring.completed, commandOf(running));
    return {
      fault: kind === FaultKind.None ? ring.fault : { ...ring.fault, ...readViolation(view, 8, true), kind },
      culprit: culprit === 0 ? ring.completed : commandOf(culprit >>> 1),
    };
  }

  start(host: HostProcess, ring: Ring): void {
    host.request("start", [], ring.memory.descriptor);
  }

  override prepare(compiled: Pipeline, bindings: Bindings, grid: Grid): HostPipeline {
    const { source } = compiled as HostPipeline;
    const tuning = source && tuningFor(source, bindings, grid);
    if (!source || !isWorthRehearsing(source, bindings, grid, tuning !== undefined))
      return this.variant(compiled, tuning, grid);
    const [x, y, z] = grid.threadgroup;
    return this.variant(
      compiled,
      { maxThreads: x * y * z, ...tuningFor(source, bindings, grid, true), repeat: true },
      grid,
    );
  }

  protected override dispatchGuarded(compiled: Pipeline, bindings: Bindings, grid: Grid): void {
    const pipeline = this.prepare(compiled, bindings, grid);
    const rehearse = (): boolean => this.rehearse(compiled as HostPipeline, bindings, grid);
    const isReady = !pipeline.tuning?.repeat || this.rehearsals.ensure(pipeline.source!, bindings, grid, rehearse);
    this.submit(isReady ? pipeline : super.prepare(compiled, bindings, grid), bindings, grid);
  }

  override cancel(): void {
    this.rehearsals.forget();
    this.freeCopies();
    super.cancel();
  }

  protected readonly tuningFor = tuningFor;

  protected routineRequests(name: string, defines: RoutineDefines): Iterable<Loadable> {
    return routineRequests(this.driverMajor, name, defines);
  }

  protected locateFault(source: PipelineSource, dispatch: EncodedDispatch, fault: Fault): Diagnostic {
    if (fault.kind === FaultKind.Driver) return explainFault(source, dispatch, fault, undefined);
    const message =
      fault.kind === FaultKind.Threadgroup && fault.slot > 0 ? source.library.shader.program.code.text(fault.slot) : "";
    const token = buildKernel(this.compiler, source).lines[fault.site - 1]?.token;
    return explainFault(source, dispatch, { ...fault, message }, token);
  }

  /** Runs a kernel with every check, on copies of what it writes. False if the GPU has no room for those. */
  private rehearse(compiled: HostPipeline, bindings: Bindings, grid: Grid): boolean {
    const checked = this.variant(compiled, undefined, grid);
    try {
      for (const written of new Set(writtenSlots(compiled.source!).map((slot) => wholeOf(bindings.buffers[slot])))) {
        const copy = this.allocate(written.byteLength, false);
        if (!copy) return false;
        this.copies.set(written, copy);
        this.copy(written, 0, copy, 0, written.byteLength);
      }
      const buffers = bindings.buffers.map((each) =>
        tailOf(this, this.copies.get(wholeOf(each)) ?? wholeOf(each), byteOffsetOf(each)),
      );
      this.submit(checked, { ...bindings, buffers }, grid);
      return true;
    } finally {
      this.freeCopies();
    }
  }

  private freeCopies(): void {
    for (const [original, copy] of this.copies) if (this.copies.delete(original)) this.free(copy);
  }

  private sharedAddress(offset: number): number {
    return this.sharedArena!.address + offset - this.arenaSize;
  }

  private placeSlab(host: HostProcess, slab: Slab): void {
    if (slab.descriptor !== undefined) host.request("adoptSlab", [slab.offset, slab.size], slab.descriptor);
    else if (!this.pinSlab(host, slab)) throw new Error("the system would not lock the memory that it shares");
  }

  private createSlab(host: HostProcess, { offset, size }: Extent): boolean {
    const { descriptor } = host.request("createSlab", [offset, size]);
    if (descriptor >= 0) this.slabs.set(offset, { offset, size, descriptor });
    return descriptor >= 0;
  }

  private createPieces(slab: Extent): boolean {
    let done = 0;
    try {
      for (; done < slab.size; done += largestPiece) {
        const piece = { offset: slab.offset + done, size: Math.min(largestPiece, slab.size - done) };
        if (!this.stream.withHost((host) => this.createSlab(host, piece))) return false;
      }
      return true;
    } finally {
      if (done < slab.size) this.releaseWithin(slab);
    }
  }

  private createSharedSlab(slab: Extent): boolean {
    this.sharedArena ??= createArena(this.capabilities.maxBufferLength);
    if (!this.stream.withHost((host) => this.pinSlab(host, slab))) {
      throw new RangeError(
        `Out of memory: the system would not lock another ${byteCount(slab.size)} for ${this.capabilities.name} to share. ` +
          "WSL allows little. Use device.buffer(), which is in the GPU's own memory, in place of device.allocate().",
      );
    }
    this.slabs.set(slab.offset, slab);
    return true;
  }

  private pinSlab(host: HostProcess, { offset, size }: Extent): boolean {
    return String(host.request("pinSlab", [offset, size], this.sharedArena!.descriptor).fields[0]) === "1";
  }

  private releaseWithin({ offset, size }: Extent): void {
    for (const slab of this.slabs.values())
      if (slab.offset >= offset && slab.offset < offset + size) this.releaseSlab(slab);
  }

  private releaseSlab({ offset, size, descriptor }: Slab): void {
    this.stream.withHost((host) => host.request("releaseSlab", [offset, size]));
    this.slabs.delete(offset);
    if (descriptor === undefined) addon().discard(this.sharedAddress(offset), size);
    else closeSync(descriptor);
  }
}

/** There is a second search only if the first was interrupted, which runs no `catch`. */
const helpersOfSearch: Partial<Record<"driver" | "nvrtc", HostProcess>> = {};

function stopHelpers(): void {
  for (const helper of Object.values(helpersOfSearch)) helper.stop();
}

export function findDevices(): Backend[] {
  if (process.platform === "darwin") throw new Error("NVIDIA makes no CUDA driver for macOS.");
  stopHelpers();
  const host = (helpersOfSearch.driver = new HostProcess("cuda"));
  try {
    const { driverMajor, gpus } = findGpus(host);
    const wanted = gpus.filter(({ obstacle }) => !obstacle).map(({ architecture }) => architecture);
    if (wanted.length === 0) throw new NeedsSetup(gpus.map(({ obstacle }) => obstacle).join(" "));
    const nvrtc = new Nvrtc(driverMajor, wanted, helpersOfSearch);
    const obstacleOf = ({ obstacle, architecture, capabilities }: Gpu): string | undefined =>
      obstacle ??
      (nvrtc.targetFor(architecture)
        ? undefined
        : tooNewNvrtc(nvrtc.name, capabilities.name, computeCapability(architecture)));
    const usable = gpus.filter((gpu) => !obstacleOf(gpu));
    const obstacles = gpus.flatMap((gpu) => obstacleOf(gpu) ?? []).join(" ");
    if (usable.length === 0) throw new NeedsSetup(obstacles);
    if (obstacles) console.warn(`Metalbook is not using every GPU. ${obstacles}`);
    return usable.map(({ ordinal, architecture, capabilities }, at) => {
      const compiler = new NvrtcCompiler(nvrtc, architecture);
      return new CudaBackend(
        capabilities,
        compiler,
        ordinal,
        driverMajor,
        architecture >= 80,
        at === 0 ? host : undefined,
      );
    });
  } catch (error) {
    stopHelpers();
    throw error;
  }
}
