// The heavy layers on Apple's GPU. Each gives undefined where a shader has to do the work.

import type { Value } from "../../graph/value.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { add, mul } from "../elementwise/elementwise.js";
import { lowerTriangle } from "../shapes/triangle.js";
import { reshape, swapAxes } from "../shapes/views.js";
import { MpsGraph, multiplyByMps, suitsMpsGraph } from "./mps-graph.js";
import type { RowProgram } from "../norm/row-program.js";
import { mapRows } from "../norm/rows.js";
import { sizeOf } from "../../graph/shape.js";
import type { Convolution } from "../conv/sliding.js";
import { isFusable, type Attention } from "../attention/problem.js";

/** Near 256, depending on the batch, MPSGraph overruns its threadgroup memory and gives wrong results. */
const LONGEST_KERNEL = 64;

/** Over two axes. The result is [images, channels, height, width], or has its channels last. */
export function convolveByMps(
  input: Value,
  weight: Value,
  conv: Convolution,
  channelsLast: boolean,
): Value | undefined {
  const shape = [input.shape[0], weight.shape[0], ...conv.output];
  const products = input.shape[0] * weight.size * sizeOf(conv.output);
  const isUsual = Math.max(...conv.kernel) <= LONGEST_KERNEL && conv.padding.flat().every((n) => n >= 0);
  if (!isUsual || !suitsMpsGraph(input.device, products, shape, input.shape, weight.shape)) return undefined;
  const graph = new MpsGraph();
  const { stride, dilation, groups } = conv;
  const settings = { stride, dilation, groups, padding: conv.padding.flat() };
  const result = graph.node("convolve", [graph.input(input), graph.input(weight)], shape, settings);
  return graph.run(channelsLast ? graph.transpose(result, [0, 2, 3, 1]) : result);
}

/** A query that may see no key gives all of them 0. */
const MASKED_SOFTMAX: RowProgram = {
  name: "masked_softmax",
  passes: [
    { term: "x", combine: "larger", name: "shift", result: "total == -INFINITY ? 0.0f : total" },
    { change: "exp(x - shift)", term: "x", combine: "plus", name: "scale", result: "total == 0 ? 0.0f : 1.0f / total" },
  ],
  output: "x * scale",
};

/**
 * MPSGraph takes the two products. The mask and the softmax need infinities, so a shader of ours does those. This stores
 * the scores, so the fused shader, which does not, takes the largest problems.
 */
export function attendByMps(attention: Attention): Value | undefined {
  const { queries, keys, values, mask, scale, diagonal } = attention;
  const shape = queries.shape.with(3, values.shape[3]);
  const [batch, heads, queryCount, depth] = queries.shape;
  const [, keyHeads, keyCount] = keys.shape;
  const scoresShape = [batch, heads, queryCount, keyCount];
  // The heads that share a key head count as more of its queries.
  const groupedRows = [batch, keyHeads, (heads / keyHeads) * queryCount];
  const shapes = [scoresShape, groupedRows, shape, queries.shape, keys.shape, values.shape];
  if (!isFusable(attention) || !suitsMpsGraph(queries.device, sizeOf(scoresShape) * depth, ...shapes)) return undefined;
  const grouped = (value: Value): Value => reshape(value, [...groupedRows, value.shape[3]]);

  let scores = mul(multiplyByMps(grouped(widen(queries)), swapAxes(widen(keys), 2, 3), scoresShape), scale);
  if (mask) scores = mask.dtype === "bool" ? where(mask, scores, -Infinity) : add(scores, widen(mask));
  if (diagonal !== undefined) scores = where(lowerTriangle(queries.device, scoresShape, diagonal), scores, -Infinity);
  const probs = mapRows(scores, MASKED_SOFTMAX, "float32");
  return astype(multiplyByMps(grouped(probs), widen(values), shape), queries.dtype);
}
