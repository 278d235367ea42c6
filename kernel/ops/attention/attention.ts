// Scaled dot-product attention. The forward pass never stores the scores; the backward pass computes and stores them.

import { floatFor, isFloat, promote } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { differentiable } from "../../graph/tape.js";
import { constant, type Value } from "../../graph/value.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { add, div, eq, exp, mul, sub } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { shiftForExp, sum } from "../reduce/reduce.js";
import { lowerTriangle } from "../shapes/triangle.js";
import { broadcastTo, expandDims, reshape, swapAxes } from "../shapes/views.js";
import { autocastDType, productDType } from "../../graph/precision.js";
import { styleOf } from "../../graph/shaders/style.js";
import { broadcastShapes, checkShape, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { attendByRoutine } from "./routines.js";
import { attendByShader, FEW_QUERIES, MAX_HEAD_LENGTH, type Attention } from "./shader.js";

export interface AttentionSettings {
  readonly mask?: Value;
  readonly causal?: boolean | "end";
  readonly scale?: number;
}

/** [batch, heads, …] as [batch, key heads, heads that share each, …]. */
function grouped(value: Value, keyHeads: number): Value {
  const [batch, heads, ...rest] = value.shape;
  return reshape(value, [batch, keyHeads, heads / keyHeads, ...rest]);
}

/** As float32, with the heads grouped. A query that may see no key gives all of them 0. */
function probabilities({ queries, keys, mask, scale, diagonal }: Attention): Value {
  const keyHeads = keys.shape[1];
  let scores = mul(matmul(widen(grouped(queries, keyHeads)), widen(swapAxes(expandDims(keys, 2), -1, -2))), scale);
  if (mask?.dtype === "bool") scores = where(grouped(mask, keyHeads), scores, -Infinity);
  else if (mask) scores = add(scores, grouped(mask, keyHeads));
  if (diagonal !== undefined) scores = where(lowerTriangle(scores.device, scores.shape, diagonal), scores, -Infinity);
  const weights = exp(sub(scores, shiftForExp(scores, [4])));
  const totals = sum(weights, { axes: [4], keepDims: true });
  return div(weights, where(eq(totals, 0), 1, totals));
}

function attend(attention: Attention, shape: Shape): Value {
  const { queries, keys, values } = attention;
  const { device, dtype } = queries;
  if (sizeOf(shape) === 0 || keys.shape[2] === 0) return constant(device, dtype, shape, 0);
  // A CPU does better on a few queries with fused reductions, and their scores are small.
  const fuses = queries.size > 0 && !(styleOf(device) === "serial" && queries.shape[2] <= FEW_QUERIES);
  if (fuses && Math.max(queries.shape[3], values.shape[3]) <= MAX_HEAD_LENGTH) {
    return attendByRoutine(attention, shape) ?? attendByShader(attention, shape);
  }
  const mixed = autocastDType.during(undefined, () => matmul(probabilities(attention), widen(expandDims(values, 2))));
  return astype(reshape(mixed, shape), dtype);
}

function gradientsOf(attention: Attention, gradient: Value, wanted: readonly boolean[]): (Value | undefined)[] {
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

export function attention(q: Value, k: Value, v: Value, { mask, causal, scale }: AttentionSettings): Value {
  checkSameDevice("attention", mask ? [q, k, v, mask] : [q, k, v]);
  const refuse = (reason: string): RangeError => {
    const [queries, keys, values] = [q, k, v].map(({ shape }) => formatShape(shape));
    return new RangeError(`attention: queries ${queries}, keys ${keys} and values ${values} do not fit: ${reason}.`);
  };
  if ([q, k, v].some(({ shape }) => shape.length < 2)) throw refuse("each needs at least two axes");
  const [queryCount, depth] = q.shape.slice(-2);
  const [keyCount, width] = v.shape.slice(-2);
  if (k.shape.at(-1) !== depth) throw refuse("queries and keys differ in their last axis");
  if (k.shape.at(-2) !== keyCount) throw refuse("there are not as many keys as values");
  const headsOf = ({ shape }: Value): number => shape.at(-3) ?? 1;
  const keyHeads = broadcastShapes([[headsOf(k)], [headsOf(v)]])?.[0];
  const heads = headsOf(q) === 1 ? keyHeads : headsOf(q);
  if (heads === undefined || keyHeads === undefined || (heads !== keyHeads && heads % keyHeads !== 0)) {
    throw refuse("the queries' heads are not a multiple of the others'");
  }
  const batch = broadcastShapes([q, k, v].map(({ shape }) => shape.slice(0, -3)));
  if (!batch) throw refuse("the leading axes do not broadcast");
  if (mask && mask.dtype !== "bool" && !isFloat(mask.dtype)) {
    throw new TypeError(
      `attention: a mask is bool, or floats to add, not ${mask.dtype}. Convert it with astype("bool").`,
    );
  }

  const dtype = productDType(
    floatFor([k, v].reduce((common, { dtype }) => promote("attention", common, dtype), q.dtype)),
  );
  const withFourAxes = (value: Value, ...last: number[]): Value =>
    reshape(broadcastTo(value, [...batch, ...last], "attention"), [sizeOf(batch), ...last]);
  const problem: Attention = {
    queries: withFourAxes(astype(q, dtype), heads, queryCount, depth),
    keys: withFourAxes(astype(k, dtype), keyHeads, keyCount, depth),
    values: withFourAxes(astype(v, dtype), keyHeads, keyCount, width),
    mask: mask && withFourAxes(mask, heads, queryCount, keyCount),
    scale: scale ?? 1 / Math.sqrt(depth || 1),
    diagonal: causal ? (causal === "end" ? keyCount - queryCount : 0) : undefined,
  };
  const shape = checkShape("attention", [sizeOf(batch), heads, queryCount, width]);
  const inputs = [problem.queries, problem.keys, problem.values, ...(problem.mask ? [problem.mask] : [])];
  const result = differentiable(
    inputs,
    () => attend(problem, shape),
    (gradient, _, wanted) => (gradient.size === 0 ? [] : gradientsOf(problem, gradient, wanted)),
  );
  const rank = Math.max(...[q, k, v].map((value) => value.shape.length));
  return reshape(result, [...batch, heads, queryCount, width].slice(-rank));
}
