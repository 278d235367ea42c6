// A convolution, the gradient of its input and that of its weight. The gradients of each are the other two.

import { definePrimitive, type Primitive, type Specialist } from "../../graph/primitive.js";
import { checkShape, sizeOf } from "../../graph/shape.js";
import { constant, type Value } from "../../graph/value.js";
import { flip, slice } from "../shapes/slice.js";
import { reshape, swapAxes } from "../shapes/views.js";
import { byPlanes } from "./by-planes.js";
import { convolveByProducts, spreadByProducts, weightGradientByProducts } from "./products.js";
import { convolveWithEpilogue, specialistsFor } from "./routines.js";
import { reachOf, resolveSliding, type ConvParams } from "./sliding.js";

const zerosIfEmpty: Specialist<ConvParams> = (inputs, _, [{ dtype, shape }]) =>
  inputs.some(({ size }) => size === 0) || sizeOf(shape) === 0
    ? [constant(inputs[0].device, dtype, shape, 0)]
    : undefined;

/** Of an input and a weight. */
export const convolution: Primitive<ConvParams> = definePrimitive<ConvParams>({
  name: "conv",
  shape: ([{ dtype, shape }, weight], { conv }) => [
    { dtype, shape: checkShape("conv", [shape[0], weight.shape[0], ...conv.output]) },
  ],
  gradient: ([gradient], { inputs: [input, weight], params, wanted }) => [
    wanted[0] ? inputGradient([gradient!, weight], params)[0] : undefined,
    wanted[1] ? weightGradient([input, gradient!], params)[0] : undefined,
  ],
  implementations: [
    zerosIfEmpty,
    ...specialistsFor("forward"),
    byPlanes("forward", (operands, params) => convolution(operands, params)),
    ([input, weight], { conv }) => [convolveByProducts(input, weight, conv)],
  ],
  withEpilogue: convolveWithEpilogue,
});

/** `convolution`, for a transposed one's geometry, whose extra length may leave room for windows that it does not count. */
function convolveCounted(input: Value, weight: Value, params: ConvParams): Value {
  const { conv } = params;
  const all = { ...resolveSliding("conv", conv.input, conv.kernel, conv), groups: conv.groups };
  const [whole] = convolution([input, weight], { ...params, conv: all });
  if (sizeOf(all.output) === sizeOf(conv.output)) return whole;
  return slice(whole, ["...", ...conv.output.map((length) => [0, length] as const)]);
}

/** With no stride the input's gradient is a convolution too, by the mirrored kernel with its channels and filters exchanged. */
const byMirroredKernel: Specialist<ConvParams> = ([output, weight], params) => {
  const { conv } = params;
  const { groups, kernel } = conv;
  const padding = conv.padding.map(([before], axis) => {
    const reach = reachOf(conv, axis) - 1;
    return [reach - before, conv.input[axis] + before - conv.output[axis]] as const;
  });
  if (sizeOf(conv.stride) > 1 || padding.flat().some((width) => width < 0)) return undefined;
  const [filters, channels] = [weight.shape[0] / groups, weight.shape[1] * groups];
  // For an image's few channels, the windows of the input are far smaller than those of the output.
  if (groups === 1 && channels <= 4 && filters > channels) return undefined;
  const exchanged = swapAxes(reshape(weight, [groups, filters, channels / groups, ...kernel]), 1, 2);
  const mirrored = flip(
    exchanged,
    kernel.map((_, axis) => 3 + axis),
  );
  const backwards = { ...conv, padding, input: conv.output, output: conv.input };
  return convolution([output, reshape(mirrored, [channels, filters, ...kernel])], { ...params, conv: backwards });
};

/** Of the output's gradient and the weight. It is also the transposed convolution. */
export const inputGradient: Primitive<ConvParams> = definePrimitive<ConvParams>({
  name: "conv input gradient",
  shape: ([{ dtype, shape }, weight], { conv }) => [
    { dtype, shape: checkShape("conv", [shape[0], weight.shape[1] * conv.groups, ...conv.input]) },
  ],
  gradient: ([gradient], { inputs: [output, weight], params, wanted }) => [
    wanted[0] ? convolveCounted(gradient!, weight, params) : undefined,
    wanted[1] ? weightGradient([gradient!, output], params)[0] : undefined,
  ],
  implementations: [
    zerosIfEmpty,
    ...specialistsFor("inputGradient"),
    byPlanes("inputGradient", (operands, params) => inputGradient(operands, params)),
    byMirroredKernel,
    ([output, weight], { conv }) => [spreadByProducts(output, weight, conv)],
  ],
});

/** Of the input and the output's gradient. */
const weightGradient: Primitive<ConvParams> = definePrimitive<ConvParams>({
  name: "conv weight gradient",
  shape: ([{ dtype, shape }, output], { conv }) => [
    { dtype, shape: [output.shape[1], shape[1] / conv.groups, ...conv.kernel] },
  ],
  gradient: ([gradient], { inputs: [input, output], params, wanted }) => [
    wanted[0] ? inputGradient([output, gradient!], params)[0] : undefined,
    wanted[1] ? convolveCounted(input, gradient!, params) : undefined,
  ],
  implementations: [
    zerosIfEmpty,
    ...specialistsFor("weightGradient"),
    byPlanes("weightGradient", (operands, params) => weightGradient(operands, params)),
    ([input, output], { conv }) => [weightGradientByProducts(input, output, conv)],
  ],
});
