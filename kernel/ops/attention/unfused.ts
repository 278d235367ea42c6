// Attention and its gradients from other operations, which store the scores.

import type { Value } from "../../graph/value.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { add, div, eq, exp, mul, sub } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { shiftForExp, sum } from "../reduce/reduce.js";
import { lowerTriangle } from "../shapes/triangle.js";
import { expandDims, reshape, swapAxes } from "../shapes/views.js";
import type { Attention } from "./problem.js";

/** [batch, heads, …] as [batch, key heads, heads that share each, …]. */
function grouped(value: Value, keyHeads: number): Value {
  const [batch, heads, ...rest] = value.shape;
  return reshape(value, [batch, keyHeads, heads / keyHeads, ...rest]);
}

/** As float32, with the heads grouped. A query that may see no key gives all of them 0. */
export function probabilities({ queries, keys, mask, scale, diagonal }: Attention): Value {
  const keyHeads = keys.shape[1];
  let scores = mul(matmul(widen(grouped(queries, keyHeads)), widen(swapAxes(expandDims(keys, 2), -1, -2))), scale);
  if (mask?.dtype === "bool") scores = where(grouped(mask, keyHeads), scores, -Infinity);
  else if (mask) scores = add(scores, grouped(mask, keyHeads));
  if (diagonal !== undefined) scores = where(lowerTriangle(scores.device, scores.shape, diagonal), scores, -Infinity);
  const weights = exp(sub(scores, shiftForExp(scores, [4])));
  const totals = sum(weights, { axes: [4], keepDims: true });
  return div(weights, where(eq(totals, 0), 1, totals));
}

/** The values, weighted by `probs`, which has a row for each query of each head. */
export function mix({ queries, values }: Attention, probs: Value): Value {
  const weights = grouped(reshape(probs, queries.shape.with(3, values.shape[2])), values.shape[1]);
  const mixed = matmul(weights, widen(expandDims(values, 2)));
  return astype(reshape(mixed, queries.shape.with(3, values.shape[3])), queries.dtype);
}

export function attendUnfused(attention: Attention): Value {
  return mix(attention, probabilities(attention));
}

/** As float32: of the queries, the keys, the values and the mask. */
export function unfusedGradients(
  attention: Attention,
  gradient: Value,
  wanted: readonly boolean[],
): (Value | undefined)[] {
  const { queries, keys, values, mask, scale } = attention;
  const [batch, keyHeads, keyCount] = keys.shape;
  // The heads that share a key head count as more of its queries, so their gradients add up in the products.
  const rows = (queries.shape[1] / keyHeads) * queries.shape[2];
  const stacked = (value: Value): Value => widen(reshape(value, [batch, keyHeads, rows, value.shape.at(-1)!]));
  const transposed = (value: Value): Value => swapAxes(value, -1, -2);

  const probs = stacked(probabilities(attention));
  const ofResult = stacked(gradient);
  const ofProbs = matmul(ofResult, transposed(widen(values)));
  const ofScores = mul(probs, sub(ofProbs, sum(mul(probs, ofProbs), { axes: [3], keepDims: true })));
  return [
    () => reshape(mul(matmul(ofScores, widen(keys)), scale), queries.shape),
    () => mul(matmul(transposed(ofScores), stacked(queries)), scale),
    () => matmul(transposed(probs), ofResult),
    ...(mask ? [() => reshape(ofScores, [...queries.shape.slice(0, 3), keyCount])] : []),
  ].map((find, index) => (wanted[index] ? find() : undefined));
}
