// The places where layers and containers keep tensors. Tensors are values, so training replaces them there.

import { quote } from "../../base/validate.js";
import type { Tensor } from "../tensor.js";

/** A field, an element of an array, or an entry of a Map. In a Set, the key is the position. */
export class Slot {
  constructor(
    readonly holder: object,
    readonly key: unknown,
    /** The dotted path from where the search began. */
    readonly name: string,
  ) {}

  get content(): unknown {
    const { holder, key } = this;
    if (holder instanceof Map) return holder.get(key);
    return holder instanceof Set ? [...holder][key as number] : Reflect.get(holder, key as string);
  }

  get isWritable(): boolean {
    const { holder, key } = this;
    if (holder instanceof Map || holder instanceof Set) return true;
    const field = Object.getOwnPropertyDescriptor(holder, key as string);
    return field?.writable ?? field?.set !== undefined;
  }

  equals(other: Slot): boolean {
    return this.holder === other.holder && this.key === other.key;
  }

  put(tensor: Tensor): void {
    const { holder, key } = this;
    if (holder instanceof Map) holder.set(key, tensor);
    else if (holder instanceof Set) {
      const members = [...holder].with(key as number, tensor);
      holder.clear();
      for (const member of members) holder.add(member);
    } else Reflect.set(holder, key as string, tensor);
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
