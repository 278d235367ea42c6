// The tensors that layers start with, drawn as PyTorch draws them.

import { DynamicVariable } from "../../base/dynamic-variable.js";
import { checkInteger, checkOptions } from "../../base/validate.js";
import type { Device } from "../../device/device.js";
import { rand, randn, zeros } from "../../tensor/create.js";
import { checkDType, isFloat, type FloatDType } from "../../graph/dtype.js";
import type { Shape } from "../../graph/shape.js";
import type { DeviceLike, Tensor } from "../../tensor/tensor.js";

export interface Placement {
  /** Of the parameters, which cannot be float64. float32 by default. */
  readonly dtype?: FloatDType;
  /** Where the parameters are: `metal.device` by default. */
  readonly device?: DeviceLike;
}

/** While this is set, new layers go on that device with constants for weights, which draw nothing and take no memory. */
export const blankOn = new DynamicVariable<Device | undefined>(undefined);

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
  if (options.dtype === "float64") throw new TypeError(`${layer} does not take float64. Use float32.`);
  return { dtype: options.dtype, device: options.device ?? blankOn.current };
}

export function uniform(shape: Shape, bound: number, { dtype = "float32", device }: Placement): Tensor {
  if (blankOn.current) return zeros(shape, { dtype, device });
  return rand(shape, { device })
    .sub(0.5)
    .mul(2 * bound)
    .astype(dtype)
    .evaluate();
}

export function normal(shape: Shape, placement: Placement, zeroRow?: number): Tensor {
  if (blankOn.current) return zeros(shape, placement);
  const drawn = randn(shape, placement);
  return zeroRow === undefined ? drawn : drawn.sliceUpdate(0, zeroRow).evaluate();
}
