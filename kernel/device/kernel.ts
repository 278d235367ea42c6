import { type ArgumentForm, type ArgumentLayout, layOutArguments } from "../msl/argument-layout.js";
import type { KernelSignature } from "../msl/shader.js";
import { type Arguments, type Slot, bindBuffers, formOf, likelyForm, packConstants } from "./arguments.js";
import type { Pipeline, PipelineSource } from "./backend.js";
import type { Device } from "./device.js";
import { type GridOptions, resolveGrid } from "./grid.js";
import type { KernelOptions, Library } from "./library.js";
import { knownKeys } from "./validate.js";

export interface KernelParameter {
  readonly name: string;
  readonly kind: "buffer" | "texture" | "sampler" | "threadgroup";
  /** The number in `[[buffer(n)]]` and its like. */
  readonly index: number;
  /** As the shader spells it, such as "device const float*". */
  readonly type: string;
}

interface Variant {
  readonly layout: ArgumentLayout;
  readonly pipeline: Pipeline;
  readonly constants: Uint8Array;
  readonly constantsView: DataView;
}

// Metal's limit for bytes passed without a buffer is 4 KB, and so is CUDA's for all of a launch's arguments.
const maxConstantBytes = 3400;

/** A compiled kernel function, ready to dispatch. */
export class Kernel {
  readonly name: string;
  /** What a dispatch must supply. Metal fills in the rest, such as `[[thread_position_in_grid]]`. */
  readonly parameters: readonly KernelParameter[];
  readonly #library: Library;
  readonly #signature: KernelSignature;
  readonly #constants: PipelineSource["constants"];
  readonly #slots: readonly Slot[];
  readonly #names: readonly string[];
  readonly #variants = new Map<string, Variant>();

  /** @internal */
  constructor(
    readonly device: Device,
    library: Library,
    signature: KernelSignature,
    constants: PipelineSource["constants"],
  ) {
    this.name = signature.name;
    this.parameters = signature.arguments.map(({ name, kind, index, type }) => ({ name, kind, index, type }));
    this.#library = library;
    this.#signature = signature;
    this.#constants = constants;
    this.#names = this.parameters.map(({ name }) => name);
    this.#slots = signature.arguments.map((parameter) => ({
      parameter,
      what: `${this.name}: argument "${parameter.name}"`,
      optional: parameter.condition !== undefined && !constants.get(parameter.condition)?.[0],
    }));
  }

  /**
   * Queues the kernel, as in `add.dispatch({ a, b, out, n: 1000 }, { threads: 1000 })`. A pointer takes a Buffer or a
   * Tensor; a constant reference also takes a number, an array or a plain object; a `[[threadgroup(n)]]` takes `{ bytes }`.
   */
  dispatch(args: Arguments, grid: GridOptions): void {
    this.plan(args, grid, false)();
  }

  /** The same kernel with these function constants. */
  specialize(options: KernelOptions): Kernel {
    return this.#library.kernel(this.name, options);
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `kernel ${this.name}(${this.parameters.map(({ type, name }) => `${type} ${name}`).join(", ")})`;
  }

  /** @internal Compiles the variant that most dispatches will need. */
  build(): void {
    this.variant(this.#signature.arguments.map(likelyForm));
  }

  /** @internal Checks a dispatch, and gives the function that queues it. One that is `kept` has its own constants. */
  plan(args: Arguments, options: GridOptions, kept: boolean): () => void {
    const { device } = this;
    const { capabilities } = device.driver;
    const slots = this.#slots;
    knownKeys(this.name, "parameter", args, this.#names);
    const grid = resolveGrid(options, capabilities);
    const values = this.#names.map((name) => (Object.hasOwn(args, name) ? args[name] : undefined));
    const variant = this.variant(slots.map((slot, i) => formOf(slot, values[i], device)));
    const { layout, pipeline } = variant;
    // Before the constants are packed, because a pending tensor may be computed by this same kernel.
    let buffers = bindBuffers(slots, values, layout, device);
    const threadgroupBytes = packConstants(slots, values, layout, variant.constantsView);
    const constants = kept ? variant.constants.slice() : variant.constants;

    const total = threadgroupBytes + pipeline.staticThreadgroupMemoryLength;
    if (total > capabilities.maxThreadgroupMemoryLength) {
      throw new RangeError(
        `${this.name} needs ${total} bytes of threadgroup memory, past the limit of ${capabilities.maxThreadgroupMemoryLength}.`,
      );
    }
    if (kept) device.driver.prepare(pipeline, { buffers, constants, threadgroupBytes }, grid);
    return () => {
      if (grid.threads.includes(0)) return;
      if (kept) buffers = bindBuffers(slots, values, layout, device);
      if (layout.logSlot >= 0) buffers[layout.logSlot] = device.log.open();
      device.driver.dispatch(pipeline, { buffers, constants, threadgroupBytes }, grid);
    };
  }

  private variant(forms: readonly ArgumentForm[]): Variant {
    const key = forms.join();
    let variant = this.#variants.get(key);
    if (!variant) {
      const kernel = this.#signature;
      this.#library.requireConstants(kernel, this.#constants);
      const layout = layOutArguments(kernel, forms);
      if (layout.constantBytes > maxConstantBytes) {
        throw new RangeError(
          `${this.name}: arguments passed by value take ${layout.constantBytes} bytes, past the limit of ${maxConstantBytes}. Pass the largest in a Buffer.`,
        );
      }
      const pipeline = this.device.driver.compile({
        library: this.#library.source,
        kernel,
        layout,
        constants: this.#constants,
      });
      const constants = new Uint8Array(layout.constantBytes);
      variant = { layout, pipeline, constants, constantsView: new DataView(constants.buffer) };
      this.#variants.set(key, variant);
    }
    return variant;
  }
}
