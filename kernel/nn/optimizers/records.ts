// An optimizer's state as a record of tensors: "steps", perhaps "lr", and for each parameter that has been stepped,
// "<name>.step" and "<name>.<moment>".

import { quote } from "../../base/validate.js";
import type { Device } from "../../device/device.js";
import { isFloat, isInteger } from "../../graph/dtype.js";
import { upload } from "../../graph/evaluate.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { constant, type Value } from "../../graph/value.js";
import type { Parameter } from "../../tensor/parameters/locate.js";
import { Tensor } from "../../tensor/tensor.js";
import { isRecord } from "../../tensor/tree.js";
import type { Entry } from "./banks.js";
import type { Formula } from "./formulas.js";
import { MASTER, stateDType, stateNames } from "./update.js";

export interface Contents {
  readonly steps: number;
  /** A rate that the program has assigned. */
  readonly lr: number | undefined;
  readonly entries: readonly Entry[];
}

const STEP = "step";

export const joinPath = (path: string, name: string): string => (path && name ? `${path}.${name}` : path || name);

/** Three float32 numbers whose sum is exactly this one. Not every device has float64. */
function splitUp(rate: number): Float32Array {
  const high = Math.fround(rate);
  const middle = Math.fround(rate - high);
  return Float32Array.of(high, middle, rate - high - middle);
}

/** Call within a scope. */
export function toRecord({ steps, lr, entries }: Contents, formula: Formula, device: Device): Record<string, Tensor> {
  const counts = new Map<number, Value>();
  const count = (number: number): Value =>
    counts.get(number) ??
    counts.set(number, upload(device, "int64", [], BigInt64Array.of(BigInt(number)))).get(number)!;
  const named: [string, Value][] = [["steps", count(steps)]];
  if (lr !== undefined) named.push(["lr", upload(device, "float32", [3], splitUp(lr))]);
  for (const entry of entries) {
    const { name, shape, dtype, state } = entry;
    named.push([joinPath(name, STEP), count(entry.steps)]);
    for (const key of stateNames(formula, dtype))
      named.push([joinPath(name, key), state[key] ?? constant(entry.device, stateDType(dtype), shape, 0)]);
  }
  return Object.fromEntries(named.map(([name, value]) => [name, Tensor.of(value)]));
}

/** Refuses a record that does not fit. `prefix` goes before its names in errors. */
export function fromRecord(
  operation: string,
  record: unknown,
  parameters: readonly Parameter[],
  formula: Formula,
  prefix: string,
): Contents {
  if (!isRecord(record)) throw new TypeError(`${operation}: expected a record of tensors, but got ${quote(record)}.`);
  const unread = new Set(Object.keys(record));
  const label = (name: string): string => quote(joinPath(prefix, name));
  const take = (name: string, shape: readonly number[], kind: "integer" | "float"): Tensor => {
    if (!unread.delete(name))
      throw new RangeError(`${operation}: ${label(name)} is missing. Is this the state of the same kind of optimizer?`);
    const tensor = record[name];
    if (!(tensor instanceof Tensor))
      throw new TypeError(`${operation}: ${label(name)} is not a tensor, but ${quote(tensor)}.`);
    if (sameShape(tensor.shape, shape) && (kind === "float" ? isFloat : isInteger)(tensor.dtype)) return tensor;
    const [given, wanted] = [`${tensor.dtype} ${formatShape(tensor.shape)}`, `${kind}s of shape ${formatShape(shape)}`];
    throw new RangeError(`${operation}: ${label(name)} is ${given}, but the optimizer needs ${wanted}.`);
  };
  const notNegative = (name: string, number: number): number => {
    if (number >= 0 && number <= Number.MAX_SAFE_INTEGER) return number;
    throw new RangeError(`${operation}: ${label(name)} is ${number}, which it cannot be.`);
  };
  const count = (name: string): number => notNegative(name, Number(take(name, [], "integer").item()));

  const steps = count("steps");
  const lr = unread.has("lr")
    ? notNegative(
        "lr",
        take("lr", [3], "float")
          .data()
          .reduce((sum, part) => sum + part),
      )
    : undefined;
  const entries = parameters.flatMap(({ name, given, live = given }): Entry[] => {
    const keys = [...formula.moments, ...(unread.has(joinPath(name, MASTER)) ? [MASTER] : [])];
    // It has not been stepped yet.
    if (![STEP, ...keys].some((key) => unread.has(joinPath(name, key)))) return [];
    const { device, dtype, shape } = Tensor.valueFor(operation, live);
    const state = keys.map((key) => [key, Tensor.valueFor(operation, take(joinPath(name, key), shape, "float"))]);
    return [{ name, shape, device, dtype, steps: count(joinPath(name, STEP)), state: Object.fromEntries(state) }];
  });
  const [unknown] = unread;
  if (unknown === undefined) return { steps, lr, entries };
  throw new RangeError(
    `${operation}: the optimizer has no ${label(unknown)}. It keeps ${[STEP, ...formula.moments].join(", ")} for each of ` +
      `${quote(parameters.map(({ name }) => name))}.`,
  );
}
