import type { Untyped } from "../../base/untyped.js";
import { inspect } from "node:util";
import { uninterrupted } from "../../base/interrupts.js";
import { resolveDevice } from "../../device/metal.js";
import { checkFlag, checkOptions, quote } from "../../base/validate.js";
import { checkDType, isFloat, type FloatDType } from "../../graph/dtype.js";
import { formatCount } from "../../base/numbers.js";
import { unrepeatable } from "../../graph/tracing.js";
import { guardFrozen, isFrozen, setFrozen } from "../../tensor/parameters/frozen.js";
import { noteListing } from "../../tensor/parameters/listings.js";
import { CHECK_COMPLETE, FIELDS, fieldsAround, homesOf, PARAMETERS } from "../../tensor/parameters/owners.js";
import {
  replacing,
  searchNewLayers,
  Trainable,
  write,
  type Field,
  type Named,
} from "../../tensor/parameters/owners.js";
import { checkWritable } from "../../tensor/parameters/slot.js";
import { alias } from "../../tensor/parameters/stand-ins.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { Tensor, type DeviceLike } from "../../tensor/tensor.js";
import { addEntry, isRecord, leavesOf } from "../../tensor/tree.js";
import { plainName } from "../../base/missing-properties.js";
import { adviseOn, LAYER_ADVICE } from "../habits.js";
import { HOLD_IT, straysOf, Watched, watchForward } from "./calls.js";
import { matching, type Pattern } from "./patterns.js";
import { skipPrivateFields } from "./private-fields.js";
import { forgetSearches, hasRun, search, type Contents } from "./search.js";
import { listener } from "../../tensor/compile/listener.js";

export const ALL_FIELDS: unique symbol = Symbol("allFields");
export const CONVERT: unique symbol = Symbol("convert");

const aliasOf = (tensor: Tensor): Tensor => Tensor.build(() => alias(Tensor.anyValueFor("update", tensor)));

function recordOf(operation: string, fields: readonly Field[]): Record<string, Tensor> {
  const record: Record<string, Tensor> = {};
  for (const { name, tensor } of fields) {
    if (Object.hasOwn(record, name)) throw new TypeError(`${operation}: two tensors have the name ${quote(name)}.`);
    addEntry(record, name, tensor);
  }
  return record;
}

/** The first field of each. */
function parametersAmong(fields: readonly Field[]): Field[] {
  const seen = new Set<Tensor>();
  return fields.filter(({ tensor, isParameter }) => isParameter && !seen.has(tensor) && seen.add(tensor));
}

/** A tied weight is frozen if any of its fields is. */
function trainedAmong(fields: readonly Field[]): Field[] {
  const frozen = new Set(fields.filter(isFrozen).map(({ tensor }) => tensor));
  return parametersAmong(frozen.size > 0 ? fields.filter(({ tensor }) => !frozen.has(tensor)) : fields);
}

const watchedContents = new WeakSet<Contents>();

/** Searches a layer, and watches any `forward` that is in a field. */
function watched(root: Module): Contents {
  const contents = search(root);
  if (!watchedContents.has(contents)) for (const layer of contents.layers) watchForward(layer);
  watchedContents.add(contents);
  return contents;
}

/** Every layer in a network, with its dotted path. The first is the network itself, whose path is empty. */
export function layerPaths(root: Module): ReadonlyMap<Trainable, string> {
  forgetSearches();
  return watched(root).paths;
}

function checkRecord(operation: string, tensors: unknown): void {
  if (!isRecord(tensors)) throw new TypeError(`${operation}: expected a record of tensors, but got ${quote(tensors)}.`);
}

/**
 * A layer, or a network of them. Subclass it, keep tensors and other layers in fields, or in arrays, records, Maps or
 * other objects in fields, and write `forward`. Every float tensor is a parameter, unless its field is listed in
 * `buffers`.
 */
export abstract class Module extends Watched {
  /** Whether batch norm uses the batch's statistics, and dropout drops. */
  training = true;
  /** The names of the fields whose tensors are saved and moved, but not trained. */
  protected readonly buffers: readonly string[] = [];

  /** Runs the layer. A subclass writes its own. */
  abstract forward(...inputs: Untyped[]): Untyped;

  /** The tensors that training changes, by their dotted paths. One that is in two places is listed once, and a frozen one is not. */
  parameters(): Record<string, Tensor> & Iterable<Tensor> {
    const fields = this[FIELDS]();
    guardFrozen(fields);
    const record = recordOf("parameters", trainedAmong(fields));
    noteListing(this, record);
    // PyTorch's can be spread and looped over.
    const values = { value: () => Object.values(record).values() };
    return Object.defineProperty(record, Symbol.iterator, values) as typeof record & Iterable<Tensor>;
  }

