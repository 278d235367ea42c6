// What the cpu and cuda back ends share: both translate shaders to C++, and run them in a host process.
import type {
  Backend,
  Batch,
  BatchCommand,
  Bindings,
  Capabilities,
  Grid,
  LibrarySource,
  Mark,
  Memory,
  Pipeline,
  PipelineSource,
  RoutineDefines,
  Watcher,
} from "../../device/backend.js";
import { type Diagnostic, ShaderError } from "../../msl/shader-error.js";
import { addon } from "./addon.js";
import { CommandStream, type Failure, type HostLifecycle, type FaultReport } from "./command-stream.js";
import { type EncodedDispatch, dispatchPayloadBytes, encodeDispatch, transferField } from "./dispatch-encoding.js";
import type { Heap } from "./heap.js";
import type { HostMemory } from "./host-memory.js";
import type { HostProcess } from "./host-process.js";
import { type HostPipeline, type LoadRequest, Pipelines } from "./pipelines.js";
import { Command, type Fault, FaultKind, type Ring, headerBytes } from "./ring.js";
import { type Compiler, type Tuning, checkLibrary } from "./toolchain.js";
import { EncodedBatch } from "./encoded-batch.js";

// Several fit in the ring at once, so that copying one overlaps the transfer of the last.
const chunkBytes = 2 << 20;
// Up to here, queueing a write is cheaper than waiting for the device.
const queuedWriteBytes = 256 << 10;

// How our own shaders are built depends only on the grid.
const NO_BINDINGS: Bindings = { buffers: [], constants: new Uint8Array(), threadgroupBytes: 0 };

export abstract class HostBackend implements Backend, HostLifecycle {
  abstract readonly spinMicroseconds: number;
  protected abstract readonly heaps: readonly Heap[];
  readonly watcher: Watcher = addon();
  protected readonly pipelines: Pipelines;
  private opened: CommandStream | undefined;

  constructor(
    readonly capabilities: Capabilities,
    protected readonly compiler: Compiler,
  ) {
    this.pipelines = new Pipelines(compiler);
  }

  abstract allocate(byteLength: number, mapped: boolean): HostMemory | undefined;
  abstract spawn(): HostProcess;
  abstract open(host: HostProcess): void;
  abstract findFault(host: HostProcess, ring: Ring): FaultReport;
  abstract start(host: HostProcess, ring: Ring): void;
  protected abstract locateFault(source: PipelineSource, dispatch: EncodedDispatch, fault: Fault): Diagnostic;
  protected abstract readonly tuningFor: (source: PipelineSource, bindings: Bindings, grid: Grid) => Tuning | undefined;
  /** The ways in which a routine might be loaded, the best first. */
  protected abstract routineRequests(name: string, defines: RoutineDefines): Iterable<LoadRequest>;

  get compilerName(): string {
    return this.compiler.name;
  }

  get instructions(): string | undefined {
    return this.compiler.instructions;
  }

  protected get stream(): CommandStream {
    return (this.opened ??= new CommandStream(this));
  }

  free(memory: Memory): void {
    const { heap, block } = memory as HostMemory;
    heap.free(block);
  }

  trim(keepBytes: number): void {
    for (const heap of this.heaps) {
      if (heap.idleBytes() <= keepBytes) continue;
      this.wait();
      heap.trim(keepBytes);
    }
  }

  view(memory: Memory): ArrayBuffer | undefined {
    const { address, byteLength } = memory as HostMemory;
    return address === undefined ? undefined : addon().view(address, byteLength);
  }

  closeView(view: ArrayBuffer): void {
    addon().detach(view);
  }

  write(memory: Memory, offset: number, bytes: Uint8Array): void {
    const { address, offset: base } = memory as HostMemory;
    if (address !== undefined && (this.stream.isIdle || bytes.length > queuedWriteBytes)) {
      this.wait();
      return addon().copyIn(address + offset, bytes);
    }
    for (let done = 0; done < bytes.length; done += chunkBytes) {
      const chunk = bytes.subarray(done, done + chunkBytes);
      this.transfer(Command.Upload, 0, base + offset + done, chunk.length, chunk);
    }
  }

  read(memory: Memory, offset: number, into: Uint8Array): void {
    const { address, offset: base } = memory as HostMemory;
    if (address !== undefined || into.length === 0) {
      this.wait();
      return addon().copyOut((address ?? 0) + offset, into);
    }
    for (let done = 0; done < into.length; done += chunkBytes) {
      const length = Math.min(chunkBytes, into.length - done);
      const payload = this.transfer(Command.Download, base + offset + done, 0, length);
      this.wait();
      into.set(this.stream.ring.bytes.subarray(payload, payload + length), done);
    }
  }

  copy(from: Memory, fromOffset: number, to: Memory, toOffset: number, byteLength: number): void {
    if (byteLength > 0)
      this.transfer(
        Command.Copy,
        (from as HostMemory).offset + fromOffset,
        (to as HostMemory).offset + toOffset,
        byteLength,
      );
  }

