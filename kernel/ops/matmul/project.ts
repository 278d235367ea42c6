// A linear layer as a decoder has it: perhaps with quantised weights, a norm before it and a residual after it.

import { definePrimitive } from "../../graph/primitive.js";
import { sameShape, type Shape } from "../../graph/shape.js";
import { positions, tidily, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { gather } from "../indexing/gather.js";
import { concat } from "../shapes/concat.js";
import { transpose } from "../shapes/views.js";
import { finish, normalized, projectFew, suitsFewRows, type Projection } from "./few-rows.js";
import { matmul } from "./matmul.js";
import { Packed, Quantized } from "./quantized.js";

/** Quantised weights are expanded about this many at a time. */
const EXPANDED_WEIGHTS = 2 ** 21;

function linear(x: Value, weight: Value | Quantized, bias: Value | undefined): Value {
  if (!(weight instanceof Quantized)) return matmul(x, transpose(astype(weight, x.dtype)), bias);
  const [outputs, depth] = weight.shape;
  const step = Math.ceil(EXPANDED_WEIGHTS / depth);
  const parts = Array.from({ length: Math.ceil(outputs / step) }, (_, part) => {
    const rows = (): Value => positions(x.device, [Math.min(step, outputs - part * step)], [1], part * step);
    return tidily(() => linear(x, weight.expand(rows()), bias && gather(bias, rows(), 0)));
  });
  return parts.length === 1 ? parts[0] : concat(parts, -1);
}

function inSteps(projection: Projection): Value {
  const { bias, weight } = projection;
  const [x, hasOwnBias] = [normalized(projection), bias && sameShape(bias.shape, [weight.shape[0]])];
  if (!hasOwnBias) return finish(projection, linear(x, weight, undefined));
  return finish({ ...projection, bias: undefined }, linear(x, weight, bias));
}

type Part = "x" | "weight" | "scales" | "offsets" | "bias" | "gamma" | "beta" | "residual";

interface Params {
  /** What each input is. */
  readonly parts: readonly Part[];
  readonly shape: Shape;
  readonly packing: Pick<Packed, "bits" | "dtype"> | undefined;
  readonly eps: number | undefined;
}

function takeApart({ x, weight, bias, norm, residual }: Projection): [Value[], Params] {
  const tables =
    weight instanceof Quantized ? { weight: weight.bytes, scales: weight.scales, offsets: weight.offsets } : { weight };
  const named = Object.entries({ x, ...tables, bias, gamma: norm?.weight, beta: norm?.bias, residual });
  const given = named.filter(([, value]) => value) as [Part, Value][];
  const levels = weight instanceof Quantized ? weight.levels : undefined;
  const packing = levels instanceof Packed ? { bits: levels.bits, dtype: levels.dtype } : undefined;
  const parts = given.map(([part]) => part);
  return [given.map(([, value]) => value), { parts, shape: weight.shape, packing, eps: norm?.eps }];
}

function putTogether(inputs: readonly Value[], { parts, shape, packing, eps }: Params): Projection {
  const [x, table] = inputs;
  const part = (name: Part): Value | undefined => inputs[parts.indexOf(name)];
  const levels = packing ? new Packed(table, packing.bits, packing.dtype, shape) : table;
  return {
    x,
    weight: parts.includes("scales") ? new Quantized(levels, part("scales")!, part("offsets")) : table,
    bias: part("bias"),
    norm: eps === undefined ? undefined : { weight: part("gamma")!, bias: part("beta"), eps },
    residual: part("residual"),
  };
}

const fewRows = definePrimitive<Params>({
  name: "project",
  shape: ([x], { shape }) => [{ dtype: x.dtype, shape: x.shape.with(-1, shape[0]) }],
  gradient: "fallback",
  implementations: [
    (inputs, params) => [projectFew(putTogether(inputs, params))],
    (inputs, params) => [inSteps(putTogether(inputs, params))],
  ],
});

export function project(projection: Projection): Value {
  return suitsFewRows(projection) ? fewRows(...takeApart(projection))[0] : inSteps(projection);
}
