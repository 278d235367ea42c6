import type { Pipeline, PipelineSource } from "../../device/backend.js";
import { BuiltInSource } from "../../device/built-in.js";
import { Build } from "./builds.js";
import type { HostProcess } from "./host-process.js";
import { isStillCached } from "./shader-cache.js";
import { type Compiler, type Tuning, buildKernel, builtInBuild } from "./toolchain.js";

/** The request that makes a host ready to run a pipeline. The pipeline's id goes before the fields. */
export type LoadRequest = () => readonly [name: string, ...fields: string[]];

export interface Loadable {
  readonly request: LoadRequest;
  /** What the request waits for, if the code may not have been compiled yet. */
  readonly build?: Build;
}

export interface HostPipeline extends Pipeline, Loadable {
  readonly id: number;
  readonly name: string;
  /** Absent for a routine. */
  readonly source: PipelineSource | undefined;
  staticThreadgroupMemoryLength: number;
  /** On a GPU, a kernel's registers limit its threadgroup. */
  maxThreads: number;
  workspaceBytes?: number;
  loadedIn?: HostProcess;
  /** The same kernel with other tunings. Absent in those themselves. */
  readonly variants?: Map<string, HostPipeline>;
  readonly tuning?: Tuning;
}

// Each takes several of the 65,530 mappings that Linux allows a process. On macOS each that has threadgroup variables
// takes one of 512 thread-specific keys.
const maxLoaded = process.platform === "darwin" ? 448 : 2048;

/** Builds a file now, and again if the cache has been emptied by the time that a host needs it. */
function builtNow(build: () => string): Loadable {
  let path = build();
  return { request: () => ["load", isStillCached(path) ? path : (path = build())] };
}

export const builtLater = (build: Build): Loadable => ({ build, request: () => ["load", build.finish()] });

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

  create(name: string, { request, build }: Loadable, source?: PipelineSource): HostPipeline {
    return { id: this.nextId++, name, source, request, build, staticThreadgroupMemoryLength: 0, maxThreads: Infinity };
  }

  build(source: PipelineSource, tuning?: Tuning): HostPipeline {
    const { compiler } = this;
    const pipeline =
      source instanceof BuiltInSource
        ? this.create(source.name, builtLater(builtInBuild(compiler, source, tuning)), source)
        : this.create(
            source.kernel.name,
            builtNow(() => buildKernel(compiler, source, tuning).path),
            source,
          );
    return tuning ? { ...pipeline, tuning } : { ...pipeline, variants: new Map() };
  }

  variant({ source, variants }: HostPipeline, tuning: Tuning): HostPipeline {
    const key = JSON.stringify(tuning);
    if (!variants!.has(key)) variants!.set(key, this.build(source!, tuning));
    return variants!.get(key)!;
  }

  load(host: HostProcess, pipeline: HostPipeline): void {
    const [name, ...fields] = pipeline.request();
    host.send(name, [pipeline.id, ...fields]);
    // A library may take a second to load, in which the compilers should not run out of work.
    const [maxThreads = 0, threadgroupBytes = 0, workspaceBytes = 0] = host.reply(Build.advance).fields.map(Number);
    pipeline.workspaceBytes = workspaceBytes;
    pipeline.maxThreads = maxThreads;
    pipeline.staticThreadgroupMemoryLength = threadgroupBytes;
    this.loaded.set(pipeline.id, pipeline);
    pipeline.loadedIn = host;
  }
}
