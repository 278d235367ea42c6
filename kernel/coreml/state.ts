import { inspect } from "node:util";
import type { Device } from "../device/device.js";
import { quote } from "../tensor/arguments.js";
import type { DType } from "../tensor/dtype.js";
import { verify } from "../tensor/graph/checks.js";
import { CLEAR } from "../tensor/graph/commands.js";
import { copyOf, evaluate, fill } from "../tensor/graph/evaluate.js";
import { allocate, scoped, type Value } from "../tensor/graph/value.js";
import { formatShape } from "../tensor/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import type { Feature } from "./format/description.js";
import { arrayFor } from "./inputs.js";
import { toValue } from "./run/items.js";

/** What a state knows of the model that made it. */
export interface StateOwner {
  readonly device: Device;
  readonly name: string;
  readonly description: { readonly states: readonly Feature[] };
}

/** What a model remembers between predictions, such as a KV cache. It stays on the device, and changes in place. */
export class State {
  /** @internal The tokens that `generate` has put in it, unless something else has changed it since. */
  tokenIds: readonly number[] | undefined = [];
  #values: Map<string, Value> | undefined;

  /** @internal */
  constructor(readonly owner: StateOwner) {
    const make = ({ name, dtype, shape }: Feature): [string, Value] => [
      name,
      allocate(owner.device, dtype as DType, shape!).retain(),
    ];
    this.#values = scoped(() => new Map(owner.description.states.map(make)));
    this.reset();
  }

  /** The names of its arrays. A model with no state has none. */
  get names(): string[] {
    return this.owner.description.states.map(({ name }) => name);
  }

  /** @internal */
  get values(): ReadonlyMap<string, Value> {
    if (!this.#values) throw new Error("The state has been disposed.");
    return this.#values;
  }

  /** A copy of one array, which later predictions leave as it is. */
  read(name: string): Tensor {
    return Tensor.build(() => copyOf(this.#value("read", name)));
  }

  /** Replaces one array. */
  write(name: string, data: TensorLike): void {
    const target = this.#value("write", name);
    const feature = this.owner.description.states.find((state) => state.name === name)!;
    scoped(() => {
      const value = toValue(arrayFor("state.write", feature, data, target.device), target.device);
      verify(value.checks);
      this.tokenIds = undefined;
      fill(evaluate(target), value);
    });
  }

  /** An independent copy, from which a generation can go another way. */
  clone(): State {
    const { values } = this;
    const copy = new State(this.owner);
    for (const [name, value] of values) evaluate(value).copyTo(evaluate(copy.values.get(name)!));
    copy.tokenIds = this.tokenIds;
    return copy;
  }

  /** Sets everything back to zero. */
  reset(): void {
    this.tokenIds = undefined;
    for (const value of this.values.values()) CLEAR([evaluate(value)]);
    this.tokenIds = [];
  }

  /** Frees the memory now, without waiting for the garbage collector. */
  dispose(): void {
    const values = this.#values;
    this.#values = undefined;
    for (const value of values?.values() ?? []) evaluate(value).dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [inspect.custom](): string {
    const arrays = this.owner.description.states.map(
      ({ name, dtype, shape }) => `${name}: ${dtype} ${formatShape(shape!)}`,
    );
    return `State(${arrays.join(", ") || "empty"}${this.#values ? "" : ", disposed"})`;
  }

  #value(method: string, name: string): Value {
    const value = this.values.get(name);
    if (value) return value;
    throw new RangeError(
      `state.${method}: there is no state ${quote(name)}. The model has ${this.names.join(", ") || "none"}.`,
    );
  }
}
