import { quote } from "../../base/validate.js";
import { tracer } from "../../graph/tracing.js";
import type { Location } from "../../io/location.js";
import { saveWithMetadata } from "../../io/save.js";
import { Tensor } from "../../tensor/tensor.js";
import { isRecord } from "../../tensor/tree.js";
import { Module } from "../layers/module.js";
import { GradScaler } from "../mixed-precision.js";
import { Optimizer } from "../optimizers/optimizer.js";
import { joinPath } from "../optimizers/records.js";
import { currentRandom, toMetadata, type Outline } from "./format.js";
import { checkContents, looseSlots, MAX_DEPTH, typeOf } from "./parts.js";

const OPERATION = "saveCheckpoint";

class Snapshot {
  readonly tensors = new Map<string, Tensor>();
  /** Those that were made for it, which would keep an optimizer's old moments until a collection. */
  readonly own: Tensor[] = [];

  outline(item: unknown, path: string, depth: number = 0): Outline {
    if (depth > MAX_DEPTH)
      throw new RangeError(`${OPERATION}: the contents nest more than ${MAX_DEPTH} deep, or contain themselves.`);
    const within = (child: unknown, key: string | number): Outline =>
      this.outline(child, joinPath(path, String(key)), depth + 1);
    if (item === null || typeof item === "boolean" || typeof item === "string") return item;
    if (item === undefined) return { kind: "undefined" };
    if (typeof item === "bigint") return { kind: "bigint", text: String(item) };
    if (typeof item === "number")
      return Number.isFinite(item) && !Object.is(item, -0) ? item : { kind: "number", text: quote(item) };
    if (Array.isArray(item)) return Array.from(item, within);
    if (isRecord(item)) {
      return {
        kind: "record",
        entries: Object.fromEntries(Object.entries(item).map(([key, child]) => [key, within(child, key)])),
      };
    }
    if (item instanceof Tensor) {
      this.#add(path, [["", item]]);
      return { kind: "tensor" };
    }
    if (item instanceof Module) return { kind: "layer", names: this.#add(path, Object.entries(item.state())) };
    if (item instanceof GradScaler) return { kind: "scaler", statistics: item.statistics };
    if (item instanceof Optimizer) {
      const state = Object.entries(item.state());
      for (const [, tensor] of state) this.own.push(tensor);
      const loose = looseSlots(OPERATION, item).map(({ name, content }) => [name, content as Tensor] as const);
      return { kind: "optimizer", type: typeOf(item), names: this.#add(path, state), loose: this.#add(path, loose) };
    }
    throw new TypeError(
      `${OPERATION}: ${quote(path)} is ${quote(item)}. A checkpoint holds layers, optimizers, scalers, tensors, numbers, ` +
        "strings and booleans, and arrays and records of them. Convert a typed array or a Set with Array.from.",
    );
  }

  ties(): Record<string, string> {
    const firsts = new Map([...this.tensors].toReversed().map(([name, tensor]) => [tensor, name]));
    const pairs = Array.from(this.tensors, ([name, tensor]) => [name, firsts.get(tensor)!]);
    return Object.fromEntries(pairs.filter(([name, first]) => name !== first));
  }

  #add(path: string, named: readonly (readonly [string, Tensor])[]): string[] {
    return named.map(([name, tensor]) => {
      const full = joinPath(path, name);
      if (this.tensors.has(full)) throw new TypeError(`${OPERATION}: two tensors have the name ${quote(full)}.`);
      this.tensors.set(full, tensor);
      return name;
    });
  }
}

/**
 * Writes layers, optimizers, scalers, tensors and plain values as they are now, with the random stream, to a
 * .safetensors file. An existing file is replaced whole or not at all.
 */
export async function saveCheckpoint(location: Location, contents: Readonly<Record<string, unknown>>): Promise<void> {
  checkContents(OPERATION, contents);
  if (tracer.current) throw new Error(`${OPERATION}: a replay could not save. Call it outside the compiled function.`);
  const snapshot = new Snapshot();
  const outline = snapshot.outline(contents, "");
  const metadata = toMetadata({ contents: outline, ties: snapshot.ties(), random: currentRandom() });
  const saved = saveWithMetadata(OPERATION, location, Object.fromEntries(snapshot.tensors), metadata);
  for (const tensor of snapshot.own) tensor.dispose();
  return saved;
}
