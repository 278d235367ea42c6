// The setting behind nn.autocast, which operations of tensors also obey.

import { DynamicVariable } from "../base/dynamic-variable.js";
import { isFloat, type DType } from "./dtype.js";

export const autocastDType = new DynamicVariable<"float16" | "bfloat16" | undefined>(undefined);

/** The dtype of a matrix product, a convolution or attention over operands of `dtype`. Autocast leaves float64 alone. */
export function productDType(dtype: DType): DType {
  return isFloat(dtype) && dtype !== "float64" ? (autocastDType.current ?? dtype) : dtype;
}

/** Whether softmax and the norms, which half precision would hurt, should give float32. */
export function autocastsToFloat32(): boolean {
  return autocastDType.current !== undefined;
}
