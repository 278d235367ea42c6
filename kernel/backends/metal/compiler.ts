import type { LibrarySource, Pipeline, PipelineSource } from "../../device/backend.js";
import { pack } from "../../device/packing.js";
import { ShaderError } from "../../msl/shader-error.js";
import { attributesIn } from "../../msl/syntax/variables.js";
import { type Addon, type DeviceHandle, type Handle, type PipelineFacts, finish } from "./addon.js";
import { WholeSource } from "./source.js";

export interface ShaderPipeline extends Pipeline {
  readonly source: PipelineSource;
  /** Replaced when a larger threadgroup comes than it has room for. */
  facts: PipelineFacts;
  /** Where each argument is bound; undefined for one that function constants have removed. */
  readonly indices: readonly (number | undefined)[];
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

/** Apple's compiler, which keeps a cache of its own on disk. */
export class AppleCompiler {
  private readonly libraries = new WeakMap<LibrarySource, Handle<"library">>();

  constructor(
    private readonly addon: Addon,
    private readonly device: DeviceHandle,
  ) {}

  library(library: LibrarySource): Handle<"library"> {
    const { addon, device, libraries } = this;
    if (libraries.has(library)) return libraries.get(library)!;
    const { shader, fastMath } = library;
    const source = new WholeSource(shader);
    const job = addon.newLibrary({ device, source: source.text, fastMath, logs: source.text.includes("os_log") });
    try {
      libraries.set(library, finish(addon, job));
    } catch (error) {
      throw source.errorFrom((error as Error).message);
    }
    return libraries.get(library)!;
  }

  pipeline(source: PipelineSource): ShaderPipeline {
    const facts = this.build(source, 0);
    const indices = source.kernel.arguments.map(({ name, index, condition }) => {
      const reflected = facts.bindings.find((binding) => binding.name === name);
      return condition === undefined || reflected?.isUsed ? (reflected?.index ?? index) : undefined;
    });
    return { source, facts, indices, staticThreadgroupMemoryLength: facts.staticThreadgroupMemoryLength };
  }

  makeRoom(pipeline: ShaderPipeline, threads: number): void {
    // Metal does not let a pipeline's limit differ from the one in its kernel's source.
    if (threads > pipeline.facts.maxThreads && !statesItsLimit(pipeline.source))
      pipeline.facts = this.build(pipeline.source, threads);
    if (threads <= pipeline.facts.maxThreads) return;
    throw new RangeError(
      `A threadgroup of ${threads} threads is past the limit of ${pipeline.facts.maxThreads} that this GPU sets for ${pipeline.source.kernel.name}.`,
    );
  }

  private build(source: PipelineSource, maxThreads: number): PipelineFacts {
    const { name } = source.kernel;
    const library = this.library(source.library);
    const job = this.addon.newPipeline({ library, name, constants: constantBytes(source), maxThreads });
    try {
      return finish(this.addon, job);
    } catch (error) {
      throw new ShaderError([{ message: `error: ${name}: ${(error as Error).message}` }]);
    }
  }
}
