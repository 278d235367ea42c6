// The places where layers and containers keep tensors. Tensors are values, so training replaces them there.

import { types } from "node:util";
import { quote } from "../../base/validate.js";
import type { Tensor } from "../tensor.js";
import { keepHiddenClass } from "../../base/hidden-classes.js";

/** A field, an element of an array, or an entry of a Map. In a Set, the key is the position. */
export class Slot {
  /** `instanceof` is slow on a layer, whose prototypes end in a proxy. */
  readonly #isCollection: boolean;

  constructor(
    readonly holder: object,
    readonly key: unknown,
    /** The dotted path from where the search began. */
    readonly name: string,
  ) {
    this.#isCollection = types.isMap(holder) || types.isSet(holder);
  }

  get content(): unknown {
    const { holder, key } = this;
    if (!this.#isCollection) return holder[key as keyof object];
    return holder instanceof Map ? holder.get(key) : [...(holder as Set<unknown>)][key as number];
  }

  get isWritable(): boolean {
    const { holder, key } = this;
    if (this.#isCollection) return true;
    const field = Object.getOwnPropertyDescriptor(holder, key as string);
    return field?.writable ?? field?.set !== undefined;
  }

  equals(other: Slot): boolean {
    return this.holder === other.holder && this.key === other.key;
  }

  put(tensor: Tensor): void {
    const { holder, key } = this;
    if (!this.#isCollection) Reflect.set(holder, key as string, tensor);
    else if (holder instanceof Map) holder.set(key, tensor);
    else if (holder instanceof Set) {
      const members = [...holder].with(key as number, tensor);
      holder.clear();
      for (const member of members) holder.add(member);
    }
  }
}

export type Write = readonly [slot: Slot, tensor: Tensor];

/** Call before the first write, so that all of them happen or none. */
export function checkWritable(operation: string, writes: readonly Write[]): void {
  const [slot] = writes.find(([each]) => !each.isWritable) ?? [];
  if (!slot) return;
  const remedy = String(slot.key).startsWith("#")
    ? "is in a #private field. Use an ordinary field, and list it in `buffers` if it is not to be trained"
    : "is in a frozen object, or a read-only field. Keep it where it can be assigned";
  throw new TypeError(`${operation}: the tensor ${quote(slot.name)} cannot be replaced, because it ${remedy}.`);
}

keepHiddenClass(new Slot({}, 0, ""));
