// Works out what a caller means by "these parameters": layers, tensors, or arrays and records of both.

import { quote } from "../../base/validate.js";
import { isFloat } from "../../graph/dtype.js";
import type { Tensor } from "../tensor.js";
import { mapTree, type Tree } from "../tree.js";
import { guardFrozen, isFrozen } from "./frozen.js";
import { forgetRecentListings, listerOf, overwrittenBy } from "./listings.js";
import { fieldsAround, homesOf, PARAMETERS, searchNewLayers, type Field, type Trainable } from "./owners.js";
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
  /** The caller's structure, with a record in place of each layer. Its tensors are `parameters`, in order. */
  readonly tree: Tree;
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
  const addLayer = (layer: Trainable, path: string): Tree => {
    layers.add(layer);
    owners.add(layer);
    return mapTree(operation, layer[PARAMETERS](withFrozen), (given, name) => {
      found.push({ name: path ? `${path}.${name}` : name, given, slot: undefined, isInLayer: true });
      return given;
    });
  };
  const tree = mapTree(operation, target as Tree, addTensor, addLayer);
  forgetRecentListings();

  const fields = fieldsAround([...owners]);
  guardFrozen(fields);
  const near = new Set(fields.map(({ layer }) => layer));
  const parameters = found.map(({ name, given, slot, isInLayer }): Parameter => {
    if (!isFloat(given.dtype))
      throw new TypeError(`${operation}: ${name || "the argument"} is ${given.dtype}, not a float.`);
    // Two networks that started from the same tensor go their own ways.
    const homes = homesOf(given).filter(({ layer }) => near.has(layer));
    const live = homes[0]?.tensor;
    if (isInLayer && live !== given) {
      throw new TypeError(
        `${operation}: parameters() gives ${quote(name)}, which is no parameter in the layer's fields.`,
      );
    }
    if (live) overwritten.delete(live);
    return { name, given, live, homes, slot, isInLayer, isFrozen: homes.some(isFrozen) };
  });
  return { parameters, tree, layers: [...layers], fields, overwritten };
}