  /** The parameters and the buffers, to pass to `tensor.save`. */
  state(): Record<string, Tensor> {
    return recordOf("state", this.#allFields("state"));
  }

  /** Replaces some or all of the tensors that `state` lists, with others of the same shapes. */
  update(tensors: Readonly<Record<string, Tensor>>): this {
    checkRecord("update", tensors);
    searchNewLayers(false);
    const fields = new Map(this[FIELDS]().map((field) => [field.name, field]));
    return this.#replace(
      "update",
      Object.entries(tensors).map(([name, tensor]) => {
        const [old, next] = this.#pair("update", fields.get(name), name, tensor);
        // Another layer's parameter stays that layer's.
        const homes = homesOf(next);
        return [old, homes.length === 0 || homes.some((home) => home.tensor === old) ? next : aliasOf(next)];
      }),
    );
  }

  /**
   * Takes every tensor from a record, such as `tensor.load` gives, keeping this layer's dtypes and device. Names may be
   * PyTorch's. A tensor that is missing or unknown is an error, unless `strict` is false.
   */
  load(
    tensors: Readonly<Record<string, Tensor>>,
    options: {
      /** Whether a tensor that is missing or unknown is an error. */
      readonly strict?: boolean;
    } = {},
  ): this {
    checkOptions("load", options, ["strict"]);
    checkRecord("load", tensors);
    const strict = checkFlag("load", "strict", options.strict, true);
    const all = this.#allFields("load");
    const fields = new Map([
      ...all.map((field) => [plainName(field.name), field] as const),
      ...all.map((field) => [field.name, field] as const),
    ]);
    const pairs = Object.entries(tensors).flatMap(([name, tensor]) => {
      const field = fields.get(name) ?? fields.get(plainName(name));
      const isSpare = !field && (!strict || name.endsWith("num_batches_tracked"));
      return isSpare ? [] : [this.#pair("load", field, name, tensor)];
    });
    const found = new Set(pairs.map(([old]) => old));
    const missing = all.filter(({ tensor }) => !found.has(tensor)).map(({ name }) => name);
    if (strict && missing.length > 0) throw new RangeError(`load: the record lacks ${quote(missing)}.`);
    if (pairs.length === 0 && missing.length > 0) {
      throw new RangeError(`load: none of ${quote(Object.keys(tensors))} is among the layer's ${quote(missing)}.`);
    }
    return this.#replace(
      "load",
      pairs.map(([old, tensor]) => {
        using moved = tensor.to(old.device);
        using converted = moved.astype(old.dtype).evaluate();
        return [old, aliasOf(converted)];
      }),
    );
  }

  /** Moves every tensor to a device. */
  to(device: DeviceLike): this {
    const target = resolveDevice(device);
    const tensors = new Set(this.#allFields("to").map(({ tensor }) => tensor));
    const elsewhere = [...tensors].filter((tensor) => tensor.device !== target);
    return this.#replace(
      "to",
      elsewhere.map((tensor) => [tensor, tensor.to(target)]),
    );
  }

  /** Converts every parameter. */
  astype(dtype: FloatDType): this {
    if (!isFloat(checkDType("astype", dtype))) throw new TypeError(`astype: parameters are floats, not ${dtype}.`);
    if (dtype === "float64") throw new TypeError("astype: a layer does not take float64. Use float32.");
    this.#replace(
      "astype",
      parametersAmong(this.#allFields("astype")).map(({ tensor }) => [tensor, tensor.astype(dtype).evaluate()]),
    );
    for (const layer of search(this).layers) (layer as Module)[CONVERT]?.(dtype);
    return this;
  }

  /** Takes the parameters that match, or all of them, out of training. They stay in `state()`. */
  freeze(pattern?: Pattern): this {
    return this.#setFrozen("freeze", pattern, true);
  }

  /** Undoes `freeze` for the parameters that match, or for all of them. */
  unfreeze(pattern?: Pattern): this {
    return this.#setFrozen("unfreeze", pattern, false);
  }

  /** Sets `training` here and in every layer within. */
  train(training: boolean = true): this {
    checkFlag("train", "the argument", training, true);
    listener.current?.noteLayer(this);
    forgetSearches();
    const { layers } = search(this);
    uninterrupted(() => {
      for (const layer of layers) (layer as Module).training = training;
    });
    return this;
  }

  /** Ends training here and in every layer within, as `train(false)` does. */
  eval(): this {
    return this.train(false);
  }

  /** Its parameters, with their dtypes and shapes. */
  override toString(): string {
    const [parameters, trained] = [this[PARAMETERS](true), new Set(Object.values(this.parameters()))];
    const countOf = (list: typeof parameters): string =>
      formatCount(list.reduce((sum, { tensor }) => sum + tensor.size, 0));
    const frozen = parameters.filter(({ tensor }) => !trained.has(tensor));
    const width = Math.max(0, ...parameters.map(({ name }) => name.length));
    const lines = parameters.map(
      ({ name, tensor }) =>
        `\n  ${name.padEnd(width)}  ${tensor.dtype} ${formatShape(tensor.shape)}${trained.has(tensor) ? "" : "  frozen"}`,
    );
    const ofThem = frozen.length > 0 ? `, ${countOf(frozen)} of them frozen` : "";
    return `${this.constructor.name} with ${countOf(parameters)} parameters${ofThem}${lines.join("")}`;
  }

