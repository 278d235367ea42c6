// The places that a traced function takes tensors from, and the layers' settings that it may have read.

import { FIELDS, rootOf, Trainable } from "../parameters/owners.js";
import { Slot } from "../parameters/slot.js";
import { Tensor } from "../tensor.js";
import { isRecord } from "../tree.js";

export interface Place {
  readonly slot: Slot;
  /** What it held when it was first noticed. */
  readonly first: unknown;
  readonly isPrivate: boolean;
  /** Its position among the arguments' tensors, if it is one of theirs. */
  readonly argument?: number;
}

/** Something other than a tensor in a layer, such as `training`, and the size of each container. */
export interface Setting {
  readonly holder: object;
  readonly key: string;
  readonly value: unknown;
}

/** A larger container, such as a vocabulary, would take longer to compare than a step takes. */
export const MOST_ENTRIES = 256;

export class Places {
  readonly all: Place[] = [];
  readonly settings: Setting[] = [];
  readonly #keys = new Map<object, Set<unknown>>();
  /** With how many entries each had. */
  readonly #searched = new Map<object, number>();

  has(holder: object): boolean {
    return this.#keys.has(holder) || this.#searched.has(holder);
  }

  add(slot: Slot, isPrivate: boolean = false, argument?: number): void {
    this.addPlace({ slot, first: slot.content, isPrivate, argument });
  }

  addPlace(place: Place): void {
    const { slot, argument } = place;
    const keys = this.#keys.get(slot.holder) ?? new Set();
    // An argument's place is another in each call, so the same slot may count as both.
    if (argument === undefined && keys.has(slot.key)) return;
    if (argument === undefined) this.#keys.set(slot.holder, keys.add(slot.key));
    this.all.push(place);
  }

  /** With the rest of its network, where a tied weight may also be. */
  addLayer(layer: Trainable): void {
    for (const each of [rootOf(layer), layer]) {
      if (this.#searched.has(each)) continue;
      // First, since asking a layer for its fields leads here again.
      this.#search(each);
      for (const field of each[FIELDS]()) this.add(field);
    }
  }

  /** The name of something other than a tensor that has changed since it was noticed. */
  findChange(): string | undefined {
    const changed = this.settings.find(({ holder, key, value }) => !Object.is(Reflect.get(holder, key), value));
    if (changed) return `${changed.holder.constructor?.name ?? "Object"}.${changed.key}`;
    const grown = [...this.#searched].find(([holder, count]) => Object.keys(holder).length !== count);
    return grown && `the fields of ${grown[0].constructor?.name ?? "Object"}`;
  }

  #search(holder: object): void {
    const keys = Object.keys(holder);
    if (this.#searched.has(holder) || (keys.length > MOST_ENTRIES && !(holder instanceof Trainable))) return;
    this.#searched.set(holder, keys.length);
    if (Array.isArray(holder)) this.settings.push({ holder, key: "length", value: holder.length });
    if (holder instanceof Map || holder instanceof Set) {
      this.settings.push({ holder, key: "size", value: holder.size });
      for (const item of holder.values()) if (item instanceof Trainable) this.#search(item);
    }
    for (const key of keys) {
      const field = Object.getOwnPropertyDescriptor(holder, key)!;
      const value: unknown = field.value;
      if (field.get || value instanceof Tensor) continue;
      this.settings.push({ holder, key, value });
      const isContainer = Array.isArray(value) || isRecord(value) || value instanceof Map || value instanceof Set;
      if (isContainer || value instanceof Trainable) this.#search(value);
    }
  }
}
