// Linear layers with the steps around them in a decoder, which share one launch when the rows are few.

import type { Value } from "../../graph/value.js";
import { silu } from "../elementwise/activations.js";
import { astype, widen } from "../elementwise/apply.js";
import { add, mul } from "../elementwise/elementwise.js";
import { normalize } from "../norm/norm.js";
import type { Quantized } from "./quantized.js";

export const MAX_LAYERS = 3;

export interface Layer {
  /** [outputs, inputs]. */
  readonly weight: Value | Quantized;
  readonly bias?: Value;
}

/** For each layer, norm(x) × weightᵀ + bias. Each step is rounded to the dtype of `x`. */
export interface Projection {
  readonly x: Value;
  /** Over the last axis: a layer norm, or with no bias an RMS norm. */
  readonly norm?: { readonly weight: Value; readonly bias?: Value; readonly eps: number };
  /** They differ only in their elements, and in how many outputs they have. */
  readonly layers: readonly Layer[];
  /** Two layers of one shape then give one result: silu(first) × second. */
  readonly isGated?: boolean;
  /** Added to the result of a single layer. */
  readonly residual?: Value;
}

export function normalized({ x, norm }: Projection): Value {
  return norm ? normalize(norm.bias ? "layer_norm" : "rms_norm", x, norm, 1, norm.eps, !!norm.bias) : x;
}

/** The results, from each layer's bare product, by separate operations. */
export function finish({ x, layers, isGated, residual }: Projection, products: readonly Value[]): Value[] {
  const results = layers.map(({ bias }, at) => astype(bias ? add(widen(products[at]), bias) : products[at], x.dtype));
  if (isGated) return [mul(silu(results[0]), results[1])];
  return residual ? [add(results[0], residual)] : results;
}