  [inspect.custom](): string {
    return this.toString();
  }

  /** @internal For a layer whose dtype is in none of its parameters. */
  [CONVERT]?(dtype: FloatDType): void;

  /** @internal */
  [FIELDS](): readonly Field[] {
    return watched(this).fields;
  }

  /** @internal */
  [ALL_FIELDS](operation: string): readonly Field[] {
    return this.#allFields(operation);
  }

  /** @internal */
  [PARAMETERS](withFrozen: boolean): readonly Named[] {
    const { fields, hasNamesakes } = watched(this);
    const own = (withFrozen ? parametersAmong : trainedAmong)(fields);
    if (this.parameters === Module.prototype.parameters && !hasNamesakes) return own;
    // A subclass may list others, or list them under other names.
    const listed = Array.from(leavesOf("parameters", this.parameters()), ([name, tensor]) => ({ name, tensor }));
    return withFrozen
      ? [...listed, ...own.filter((field) => isFrozen(field) && !listed.some(({ tensor }) => tensor === field.tensor))]
      : listed;
  }

  /** @internal */
  [CHECK_COMPLETE](operation: string, covered: (field: Field) => boolean): void {
    const { layers } = search(this);
    for (const layer of layers) {
      for (const stray of straysOf(layer)) {
        if (layers.has(stray) || parametersAmong(stray[FIELDS]()).every(covered)) continue;
        throw new Error(
          `${operation}: ${layer.constructor.name} runs a ${stray.constructor.name} that is in none of its fields, ` +
            `so that layer would be left out. ${HOLD_IT}`,
        );
      }
    }
  }

  #setFrozen(operation: string, pattern: Pattern | undefined, freezes: boolean): this {
    unrepeatable(`calls ${operation}(). Call it outside the function`);
    const all = this.#allFields(operation).filter(({ isParameter }) => isParameter);
    const tensors = new Set(
      (pattern === undefined ? all : matching(operation, all, pattern)).map(({ tensor }) => tensor),
    );
    const fields = fieldsAround([this]).filter(({ tensor, isParameter }) => isParameter && tensors.has(tensor));
    uninterrupted(() => setFrozen(fields, freezes));
    return this;
  }

  /** For an operation that must miss none. */
  #allFields(operation: string): readonly Field[] {
    forgetSearches();
    searchNewLayers(false);
    const { fields, layers } = search(this);
    for (const layer of layers) {
      const step = hasRun(layer) ? undefined : Object.entries(layer).find(callsOuterLayer)?.[0];
      if (!step) continue;
      throw new Error(
        `${operation}: function ${step} of ${layer.constructor.name} calls a layer through a ` +
          `variable, so that layer would be left out. ${HOLD_IT} If it is in a field already, run the model once first.`,
      );
    }
    const tensors = new Set(fields.map(({ tensor }) => tensor));
    this[CHECK_COMPLETE](operation, ({ tensor }) => tensors.has(tensor));
    return fields;
  }

  #pair(operation: string, field: Field | undefined, name: string, tensor: unknown): [Tensor, Tensor] {
    if (!field) throw new RangeError(`${operation}: ${this.constructor.name} has no tensor ${quote(name)}.`);
    if (!(tensor instanceof Tensor))
      throw new TypeError(`${operation}: ${quote(name)} is not a tensor, but ${quote(tensor)}.`);
    if (sameShape(tensor.shape, field.tensor.shape)) return [field.tensor, tensor];
    const [given, wanted] = [tensor, field.tensor].map(({ shape }) => formatShape(shape));
    throw new RangeError(`${operation}: ${quote(name)} has shape ${given}, but the layer's has ${wanted}.`);
  }

  /** Tensors that were one stay one, and those that were apart stay apart. All change, or none does. */
  #replace(operation: string, pairs: readonly (readonly [old: Tensor, next: Tensor])[]): this {
    const own = this[FIELDS]();
    const taken = new Set(own.map(({ tensor }) => tensor));
    const replacements = new Map(pairs);
    for (const old of replacements.keys()) taken.delete(old);
    for (const [old, next] of replacements) {
      if (taken.has(next)) replacements.set(old, aliasOf(next));
      taken.add(next);
    }
    const tied = fieldsAround([this]).filter(({ isParameter }) => isParameter);
    const writes = replacing([...own, ...tied], replacements);
    checkWritable(operation, writes);
    uninterrupted(() => write(writes));
    return this;
  }
}

/** Until a Sequential's function has run, only its text can tell. */
function callsOuterLayer([key, value]: [string, unknown]): boolean {
  if (typeof value !== "function" || !/^\d+$/.test(key)) return false;
  return value.name === "bound forward" || (/\.forward\b/.test(String(value)) && !/\bthis\b/.test(String(value)));
}

skipPrivateFields(Module);
adviseOn(Trainable, LAYER_ADVICE);
