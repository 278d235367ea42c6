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
import { Backlog } from "./backlog.js";
import { Build } from "./builds.js";
import { CommandStream, type Failure, type HostLifecycle, type FaultReport } from "./command-stream.js";
import { type EncodedDispatch, dispatchPayloadBytes, encodeDispatch, transferField } from "./dispatch-encoding.js";
import type { Heap } from "./heap.js";
import type { HostMemory } from "./host-memory.js";
import { HostEnded, type HostProcess } from "./host-process.js";
import { type HostPipeline, type Loadable, Pipelines } from "./pipelines.js";
import { Command, type Fault, FaultKind, type Ring, headerBytes } from "./ring.js";
import { cachedValue } from "./shader-cache.js";
import { type Compiler, type Tuning, checkLibrary, translatorIdentity } from "./toolchain.js";
import { EncodedBatch } from "./encoded-batch.js";

// Several fit in the ring at once, so that copying one overlaps the transfer of the last.
const chunkBytes = 2 << 20;
// Up to here, queueing a write is cheaper than waiting for the device.
const queuedWriteBytes = 256 << 10;
// A write that waits in the backlog keeps a copy of its bytes.
const backloggedWriteBytes = 64 << 10;

// How our own shaders are built depends only on the grid.
const NO_BINDINGS: Bindings = { buffers: [], constants: new Uint8Array(), threadgroupBytes: 0 };

