// Functions of several tensors, none of which is the natural `this`.

import { quote } from "./arguments.js";
import type { Value } from "./graph/value.js";
import { concat as concatValues, stack as stackValues } from "./ops/concat.js";
import { where as whereValues } from "./ops/apply.js";
import { Tensor, type TensorLike } from "./tensor.js";

function firstTensor(items: readonly TensorLike[]): Tensor | undefined {
  return items.find((item) => item instanceof Tensor);
}

function valuesOf(operation: string, parts: readonly TensorLike[]): Value[] {
  if (!Array.isArray(parts) || parts.length === 0) {
    throw new TypeError(
      `${operation}: expected an array of tensors, as in ${operation}([a, b]), but got ${quote(parts)}.`,
    );
  }
  const device = firstTensor(parts)?.device;
  return parts.map((part) => Tensor.valueFor(operation, part, device));
}

/** Joins tensors along an axis that they have. */
export function concat(parts: readonly TensorLike[], axis: number = 0): Tensor {
  return Tensor.build(() => concatValues(valuesOf("concat", parts), axis));
}

/** Joins tensors of one shape along a new axis. */
export function stack(parts: readonly TensorLike[], axis: number = 0): Tensor {
  return Tensor.build(() => stackValues(valuesOf("stack", parts), axis));
}

/** Takes from `whenTrue` where the condition is nonzero, and from `whenFalse` elsewhere. All three broadcast. */
export function where(condition: TensorLike, whenTrue: TensorLike, whenFalse: TensorLike): Tensor {
  return Tensor.build(() => {
    const test = Tensor.valueFor("where", condition, firstTensor([whenTrue, whenFalse])?.device);
    const [yes, no] = [whenTrue, whenFalse].map((choice) => Tensor.operandFor("where", choice, test.device));
    return whereValues(test, yes, no);
  });
}
