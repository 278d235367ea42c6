// Loads a checkpoint in three stages, of which only the last changes anything: compare, read, and replace.

import type { Untyped } from "../../base/untyped.js";
import { uninterrupted } from "../../base/interrupts.js";
import { quote } from "../../base/validate.js";
import type { Device } from "../../device/device.js";
import { metal } from "../../device/metal.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import type { Source, StoredTensor } from "../../io/entry.js";
import { loadChosen } from "../../io/load.js";
import type { Location } from "../../io/location.js";
import { locate } from "../../tensor/parameters/locate.js";
import { Field, fieldsAround, homesOf, replacing, write } from "../../tensor/parameters/owners.js";
import { checkWritable, Slot, type Write } from "../../tensor/parameters/slot.js";
import { Tensor } from "../../tensor/tensor.js";
import { isRecord } from "../../tensor/tree.js";
import { ALL_FIELDS, Module } from "../layers/module.js";
import { GradScaler } from "../mixed-precision.js";
import { Optimizer } from "../optimizers/optimizer.js";
import { joinPath } from "../optimizers/records.js";
import { fromMetadata, restoreRandom, type Description, type Outline, type Tagged } from "./format.js";
import { checkContents, looseSlots, MAX_DEPTH, typeOf } from "./parts.js";

const OPERATION = "loadCheckpoint";

const NOUNS: Readonly<Record<string, string>> = {
  layer: "a layer",
  optimizer: "an optimizer",
  scaler: "a GradScaler",
  tensor: "a tensor",
  record: "a record",
  array: "an array",
};

const isTagged = (outline: Outline): outline is Tagged => isRecord(outline);

function kindOf(target: unknown): string {
  const types = { layer: Module, optimizer: Optimizer, scaler: GradScaler, tensor: Tensor, array: Array };
  return (
    Object.entries(types).find(([, type]) => target instanceof type)?.[0] ?? (isRecord(target) ? "record" : "plain")
  );
}

/** Whether it is, or holds, something that is loaded into. Anything else is simply replaced. */
function isLive(target: unknown, depth: number = 0): boolean {
  if (depth > MAX_DEPTH)
    throw new RangeError(`${OPERATION}: the targets nest more than ${MAX_DEPTH} deep, or contain themselves.`);
  const kind = kindOf(target);
  if (kind !== "array" && kind !== "record") return kind !== "plain";
  return Object.values(target as object).some((child) => isLive(child, depth + 1));
}

/** Makes a part of the result, once the tensors have been read. */
type Part = (tensors: Readonly<Record<string, Tensor>>) => unknown;

class Loading {
  /** The tensors to read, each with the device that it goes to. */
  readonly wanted = new Map<string, Device>();
  readonly result: Part;
  readonly #description: Description;
  /** Where tensors go, with their names in the file. */
  readonly #places: [Slot, string][] = [];
  /** Each checks what is left to check, and gives the change to make. */
  readonly #changes: ((...tensors: Parameters<Part>) => () => void)[] = [];

  constructor(
    private readonly source: Source,
    private readonly entries: ReadonlyMap<string, StoredTensor>,
    metadata: Readonly<Record<string, unknown>>,
    targets: object,
  ) {
    this.#description = fromMetadata(source, metadata);
    this.result = this.#pairAll(this.#description.contents, targets, "");
  }

  apply(tensors: Readonly<Record<string, Tensor>>): void {
    const writes = this.#writes(tensors);
    checkWritable(OPERATION, writes);
    const changes = this.#changes.map((prepare) => prepare(tensors));
    uninterrupted(() => {
      write(writes);
      for (const change of changes) change();
      restoreRandom(this.#description.random);
    });
  }

  #misfit(problem: string): Error {
    return this.source.fault(`it does not fit: ${problem}. Nothing was changed`);
  }