export abstract class HostBackend implements Backend, HostLifecycle {
  abstract readonly spinMicroseconds: number;
  abstract readonly mostCommandsToSpinFor: number;
  protected abstract readonly heaps: readonly Heap[];
  readonly watcher: Watcher = addon();
  protected readonly pipelines: Pipelines;
  private readonly backlog = new Backlog();
  /** A command of ours that is queued again has the same grid, and finding its build takes longer than queueing it. */
  private readonly variantsByGrid = new WeakMap<Grid, { pipeline: HostPipeline; variant: HostPipeline }>();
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
  protected abstract routineRequests(name: string, defines: RoutineDefines): Iterable<Loadable>;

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
    this.compiler.trim?.();
    for (const heap of this.heaps) {
      if (heap.idleBytes() <= keepBytes) continue;
      this.wait();
      heap.trim(keepBytes);
    }
  }

  tail(memory: Memory, byteOffset: number): HostMemory {
    const whole = memory as HostMemory;
    return { ...whole, whole, offset: whole.offset + byteOffset, byteLength: whole.byteLength - byteOffset };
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
    if (!this.backlog.isEmpty && bytes.length > 0 && bytes.length <= backloggedWriteBytes) {
      const kept = new Uint8Array(bytes);
      return this.backlog.add(() => this.transfer(Command.Upload, 0, base + offset, kept.length, kept));
    }
    this.backlog.flush();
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
    this.backlog.flush();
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
    const [source, destination] = [(from as HostMemory).offset + fromOffset, (to as HostMemory).offset + toOffset];
    this.transferInTurn(Command.Copy, source, destination, byteLength);
  }

  clear(memory: Memory): void {
    this.transferInTurn(Command.Fill, 0, (memory as HostMemory).offset, memory.byteLength);
  }

  check(library: LibrarySource): void {
    checkLibrary(this.compiler, library);
  }

  remember<Value>(key: readonly string[], compute: () => Value): Value {
    return cachedValue([translatorIdentity, ...key], compute);
  }

  compile(source: PipelineSource): Pipeline {
    const pipeline = this.pipelines.build(source);
    if (!pipeline.build) this.ensureLoaded(pipeline);
    return pipeline;
  }

  routine(name: string, defines: RoutineDefines): Pipeline | undefined {
    for (const loadable of this.routineRequests(name, defines)) {
      const pipeline = this.pipelines.create(name, loadable);
      if (pipeline.build || this.tryToLoad(pipeline)) return pipeline;
    }
    return undefined;
  }

  precompile(compiled: Pipeline, grid: Grid): void {
    this.tuned(compiled, NO_BINDINGS, grid).build?.request();
    Build.advance();
  }

  finishCompiles(): void {
    this.backlog.flush();
    Build.finishAll();
  }

  prepare(compiled: Pipeline, bindings: Bindings, grid: Grid): HostPipeline {
    return this.loaded(this.tuned(compiled, bindings, grid), grid);
  }

  dispatch(compiled: Pipeline, bindings: Bindings, grid: Grid): void {
    const { backlog } = this;
    if ((compiled as HostPipeline).source?.library.builtIn === false) {
      backlog.flush();
      return this.dispatchGuarded(compiled, bindings, grid);
    }
    const pipeline = this.tuned(compiled, bindings, grid);
    const { build } = pipeline;
    build?.request();
    if (backlog.isEmpty && build?.isDone !== false) return this.submit(this.loaded(pipeline, grid), bindings, grid);
    const kept = { ...bindings, buffers: [...bindings.buffers], constants: bindings.constants.slice() };
    backlog.add(() => this.submit(this.loaded(pipeline, grid), kept, grid), build);
  }

  batch(commands: readonly BatchCommand[], asGraph: boolean): Batch {
    for (const command of commands) {
      if (command.kind === "dispatch") this.tuned(command.pipeline, NO_BINDINGS, command.grid).build?.request();
    }
    const variantOf = (pipeline: Pipeline, grid: Grid): HostPipeline => this.prepare(pipeline, NO_BINDINGS, grid);
    const batch = new EncodedBatch(commands, asGraph, variantOf);
    let loadedIn: HostProcess | undefined;
    return {
      constantsOf: (command) => batch.constantsOf(command),
      submit: (bases) => {
        this.backlog.flush();
        // Loading may replace a crowded host.
        for (let host; loadedIn !== (host = this.stream.host); loadedIn = host) {
          for (const pipeline of batch.pipelines) this.ensureLoaded(pipeline);
        }
        batch.submit(this.stream, bases as readonly HostMemory[]);
      },
    };
  }

  mark(): Mark {
    this.backlog.flush();
    return this.stream.mark();
  }

  wait(mark?: Mark): void {
    if (!mark) this.backlog.flush();
    this.opened?.wait(mark);
  }

  cancel(): void {
    Build.stopAll();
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

  /** Of a user's kernel. */
  protected dispatchGuarded(compiled: Pipeline, bindings: Bindings, grid: Grid): void {
    this.submit(this.prepare(compiled, bindings, grid), bindings, grid);
  }

  /** The build with a tuning, loaded. */
  protected variant(compiled: Pipeline, tuning: Tuning | undefined, grid: Grid): HostPipeline {
    const pipeline = compiled as HostPipeline;
    return this.loaded(tuning ? this.pipelines.variant(pipeline, tuning) : pipeline, grid);
  }

  protected submit(pipeline: HostPipeline, bindings: Bindings, grid: Grid): void {
    const { stream } = this;
    const payloadBytes = dispatchPayloadBytes(bindings);
    const start = stream.reserve(payloadBytes);
    encodeDispatch(stream.ring, start, pipeline, bindings, grid);
    stream.submit(start, Command.Dispatch, payloadBytes);
  }

  private tuned(compiled: Pipeline, bindings: Bindings, grid: Grid): HostPipeline {
    const pipeline = compiled as HostPipeline;
    const known = this.variantsByGrid.get(grid);
    if (known?.pipeline === pipeline) return known.variant;
    const tuning = pipeline.source && this.tuningFor(pipeline.source, bindings, grid);
    if (!tuning) return pipeline;
    const variant = this.pipelines.variant(pipeline, tuning);
    if (pipeline.source!.library.builtIn) this.variantsByGrid.set(grid, { pipeline, variant });
    return variant;
  }

  /** The pipeline, or another build if it turns out to leave no room for the threadgroup. */
  private loaded(pipeline: HostPipeline, grid: Grid): HostPipeline {
    this.ensureLoaded(pipeline);
    const [x, y, z] = grid.threadgroup;
    const fits = !pipeline.variants || x * y * z <= pipeline.maxThreads;
    return fits ? pipeline : this.variant(pipeline, { maxThreads: x * y * z }, grid);
  }

  private ensureLoaded(pipeline: HostPipeline): void {
    if (pipeline.loadedIn === this.stream.host) return;
    pipeline.build?.finish();
    this.withRoomToLoad((host) => this.pipelines.load(host, pipeline));
  }

  /** False if the host refuses it, as it does when a library is missing. */
  private tryToLoad(pipeline: HostPipeline): boolean {
    const isLoaded = this.withRoomToLoad((host) => {
      try {
        this.pipelines.load(host, pipeline);
        return true;
      } catch (error) {
        if (error instanceof HostEnded) throw error;
        return false;
      }
    });
    // An earlier fault must not pass for a missing library.
    if (!isLoaded) this.stream.wait();
    return isLoaded;
  }

  private withRoomToLoad<Result>(load: (host: HostProcess) => Result): Result {
    const { stream } = this;
    if (this.pipelines.isCrowded) {
      stream.wait();
      stream.stop();
      this.pipelines.forget();
    }
    return stream.withHost(load);
  }

  private transferInTurn(kind: Command, source: number, destination: number, length: number): void {
    if (length === 0) return;
    if (this.backlog.isEmpty) this.transfer(kind, source, destination, length);
    else this.backlog.add(() => this.transfer(kind, source, destination, length));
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
