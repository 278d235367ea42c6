// Finds the tensors and layers within a layer: in fields, arrays, records, Maps, Sets and objects of any class.

import { Device } from "../../device/device.js";
import { isFloat } from "../../graph/dtype.js";
import { Field, noteHome, noteParent, Trainable } from "../../tensor/parameters/owners.js";
import { Tensor } from "../../tensor/tensor.js";
import { Optimizer } from "../optimizers/optimizer.js";
import { hasPrivateFields, readPrivateFields } from "./private-fields.js";

export interface Contents {
  readonly fields: Field[];
  /** The outermost is first. */
  readonly layers: Set<Trainable>;
}

/** A field's value that is not a layer, such as a vocabulary, with all that is in it. */
interface Holding {
  readonly top: object;
  entries: number;
  isNeeded: boolean;
}

interface Visit {
  readonly item: object;
  readonly path: string;
  readonly layer: Trainable;
  /** How much of the path leads to that layer. */
  readonly layerPathLength: number;
  readonly inBuffer: boolean;
  readonly holding: Holding | undefined;
}

/** An object that has more entries than this, and no tensor or layer, is not searched again at every step. */
const MANY_ENTRIES = 256;

const ran = new WeakSet<Trainable>();
let barren = new WeakSet<object>();
let privateFields = new WeakMap<object, object>();

/** Makes the next search look again at what is slow to look at. */
export function forgetSearches(): void {
  barren = new WeakSet();
  privateFields = new WeakMap();
}

export function hasRun(layer: Trainable): boolean {
  return ran.has(layer);
}

export function noteRun(layer: Trainable): void {
  if (ran.has(layer)) return;
  ran.add(layer);
  barren = new WeakSet();
}

function privateFieldsOf(item: object, layer: Trainable): object {
  const fields = privateFields.get(item) ?? readPrivateFields(item);
  // Until then, its constructor may not have finished.
  if (hasRun(layer)) privateFields.set(item, fields);
  return fields;
}

/** An optimizer's target belongs to some layer already. */
function isSearched(item: unknown): item is object {
  if (typeof item !== "object" || item === null || item === globalThis || barren.has(item)) return false;
  return !(ArrayBuffer.isView(item) || item instanceof Device || item instanceof Optimizer);
}

/** No getter is called. */
function entriesOf(holder: object): (readonly [key: unknown, name: string, value: unknown])[] {
  if (holder instanceof Set) return Array.from(holder, (value, index) => [index, String(index), value]);
  if (holder instanceof Map) {
    return Array.from(holder, ([key, value], index) => [key, String(Object(key) === key ? index : key), value]);
  }
  return Object.keys(holder).map((key) => [key, key, Object.getOwnPropertyDescriptor(holder, key)?.value]);
}

/** Visits each layer and container once, and notes who owns what. */
export function search(root: Trainable): Contents {
  const contents: Contents = { fields: [], layers: new Set() };
  const seen = new Set<object>();
  const holdings: Holding[] = [];
  const stack: Visit[] = [
    { item: root, path: "", layer: root, layerPathLength: 0, inBuffer: false, holding: undefined },
  ];
  for (let visit; (visit = stack.pop());) {
    const { item, path, inBuffer } = visit;
    const isLayer = item instanceof Trainable;
    if (visit.holding && isLayer) visit.holding.isNeeded = true;
    if (seen.has(item)) continue;
    seen.add(item);
    const layer = isLayer ? item : visit.layer;
    const layerPathLength = isLayer ? path.length : visit.layerPathLength;
    let holding = isLayer ? undefined : visit.holding;
    if (!isLayer && !holding) holdings.push((holding = { top: item, entries: 0, isNeeded: false }));
    if (isLayer) contents.layers.add(item);
    if (isLayer && item !== root) noteParent(item, visit.layer);

    const buffers: readonly string[] = isLayer ? Reflect.get(item, "buffers") : [];
    const within: Visit[] = [];
    // Private fields are slow to read, so not those of every item of a data set.
    const readsPrivate = hasPrivateFields(item) && (holding?.entries ?? 0) <= MANY_ENTRIES;
    for (const holder of readsPrivate ? [item, privateFieldsOf(item, layer)] : [item]) {
      const entries = entriesOf(holder);
      if (holding) holding.entries += entries.length;
      for (const [key, name, value] of entries) {
        if (!isSearched(value) || value === buffers) continue;
        const isBuffer = inBuffer || (Array.isArray(buffers) && buffers.includes(name));
        if (value instanceof Tensor) {
          const field = new Field(
            holder,
            key,
            path + name,
            layer,
            path.slice(layerPathLength) + name,
            isFloat(value.dtype) && !isBuffer,
          );
          contents.fields.push(field);
          if (field.isParameter) noteHome(value, field);
          if (holding) holding.isNeeded = true;
        } else
          within.push({ item: value, path: `${path}${name}.`, layer, layerPathLength, inBuffer: isBuffer, holding });
      }
    }
    for (const next of within.reverse()) stack.push(next);
  }
  for (const { top, entries, isNeeded } of holdings) if (!isNeeded && entries > MANY_ENTRIES) barren.add(top);
  return contents;
}
