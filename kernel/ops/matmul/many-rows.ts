// A projection by separate operations, for more rows than its own kernels take.

import { sameShape } from "../../graph/shape.js";
import { positions, tidily, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { gather } from "../indexing/gather.js";
import { concat } from "../shapes/concat.js";
import { transpose } from "../shapes/views.js";
import { matmul } from "./matmul.js";
import { finish, normalized, type Projection } from "./projection.js";
import { Quantized } from "./quantized.js";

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

export function inSteps(projection: Projection): Value[] {
  const x = normalized(projection);
  // A product adds a bias of the plain shape itself.
  const layers = projection.layers.map(({ weight, bias }) => {
    const isPlain = bias && sameShape(bias.shape, [weight.shape[0]]);
    return { weight, bias: isPlain ? undefined : bias, product: linear(x, weight, isPlain ? bias : undefined) };
  });
  return finish(
    { ...projection, layers },
    layers.map(({ product }) => product),
  );
}
