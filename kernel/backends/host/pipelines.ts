import { existsSync } from "node:fs";
import type { Pipeline, PipelineSource } from "../../device/backend.js";
import type { HostProcess } from "./host-process.js";
import { type Compiler, buildKernel } from "./toolchain.js";

export interface HostPipeline extends Pipeline {
  readonly id: number;
  readonly source: PipelineSource;
  /** The threadgroup size that the compiler was told to leave room for. */
  readonly bound: number | undefined;
  path: string;
  staticThreadgroupMemoryLength: number;
  /** On a GPU, a kernel's registers limit its threadgroup. */
  maxThreads: number;
  loadedIn?: HostProcess;
  /** The same kernel, squeezed into fewer registers. */
  roomier?: HostPipeline;
}

// Each takes several of the 65,530 mappings that Linux allows a process.
const maxLoaded = 2048;

/** The pipelines that one device's host has loaded, or that its queued commands name. */
export class Pipelines {
  private readonly loaded = new Map<number, HostPipeline>();
  private nextId = 0;

  constructor(private readonly compiler: Compiler) {}

  /** The host should be replaced, once it is idle, and `forget` called. */
  get isCrowded(): boolean {
    return this.loaded.size >= maxLoaded;
  }

  forget(): void {
    this.loaded.clear();
  }

  get(id: number): HostPipeline {
    return this.loaded.get(id)!;
  }

  build(source: PipelineSource, bound?: number): HostPipeline {
    const { path } = buildKernel(this.compiler, source, { maxThreads: bound });
    return { id: this.nextId++, source, bound, path, staticThreadgroupMemoryLength: 0, maxThreads: bound ?? 0 };
  }

  withRoomFor(pipeline: HostPipeline, threads: number): HostPipeline {
    while (pipeline.maxThreads < threads) pipeline = pipeline.roomier ??= this.build(pipeline.source, threads);
    return pipeline;
  }

  load(host: HostProcess, pipeline: HostPipeline): void {
    // The cache may have been emptied since the build.
    if (!existsSync(pipeline.path)) pipeline.path = this.build(pipeline.source, pipeline.bound).path;
    const [maxThreads, threadgroupBytes] = host.request("load", [pipeline.id, pipeline.path]).fields.map(Number);
    pipeline.maxThreads = maxThreads;
    pipeline.staticThreadgroupMemoryLength = threadgroupBytes;
    this.loaded.set(pipeline.id, pipeline);
    pipeline.loadedIn = host;
  }
}
