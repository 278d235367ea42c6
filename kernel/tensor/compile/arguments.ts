// A call's arguments, taken apart into the places of their tensors, and a key of everything else.

import { autocastDType } from "../../graph/precision.js";
import { metal } from "../../device/metal.js";
import { styleOf } from "../../graph/shaders/style.js";
import { Slot } from "../parameters/slot.js";
import { Tensor } from "../tensor.js";
import { isRecord } from "../tree.js";

const MAX_DEPTH = 64;
const [TENSOR, LIST, RECORD] = [Symbol("tensor"), Symbol("list"), Symbol("record")];

export class Arguments {
  readonly slots: Slot[] = [];
  /** Calls whose keys are the same, item by item, do the same work. */
  readonly key: unknown[] = [autocastDType.current, metal.device, styleOf(metal.device)];

  constructor(
    readonly receiver: unknown,
    readonly list: unknown[],
  ) {
    this.key.push(receiver);
    this.#visitAll(list, 0);
  }

  matches(other: readonly unknown[]): boolean {
    const { key } = this;
    return key.length === other.length && key.every((item, at) => Object.is(item, other[at]));
  }

  #visitAll(holder: object, depth: number): void {
    if (depth > MAX_DEPTH) throw new RangeError(`compile: the arguments nest more than ${MAX_DEPTH} deep.`);
    if (Array.isArray(holder)) {
      this.key.push(LIST, holder.length);
      for (let at = 0; at < holder.length; at++) this.#visit(holder[at], holder, at, depth);
      return;
    }
    const names = Object.keys(holder);
    this.key.push(RECORD, names.length);
    for (const name of names) {
      this.key.push(name);
      this.#visit(holder[name as keyof object], holder, name, depth);
    }
  }

  #visit(item: unknown, holder: object, name: string | number, depth: number): void {
    const { key } = this;
    if (item instanceof Tensor) {
      const { dtype, device, shape } = Tensor.anyValueFor("compile", item);
      key.push(TENSOR, dtype, device, shape.length, ...shape);
      this.slots.push(new Slot(holder, String(name), String(name)));
    } else if (Array.isArray(item) || isRecord(item)) this.#visitAll(item, depth + 1);
    else if (ArrayBuffer.isView(item)) {
      key.push(item.constructor, Buffer.from(item.buffer, item.byteOffset, item.byteLength).toString("latin1"));
    } else key.push(item);
  }
}