  clear(memory: Memory): void {
    if (memory.byteLength > 0) this.transfer(Command.Fill, 0, (memory as HostMemory).offset, memory.byteLength);
  }

  check(library: LibrarySource): void {
    checkLibrary(this.compiler, library);
  }

  compile(source: PipelineSource): Pipeline {
    const pipeline = this.pipelines.build(source);
    this.ensureLoaded(pipeline);
    return pipeline;
  }

  routine(name: string, defines: RoutineDefines): Pipeline | undefined {
    // An earlier fault must not pass for a missing library.
    this.wait();
    for (const request of this.routineRequests(name, defines)) {
      const pipeline = this.pipelines.create(name, request);
      try {
        this.ensureLoaded(pipeline);
        return pipeline;
      } catch {
        continue;
      }
    }
    return undefined;
  }

  prepare(compiled: Pipeline, bindings: Bindings, grid: Grid): HostPipeline {
    const { source } = compiled as HostPipeline;
    return this.variant(compiled, source && this.tuningFor(source, bindings, grid), grid);
  }

  dispatch(compiled: Pipeline, bindings: Bindings, grid: Grid): void {
    this.submit(this.prepare(compiled, bindings, grid), bindings, grid);
  }

  batch(commands: readonly BatchCommand[], asGraph: boolean): Batch {
    const variantOf = (pipeline: Pipeline, grid: Grid): HostPipeline => this.prepare(pipeline, NO_BINDINGS, grid);
    const batch = new EncodedBatch(commands, asGraph, variantOf);
    let loadedIn: HostProcess | undefined;
    return {
      constantsOf: (command) => batch.constantsOf(command),
      submit: (bases) => {
        // Loading may replace a crowded host.
        for (let host; loadedIn !== (host = this.stream.host); loadedIn = host) {
          for (const pipeline of batch.pipelines) this.ensureLoaded(pipeline);
        }
        batch.submit(this.stream, bases as readonly HostMemory[]);
      },
    };
  }

  mark(): Mark {
    return this.stream.mark();
  }

  wait(mark?: Mark): void {
    this.opened?.wait(mark);
  }

  cancel(): void {
    this.opened?.cancel();
  }

  load(host: HostProcess, id: number): void {
    const pipeline = this.pipelines.get(id);
    if (pipeline.loadedIn !== host) this.pipelines.load(host, pipeline);
  }

  explain({ fault, dispatch, dropped }: Failure): Error {
    const pipeline = dispatch && this.pipelines.get(dispatch.pipeline);
    const skipped =
      dropped > 0 ? [{ message: `${dropped} queued ${dropped === 1 ? "dispatch" : "dispatches"} did not run.` }] : [];
    if (pipeline?.source && fault.kind !== FaultKind.None)
      return new ShaderError([this.locateFault(pipeline.source, dispatch!, fault), ...skipped]);
    const cause = fault.kind === FaultKind.None ? "was killed, perhaps for lack of memory" : `failed: ${fault.message}`;
    const running = pipeline ? ` while it ran "${pipeline.name}"` : "";
    return new Error(
      [
        `The ${this.capabilities.backend} device's host process ${cause}${running}.`,
        "A new one has taken over its buffers.",
        ...skipped.map(({ message }) => message),
      ].join(" "),
    );
  }

  /** The build with a tuning, loaded. */
  protected variant(compiled: Pipeline, tuning: Tuning | undefined, { threadgroup: [x, y, z] }: Grid): HostPipeline {
    let pipeline = compiled as HostPipeline;
    if (pipeline.source && x * y * z > pipeline.maxThreads) tuning ??= { maxThreads: x * y * z };
    if (tuning) pipeline = this.pipelines.variant(pipeline, tuning);
    this.ensureLoaded(pipeline);
    return pipeline;
  }

  protected submit(pipeline: HostPipeline, bindings: Bindings, grid: Grid): void {
    const { stream } = this;
    const payloadBytes = dispatchPayloadBytes(bindings);
    const start = stream.reserve(payloadBytes);
    encodeDispatch(stream.ring, start, pipeline, bindings, grid);
    stream.submit(start, Command.Dispatch, payloadBytes);
  }

  private ensureLoaded(pipeline: HostPipeline): void {
    const { stream } = this;
    if (pipeline.loadedIn === stream.host) return;
    if (this.pipelines.isCrowded) {
      stream.wait();
      stream.stop();
      this.pipelines.forget();
    }
    stream.withHost((host) => this.pipelines.load(host, pipeline));
  }

  /** Gives the ring offset of the command's payload. */
  private transfer(kind: Command, source: number, destination: number, length: number, upload?: Uint8Array): number {
    const { stream } = this;
    const payloadBytes = kind === Command.Upload || kind === Command.Download ? length : 0;
    const start = stream.reserve(payloadBytes);
    stream.ring.setLong(start + transferField.source, source);
    stream.ring.setLong(start + transferField.destination, destination);
    stream.ring.setLong(start + transferField.length, length);
    if (upload) stream.ring.bytes.set(upload, start + headerBytes);
    stream.submit(start, kind, payloadBytes);
    return start + headerBytes;
  }
}
