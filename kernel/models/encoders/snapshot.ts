import { groupBy } from "../../base/group-by.js";
import type { Module } from "../../nn/layers/module.js";
import { Places } from "../../tensor/compile/places.js";

const isObject = (value: unknown): value is object => Object(value) === value;

/** A model's layers and settings at one time, without its tensors. It keeps no layer alive that the model drops. */
export class Snapshot {
  readonly #holders: { holder: WeakRef<object>; keyCount: number; fields: [key: string, value: unknown][] }[];

  constructor(model: Module) {
    const places = new Places();
    places.addLayer(model);
    this.#holders = Array.from(
      groupBy(places.settings, ({ holder }) => holder),
      ([holder, settings]) => ({
        holder: new WeakRef(holder),
        keyCount: Object.keys(holder).length,
        fields: settings.map(({ key, value }) => [key, isObject(value) ? new WeakRef(value) : value]),
      }),
    );
  }

  get stillHolds(): boolean {
    return this.#holders.every(({ holder, keyCount, fields }) => {
      const own = holder.deref() as Record<string, unknown> | undefined;
      const isSame = ([key, value]: [string, unknown]): boolean =>
        value instanceof WeakRef ? isObject(own![key]) && own![key] === value.deref() : Object.is(own![key], value);
      return own !== undefined && Object.keys(own).length === keyCount && fields.every(isSame);
    });
  }
}
