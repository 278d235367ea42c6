// Convolution and its gradients by cuDNN, over two or three axes.

import { storedInLayout, viewInLayout } from "../../graph/channels-last.js";
import { stridesInLayout } from "../../graph/memory-order.js";
import { isHalf } from "../../graph/dtype.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import type { ConvolutionPass } from "../libraries/cudnn-graph.js";
import { callCudnn, type Operand } from "../libraries/cudnn.js";
import { moveAxis } from "../shapes/views.js";
import { pixelBlocks } from "./blocks.js";
import type { ConvParams, Convolution } from "./sliding.js";

/** Fewer multiplications than this are not worth a plan. */
const LEAST_PRODUCTS = 2 ** 22;

/** Where the input, the weight and the output are among each pass's two operands and its result. */
const ORDERS = { forward: [0, 1, 2], inputGradient: [2, 1, 0], weightGradient: [0, 2, 1] };

function call(
  pass: ConvolutionPass,
  operands: readonly Value[],
  shape: Shape,
  conv: Convolution,
  { channelsLast, isTraining }: Pick<ConvParams, "channelsLast" | "isTraining">,
): Value | undefined {
  const laid = (own: Shape): Omit<Operand, "value"> => ({ shape: own, strides: stridesInLayout(own, channelsLast) });
  const [input, weight, output] = ORDERS[pass];
  // The learned heuristic is slower to ask. On an H100 it chooses better for halves, except for a large layer's weights.
  const isLarge = operands[0].shape[1] >= 64 && operands[0].size >= 2 ** 22;
  const isLearned =
    isTraining && isHalf(operands[0].dtype) && conv.groups === 1 && !(pass === "weightGradient" && isLarge);
  const result = callCudnn({
    inputs: operands.map((value) => ({ value: storedInLayout(value, channelsLast), ...laid(value.shape) })),
    output: { ...laid(shape), storedShape: shape },
    scalars: [],
    settings: [0, input, weight, Number(isLearned), ...conv.stride, ...conv.dilation, ...conv.padding.flat()],
    build(graph, nodes) {
      if (isLearned) graph.heuristic = "learned";
      graph.convolve(pass, nodes[input], nodes[weight], nodes[output], conv);
    },
  });
  return result && viewInLayout(result, shape, channelsLast);
}

function suitsBlocks({ dtype, shape }: Value, { kernel, stride, dilation, groups }: Convolution): boolean {
  const isPlain = kernel.length === 2 && groups === 1 && sizeOf(dilation) === 1;
  return isPlain && isHalf(dtype) && shape[1] <= 4 && kernel[1] <= 8 && stride.every((step) => step === 2);
}

/**
 * Tensor cores idle on an image's three channels. With a stride of 2, two rows of a window can count as the channels of
 * one pixel, under a kernel that is one pixel wide and half as tall, with a stride of 1.
 */
function inBlocks(
  [input, weight]: readonly Value[],
  shape: Shape,
  { conv, isTraining }: ConvParams,
): Value | undefined {
  const [height, span] = conv.kernel.map((length) => Math.ceil(length / 2));
  const lengths = [conv.output[0] + height - 1, conv.output[1]];
  const corner = conv.padding.map(([before]) => before);
  const image = moveAxis(pixelBlocks(input, [...lengths, span], corner), 3, 1);
  const filters = moveAxis(pixelBlocks(weight, [height, 1, span], [0, 0]), 3, 1);
  const padding = lengths.map(() => [0, 0] as const);
  return call(
    "forward",
    [image, filters],
    shape,
    { ...conv, kernel: [height, 1], input: lengths, stride: [1, 1], padding },
    { channelsLast: true, isTraining },
  );
}

/** `shape` is that of the result. */
export function convolveByCudnn(
  pass: ConvolutionPass,
  operands: readonly Value[],
  shape: Shape,
  params: ConvParams,
): Value | undefined {
  const { conv, isTraining } = params;
  const [, weight, output] = ORDERS[pass].map((at) => operands[at]?.shape ?? shape);
  if (sizeOf(output) * sizeOf(weight.slice(1)) < LEAST_PRODUCTS) return undefined;
  const channelsLast = params.channelsLast || isTraining;
  if (pass === "forward" && channelsLast && suitsBlocks(operands[0], conv)) return inBlocks(operands, shape, params);
  return call(pass, operands, shape, conv, { channelsLast, isTraining });
}
