// Works out what a caller means by "these parameters": layers, tensors, or arrays and records of both.

import { quote } from "../../base/validate.js";
import { isInexact } from "../../graph/dtype.js";
import type { Tensor } from "../tensor.js";
import { addEntry, mapTree, type Tree } from "../tree.js";
import { guardFrozen, isFrozen } from "./frozen.js";
import { forgetRecentListings, listerOf, overwrittenBy } from "./listings.js";
import {
  fieldsAround,
  homesOf,
  PARAMETERS,
  searchNewLayers,
  type Field,
  type Named,
  type Trainable,
} from "./owners.js";
import { Slot } from "./slot.js";

export type Parameters = Tensor | Trainable | readonly Parameters[] | { readonly [name: string]: Parameters };

export interface Parameter {
  readonly name: string;
  /** The tensor that the caller gave. */
  readonly given: Tensor;
  /** What a layer now has in its place: the same, or another after a step, a load or a move. None if no layer has. */
  readonly live: Tensor | undefined;
  readonly homes: readonly Field[];
  /** Its place in the caller's array or record. */
  readonly slot: Slot | undefined;
  /** Whether the caller gave the layer that holds it. */
  readonly isInLayer: boolean;
  /** A layer's frozen ones are left out, but an array or a record keeps its own in their places. */
  readonly isFrozen: boolean;
}

export interface Located {
  readonly parameters: readonly Parameter[];
  /** Puts a tensor for each of `parameters` in the caller's structure, with a record in place of each layer. */
  arrange(tensors: readonly Tensor[]): Tree;
  /** The layers that were given, themselves or by their `parameters()`. */
  readonly layers: readonly Trainable[];
  /** Every field that may hold one of the parameters. */
  readonly fields: readonly Field[];
  /** Tensors that seem to have been lost in merging records, with their names. */
  readonly overwritten: ReadonlyMap<Tensor, string>;
}

export function locate(operation: string, target: unknown, withFrozen: boolean = false): Located {
  searchNewLayers();
  const found: Omit<Parameter, "live" | "homes" | "isFrozen">[] = [];
  const layers = new Set<Trainable>();
  const owners = new Set<Trainable>();
  const overwritten = new Map<Tensor, string>();
  const addTensor = (given: Tensor, name: string, holder?: object, key?: string): Tensor => {
    found.push({ name, given, slot: holder && new Slot(holder, key, name), isInLayer: false });
    for (const { layer } of homesOf(given)) owners.add(layer);
    const lister = listerOf(given);
    if (lister) layers.add(lister);
    for (const lost of holder ? overwrittenBy(given, holder, key!) : []) overwritten.set(lost, key!);
    return given;
  };
  const members: (readonly Named[])[] = [];
  const addLayer = (layer: Trainable, path: string): Trainable => {
    layers.add(layer);
    owners.add(layer);
    members.push(layer[PARAMETERS](withFrozen));
    for (const { name, tensor } of members.at(-1)!) {
      found.push({ name: path ? `${path}.${name}` : name, given: tensor, slot: undefined, isInLayer: true });
    }
    return layer;
  };
  const tree = mapTree(operation, target as Tree, addTensor, addLayer);
  const arrange = (tensors: readonly Tensor[]): Tree => {
    let [at, layerAt] = [0, 0];
    const recordForLayer = (): Tree => {
      const record: Record<string, Tensor> = {};
      for (const { name } of members[layerAt++]) addEntry(record, name, tensors[at++]);
      return record;
    };
    return mapTree(operation, tree, () => tensors[at++], recordForLayer);
  };
  forgetRecentListings();

  const fields = fieldsAround([...owners]);
  guardFrozen(fields);
  const near = new Set<Trainable>();
  for (const { layer } of fields) near.add(layer);
  const isNear = ({ layer }: Field): boolean => near.has(layer);
  const parameters = found.map(({ name, given, slot, isInLayer }): Parameter => {
    if (!isInexact(given.dtype))
      throw new TypeError(`${operation}: ${name || "the argument"} is ${given.dtype}, not a float.`);
    // Two networks that started from the same tensor go their own ways.
    const all = homesOf(given);
    const homes = all.every(isNear) ? all : all.filter(isNear);
    const live = homes[0]?.tensor;
    if (isInLayer && live !== given) {
      throw new TypeError(
        `${operation}: parameters() gives ${quote(name)}, which is no parameter in the layer's fields.`,
      );
    }
    if (live && overwritten.size > 0) overwritten.delete(live);
    return { name, given, live, homes, slot, isInLayer, isFrozen: homes.some(isFrozen) };
  });
  return { parameters, arrange, layers: [...layers], fields, overwritten };
}
