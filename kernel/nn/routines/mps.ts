// The heavy layers on Apple's GPU. Each gives undefined where a shader has to do the work.

import { isFloat, type DType } from "../../tensor/dtype.js";
import { asView } from "../../tensor/graph/evaluate.js";
import type { Value } from "../../tensor/graph/value.js";
import { where } from "../../tensor/ops/apply.js";
import { lowerTriangle } from "../../tensor/ops/triangle.js";
import { restride } from "../../tensor/ops/views.js";
import { MpsGraph, suitsMpsGraph, type Node } from "../../tensor/routines/mps-graph.js";
import { sizeOf, type Shape } from "../../tensor/shape.js";
import type { Convolution, Sliding } from "../ops/sliding.js";
import { FEW_QUERIES, type Attention } from "../shaders/attention.js";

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

/**
 * Of an input that has been padded already, so that no rule of Apple's for the edges matters. Averages stay with our
 * shaders, because MPSGraph's carry rounding errors from one window into the next.
 */
export function maxPoolByMps(padded: Value, sliding: Sliding): Value | undefined {
  const { kernel, stride, dilation, output } = sliding;
  const shape = [...padded.shape.slice(0, 2), ...output];
  const isUsual = isFloat(padded.dtype) && kernel.length === 2 && sizeOf(dilation) === 1;
  if (!isUsual || !suitsMpsGraph(padded.device, sizeOf(shape) * sizeOf(kernel), padded.shape)) return undefined;
  const graph = new MpsGraph();
  const x = graph.cast(graph.input(padded), "float32");
  const pool = (node: Node): Node => graph.node("maxPool", [node], shape, { kernel, stride });
  // Apple does not say whether a NaN wins.
  const isClean = graph.map("equal", pool(graph.cast(graph.map("isNaN", x), "float32")), graph.scalar(0));
  const result = graph.map("select", isClean, pool(x), graph.scalar(NaN));
  return graph.run(graph.cast(result, padded.dtype));
}

/** Of the last axis, with float32 statistics. */
export function normalizeByMps(
  rows: Value,
  [weight, bias]: readonly (Value | undefined)[],
  eps: number,
  centered: boolean,
  dtype: DType,
): Value | undefined {
  const isUsual = rows.shape.length <= 4 && [rows, weight, bias].every((value) => !value || isFloat(value.dtype));
  if (!isUsual || !suitsMpsGraph(rows.device, rows.size, rows.shape)) return undefined;
  const graph = new MpsGraph();
  const wide = (value: Value): Node => graph.cast(graph.input(value), "float32");
  let x = wide(rows);
  if (centered) x = graph.map("sub", x, graph.reduce("mean", x));
  const variance = graph.reduce("mean", graph.map("mul", x, x));
  x = graph.map("div", x, graph.map("sqrt", graph.map("add", variance, graph.scalar(eps))));
  if (weight) x = graph.map("mul", x, wide(weight));
  if (bias) x = graph.map("add", x, wide(bias));
  return graph.run(graph.cast(x, dtype));
}

/** As floats to add to the scores, with each axis that is only broadcast left at one. */
function penaltiesOf(mask: Value): Value {
  const { strides } = asView(mask);
  const lengths = mask.shape.map((length, axis) => (strides[axis] === 0 ? 1 : length));
  const distinct = restride(mask, lengths, () => ({}));
  return mask.dtype === "bool" ? where(distinct, 0, -Infinity) : distinct;
}

/** It stores the scores, so the shader, which does not, takes the largest problems. */
export function attendByMps(
  { queries, keys, values, mask, scale, diagonal }: Attention,
  shape: Shape,
): Value | undefined {
  const [batch, heads, queryCount, depth] = queries.shape;
  const [, keyHeads, keyCount] = keys.shape;
  const scoresShape = [batch, heads, queryCount, keyCount];
  // The heads that share a key head count as more of its queries.
  const groupedRows = [batch, keyHeads, (heads / keyHeads) * queryCount];
  const shapes = [scoresShape, groupedRows, shape, queries.shape, keys.shape, values.shape];
  if (queryCount <= FEW_QUERIES || !suitsMpsGraph(queries.device, sizeOf(scoresShape) * depth, ...shapes))
    return undefined;
  const graph = new MpsGraph();
  const wide = (value: Value): Node => graph.cast(graph.input(value), "float32");
  const grouped = (node: Node): Node => graph.reshape(node, [...groupedRows, node.shape[3]]);

  const products = graph.matmul(grouped(wide(queries)), graph.transpose(wide(keys), [0, 1, 3, 2]));
  let scores = graph.map("mul", graph.reshape(products, scoresShape), graph.scalar(scale));
  const hidden = graph.scalar(-Infinity);
  const causal = diagonal === undefined ? undefined : lowerTriangle(queries.device, [queryCount, keyCount], diagonal);
  for (const each of [mask, causal].filter((value) => value !== undefined)) {
    const penalties = wide(penaltiesOf(each));
    scores =
      each.dtype === "bool"
        ? graph.map("select", graph.map("equal", penalties, graph.scalar(0)), scores, hidden)
        : graph.map("add", scores, penalties);
  }
  // A query that may see no key gives all of them 0.
  const seesNone = graph.map("equal", graph.reduce("max", scores), hidden);
  const chances = graph.map("select", seesNone, graph.scalar(0), graph.node("softmax", [scores], scoresShape));
  return graph.run(graph.cast(graph.matmul(grouped(chances), wide(values)), queries.dtype), shape);
}
