import { isHalf } from "../../graph/dtype.js";
import type { Value } from "../../graph/value.js";
import { expandDims, moveAxis, squeeze } from "../shapes/views.js";
import { routineBackend } from "../../graph/routine.js";
import { sizeOf } from "../../graph/shape.js";
import type { Convolution } from "./sliding.js";
import { pixelBlocks } from "./blocks.js";
import { convolveOnCpu } from "./cpu.js";
import { callCudnn } from "../libraries/cudnn.js";
import { dense, layOut, type Laid } from "./image-layout.js";
import { convolveByMps } from "../libraries/mps.js";

/** Fewer multiplications than this are not worth a plan of cuDNN's. */
const LEAST_FOR_CUDNN = 2 ** 22;

/** Of operands that are not empty, unless shaders have to do the work. */
export function convolveByRoutine(
  input: Value,
  weight: Value,
  conv: Convolution,
  channelsLast: boolean,
): Value | undefined {
  const backend = routineBackend(input.device);
  const products = input.shape[0] * weight.size * sizeOf(conv.output);
  const suits = backend === "cpu" || backend === "metal" || (backend === "cuda" && products >= LEAST_FOR_CUDNN);
  if (!suits || conv.kernel.length > 2) return undefined;
  if (conv.kernel.length === 1) {
    const [kernel, stride, dilation, lengths, output] = [
      conv.kernel,
      conv.stride,
      conv.dilation,
      conv.input,
      conv.output,
    ].map(([x]) => [1, x]);
    const oneRow = {
      ...conv,
      kernel,
      stride,
      dilation,
      input: lengths,
      output,
      padding: [[0, 0] as const, ...conv.padding],
    };
    const result = convolveByRoutine(expandDims(input, 2), expandDims(weight, 2), oneRow, channelsLast);
    return result && squeeze(result, [2]);
  }
  const isFirstLayer =
    input.shape[1] <= 4 &&
    conv.kernel[1] <= 8 &&
    conv.groups === 1 &&
    sizeOf(conv.dilation) === 1 &&
    isHalf(input.dtype);
  if (backend === "cuda" && channelsLast && isFirstLayer && conv.stride.every((step) => step === 2))
    return inBlocks(input, weight, conv);
  const output = layOut([input.shape[0], weight.shape[0], ...conv.output], channelsLast);
  const result = {
    cpu: () => convolveOnCpu(input, weight, conv, output),
    cuda: () => byCudnn(input, weight, conv, output, channelsLast),
    metal: () => convolveByMps(input, weight, conv, channelsLast),
  }[backend]();
  return result && (channelsLast ? moveAxis(result, 3, 1) : result);
}

/**
 * Tensor cores idle on an image's three channels. With a stride of 2, two rows of a window can count as the channels of
 * one pixel, under a kernel that is one pixel wide and half as tall, with a stride of 1.
 */
function inBlocks(input: Value, weight: Value, conv: Convolution): Value | undefined {
  const [height, span] = conv.kernel.map((length) => Math.ceil(length / 2));
  const lengths = [conv.output[0] + height - 1, conv.output[1]];
  const corner = conv.padding.map(([before]) => before);
  const image = moveAxis(pixelBlocks(input, [...lengths, span], corner), 3, 1);
  const filters = moveAxis(pixelBlocks(weight, [height, 1, span], [0, 0]), 3, 1);
  const padding = lengths.map(() => [0, 0] as const);
  return convolveByRoutine(
    image,
    filters,
    { ...conv, kernel: [height, 1], input: lengths, stride: [1, 1], padding },
    true,
  );
}

function byCudnn(
  input: Value,
  weight: Value,
  conv: Convolution,
  output: Laid,
  channelsLast: boolean,
): Value | undefined {
  return callCudnn({
    inputs: [dense(input, channelsLast), dense(weight, channelsLast)],
    output,
    scalars: [],
    settings: [0, ...conv.stride, ...conv.dilation, ...conv.padding.flat()],
    build: (graph, [x, w, y]) => graph.convolve("forward", x, w, y, conv),
  });
}
