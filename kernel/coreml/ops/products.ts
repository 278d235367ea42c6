// Matrix products and attention.

import { attention } from "../../ops/attention/attention.js";
import { asView } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { matmul } from "../../ops/matmul/matmul.js";
import { slice } from "../../ops/shapes/slice.js";
import { repeat, reshape, swapAxes } from "../../ops/shapes/views.js";
import type { Shape } from "../../graph/shape.js";
import { project } from "../../ops/matmul/project.js";
import type { Op } from "../run/graph.js";
import { Quantized } from "../../ops/matmul/quantized.js";
import { targetShape } from "./shapes.js";

/** x × weightᵀ + bias. */
export function linear(x: Value, weight: Value, bias: Value | undefined): Value {
  return project({ x, layers: [{ weight, bias }] });
}

/** Whether reshaping [batch, heads, copies, rows, columns] to `given` only merges the heads with their copies. */
export function mergesCopies(shape: Shape, given: Shape): boolean {
  const merged = [shape[0], shape[1] * shape[2], shape[3], shape[4]];
  const wanted = targetShape(shape, given);
  return (
    shape.length === 5 &&
    wanted.length === 4 &&
    wanted.every((length, axis) => length === -1 || length === merged[axis])
  );
}

/**
 * The reshape with which a model repeats each head of its cached keys or values for several heads of queries. Attention
 * can share a head by itself, so this gives each just once, and copies nothing.
 */
export const shareHeads: Op = (a) => {
  const [x, given] = [a.x, a.numbers("shape")];
  const isRepeated = mergesCopies(x.shape, given) && x.size > 0 && asView(x).strides[2] === 0;
  return isRepeated ? slice(x, [null, null, 0]) : reshape(x, targetShape(x.shape, given));
};

export const PRODUCTS: Record<string, Op> = {
  // `mergeProjections` gives it the norm and the residual.
  linear: (a) => {
    const weight = a.item("weight");
    return project({
      x: a.x,
      layers: [{ weight: weight instanceof Quantized ? weight : a.tensor("weight"), bias: a.optional("bias") }],
      norm: a.has("gamma")
        ? { weight: a.tensor("gamma"), bias: a.optional("beta"), eps: a.number("epsilon") }
        : undefined,
      residual: a.optional("residual"),
    });
  },
  matmul: (a) => {
    const [x, y] = ["x", "y"].map((name) => {
      const operand = a.tensor(name);
      return a.flag(`transpose_${name}`) && operand.shape.length > 1 ? swapAxes(operand, -1, -2) : operand;
    });
    return matmul(x, y);
  },
  // Core ML's only equation multiplies matrices that lie along the last axis and the third from last.
  einsum: (a) => {
    const [, left, right, result] = /^(\w+),(\w+)->(\w+)$/.exec(a.text("equation").replaceAll(" ", "")) ?? [];
    const expected = left && [
      left.slice(0, -3) + left.at(-1) + left.at(-2) + right.at(-1),
      left.slice(0, -1) + right.at(-1),
    ];
    if (right !== expected?.[0] || result !== expected?.[1] || !left) {
      throw new RangeError(`its equation "${a.text("equation")}" is not of the form nchw,nwhu->nchu`);
    }
    const [x, y] = a.tensors("values").map((operand) => swapAxes(operand, -3, -2));
    return swapAxes(matmul(x, y), -3, -2);
  },
  scaled_dot_product_attention: (a) => {
    const [query, key, value] = ["query", "key", "value"].map((name) => a.tensor(name));
    const heads = Math.max(key.shape.at(-3) ?? 1, value.shape.at(-3) ?? 1);
    // `shareHeads` may have left only one of the two unrepeated.
    const [keys, values] = [key, value].map((x) =>
      x.shape.length === 4 && x.shape[1] < heads ? repeat(x, heads / x.shape[1], 1) : x,
    );
    return attention(query, keys, values, { mask: a.optional("attn_mask") });
  },
};
