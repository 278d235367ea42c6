// What a model of text may be given besides ids.

import { isKeyed } from "../base/validate.js";
import type { Batch } from "../generate/tokenizer.js";
import { Tensor } from "../tensor/tensor.js";

export function isBatch(input: unknown): input is Batch {
  return isKeyed(input) && input.ids instanceof Tensor;
}

export function refuseText(input: unknown): void {
  if (typeof (Array.isArray(input) ? input[0] : input) === "string")
    throw new TypeError("forward: expected ids, but got text. Write model.forward(model.tokenizer.batch(texts)).");
}
