import { inspect } from "node:util";
import { uninterrupted } from "../base/interrupts.js";
import type { Device } from "../device/device.js";
import { quote } from "../base/validate.js";
import type { CacheContents } from "../generate/model.js";
import { verify } from "../graph/checks.js";
import { allowingReads } from "../graph/relay.js";
import { unrepeatable } from "../graph/tracing.js";
import { scoped } from "../graph/value.js";
import { formatShape } from "../graph/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import type { Feature } from "./format/description.js";
import { arrayFor } from "./inputs.js";
import { toValue } from "./run/items.js";
import type { StateStore } from "./state-store.js";

const USES_STATE = "uses a Core ML model's state, which changes in place. Call predict outside it";

/** What a state knows of the model that made it. */
export interface StateOwner {
  /** Where the model runs. */
  readonly device: Device;
  /** The model's name. */
  readonly name: string;
  /** What the model says of itself. */
  readonly description: {
    /** The arrays that it keeps. */
    readonly states: readonly Feature[];
  };
}

/** What a model remembers between predictions, such as a KV cache. It stays on the device, and changes in place. */
export class State {
  /** @internal Undefined once something other than `generate` has changed it. */
  contents: CacheContents | undefined = { tokenIds: [] };
  /** @internal The arrays that a prediction began to change, and has not finished. */
  unfinished: readonly Feature[] = [];
  #store: StateStore | undefined;
  readonly #newStore: () => StateStore;

  /** @internal */
  constructor(
    /** The model that made it. */
    readonly owner: StateOwner,
    newStore: () => StateStore,
  ) {
    this.#newStore = newStore;
    this.#store = newStore();
    if (owner.description.states.length > 0) unrepeatable(USES_STATE);
  }

  /** The names of its arrays. A model with no state has none. */
  get names(): string[] {
    return this.owner.description.states.map(({ name }) => name);
  }

  /** @internal */
  get isHalfChanged(): boolean {
    return this.unfinished.length > 0;
  }

  /** @internal */
  get store(): StateStore {
    if (!this.#store) throw new Error("The state has been disposed.");
    if (this.owner.description.states.length > 0) unrepeatable(USES_STATE);
    return this.#store;
  }

  /** A copy of one array, which later predictions leave as it is. */
  read(name: string): Tensor {
    const feature = this.#feature("read", name);
    if (this.unfinished.includes(feature)) this.checkFinished("state.read");
    return Tensor.build(() => this.store.read(feature));
  }

  /** Replaces one array. */
  write(name: string, data: TensorLike): void {
    const [{ store }, { device }, feature] = [this, this.owner, this.#feature("write", name)];
    const write = (): void => {
      const value = toValue(arrayFor("state.write", feature, data, { device }), device);
      value.graph?.resolve(value);
      verify(value.checks);
      uninterrupted(() => {
        this.contents = undefined;
        store.write(feature, value);
        this.unfinished = this.unfinished.filter(({ name: other }) => other !== name);
      });
    };
    allowingReads(USES_STATE, () => scoped(write));
  }

  /** An independent copy, from which a generation can go another way. */
  clone(): State {
    const { store } = this;
    this.checkFinished("state.clone");
    const copy = new State(this.owner, this.#newStore);
    for (const feature of this.owner.description.states) scoped(() => copy.store.write(feature, store.read(feature)));
    copy.contents = this.contents && { ...this.contents };
    return copy;
  }

  /** Sets everything back to zero. */
  reset(): void {
    uninterrupted(() => {
      this.store.reset();
      this.contents = { tokenIds: [] };
      this.unfinished = [];
    });
  }

  /** @internal */
  checkFinished(operation: string): void {
    if (!this.isHalfChanged) return;
    throw new Error(
      `${operation}: a prediction failed, or was interrupted, after it had begun to change this state. ` +
        `Reset it, or write ${this.unfinished.map(({ name }) => name).join(", ")} again.`,
    );
  }

  /** Frees the memory now, without waiting for the garbage collector. */
  dispose(): void {
    const store = this.#store;
    this.#store = undefined;
    store?.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [inspect.custom](): string {
    const arrays = this.owner.description.states.map(
      ({ name, dtype, shape }) => `${name}: ${dtype} ${formatShape(shape!)}`,
    );
    return `State(${arrays.join(", ") || "empty"}${!this.#store ? ", disposed" : this.isHalfChanged ? ", half changed" : ""})`;
  }

  #feature(method: string, name: string): Feature {
    const feature = this.owner.description.states.find((state) => state.name === name);
    if (feature) return feature;
    throw new RangeError(
      `state.${method}: there is no state ${quote(name)}. The model has ${this.names.join(", ") || "none"}.`,
    );
  }
}
