// A projection by separate operations, for more rows than its own kernels take.

import type { DType } from "../../graph/dtype.js";
import { definePrimitive, type Primitive } from "../../graph/primitive.js";
import { sameShape } from "../../graph/shape.js";
import { positions, tidily, type Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { add } from "../elementwise/elementwise.js";
import { concat } from "../shapes/concat.js";
import { along, slice } from "../shapes/slice.js";
import { transpose } from "../shapes/views.js";
import { projectFew, suitsFewRows } from "./few-rows.js";
import { matmul } from "./matmul.js";
import { finish, normalized, type Projection } from "./projection.js";
import { Quantized, type Format } from "./quantized.js";

/** Quantised weights are expanded about this many at a time. A GPU needs more to repay its launches. */
const EXPANDED_WEIGHTS = { cpu: 2 ** 21, gpu: 2 ** 25 };

/** Does `work` with a few of the weight's rows at a time, as floats. */
function byParts(weight: Quantized, dtype: DType, work: (rows: Value, range: [number, number]) => Value): Value[] {
  const [outputs, depth] = weight.shape;
  const step = Math.ceil(EXPANDED_WEIGHTS[weight.scales.device.backend === "cpu" ? "cpu" : "gpu"] / depth);
  return Array.from({ length: Math.ceil(outputs / step) }, (_, part) => {
    const [first, end] = [part * step, Math.min(part * step + step, outputs)];
    const indices = (): Value => positions(weight.scales.device, [end - first], [1], first);
    return tidily(() => work(weight.expand(indices(), dtype), [first, end]));
  });
}

/** x × weightᵀ. Its gradient expands the weights again, so that none are kept. */
const timesTransposed: Primitive<Format> = definePrimitive<Format>({
  name: "project",
  shape: ([x], { shape }) => [{ dtype: x.dtype, shape: x.shape.with(-1, shape[0]) }],
  gradient: ([ofResult], { inputs: [x, ...tables], params }) =>
    timesWeight([astype(ofResult!, x.dtype), ...tables], params),
  implementations: [
    ([x, ...tables], format) => {
      const projection = { x, layers: [{ weight: Quantized.of(format, tables) }] };
      return suitsFewRows(projection) ? projectFew(projection) : undefined;
    },
    ([x, ...tables], format) => {
      const parts = byParts(Quantized.of(format, tables), x.dtype, (rows) => matmul(x, transpose(rows)));
      return [parts.length === 1 ? parts[0] : concat(parts, -1)];
    },
  ],
});

/** x × weight. */
const timesWeight: Primitive<Format> = definePrimitive<Format>({
  name: "project",
  shape: ([x], { shape }) => [{ dtype: x.dtype, shape: x.shape.with(-1, shape[1]) }],
  gradient: ([ofResult], { inputs: [x, ...tables], params }) =>
    timesTransposed([astype(ofResult!, x.dtype), ...tables], params),
  implementations: [
    ([x, ...tables], format) => {
      const last = x.shape.length - 1;
      const parts = byParts(Quantized.of(format, tables), x.dtype, (rows, range) =>
        matmul(slice(x, along(last, range)), rows),
      );
      return [
        parts.length === 1
          ? parts[0]
          : astype(
              parts.map(widen).reduce((sum, part) => add(sum, part)),
              x.dtype,
            ),
      ];
    },
  ],
});

export function inSteps(projection: Projection): Value[] {
  const x = normalized(projection);
  const layers = projection.layers.map(({ weight, bias }) => {
    if (weight instanceof Quantized)
      return { weight, bias, product: timesTransposed([x, ...weight.tables], weight.format)[0] };
    // A product adds a bias of the plain shape itself.
    const isPlain = bias && sameShape(bias.shape, [weight.shape[0]]);
    const product = matmul(x, transpose(astype(weight, x.dtype)), isPlain ? bias : undefined);
    return { weight, bias: isPlain ? undefined : bias, product };
  });
  return finish(
    { ...projection, layers },
    layers.map(({ product }) => product),
  );
}
