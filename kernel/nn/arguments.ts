import { checkNumber } from "../base/validate.js";
import type { Value } from "../graph/value.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";

/** Runs an operation on the value of its first argument. */
export function onValue(operation: string, first: TensorLike, work: (first: Value) => Value): Tensor {
  return Tensor.build(() => work(Tensor.valueFor(operation, first)));
}

/** The value of a further argument, which goes to the first one's device if it is not a tensor yet. */
export function beside(operation: string, first: Value, data: TensorLike): Value {
  return Tensor.valueFor(operation, data, first.device);
}

export function optional(operation: string, first: Value, data: TensorLike | undefined | null): Value | undefined {
  return data === undefined || data === null ? undefined : beside(operation, first, data);
}

export function checkNotNegative(operation: string, name: string, value: unknown): number {
  return checkNumber(operation, name, value, "a number, and not negative", (x) => x >= 0);
}

export function checkFraction(operation: string, name: string, value: unknown): number {
  return checkNumber(operation, name, value, "from 0 to 1", (x) => x >= 0 && x <= 1);
}
