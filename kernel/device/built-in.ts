// One of our own shaders. With a warm cache it is never parsed: its text alone finds its outline and its binary.
import { type ArgumentLayout, layOutArguments } from "../msl/argument-layout.js";
import type { StructType } from "../msl/reflect/types.js";
import { type KernelSignature, Shader, builtInName } from "../msl/shader.js";
import { knowsItsGroup } from "../msl/translate/schedule.js";
import type { Backend, LibrarySource, PipelineSource } from "./backend.js";

/** All that a dispatch needs to know of the source. */
export interface Outline {
  readonly fields: readonly { readonly offset: number; readonly size: number; readonly isFloat: boolean }[];
  readonly constantBytes: number;
  readonly knowsItsGroup: boolean;
  /** If the kernel may start before earlier ones end: the buffers that it names before it waits for them. */
  readonly earlyInputs?: readonly number[];
}

/** A kernel whose parameters are pointers, and then one struct of scalars. */
export class BuiltInSource implements PipelineSource {
  readonly library: LibrarySource;
  readonly constants: PipelineSource["constants"] = new Map();
  #layout: ArgumentLayout | undefined;
  #outline: Outline | undefined;

  constructor(
    private readonly driver: Pick<Backend, "remember">,
    readonly name: string,
    readonly text: string,
    /** Its compile matters more than its speed. */
    readonly isQuick: boolean = false,
  ) {
    let shader: Shader | undefined;
    this.library = {
      get shader(): Shader {
        return (shader ??= new Shader({ name: builtInName, firstLine: 1, text, folder: process.cwd() }));
      },
      fastMath: false,
      builtIn: true,
    };
  }

  get kernel(): KernelSignature {
    return this.library.shader.signature(this.name)!;
  }

  get layout(): ArgumentLayout {
    const { kernel } = this;
    const forms = kernel.arguments.map((_, index) => (index === kernel.arguments.length - 1 ? "value" : "buffer"));
    return (this.#layout ??= layOutArguments(kernel, forms));
  }

  get outline(): Outline {
    return (this.#outline ??= this.driver.remember?.([this.name, this.text], () => this.#read()) ?? this.#read());
  }

  #read(): Outline {
    const { kernel, layout } = this;
    const { fields } = (kernel.arguments.at(-1) as { data: StructType }).data;
    return {
      fields: fields.map(({ offset, type }) => ({
        offset,
        size: type.size,
        isFloat: /^(float|double)$/.test(type.name),
      })),
      constantBytes: layout.constantBytes,
      knowsItsGroup: knowsItsGroup(kernel),
      earlyInputs: this.#findEarlyInputs(),
    };
  }

  #findEarlyInputs(): number[] | undefined {
    const { kernel } = this;
    const { code } = this.library.shader.program;
    const words = code.words(code.inside(kernel.definition.body));
    const wait = words.indexOf("__cuda_wait_for_earlier_kernels");
    if (wait < 0) return undefined;
    const named = new Set(words.slice(0, wait));
    return kernel.arguments.slice(0, -1).flatMap(({ name }, at) => (named.has(name) ? [at] : []));
  }
}
