// Scaled dot-product attention. The forward pass never stores the scores; the backward pass computes and stores them.

import { floatFor, isFloat, promote } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { definePrimitive } from "../../graph/primitive.js";
import { constant, type Value } from "../../graph/value.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { add, div, eq, exp, mul, sub } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { shiftForExp, sum } from "../reduce/reduce.js";
import { lowerTriangle } from "../shapes/triangle.js";
import { broadcastTo, expandDims, reshape, swapAxes } from "../shapes/views.js";
import { productDType } from "../../graph/precision.js";
import { styleOf } from "../../graph/shaders/style.js";
import { broadcastShapes, checkShape, formatShape, sizeOf } from "../../graph/shape.js";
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

type Params = Pick<Attention, "scale" | "diagonal">;

const problemOf = ([queries, keys, values, mask]: readonly Value[], params: Params): Attention => ({
  queries,
  keys,
  values,
  mask,
  ...params,
});

const attend = definePrimitive<Params>({
  name: "attention",
  shape: ([q, , v]) => [{ dtype: q.dtype, shape: checkShape("attention", q.shape.with(3, v.shape[3])) }],
  gradient: ([gradient], { inputs, params, wanted }) =>
    gradient!.size === 0 ? [] : gradientsOf(problemOf(inputs, params), gradient!, wanted),
  implementations: [
    ([q, k], _, [{ dtype, shape }]) =>
      sizeOf(shape) === 0 || k.shape[2] === 0 ? [constant(q.device, dtype, shape, 0)] : undefined,
    (inputs, params, [{ shape }]) => {
      const [q, , v] = inputs;
      // A CPU does better on a few queries with fused reductions, and their scores are small.
      const fuses = q.size > 0 && !(styleOf(q.device) === "serial" && q.shape[2] <= FEW_QUERIES);
      if (!fuses || Math.max(q.shape[3], v.shape[3]) > MAX_HEAD_LENGTH) return undefined;
      const problem = problemOf(inputs, params);
      return [attendByRoutine(problem, shape) ?? attendByShader(problem, shape)];
    },
    (inputs, params, [{ dtype, shape }]) => {
      const mixed = matmul(probabilities(problemOf(inputs, params)), widen(expandDims(inputs[2], 2)));
      return [astype(reshape(mixed, shape), dtype)];
    },
  ],
});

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
  const inputs = [
    withFourAxes(astype(q, dtype), heads, queryCount, depth),
    withFourAxes(astype(k, dtype), keyHeads, keyCount, depth),
    withFourAxes(astype(v, dtype), keyHeads, keyCount, width),
    ...(mask ? [withFourAxes(mask, heads, queryCount, keyCount)] : []),
  ];
  const [result] = attend(inputs, {
    scale: scale ?? 1 / Math.sqrt(depth || 1),
    diagonal: causal ? (causal === "end" ? keyCount - queryCount : 0) : undefined,
  });
  const rank = Math.max(...[q, k, v].map((value) => value.shape.length));
  return reshape(result, [...batch, heads, queryCount, width].slice(-rank));
}
