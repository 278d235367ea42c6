// The tensors that layers start with, drawn as PyTorch draws them.

import { checkInteger, checkOptions } from "../../base/validate.js";
import { rand } from "../../tensor/create.js";
import { checkDType, isFloat, type FloatDType } from "../../graph/dtype.js";
import type { Shape } from "../../graph/shape.js";
import type { DeviceLike, Tensor } from "../../tensor/tensor.js";

export interface Placement {
  /** Of the parameters; float32 by default. */
  readonly dtype?: FloatDType;
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
}

/** Checks a layer's sizes and the names of its options, and gives where its parameters go. */
export function checkLayer(
  layer: string,
  sizes: Record<string, number>,
  options: Placement,
  known: readonly string[],
): Placement {
  for (const [name, size] of Object.entries(sizes)) checkInteger(layer, name, size, 1, 2 ** 31);
  checkOptions(layer, options, [...known, "dtype", "device"]);
  if (!isFloat(checkDType(layer, options.dtype ?? "float32"))) {
    throw new TypeError(`${layer}: parameters are floats, not ${options.dtype}.`);
  }
  return { dtype: options.dtype, device: options.device };
}

export function uniform(shape: Shape, bound: number, { dtype = "float32", device }: Placement): Tensor {
  return rand(shape, { device })
    .sub(0.5)
    .mul(2 * bound)
    .astype(dtype)
    .evaluate();
}
