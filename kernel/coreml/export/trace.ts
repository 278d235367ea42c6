// Calls the model on inputs that have no elements yet, and lists the operations that it asks for.

import type { Buffer } from "../../device/buffer.js";
import { capture, type Capture } from "../../device/capture.js";
import type { Device } from "../../device/device.js";
import type { DType } from "../../graph/dtype.js";
import { sketched } from "../../graph/graph.js";
import type { Shape } from "../../graph/shape.js";
import { stepListener, type StepListener } from "../../graph/steps.js";
import { tape } from "../../graph/tape.js";
import { Call, constant, inputsOf, Value } from "../../graph/value.js";
import { Quantized } from "../../ops/matmul/quantized.js";
import { detach } from "../../ops/shapes/views.js";
import { here, type Problems, type Site } from "./problems.js";

export interface Step {
  /** "input", "stored" (a weight, or other data), "constant", "positions", "shader", or what an operation calls itself. */
  readonly name: string;
  readonly args: readonly unknown[];
  /** The values among `args`. */
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
  readonly site: Site | undefined;
}

/** Devices, functions and the like hold no values, and are the same in each trace. */
export const isPlain = (item: unknown): item is object =>
  Array.isArray(item) || item instanceof Quantized || (item instanceof Object && item.constructor === Object);

function valuesIn(item: unknown): Value[] {
  if (item instanceof Value) return [item];
  if (item instanceof Quantized) return item.tables;
  return isPlain(item) ? Object.values(item).flatMap(valuesIn) : [];
}

/** A value of the open graph whose elements are zeros, if they are ever needed. `onUse` hears of that. */
export function placeholder(device: Device, dtype: DType, shape: Shape, onUse?: () => void): Value {
  const implement = (): Value[] => (onUse?.(), [constant(device, dtype, shape, 0)]);
  const call = new Call({ name: "input", implement }, [], undefined, [{ dtype, shape }]);
  call.outputs.push(new Value(device, dtype, shape, { kind: "applied", call, index: 0 }));
  return call.outputs[0];
}

const READ =
  "a read of numbers that follow from the inputs, as in item(), or a shape that depends on them. Use tensor.where";

export class Trace implements StepListener, Disposable {
  readonly steps: Step[] = [];
  readonly inputs: Value[] = [];
  /** By name. */
  results: ReadonlyMap<string, Value> = new Map();
  readonly #known = new Set<Value>();
  /** Those of a user's shader that has seen the inputs. */
  readonly #shaded = new Set<Buffer>();
  /** Where something first needed the inputs' elements. */
  #firstUse: Site | undefined;

  readonly #capture: Capture = {
    created: () => {},
    queued: (command, buffers) => {
      if (command.kind !== "kernel" || !this.#firstUse) return;
      this.problems.add(`the shader "${command.name}". Write it with tensor operations`, here());
      for (const buffer of buffers) this.#shaded.add(buffer);
    },
    reading: () => {
      if (this.#firstUse) this.problems.add(READ, here());
    },
  };

  /** Stacks are slow to take, so only one trace of a model `keepsSites`. */
  constructor(
    private readonly problems: Problems,
    private readonly keepsSites: boolean,
  ) {}

  run(work: () => ReadonlyMap<string, Value>): void {
    const before = this.problems.count;
    try {
      sketched(() => {
        this.results = capture.during(this.#capture, () => stepListener.during(this, work));
        for (const value of this.results.values()) this.#meet(value);
      });
    } catch (error) {
      // The model has been given zeros for what it read, and may fail because of that.
      if (this.#firstUse) this.problems.check();
      throw error;
    }
    if (this.#firstUse && this.problems.count === before) this.problems.add(READ, this.#firstUse);
  }

  input(device: Device, dtype: DType, shape: Shape): Value {
    const value = placeholder(device, dtype, shape, () => (this.#firstUse ??= here()));
    this.#add("input", [], [value]);
    this.inputs.push(value);
    return value;
  }

  note<Args extends unknown[], Result>(name: string, operation: (...args: Args) => Result, ...args: Args): Result {
    for (const value of valuesIn(args)) this.#meet(value);
    // A slice of the whole gives its input back, but at another length it would be a value of its own.
    const apart = (value: Value): Value =>
      this.#known.has(value) ? tape(detach(value), [value], [(gradient) => gradient]) : value;
    const result = stepListener.during(undefined, () => {
      const made = operation(...args) as Value | Value[];
      return made instanceof Value ? apart(made) : made.map(apart);
    });
    this.#add(name, args, [result].flat());
    return result as Result;
  }

  [Symbol.dispose](): void {
    for (const value of this.#known) value.release();
    this.#known.clear();
  }

  /** Gives a step to a value that no operation announced. */
  #meet(value: Value): void {
    if (this.#known.has(value)) return;
    const { form } = value;
    const sources = value.graph ? inputsOf(form) : [];
    for (const source of sources) this.#meet(source);
    if (form.kind === "constant") this.#add("constant", [form.scalar], [value]);
    else if (form.kind === "view" && !form.base) this.#add("positions", [form.strides, form.offset], [value]);
    else if (sources.length > 0) this.#add(form.kind, sources, [value]);
    else this.#add(form.kind === "stored" && this.#shaded.has(form.buffer) ? "shader" : "stored", [], [value]);
  }

  #add(name: string, args: readonly unknown[], outputs: readonly Value[]): void {
    for (const output of outputs) this.#known.add(output.retain());
    this.steps.push({ name, args, inputs: valuesIn(args), outputs, site: this.keepsSites ? here() : undefined });
  }
}
