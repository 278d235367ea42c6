// Finds the tensors and layers within a layer: in fields, arrays, records, Maps, Sets and objects of any class.

import { types } from "node:util";
import { atNextTurn } from "../../base/next-turn.js";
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
  /** The first dotted path that leads to each of those. */
  readonly paths: Map<Trainable, string>;
  /** Whether two of the fields have one name. */
  hasNamesakes: boolean;
}

/** What a search saw in one object. */
interface Sighting {
  readonly holder: object;
  readonly keys: readonly unknown[];
  readonly marks: readonly unknown[];
  /** Whether each key is a plain property, which is quick to read again. */
  readonly isPlain: boolean;
}

/** A search whose result holds for as long as the objects look as they did. Training searches several times a step. */
interface Memory {
  readonly contents: Contents;
  readonly sightings: Sighting[];
  readonly parents: (readonly [layer: Trainable, parent: Trainable])[];
  /** Each layer's `buffers` list, with the names that it had. */
  readonly lists: (readonly [list: readonly string[], names: readonly string[]])[];
  isReusable: boolean;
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
let memories = new WeakMap<Trainable, Memory>();
/** The one whose parents were noted last. */
let latest: Memory | undefined;

function forgetMemories(): void {
  memories = new WeakMap();
  latest = undefined;
}

/** Makes the next search look again at what is slow to look at. */
export function forgetSearches(): void {
  barren = new WeakSet();
  privateFields = new WeakMap();
  forgetMemories();
}

export function hasRun(layer: Trainable): boolean {
  return ran.has(layer);
}

export function noteRun(layer: Trainable): void {
  if (ran.has(layer)) return;
  ran.add(layer);
  barren = new WeakSet();
  forgetMemories();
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

const hasGetter = (holder: object, key: string): boolean =>
  Object.getOwnPropertyDescriptor(holder, key)?.get !== undefined;

const [FLOATS, OTHER_TENSOR] = [Symbol("floats"), Symbol("other tensor")];

/** All that a search depends on in a value. It keeps no tensor alive. */
function markOf(value: unknown): unknown {
  if (typeof value !== "object") return typeof value === "function" ? value : undefined;
  if (value instanceof Tensor) return isFloat(value.dtype) ? FLOATS : OTHER_TENSOR;
  return isSearched(value) ? value : undefined;
}

function looksTheSame({ holder, keys, marks, isPlain }: Sighting): boolean {
  const entries = isPlain ? undefined : entriesOf(holder);
  const present = entries?.map(([key]) => key) ?? Object.keys(holder);
  if (present.length !== keys.length) return false;
  for (let at = 0; at < keys.length; at++) {
    if (present[at] !== keys[at]) return false;
    const value: unknown = entries ? entries[at][2] : holder[keys[at] as keyof object];
    if (value !== marks[at] && markOf(value) !== marks[at]) return false;
  }
  return true;
}

function stillHolds({ sightings, lists }: Memory): boolean {
  return (
    sightings.every(looksTheSame) &&
    lists.every(([list, names]) => list.length === names.length && names.every((name, at) => list[at] === name))
  );
}

/** Finds what is within a layer, and notes who owns what. The result is shared, so only read it. */
export function search(root: Trainable): Contents {
  let memory = memories.get(root);
  if (!memory?.isReusable || !stillHolds(memory)) {
    // A memory must not keep alive for long what the layer has let go of.
    atNextTurn(forgetMemories);
    memories.set(root, (memory = explore(root)));
  }
  if (latest !== memory) for (const [layer, parent] of memory.parents) noteParent(layer, parent);
  latest = memory;
  for (const field of memory.contents.fields) if (field.isParameter) noteHome(field.tensor, field);
  return memory.contents;
}

/** Visits each layer and container once. */
function explore(root: Trainable): Memory {
  const contents: Contents = { fields: [], layers: new Set(), paths: new Map(), hasNamesakes: false };
  const memory: Memory = { contents, sightings: [], parents: [], lists: [], isReusable: true };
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
    if (isLayer) contents.paths.set(item, path.slice(0, -1));
    if (isLayer && item !== root) memory.parents.push([item, visit.layer]);

    const buffers: readonly string[] = isLayer ? Reflect.get(item, "buffers") : [];
    if (isLayer && Array.isArray(buffers)) memory.lists.push([buffers, [...buffers]]);
    const within: Visit[] = [];
    // Private fields are slow to read, so not those of every item of a data set.
    const readsPrivate = hasPrivateFields(item) && (holding?.entries ?? 0) <= MANY_ENTRIES;
    if (readsPrivate && !hasRun(layer)) memory.isReusable = false;
    for (const holder of readsPrivate ? [item, privateFieldsOf(item, layer)] : [item]) {
      const entries = entriesOf(holder);
      const isPlain =
        !(types.isMap(holder) || types.isSet(holder)) &&
        entries.every(([key, , value]) => value !== undefined || !hasGetter(holder, key as string));
      memory.sightings.push({
        holder,
        keys: entries.map(([key]) => key),
        marks: entries.map(([, , value]) => markOf(value)),
        isPlain,
      });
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
          if (holding) holding.isNeeded = true;
        } else
          within.push({ item: value, path: `${path}${name}.`, layer, layerPathLength, inBuffer: isBuffer, holding });
      }
    }
    for (const next of within.reverse()) stack.push(next);
  }
  for (const { top, entries, isNeeded } of holdings) {
    if (isNeeded || entries <= MANY_ENTRIES) continue;
    barren.add(top);
    memory.isReusable = false;
  }
  contents.hasNamesakes = new Set(contents.fields.map(({ name }) => name)).size < contents.fields.length;
  return memory;
}