  #want(name: string, device: Device): StoredTensor {
    const entry = this.entries.get(name);
    if (!entry) throw this.source.fault(`it is damaged: the tensor ${quote(name)} is missing`);
    if (!this.wanted.has(name)) this.wanted.set(name, device);
    return entry;
  }

  /** For a part that has no target. A layer, an optimizer or a scaler is then left out. */
  #unpaired(outline: Outline, path: string): Part {
    if (Array.isArray(outline) || (isTagged(outline) && outline.kind === "record"))
      return this.#pairAll(outline, {}, path);
    if (!isTagged(outline)) return () => outline;
    if (outline.kind === "number") return () => Number(outline.text);
    if (outline.kind === "bigint") return () => BigInt(outline.text);
    if (outline.kind !== "tensor") return () => undefined;
    this.#want(path, metal.device);
    return (tensors) => tensors[path];
  }

  #pairAll(outline: Outline, targets: object, path: string): Part {
    const children = isTagged(outline) && outline.kind === "record" ? outline.entries : (outline as readonly Outline[]);
    const unknown = Object.keys(targets).find((key) => !Object.hasOwn(children, key));
    if (unknown !== undefined) {
      const known = Object.keys(children).map((key) => joinPath(path, key));
      throw this.#misfit(`it has no ${quote(joinPath(path, unknown))}, but ${quote(known)}`);
    }
    const parts = Object.entries(children).map(([key, child]): [string, Part] => {
      const name = joinPath(path, key);
      return [
        key,
        Object.hasOwn(targets, key) ? this.#pair(child, new Slot(targets, key, name)) : this.#unpaired(child, name),
      ];
    });
    return (tensors) => {
      const made = parts.map(([key, part]) => [key, part(tensors)] as const);
      return Array.isArray(outline) ? made.map(([, item]) => item) : Object.fromEntries(made);
    };
  }

  #pair(outline: Outline, slot: Slot): Part {
    const { content: target, name: path } = slot;
    const [saved, given] = [isTagged(outline) ? outline.kind : kindOf(outline), kindOf(target)];
    const needsTarget = saved === "layer" || saved === "optimizer" || saved === "scaler";
    if (!isLive(target) && !needsTarget) {
      const part = this.#unpaired(outline, path);
      if (slot.isWritable)
        this.#changes.push((tensors) => () => Reflect.set(slot.holder, slot.key as string, part(tensors)));
      return part;
    }
    if (saved !== given) {
      const [theirs, ours] = [saved, given].map((kind) => NOUNS[kind] ?? "a plain value");
      throw this.#misfit(`its ${quote(path)} is ${theirs}, but the one given is ${ours}`);
    }
    if (!isTagged(outline) || outline.kind === "record") return this.#pairAll(outline, target as object, path);
    if (outline.kind === "tensor") {
      // Only a parameter has to keep its shape. A list of losses, say, grows.
      this.#place(slot, path, homesOf(target as Tensor).length > 0);
      return (tensors) => tensors[this.#firstName(path)];
    }
    if (outline.kind === "layer") {
      const fields = (target as Module)[ALL_FIELDS](OPERATION);
      this.#placeAll(fields, outline.names, path);
      this.#checkTies(fields, path);
    }
    if (outline.kind === "scaler") this.#changes.push(() => () => (target as GradScaler).restore(outline.statistics));
    if (outline.kind === "optimizer") this.#pairOptimizer(outline, target as Optimizer, path);
    return () => target;
  }

  #pairOptimizer({ type, names, loose }: Tagged & { kind: "optimizer" }, optimizer: Optimizer, path: string): void {
    if (type !== typeOf(optimizer))
      throw this.#misfit(`its ${quote(path)} is ${type}, but the one given is ${typeOf(optimizer)}`);
    this.#placeAll(looseSlots(OPERATION, optimizer), loose, path);
    const [{ given, live = given }] = locate(OPERATION, optimizer.target, true).parameters;
    for (const name of names) this.#want(joinPath(path, name), live.device);
    this.#changes.push((tensors) => {
      const record = Object.fromEntries(names.map((name) => [name, tensors[joinPath(path, name)]]));
      const change = optimizer.prepareToLoad(OPERATION, record, path);
      for (const tensor of Object.values(record)) tensor.dispose();
      return change;
    });
  }

  #placeAll(slots: readonly Slot[], names: readonly string[], path: string): void {
    const lacking = (list: readonly string[], others: readonly string[]): string[] => {
      const known = new Set(others);
      return list.filter((name) => !known.has(name)).map((name) => joinPath(path, name));
    };
    const own = slots.map(({ name }) => name);
    const [missing, spare] = [lacking(own, names), lacking(names, own)];
    if (missing.length > 0) throw this.#misfit(`it lacks ${quote(missing)}`);
    if (spare.length > 0) throw this.#misfit(`the ${quote(path)} given has no place for ${quote(spare)}`);
    for (const slot of slots) this.#place(slot, joinPath(path, slot.name), true);
  }

  #place(slot: Slot, name: string, mustMatch: boolean): void {
    const present = slot.content as Tensor;
    const { dtype, shape } = this.#want(this.#firstName(name), present.device);
    if (mustMatch && (dtype !== present.dtype || !sameShape(shape, present.shape))) {
      const [theirs, ours] = [`${dtype} ${formatShape(shape)}`, `${present.dtype} ${formatShape(present.shape)}`];
      throw this.#misfit(`its ${quote(name)} is ${theirs}, but the one given is ${ours}`);
    }
    this.#places.push([slot, name]);
  }

  #firstName(name: string): string {
    const { ties } = this.#description;
    return Object.hasOwn(ties, name) ? ties[name] : name;
  }

  /** Within a network, weights that are tied on one side only would train differently, or lose one of their values. */
  #checkTies(fields: readonly Field[], path: string): void {
    const [inModel, inFile] = [new Map<Tensor, string>(), new Map<string, string>()];
    for (const field of fields.filter(({ isParameter }) => isParameter)) {
      const [name, { tensor }] = [joinPath(path, field.name), field];
      const [twin, savedTwin] = [inModel.get(tensor), inFile.get(this.#firstName(name))];
      if (twin !== savedTwin) {
        const [other, tied, apart] = twin ? [twin, "model", "file"] : [savedTwin, "file", "model"];
        throw this.#misfit(`${quote(other)} and ${quote(name)} are one tensor in the ${tied}, but two in the ${apart}`);
      }
      inModel.set(tensor, name);
      inFile.set(this.#firstName(name), name);
    }
  }

  /** A parameter is also replaced wherever else its network holds it. */
  #writes(tensors: Readonly<Record<string, Tensor>>): Write[] {
    const own = this.#places.map(([slot, name]): Write => [slot, tensors[this.#firstName(name)]]);
    const replacements = new Map<Tensor, Tensor>();
    const layers = own.flatMap(([slot, next]) => {
      const homes =
        slot instanceof Field ? [slot].filter(({ isParameter }) => isParameter) : homesOf(slot.content as Tensor);
      if (homes.length > 0) replacements.set(homes[0].tensor, next);
      return homes.map(({ layer }) => layer);
    });
    const fields = fieldsAround(layers).filter(({ isParameter }) => isParameter);
    return [...replacing(fields, replacements), ...own];
  }
}

/**
 * Restores the layers, optimizers, scalers and tensors among `targets`, and the random stream. Gives all that was
 * saved, such as the step. A file that does not fit changes nothing.
 */
export async function loadCheckpoint(
  location: Location,
  targets: Record<string, unknown> = {},
): Promise<Record<string, Untyped>> {
  checkContents(OPERATION, targets);
  let loading: Loading;
  const tensors = await loadChosen(OPERATION, location, (source, { entries, metadata }) => {
    loading = new Loading(source, entries, metadata, targets);
    return loading.wanted;
  });
  loading!.apply(tensors);
  return loading!.result(tensors) as Record<string, unknown>;
}
