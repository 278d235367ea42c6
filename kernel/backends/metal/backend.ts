// Apple's GPU. Unlike cpu and cuda it needs no host process: a shader's fault ends only its command buffer.
import type {
  Backend,
  Bindings,
  Capabilities,
  Grid,
  Hidden,
  LibrarySource,
  Mark,
  Pipeline,
  PipelineSource,
  RoutineDefines,
  Size,
  Watcher,
} from "../../device/backend.js";
import type { CoreML } from "../../device/core-ml.js";
import { addon as hostAddon } from "../host/addon.js";
import { type Addon, type DeviceFacts, loadAddon } from "./addon.js";
import { AppleCompiler, ShaderPipeline } from "./compiler.js";
import { AppleCoreML } from "./core-ml.js";
import { Dispatcher } from "./dispatcher.js";
import { type MetalMemory, Pool, isReachable } from "./memory.js";
import { GraphPipeline } from "./routines.js";
import { Stream } from "./stream.js";
import { Transfers } from "./transfers.js";

class MetalBackend implements Backend {
  readonly capabilities: Capabilities;
  readonly watcher: Watcher = hostAddon();
  readonly compilerName: string;
  readonly coreML: CoreML;
  private readonly compiler: AppleCompiler;
  private readonly stream: Stream;
  private readonly pool: Pool;
  private readonly transfers: Transfers;
  private readonly dispatcher: Dispatcher;

  constructor(
    private readonly addon: Addon,
    facts: DeviceFacts,
  ) {
    const { device, isAppleSilicon: _, ...limits } = facts;
    this.capabilities = { backend: "metal", ...limits, maxThreadsPerThreadgroup: limits.maxThreadgroupSize[0] };
    this.compilerName = `Metal, macOS ${addon.systemVersion({})}`;
    this.coreML = new AppleCoreML(addon);
    this.compiler = new AppleCompiler(addon, device);
    this.stream = new Stream(addon, device);
    this.pool = new Pool(addon, facts, this.stream);
    this.transfers = new Transfers(addon, this.pool, this.stream, this.compiler);
    this.dispatcher = new Dispatcher(addon, device, this.pool, this.stream, this.transfers);
  }

  allocate(byteLength: number, mapped: boolean, hidden?: Hidden): MetalMemory | undefined {
    return this.pool.take(byteLength, mapped ? "noCopy" : (hidden ?? "shared"));
  }

  free(memory: MetalMemory): void {
    this.pool.give(memory);
  }

  trim(keepBytes: number): void {
    this.wait();
    this.pool.trim(keepBytes);
  }

  tail(whole: MetalMemory, byteOffset: number): MetalMemory {
    return { ...whole, whole, byteLength: whole.byteLength - byteOffset };
  }

  view(memory: MetalMemory): ArrayBuffer | undefined {
    const { block, byteLength } = memory;
    return isReachable(memory) ? this.addon.view({ buffer: block.object, length: byteLength }) : undefined;
  }

  closeView(view: ArrayBuffer): void {
    hostAddon().detach(view);
  }

  write(memory: MetalMemory, offset: number, bytes: Uint8Array): void {
    this.transfers.write(memory, offset, bytes);
  }

  read(memory: MetalMemory, offset: number, into: Uint8Array): void {
    this.transfers.read(memory, offset, into);
  }

  copy(from: MetalMemory, fromOffset: number, to: MetalMemory, toOffset: number, byteLength: number): void {
    this.transfers.copy(from, fromOffset, to, toOffset, byteLength);
  }

  clear(memory: MetalMemory): void {
    this.transfers.clear(memory);
  }

  check(library: LibrarySource): void {
    this.compiler.library(library);
  }

  compile(source: PipelineSource): Pipeline {
    const pipeline = new ShaderPipeline(this.compiler, source);
    if (!source.library.builtIn) pipeline.build();
    return pipeline;
  }

  precompile(pipeline: Pipeline): void {
    if (pipeline instanceof ShaderPipeline) this.compiler.start(pipeline);
  }

  finishCompiles(): void {
    this.compiler.finishStarted();
  }

  routine(name: string, defines: RoutineDefines): Pipeline | undefined {
    return name === "mpsgraph" ? new GraphPipeline(this.addon, String(defines.graph)) : undefined;
  }

  prepare(pipeline: ShaderPipeline | GraphPipeline, _bindings: Bindings, { threadgroup: [x, y, z] }: Grid): void {
    if (pipeline instanceof ShaderPipeline) this.compiler.makeRoom(pipeline.build(), x * y * z);
  }

  dispatch(pipeline: ShaderPipeline | GraphPipeline, bindings: Bindings, grid: Grid): void {
    if (pipeline instanceof GraphPipeline) return this.stream.add(pipeline.work(bindings.buffers as MetalMemory[]));
    this.prepare(pipeline, bindings, grid);
    this.dispatcher.dispatch(pipeline.build(), bindings, grid);
  }

  dispatchIndirect(
    pipeline: ShaderPipeline,
    bindings: Bindings,
    threadgroup: Size,
    counts: MetalMemory,
    byteOffset: number,
  ): void {
    const grid = { threads: threadgroup, threadgroup };
    this.prepare(pipeline, bindings, grid);
    this.dispatcher.dispatch(pipeline.build(), bindings, grid, this.tail(counts, byteOffset));
  }

  mark(): Mark {
    return this.stream.mark();
  }

  wait(mark?: ReturnType<Stream["mark"]>): void {
    this.stream.wait(mark?.serial);
  }

  cancel(): void {
    this.stream.cancel();
  }
}

export function findDevices(addon: Addon = loadAddon()): Backend[] {
  const found = addon.devices({});
  // Other makers' SIMD groups do not have the 32 lanes that shaders count on.
  const usable = found.filter(({ isAppleSilicon }) => isAppleSilicon);
  if (usable.length > 0) return usable.map((facts) => new MetalBackend(addon, facts));
  const names = found.map(({ name }) => name).join(" and ");
  throw new Error(names ? `The metal device needs Apple silicon, and this Mac has ${names}.` : "Metal found no GPU.");
}
