// Linear maps, attention and dropout, as users call them.

import { checkNumber, checkOptions, quote } from "../base/validate.js";
import { where } from "../ops/elementwise/apply.js";
import { mul } from "../ops/elementwise/elementwise.js";
import { linear as linearOf } from "../ops/matmul/project.js";
import { randomMask, type Seed } from "../ops/random/random.js";
import { formatShape, sameShape } from "../graph/shape.js";
import type { Value } from "../graph/value.js";
import type { Tensor, TensorLike } from "../tensor/tensor.js";
import { beside, checkFraction, onValue, optional } from "./arguments.js";
import { attention as attend } from "../ops/attention/attention.js";
import { patternWatcher } from "./inspect/pattern.js";

/** x × weightᵀ + bias, for a weight of [outputs, inputs]. */
export function linear(
  x: TensorLike,
  weight: TensorLike,
  options: {
    /** A number to add for each output. */
    readonly bias?: TensorLike;
  } = {},
): Tensor {
  checkOptions("linear", options, ["bias"]);
  return onValue("linear", x, (value) => {
    const matrix = beside("linear", value, weight);
    if (matrix.shape.length !== 2 || matrix.shape[1] !== value.shape.at(-1)) {
      throw new RangeError(
        `linear: an input of ${formatShape(value.shape)} does not suit a weight of ${formatShape(matrix.shape)}, ` +
          "which should be [outputs, inputs].",
      );
    }
    const bias = optional("linear", value, options.bias);
    if (bias && !sameShape(bias.shape, [matrix.shape[0]])) {
      throw new RangeError(
        `linear: bias has shape ${formatShape(bias.shape)}, but the weight has ${matrix.shape[0]} outputs.`,
      );
    }
    return linearOf(value, matrix, bias);
  });
}

export interface AttentionOptions {
  /** Broadcasts to […, heads, queries, keys]. Bool: true lets a query see a key. Float: added to the scores. */
  readonly mask?: TensorLike;
  /**
   * Hides later keys. True lines the first query up with the first key, as PyTorch does. "end" lines the last ones up,
   * as decoding with a cache needs. False by default.
   */
  readonly causal?: boolean | "end";
  /** 1 / √(the length of a key) by default. */
  readonly scale?: number;
  /** The probability of dropping each weight; 0 by default. It always applies, so pass 0 outside training. */
  readonly dropout?: number;
}

/** softmax(q kᵀ × scale) v, for […, heads, positions, features]. Several heads of q may share each head of k and v. */
export function attention(q: TensorLike, k: TensorLike, v: TensorLike, options: AttentionOptions = {}): Tensor {
  checkOptions("attention", options, ["mask", "causal", "scale", "dropout"]);
  const { causal, scale } = options;
  if (![undefined, true, false, "end"].includes(causal)) {
    throw new RangeError(`attention: causal must be true, false or "end", but is ${quote(causal)}.`);
  }
  if (scale !== undefined) checkNumber("attention", "scale", scale);
  const probability = checkFraction("attention", "dropout", options.dropout ?? 0);
  const watch = patternWatcher();
  const watchAndDrop = (pattern: Value): Value => dropped(watch?.(pattern) ?? pattern, probability);
  return onValue("attention", q, (queries) => {
    const [keys, values] = [k, v].map((given) => beside("attention", queries, given));
    const mask = optional("attention", queries, options.mask);
    return attend(queries, keys, values, { mask, causal, scale }, probability > 0 ? watchAndDrop : watch);
  });
}

/** Zeroes each element with this probability, and scales the others to keep the mean. */
export function dropout(
  x: TensorLike,
  probability: number = 0.5,
  options: {
    /** The same seed drops the same elements. By default, it follows `tensor.seed`. */
    readonly seed?: Seed;
  } = {},
): Tensor {
  checkOptions("dropout", options, ["seed"]);
  checkFraction("dropout", "the probability", probability);
  return onValue("dropout", x, (value) => dropped(value, probability, options.seed));
}

export function dropped(value: Value, probability: number, seed?: Seed): Value {
  if (probability === 0) return value;
  const kept = randomMask("dropout", value, probability, seed);
  return where(kept, mul(value, probability < 1 ? 1 / (1 - probability) : 0), 0);
}
