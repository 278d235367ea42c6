// Leads from a tensor back to the layers that hold it, so that `model.parameters()` can stand for the model.

import { sameShape } from "../../graph/shape.js";
import { Tensor } from "../tensor.js";
import { atNextTurn } from "../../base/next-turn.js";
import { Slot, type Write } from "./slot.js";
import { TensorMap } from "./tensor-map.js";
import { keepHiddenClass } from "../../base/hidden-classes.js";

/** Symbols, so that no field of a subclass can hide these methods. */
export const FIELDS: unique symbol = Symbol("fields");
export const PARAMETERS: unique symbol = Symbol("parameters");
export const CHECK_COMPLETE: unique symbol = Symbol("checkComplete");

export interface Named {
  readonly name: string;
  readonly tensor: Tensor;
}

/** Something that holds parameters, such as a layer. */
export abstract class Trainable {
  /** The tensors that training changes, by name. */
  abstract parameters(): Record<string, Tensor>;
  /** @internal Finds every tensor within, and notes the owners of the parameters. */
  abstract [FIELDS](): readonly Field[];
  /** @internal What `parameters()` lists, with the frozen ones too if asked. */
  abstract [PARAMETERS](withFrozen: boolean): readonly Named[];
  /** @internal Throws if it runs a layer that it does not hold, unless that one's parameters are all `covered`. */
  abstract [CHECK_COMPLETE](operation: string, covered: (field: Field) => boolean): void;
}

/** A slot within a layer. */
export class Field extends Slot {
  constructor(
    holder: object,
    key: unknown,
    name: string,
    /** The innermost one. */
    readonly layer: Trainable,
    /** The part of the name that is within that layer. */
    readonly localName: string,
    /** Frozen or not. */
    readonly isParameter: boolean,
  ) {
    super(holder, key, name);
  }

  /** The homes of a tensor that is in this field only. */
  readonly alone: readonly Field[] = [this];

  get tensor(): Tensor {
    return this.content as Tensor;
  }
}

const homes = new TensorMap<readonly Field[]>();
/** The places in optimizers' targets that hold a tensor, if no layer does. */
const looseHomes = new TensorMap<readonly Slot[]>();
const NOWHERE: readonly Field[] = [];
const parents = new WeakMap<Trainable, Trainable>();
/** The latest layer of each class, whose constructor may still be filling its fields. */
const unsearched = new Map<unknown, Trainable>();

export function noteCreated(layer: Trainable): void {
  atNextTurn(searchNewLayers);
  const earlier = unsearched.get(layer.constructor);
  unsearched.set(layer.constructor, layer);
  earlier?.[FIELDS]();
}

/** Call before asking who owns a tensor. Unless their constructors `areDone`, they are searched again next time. */
export function searchNewLayers(areDone: boolean = true): void {
  for (const [type, layer] of unsearched) {
    layer[FIELDS]();
    if (areDone) unsearched.delete(type);
  }
}

export function noteParent(layer: Trainable, parent: Trainable): void {
  parents.set(layer, parent);
}

export function noteHome(tensor: Tensor, field: Field): void {
  const known = homes.get(tensor);
  if (known === field.alone) return;
  if (!known || (known.length === 1 && known[0].equals(field))) homes.set(tensor, field.alone);
  else if (!known.some((home) => home.equals(field))) {
    homes.set(tensor, [...known.filter((home) => home.content === tensor), field]);
  }
}

/** The fields that hold the tensor as a parameter, or else those that did last. */
export function homesOf(tensor: Tensor): readonly Field[] {
  const known = homes.get(tensor) ?? NOWHERE;
  if (known.length === 0 || (known.length === 1 && known[0].content === tensor)) return known;
  const present = known.filter((home) => home.content === tensor);
  if (present.length > 0) return present;
  return known.filter(({ content }) => content instanceof Tensor && sameShape(content.shape, tensor.shape));
}

export function noteLooseHome(tensor: Tensor, slot: Slot): void {
  const known = looseHomesOf(tensor);
  if (!known.some((home) => home.equals(slot))) looseHomes.set(tensor, [...known, slot]);
}

export function looseHomesOf(tensor: Tensor): readonly Slot[] {
  return looseHomes.get(tensor)?.filter((home) => home.content === tensor) ?? [];
}

function isLooseHome(slot: Slot): boolean {
  const { content } = slot;
  return content instanceof Tensor && looseHomesOf(content).some((home) => home.equals(slot));
}

/** The outermost layer that is known to hold this one. */
export function rootOf(layer: Trainable): Trainable {
  // A layer may refer back to the one that holds it.
  const seen = new Set([layer]);
  for (let parent; (parent = parents.get(layer)) && !seen.has(parent); layer = parent) seen.add(parent);
  return layer;
}

/** The fields of these layers, and of the networks that they are part of, where a tied weight may also be. */
export function fieldsAround(layers: readonly Trainable[]): readonly Field[] {
  if (layers.length === 1 && !parents.has(layers[0])) return layers[0][FIELDS]();
  const fields: Field[] = [];
  const searched = new Set<Trainable>();
  for (const layer of [...layers.map(rootOf), ...layers]) {
    if (searched.has(layer)) continue;
    searched.add(layer);
    for (const field of layer[FIELDS]()) {
      searched.add(field.layer);
      fields.push(field);
    }
  }
  return fields;
}

/** The writes that replace tensors wherever they are among `fields`, so that those that were one stay one. */
export function replacing(fields: readonly Field[], replacements: ReadonlyMap<Tensor, Tensor>): Write[] {
  const writes: Write[] = [];
  for (const field of fields) {
    const { tensor } = field;
    const next = replacements.get(tensor);
    if (next && next !== tensor) writes.push([field, next]);
  }
  return writes;
}

/** Call inside `uninterrupted`. */
export function write(writes: readonly Write[]): void {
  for (const [slot, tensor] of writes) {
    // A layer in another's buffers still has parameters of its own.
    if (slot instanceof Field) {
      if (slot.isParameter || (slot.content instanceof Tensor && homes.has(slot.tensor))) noteHome(tensor, slot);
    } else if (isLooseHome(slot)) noteLooseHome(tensor, slot);
    slot.put(tensor);
  }
}

keepHiddenClass(new Field({}, 0, "", {} as Trainable, "", false));
