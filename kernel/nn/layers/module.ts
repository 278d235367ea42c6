import { inspect } from "node:util";
import { checkOptions, quote } from "../../tensor/arguments.js";
import { checkDType, isFloat, type FloatDType } from "../../tensor/dtype.js";
import { formatCount } from "../../tensor/numbers.js";
import { formatShape, sameShape } from "../../tensor/shape.js";
import { Tensor, type DeviceLike } from "../../tensor/tensor.js";
import { isRecord, Trainable } from "../../tensor/tree.js";

/** Where a layer keeps a tensor. */
interface Slot {
  readonly name: string;
  readonly holder: Record<string, unknown>;
  readonly key: string;
  readonly tensor: Tensor;
  readonly isParameter: boolean;
}

/** PyTorch writes running_mean where we write runningMean. */
const plainName = (name: string): string => name.replaceAll("_", "").toLowerCase();

/**
 * A layer, or a network of them. Subclass it, keep tensors and other layers in fields, or in arrays or records in
 * fields, and write `forward`. Every float tensor is a parameter, unless its field is listed in `buffers`.
 */
export abstract class Module extends Trainable {
  /** Whether batch norm uses the batch's statistics, and dropout drops. */
  training = true;
  /** The names of the fields whose tensors are saved and moved, but not trained. */
  protected readonly buffers: readonly string[] = [];

  abstract forward(...inputs: never[]): unknown;

  /** The tensors that training changes, by their dotted paths. One that is in two places is listed once. */
  parameters(): Record<string, Tensor> {
    const names = new Map<Tensor, string>();
    for (const { name, tensor, isParameter } of this.#slots())
      if (isParameter && !names.has(tensor)) names.set(tensor, name);
    return Object.fromEntries([...names].map(([tensor, name]) => [name, tensor]));
  }

  /** The parameters and the buffers, to pass to `tensor.save`. */
  state(): Record<string, Tensor> {
    return Object.fromEntries(this.#slots().map(({ name, tensor }) => [name, tensor]));
  }

  /** Replaces some or all of the tensors that `state` lists, with others of the same shapes. */
  update(tensors: Readonly<Record<string, Tensor>>): this {
    const slots = new Map(this.#slots().map((slot) => [slot.name, slot]));
    return this.#replace(
      Object.entries(tensors).map(([name, tensor]) => this.#pair("update", slots.get(name), name, tensor)),
    );
  }

  /**
   * Takes every tensor from a record, such as `tensor.load` gives, keeping this layer's dtypes and device. Names may be
   * PyTorch's. A tensor that is missing or unknown is an error, unless `strict` is false.
   */
  load(tensors: Readonly<Record<string, Tensor>>, options: { readonly strict?: boolean } = {}): this {
    checkOptions("load", options, ["strict"]);
    if (!isRecord(tensors)) throw new TypeError(`load: expected a record of tensors, but got ${quote(tensors)}.`);
    const { strict = true } = options;
    const all = this.#slots();
    const slots = new Map([
      ...all.map((slot) => [plainName(slot.name), slot] as const),
      ...all.map((slot) => [slot.name, slot] as const),
    ]);
    const pairs = Object.entries(tensors).flatMap(([name, tensor]) => {
      const slot = slots.get(name) ?? slots.get(plainName(name));
      return !slot && (!strict || name.endsWith("num_batches_tracked")) ? [] : [this.#pair("load", slot, name, tensor)];
    });
    const found = new Set(pairs.map(([old]) => old));
    const missing = all.filter(({ tensor }) => !found.has(tensor)).map(({ name }) => name);
    if (strict && missing.length > 0) throw new RangeError(`load: the record lacks ${quote(missing)}.`);
    return this.#replace(pairs.map(([old, tensor]) => [old, tensor.to(old.device).astype(old.dtype).evaluate()]));
  }

  /** Moves every tensor to a device. */
  to(device: DeviceLike): this {
    return this.#replace(this.#slots().map(({ tensor }) => [tensor, tensor.to(device)]));
  }

  /** Converts every parameter. */
  astype(dtype: FloatDType): this {
    if (!isFloat(checkDType("astype", dtype))) throw new TypeError(`astype: parameters are floats, not ${dtype}.`);
    return this.#replace(Object.values(this.parameters()).map((tensor) => [tensor, tensor.astype(dtype).evaluate()]));
  }

  /** Sets `training` here and in every layer within. */
  train(training: boolean = true): this {
    this.#walk((item) => item instanceof Module && (item.training = training));
    return this;
  }

  /** `train(false)`. */
  eval(): this {
    return this.train(false);
  }

  override toString(): string {
    const parameters = Object.entries(this.parameters());
    const count = parameters.reduce((sum, [, tensor]) => sum + tensor.size, 0);
    const width = Math.max(0, ...parameters.map(([name]) => name.length));
    const lines = parameters.map(
      ([name, { dtype, shape }]) => `\n  ${name.padEnd(width)}  ${dtype} ${formatShape(shape)}`,
    );
    return `${this.constructor.name} with ${formatCount(count)} parameters${lines.join("")}`;
  }

  [inspect.custom](): string {
    return this.toString();
  }

  #pair(operation: string, slot: Slot | undefined, name: string, tensor: unknown): [Tensor, Tensor] {
    if (!slot) throw new RangeError(`${operation}: ${this.constructor.name} has no tensor ${quote(name)}.`);
    if (!(tensor instanceof Tensor))
      throw new TypeError(`${operation}: ${quote(name)} is not a tensor, but ${quote(tensor)}.`);
    if (sameShape(tensor.shape, slot.tensor.shape)) return [slot.tensor, tensor];
    const [given, wanted] = [tensor, slot.tensor].map(({ shape }) => formatShape(shape));
    throw new RangeError(`${operation}: ${quote(name)} has shape ${given}, but the layer's has ${wanted}.`);
  }

  /** Tensors that were one stay one, and those that were apart stay apart. */
  #replace(pairs: readonly (readonly [old: Tensor, next: Tensor])[]): this {
    const slots = this.#slots();
    const taken = new Set(slots.map(({ tensor }) => tensor));
    const replacements = new Map(pairs);
    for (const old of replacements.keys()) taken.delete(old);
    for (const [old, next] of replacements) {
      if (taken.has(next)) replacements.set(old, next.reshape(next.shape));
      taken.add(next);
    }
    for (const { holder, key, tensor } of slots) holder[key] = replacements.get(tensor) ?? tensor;
    return this;
  }

  #slots(): Slot[] {
    const slots: Slot[] = [];
    this.#walk((item, path, isBuffer) => {
      for (const [key, tensor] of Object.entries(item)) {
        if (!(tensor instanceof Tensor)) continue;
        const isParameter = isFloat(tensor.dtype) && !isBuffer(key);
        slots.push({ name: path + key, holder: item as Slot["holder"], key, tensor, isParameter });
      }
    });
    return slots;
  }

  /** Visits this layer, and each layer, array and record within it, once. */
  #walk(visit: (item: object, path: string, isBuffer: (key: string) => boolean) => void): void {
    const seen = new Set<object>();
    const enter = (item: unknown, path: string, inBuffer: boolean): void => {
      if (!(item instanceof Module || Array.isArray(item) || isRecord(item)) || seen.has(item)) return;
      seen.add(item);
      const isBuffer = (key: string): boolean => inBuffer || (item instanceof Module && item.buffers.includes(key));
      visit(item, path, isBuffer);
      for (const [key, child] of Object.entries(item)) enter(child, `${path}${key}.`, isBuffer(key));
    };
    enter(this, "", false);
  }
}
