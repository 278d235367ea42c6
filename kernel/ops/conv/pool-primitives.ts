// Max and average pooling, and their gradients. Given the winners both are linear, which gives derivatives of any order.

import { liesChannelsLast } from "../../graph/memory-order.js";
import { floatFor, integerRange, isFloat } from "../../graph/dtype.js";
import { upload } from "../../graph/evaluate.js";
import { definePrimitive, type Outline, type Primitive } from "../../graph/primitive.js";
import { styleOf } from "../../graph/shaders/style.js";
import { checkShape, contiguousStrides, sizeOf, type Shape } from "../../graph/shape.js";
import { positions, type Value } from "../../graph/value.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { eq, mul } from "../elementwise/elementwise.js";
import { max, mean, sum, type Folding } from "../reduce/reduce.js";
import { reshape } from "../shapes/views.js";
import { AVERAGE, MAX, poolByShader, TO_ALL, TO_WINNERS, type Averaging } from "./pool-shader.js";
import type { Sliding } from "./sliding.js";
import { unfold } from "./windows.js";

/** Windows up to this size are too short for threads, or a CPU's vectors, to share. */
const SHORT_WINDOW = 256;

function resized({ dtype, shape }: Outline, lengths: Shape): Outline {
  return { dtype, shape: checkShape("A sliding window", [shape[0], shape[1], ...lengths]) };
}

function overWindows({ kernel, output }: Sliding): Folding {
  return { axes: kernel.map((_, axis) => 2 + axis), short: sizeOf(kernel) <= SHORT_WINDOW && sizeOf(output) > 1 };
}

/** On a CPU the shader's vectors run along the channels. A reduction over the windows takes everything else. */
function suitsShader(input: Value, { kernel }: Sliding): boolean {
  const suitsLayout = styleOf(input.device) === "cooperative" || liesChannelsLast(input);
  return isFloat(input.dtype) && input.size > 0 && sizeOf(kernel) <= SHORT_WINDOW && suitsLayout;
}

/** For an input that needs no gradient. */
export const maxOfWindows = definePrimitive<Sliding>({
  name: "max pool",
  shape: ([input], { output }) => [resized(input, output)],
  gradient: "none",
  implementations: [
    (inputs, sliding, outlines) =>
      suitsShader(inputs[0], sliding) ? poolByShader(MAX, inputs, sliding, outlines) : undefined,
    ([input], sliding) => {
      const least = isFloat(input.dtype) ? -Infinity : integerRange(input.dtype)[0];
      return [max(unfold(input, sliding, least), overWindows(sliding))];
    },
  ],
});

/** Also gives the place of each winner in its window. */
export const maxAndWinners = definePrimitive<Sliding>({
  name: "max pool",
  shape([input], { kernel, output }) {
    const result = resized(input, output);
    return [result, { ...result, dtype: sizeOf(kernel) < 256 ? "uint8" : "int32" }];
  },
  gradient: ([gradient], { outputs: [, winners], params }) => toWinners([gradient!, winners], params),
  fuses: true,
  implementations: [(inputs, sliding, outlines) => poolByShader(MAX, inputs, sliding, outlines)],
});

const toWinners: Primitive<Sliding> = definePrimitive({
  name: "max pool gradient",
  shape: ([gradient], { input }) => [resized(gradient, input)],
  gradient: ([gradient], { inputs: [, winners], params }) => fromWinners([gradient!, winners], params),
  implementations: [(inputs, sliding, outlines) => poolByShader(TO_WINNERS, inputs, sliding, outlines)],
});

const fromWinners: Primitive<Sliding> = definePrimitive({
  name: "max pool second gradient",
  shape: ([input], { output }) => [resized(input, output)],
  gradient: ([gradient], { inputs: [, winners], params }) => toWinners([gradient!, winners], params),
  implementations: [
    ([input, winners], sliding) => {
      const taps = [...sliding.kernel, ...sliding.output.map(() => 1)];
      const chosen = reshape(winners, winners.shape.toSpliced(2, 0, ...sliding.kernel.map(() => 1)));
      const isWinner = eq(positions(input.device, taps, contiguousStrides(taps)), chosen);
      return [sum(where(isWinner, unfold(input, sliding), 0), overWindows(sliding))];
    },
  ],
});

function averageByReduction(input: Value, averaging: Averaging): Value {
  const { kernel, stride, output, counted } = averaging;
  const windows = unfold(input, averaging);
  let factors = [1];
  counted.forEach(([least, most], axis) => {
    const own = Array.from({ length: output[axis] }, (_, position) => {
      const start = position * stride[axis];
      return kernel[axis] / (Math.min(start + kernel[axis], most) - Math.max(start, least));
    });
    factors = factors.flatMap((factor) => own.map((each) => factor * each));
  });
  if (factors.every((factor) => factor === 1)) return mean(windows, overWindows(averaging));
  const correction = upload(input.device, "float32", output, Float32Array.from(factors));
  return astype(mul(mean(widen(windows), overWindows(averaging)), correction), floatFor(input.dtype));
}

export const averageOfWindows: Primitive<Averaging> = definePrimitive({
  name: "average pool",
  shape: ([{ dtype, shape }], { output }) => [resized({ dtype: floatFor(dtype), shape }, output)],
  gradient: ([gradient], { params }) => toAll([gradient!], params),
  implementations: [
    (inputs, averaging, outlines) =>
      suitsShader(inputs[0], averaging) ? poolByShader(AVERAGE, inputs, averaging, outlines) : undefined,
    ([input], averaging) => [averageByReduction(input, averaging)],
  ],
});

const toAll: Primitive<Averaging> = definePrimitive({
  name: "average pool gradient",
  shape: ([gradient], { input }) => [resized(gradient, input)],
  gradient: ([gradient], { params }) => averageOfWindows([gradient!], params),
  implementations: [(inputs, averaging, outlines) => poolByShader(TO_ALL, inputs, averaging, outlines)],
});
