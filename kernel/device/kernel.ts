import { shaderDebugger } from "../base/shader-debugger.js";
import { type ArgumentForm, layOutArguments } from "../msl/argument-layout.js";
import { scalarOf } from "../msl/reflect/types.js";
import type { KernelSignature } from "../msl/shader.js";
import { type Arguments, type Slot, bindBuffers, formOf, likelyForm, packConstants } from "./arguments.js";
import type { Memory, Pipeline, PipelineSource } from "./backend.js";
import { offerToDebugger } from "./debug/cursor.js";
import { type DebugOptions, type DebugRun, debug } from "./debug/debug-run.js";
import type { Device } from "./device.js";
import { type GridOptions, resolveGrid } from "./grid.js";
import { refuseHabits } from "./habits.js";
import { type BenchmarkResult, benchmark } from "./inspection/benchmark.js";
import { type CheckResult, checkResult } from "./inspection/check.js";
import { firstChecks } from "./inspection/first-checks.js";
import { type Planned, observe } from "./inspection/observed.js";
import { Trace, mostTraced } from "./inspection/trace.js";
import type { KernelOptions, Library } from "./library.js";
import { warnIfOutdated } from "./shader-cells.js";
import type { Buffer } from "./buffer.js";
import { capture } from "./capture.js";
import { argumentValues } from "./argument-keys.js";
import { withDataInBuffer } from "./constant-data.js";
import { type IndirectGrid, bindCounts, currentGrid, isIndirect, oneGroupOf } from "./indirect.js";
import { type KernelCommand, queueKernel } from "./kernel-command.js";
import { byteOffsetOf, wholeOf } from "./memory-tail.js";
import { type ShaderType, findType } from "./shader-type.js";

export interface KernelParameter {
  /** Its key in the arguments of a dispatch. */
  readonly name: string;
  /** What it takes. */
  readonly kind: "buffer" | "texture" | "sampler" | "threadgroup";
  /** The number in `[[buffer(n)]]` and its like. */
  readonly index: number;
  /** As the shader spells it, such as "device const float*". */
  readonly type: string;
}

interface Variant {
  readonly source: PipelineSource;
  readonly pipeline: Pipeline;
  readonly constants: Uint8Array;
  readonly constantsView: DataView;
}

// Metal's limit for bytes passed without a buffer is 4 KB, and so is CUDA's for all of a launch's arguments.
const maxConstantBytes = 3400;

