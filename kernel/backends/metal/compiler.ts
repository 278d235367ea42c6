import type { LibrarySource, Pipeline, PipelineSource } from "../../device/backend.js";
import { pack } from "../../device/packing.js";
import { ShaderError } from "../../msl/shader-error.js";
import { attributesIn } from "../../msl/syntax/variables.js";
import { type Addon, type DeviceHandle, type Handle, type Job, type PipelineFacts, finish } from "./addon.js";
import { WholeSource } from "./source.js";

export interface BuiltPipeline {
  readonly source: PipelineSource;
  /** Replaced when a larger threadgroup comes than it has room for. */
  facts: PipelineFacts;
  /** Where each argument is bound; undefined for one that function constants have removed. */
  readonly indices: readonly (number | undefined)[];
}

export class ShaderPipeline implements Pipeline {
  #built: BuiltPipeline | undefined;

  constructor(
    private readonly compiler: AppleCompiler,
    readonly source: PipelineSource,
  ) {}

  get isBuilt(): boolean {
    return this.#built !== undefined;
  }

  get staticThreadgroupMemoryLength(): number {
    return this.build().facts.staticThreadgroupMemoryLength;
  }

  build(): BuiltPipeline {
    return (this.#built ??= this.compiler.pipeline(this.source));
  }
}

function constantBytes({ library, constants }: PipelineSource): { name: string; bytes: Uint8Array }[] {
  return library.shader.functionConstants.flatMap(({ name, type }) => {
    const parts = constants.get(name);
    if (!parts) return [];
    const view = new DataView(new ArrayBuffer(type.size));
    pack(name, type, type.kind === "vector" ? parts : parts[0], view, 0);
    return { name, bytes: new Uint8Array(view.buffer) };
  });
}

function statesItsLimit({ library, kernel: { definition, instantiation = definition } }: PipelineSource): boolean {
  return [definition, instantiation]
    .flatMap((declaration) => attributesIn(library.shader.program.code, declaration))
    .some(({ name }) => name === "max_total_threads_per_threadgroup");
}

/** A job gives its result only once. */
function take<Key extends object, Value>(jobs: WeakMap<Key, Value>, key: Key): Value | undefined {
  const job = jobs.get(key);
  jobs.delete(key);
  return job;
}

/** Apple's compiler, which keeps a cache of its own on disk. */
export class AppleCompiler {
  private readonly libraries = new WeakMap<LibrarySource, Handle<"library">>();
  private readonly libraryJobs = new WeakMap<LibrarySource, Job<Handle<"library">>>();
  private readonly pipelineJobs = new WeakMap<PipelineSource, Job<PipelineFacts>>();
  private readonly started = new Set<ShaderPipeline>();

  constructor(
    private readonly addon: Addon,
    private readonly device: DeviceHandle,
  ) {}

  /** Its library compiles in the background from now on. */
  start(pipeline: ShaderPipeline): void {
    const { library } = pipeline.source;
    if (pipeline.isBuilt || this.started.has(pipeline)) return;
    if (!this.libraryJobs.has(library)) this.libraryJobs.set(library, this.startLibrary(library));
    this.started.add(pipeline);
  }

  /** Builds the pipelines that were started, side by side. */
  finishStarted(): void {
    const pipelines = [...this.started].filter(({ isBuilt }) => !isBuilt);
    this.started.clear();
    for (const { source } of pipelines) this.pipelineJobs.set(source, this.startPipeline(source, 0));
    for (const pipeline of pipelines) pipeline.build();
  }

  library(library: LibrarySource): Handle<"library"> {
    const { libraries } = this;
    if (libraries.has(library)) return libraries.get(library)!;
    const job = take(this.libraryJobs, library) ?? this.startLibrary(library);
    try {
      libraries.set(library, finish(this.addon, job));
    } catch (error) {
      throw new WholeSource(library.shader).errorFrom((error as Error).message);
    }
    return libraries.get(library)!;
  }

  pipeline(source: PipelineSource): BuiltPipeline {
    const facts = this.build(source, 0);
    const indices = source.kernel.arguments.map(({ name, index, condition }) => {
      const reflected = facts.bindings.find((binding) => binding.name === name);
      return condition === undefined || reflected?.isUsed ? (reflected?.index ?? index) : undefined;
    });
    return { source, facts, indices };
  }

  makeRoom(pipeline: BuiltPipeline, threads: number): void {
    // Metal does not let a pipeline's limit differ from the one in its kernel's source.
    if (threads > pipeline.facts.maxThreads && !statesItsLimit(pipeline.source))
      pipeline.facts = this.build(pipeline.source, threads);
    if (threads <= pipeline.facts.maxThreads) return;
    throw new RangeError(
      `A threadgroup of ${threads} threads is past the limit of ${pipeline.facts.maxThreads} that this GPU sets for ${pipeline.source.kernel.name}.`,
    );
  }

  private startLibrary({ shader, fastMath }: LibrarySource): Job<Handle<"library">> {
    const { text } = new WholeSource(shader);
    return this.addon.newLibrary({ device: this.device, source: text, fastMath, logs: text.includes("os_log") });
  }

  private startPipeline(source: PipelineSource, maxThreads: number): Job<PipelineFacts> {
    const library = this.library(source.library);
    return this.addon.newPipeline({ library, name: source.kernel.name, constants: constantBytes(source), maxThreads });
  }

  private build(source: PipelineSource, maxThreads: number): PipelineFacts {
    const { name } = source.kernel;
    const job = (maxThreads === 0 && take(this.pipelineJobs, source)) || this.startPipeline(source, maxThreads);
    try {
      return finish(this.addon, job);
    } catch (error) {
      throw new ShaderError([{ message: `error: ${name}: ${(error as Error).message}` }]);
    }
  }
}
