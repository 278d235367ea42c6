// Batch norm by the batch's own statistics. Each direction is one pass for its sums, and then elementwise work, which
// fuses with the shortcuts and activations around it.

import { storeAsItLies } from "../../graph/channels-last.js";
import { floatFor } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { definePrimitive, type Implementation, type Outline } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import { untaped } from "../../graph/tape.js";
import { Trace } from "../../graph/trace.js";
import { constant, type Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { add, mul, rsqrt, square, sub } from "../elementwise/elementwise.js";
import { mean, sum } from "../reduce/reduce.js";
import { detach, reshape } from "../shapes/views.js";
import { MOMENTS, SUM_AND_DOT, sumChannels } from "./channel-sums.js";
import type { Affine, Moments } from "./norm.js";

export interface BatchNorm {
  /** That of the channels. */
  readonly axis: number;
  readonly eps: number;
  /** The batch's share in the running statistics, if there are any. */
  readonly momentum: number;
}

/** With its results, a shader must stay within Metal's 31 buffers. */
const MOST_LOADS = 16;

const STATISTICS = `
  float variance = total.second / total.count, inverse = rsqrt(variance + p.eps);
  means[c] = total.first;
  inverses[c] = inverse;
  scales[c] = inverse * float(weight[c]);`;

const RUNNING_STATISTICS = `${STATISTICS}
  // One batch that overflowed, as mixed precision expects some to, must not spoil the statistics for good.
  bool is_sound = variance < INFINITY;
  float old_mean = float(running_mean[c]), old_variance = float(running_variance[c]), kept = 1 - p.momentum;
  next_mean[c] = is_sound ? kept * old_mean + p.momentum * total.first : old_mean;
  next_variance[c] = is_sound ? kept * old_variance + p.momentum * (total.second / (total.count - 1)) : old_variance;`;

const GRADIENTS = `
  float inverse = inverses[c];
  of_weight[c] = total.second * inverse;
  of_bias[c] = total.first;
  shifts[c] = total.first / total.count;
  slopes[c] = total.second * inverse * inverse / total.count;`;

function perChannel(x: Value, axis: number, count: number): Outline[] {
  return Array.from({ length: count }, () => ({ dtype: "float32", shape: [x.shape[axis]] }));
}

/** Shapes one number for each channel to broadcast against `x`. */
function along(x: Value, axis: number): (value: Value) => Value {
  return (value) => reshape(value, [value.size, ...x.shape.slice(axis + 1).map(() => 1)]);
}

const fusedGradients: Implementation<BatchNorm> = ([gradient, x, , means, inverses, scales], { axis }) => {
  if (new Trace(gradient, [x]).buffers.length > MOST_LOADS) storeAsItLies(gradient);
  const [shader, spread] = [new Shader(x.device, "batch_norm_gradient"), along(x, axis)];
  shader.input("inverses", stored(inverses));
  const [given, deviation] = [widen(gradient), sub(widen(x), spread(means))];
  const [ofWeight, ofBias, shifts, slopes] = sumChannels(shader, [given, deviation], axis, SUM_AND_DOT, GRADIENTS, () =>
    ["of_weight", "of_bias", "shifts", "slopes"].map((name) => shader.result(name, "float32", means.shape)),
  );
  const ofInput = mul(sub(sub(given, spread(shifts)), mul(deviation, spread(slopes))), spread(scales));
  return [astype(ofInput, gradient.dtype), ofWeight, ofBias];
};

/** Finds the statistics again, so that a second derivative sees how they depend on the input. */
const composedGradients: Implementation<BatchNorm> = ([gradient, x, weight], { axis, eps }) => {
  const axes = [...x.shape.keys()].toSpliced(axis, 1);
  const average = (value: Value): Value => mean(value, { axes, keepDims: true });
  const [given, deviation] = [widen(gradient), sub(widen(x), average(widen(x)))];
  const inverse = rsqrt(add(average(square(deviation)), eps));
  const normal = mul(deviation, inverse);
  const across = sub(sub(given, average(given)), mul(normal, average(mul(given, normal))));
  const ofInput = mul(across, mul(inverse, along(x, axis)(weight)));
  return [astype(ofInput, gradient.dtype), sum(mul(given, normal), { axes }), sum(given, { axes })];
};

/** From the result's gradient, the input, the weight and the saved statistics, to the first three inputs' gradients. */
const batchNormGradient = definePrimitive<BatchNorm>({
  name: "batch norm gradient",
  shape: ([{ dtype, shape }, x], { axis }) => [{ dtype, shape }, ...perChannel(x, axis, 2)],
  gradient: "fallback",
  fuses: true,
  implementations: [fusedGradients, composedGradients],
});

/**
 * From the input, the weight and the bias to the result, and the means, inverse deviations and scales that its gradient
 * needs. A running mean and variance may follow the inputs, and their next values then follow the outputs.
 */
const batchNorm = definePrimitive<BatchNorm>({
  name: "batch norm",
  shape: ([x, ...rest], { axis }) => [
    { dtype: floatFor(x.dtype), shape: x.shape },
    ...perChannel(x, axis, rest.length + 1),
  ],
  gradient: ([gradient], { inputs: [x, weight], outputs, params }) =>
    gradient ? batchNormGradient([gradient, x, weight, ...outputs.slice(1, 4)], params) : [],
  fuses: true,
  implementations: [
    ([x, weight, bias, ...running], { axis, eps, momentum }, [{ dtype }, ...statistics]) => {
      const [shader, spread, wide] = [new Shader(x.device, "batch_norm"), along(x, axis), widen(x)];
      shader.input("weight", stored(weight));
      running.forEach((value, at) => shader.input(["running_mean", "running_variance"][at], stored(value)));
      shader.scalar("eps", "float", eps);
      shader.scalar("momentum", "float", momentum);
      const names = ["means", "inverses", "scales", "next_mean", "next_variance"];
      const results = sumChannels(
        shader,
        [wide],
        axis,
        MOMENTS,
        running.length > 0 ? RUNNING_STATISTICS : STATISTICS,
        () => statistics.map(({ shape }, at) => shader.result(names[at], "float32", shape)),
      );
      const [means, , scales] = results;
      return [astype(add(mul(sub(wide, spread(means)), spread(scales)), spread(bias)), dtype), ...results];
    },
  ],
});

/** `x` is not empty, and the others have the shape [channels]. With running statistics, it gives their next values too. */
export function normalizeBatch(
  x: Value,
  { weight, bias }: Affine,
  settings: BatchNorm,
  running?: Moments,
): { result: Value; running?: Moments } {
  const filled = (scalar: number): Value => constant(x.device, "float32", [x.shape[settings.axis]], scalar);
  const inputs = [x, weight ?? filled(1), bias ?? filled(0), ...(running ? [running.mean, running.variance] : [])];
  const [result, , , , nextMean, nextVariance] = batchNorm(inputs, settings);
  return { result, running: running && untaped(() => ({ mean: detach(nextMean), variance: detach(nextVariance) })) };
}
