// Functions of several tensors, none of which is the natural `this`.

import type { Device } from "../device/device.js";
import { resolveDevice } from "../device/metal.js";
import { quote } from "../base/validate.js";
import type { Value } from "../graph/value.js";
import { conditionFor, operandsFor, valuesFor } from "./operands.js";
import { append } from "../ops/shapes/append.js";
import { MAX_PARTS, stack as stackValues } from "../ops/shapes/concat.js";
import { where as whereValues } from "../ops/elementwise/apply.js";
import { Tensor, type TensorLike } from "./tensor.js";
import { complex as complexValues } from "../ops/elementwise/complex.js";

export function deviceOf(items: readonly TensorLike[]): Device {
  return items.find((item) => item instanceof Tensor)?.device ?? resolveDevice(undefined);
}

function valuesOf(operation: string, parts: readonly TensorLike[]): Value[] {
  if (!Array.isArray(parts) || parts.length === 0) {
    throw new TypeError(
      `${operation}: expected an array of tensors, as in ${operation}([a, b]), but got ${quote(parts)}.`,
    );
  }
  if (parts.length > MAX_PARTS) {
    throw new RangeError(`${operation}: that is past the limit of a million parts. Join them in batches.`);
  }
  return valuesFor(operation, [...parts].map(Tensor.unwrap), deviceOf(parts));
}

/** Joins tensors along an axis that they have. */
export function concat(parts: readonly TensorLike[], axis: number = 0): Tensor {
  return Tensor.build(() => append(valuesOf("concat", parts), axis));
}

/** Joins tensors of one shape along a new axis. */
export function stack(parts: readonly TensorLike[], axis: number = 0): Tensor {
  return Tensor.build(() => stackValues(valuesOf("stack", parts), axis));
}

/** complex64 numbers from their real and imaginary parts, which broadcast: `tensor.complex(0, 1)` is i. */
export function complex(real: TensorLike, imag: TensorLike): Tensor {
  return Tensor.build(() => {
    const [re, im] = valuesFor("complex", [Tensor.unwrap(real), Tensor.unwrap(imag)], deviceOf([real, imag]));
    return complexValues(re, im);
  });
}

/** Takes from `whenTrue` where the condition is nonzero, and from `whenFalse` elsewhere. All three broadcast. */
export function where(condition: TensorLike, whenTrue: TensorLike, whenFalse: TensorLike): Tensor {
  return Tensor.build(() => {
    const device = deviceOf([condition, whenTrue, whenFalse]);
    const test = conditionFor("where", Tensor.unwrap(condition), device);
    const [yes, no] = operandsFor("where", [Tensor.unwrap(whenTrue), Tensor.unwrap(whenFalse)], device);
    return whereValues(test, yes, no);
  });
}