/** A compiled kernel function, ready to dispatch. */
export class Kernel {
  /** Its name in the source. */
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
    /** Where it runs. */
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
    Object.freeze(this);
  }

  /**
   * Queues the kernel, as in `add.dispatch({ a, b, out, n: 1000 }, { threads: 1000 })`. A pointer takes a Buffer, a
   * `buffer.at(byteOffset)` or a Tensor; a `constant` pointer or reference also takes a number, an array or a plain
   * object; a `[[threadgroup(n)]]` takes `{ bytes }`. Arguments may also go by index, as in `[a, b, out, 1000]`.
   */
  dispatch(args: Arguments, grid: GridOptions | IndirectGrid): void {
    this.plan(args, grid, false)();
  }

  /**
   * Looks for accesses out of bounds, races, reads of what has no value, divergent barriers and other undefined
   * behaviour. It runs on the CPU, on copies of the arguments.
   */
  check(args: Arguments, grid: GridOptions | IndirectGrid): CheckResult {
    const planned = this.#bind(args, grid);
    const result = checkResult(this.name, observe(planned, 0));
    firstChecks.forgo(this);
    return result;
  }

  /** Records which thread touches which element. It runs on the CPU, on copies of the arguments. */
  trace(args: Arguments, grid: GridOptions | IndirectGrid): Trace {
    return new Trace(this.name, observe(this.#bind(args, grid), mostTraced));
  }

  /**
   * Records every statement that one threadgroup runs, with each thread's variables. It runs on the CPU, on copies of
   * the arguments.
   */
  debug(args: Arguments, grid: GridOptions | IndirectGrid, options: DebugOptions = {}): DebugRun {
    return debug(this.#bind(args, grid), options);
  }

  /** Warms up, then times many dispatches on the device. They write to copies of the arguments. */
  benchmark(args: Arguments, grid: GridOptions | IndirectGrid): BenchmarkResult {
    const planned = this.#bind(args, grid);
    return benchmark(planned, planned.pipeline);
  }

  /** The same kernel with these function constants, beside those that it has. */
  specialize(options: KernelOptions): Kernel {
    const kernel = this.#library.unbuilt(this.name, options, this.#constants);
    kernel.build();
    return kernel;
  }

  /** The layout of one of the shader's types, to pack and read arrays of it: `kernel.type("Particle")`. */
  type(name: string): ShaderType {
    return findType(this.#library.source.shader, name, this.#signature);
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `kernel ${this.name}(${this.parameters.map(({ type, name }) => `${type} ${name}`).join(", ")})`;
  }

  /** @internal The dtype that a tensor must have, if the parameter's type decides that. */
  dtypeOf(name: string): string | undefined {
    const parameter = this.#signature.arguments.find((each) => each.name === name);
    return parameter?.kind === "buffer" && parameter.data ? scalarOf(parameter.data)?.dtype : undefined;
  }

  /** @internal Compiles the variant that most dispatches will need. */
  build(): void {
    this.#variant(this.#signature.arguments.map(likelyForm));
  }

  /** @internal Checks a dispatch, and gives the function that queues it. One that is `kept` has its own constants. */
  plan(args: Arguments, options: GridOptions | IndirectGrid, kept: boolean): () => void {
    const { device, name } = this;
    const indirect = isIndirect(options) ? options : undefined;
    const planned = this.#bind(args, indirect ? oneGroupOf(indirect) : (options as GridOptions));
    const { source, pipeline, values, grid, bindings } = planned;
    const { layout } = source;
    const constants = kept ? bindings.constants.slice() : bindings.constants;
    if (kept) device.driver.prepare(pipeline, bindings, grid);
    if (kept && indirect) bindCounts(indirect, device);
    return () => {
      if (grid.threads.includes(0)) return;
      const bound: Buffer[] | undefined = capture.current && [];
      const { threadgroupBytes } = bindings;
      const { logSlot } = layout;
      const buffers =
        kept || bound ? bindBuffers(this.#slots, values, layout, device, bound) : (bindings.buffers as Memory[]);
      const counts = indirect && bindCounts(indirect, device);
      if (shaderDebugger.attached) {
        const queued = { ...planned, bindings: { buffers, constants, threadgroupBytes } };
        const now = (): Planned => (indirect ? { ...queued, grid: currentGrid(indirect, device) } : queued);
        offerToDebugger(source, now, shaderDebugger.attached);
      }
      if (logSlot >= 0) buffers[logSlot] = device.log.open();
      if (firstChecks.isDue(this, source))
        firstChecks.note(this, { ...planned, bindings: { buffers, constants, threadgroupBytes } }, counts);
      if (bound) device.driver.prepare(pipeline, { buffers, constants, threadgroupBytes }, grid);
      const command: KernelCommand = {
        kind: "kernel",
        name,
        pipeline,
        constants: bound ? constants.slice() : constants,
        threadgroupBytes,
        grid,
        logSlot,
        byteOffsets: buffers.map(byteOffsetOf),
        countsOffset: counts?.byteOffset,
      };
      const memories = buffers.map(wholeOf);
      if (counts) memories.push(counts.buffer.use("An indirect grid", false));
      capture.current?.queuing?.(device);
      queueKernel(device, command, memories);
      if (!bound) return;
      if (logSlot >= 0) bound[logSlot] = device.emptyBuffer;
      capture.current!.queued(command, counts ? [...bound, counts.buffer] : bound, device);
    };
  }

  /** An indirect grid is read now. */
  #bind(args: Arguments, options: GridOptions | IndirectGrid): Planned & { readonly pipeline: Pipeline } {
    const { device } = this;
    const { capabilities } = device.driver;
    const slots = this.#slots;
    if (!this.#library.source.builtIn) warnIfOutdated(this);
    const values = argumentValues(this.name, slots, this.#names, args).map((value, i) =>
      withDataInBuffer(slots[i], value, device),
    );
    const grid = isIndirect(options) ? currentGrid(options, device) : resolveGrid(options, capabilities);
    const { source, pipeline, constants, constantsView } = this.#variant(
      slots.map((slot, i) => formOf(slot, values[i], device)),
    );
    // Before the constants are packed, because a pending tensor may be computed by this same kernel.
    const buffers = bindBuffers(slots, values, source.layout, device);
    const threadgroupBytes = packConstants(slots, values, source.layout, constantsView);
    const total = threadgroupBytes + pipeline.staticThreadgroupMemoryLength;
    if (total > capabilities.maxThreadgroupMemoryLength) {
      throw new RangeError(
        `${this.name} needs ${total} bytes of threadgroup memory, past the limit of ${capabilities.maxThreadgroupMemoryLength}.`,
      );
    }
    return { device, source, pipeline, values, grid, bindings: { buffers, constants, threadgroupBytes } };
  }

  #variant(forms: readonly ArgumentForm[]): Variant {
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
      const source = { library: this.#library.source, kernel, layout, constants: this.#constants };
      firstChecks.prepare(this, source);
      const pipeline = this.device.driver.compile(source);
      const constants = new Uint8Array(layout.constantBytes);
      variant = { source, pipeline, constants, constantsView: new DataView(constants.buffer) };
      this.#variants.set(key, variant);
    }
    return variant;
  }
}

refuseHabits(Kernel);
