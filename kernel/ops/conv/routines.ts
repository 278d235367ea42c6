// The specialists for a convolution and its gradients.

import { viewInLayout } from "../../graph/channels-last.js";
import { isHalf } from "../../graph/dtype.js";
import type { Epilogue } from "../../graph/epilogue.js";
import { liesChannelsLast } from "../../graph/memory-order.js";
import type { Specialist } from "../../graph/primitive.js";
import { routineBackend } from "../../graph/routine.js";
import { styleOf } from "../../graph/shaders/style.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import type { ConvolutionPass } from "../libraries/cudnn-graph.js";
import { convolveByMps } from "../libraries/mps.js";
import { expandDims, squeeze } from "../shapes/views.js";
import { convolveChannelsLast, isDepthwise, takesWinograd, weightGradientChannelsLast } from "./cpu-channels-last.js";
import { convolveOnCpu } from "./cpu.js";
import { convolveByCudnn } from "./cudnn.js";
import { convolveDepthwise, suitsDepthwise, weightGradientDepthwise } from "./depthwise.js";
import { finishOf } from "./epilogue.js";
import { convolveByPixels, weightGradientByPixels } from "./pixel-products.js";
import type { ConvParams, Convolution } from "./sliding.js";
import { convolveByWinograd, suitsWinograd, weightGradientByWinograd } from "./winograd.js";

type Routine = (
  pass: ConvolutionPass,
  operands: readonly Value[],
  shape: Shape,
  params: ConvParams,
) => Value | undefined;

/** With its channels last, a narrow result would leave most of each vector unused. */
export function isNarrow(count: number, weight: Shape, conv: Convolution): boolean {
  return count <= (conv.groups > 1 ? 8 : 4) && sizeOf(conv.kernel) > 1 && !isDepthwise(weight, conv);
}

/** Less work than this, in inference, does not pay for packing the weights. */
const LEAST = { pixels: 36, multiplications: 2 ** 19 };

function goesChannelsLast([input, weight]: readonly Value[], { conv, isTraining, isPlanned }: ConvParams): boolean {
  const [filters, pixels] = [weight.shape[0] / conv.groups, input.shape[0] * sizeOf(conv.output)];
  if (isNarrow(filters, weight.shape, conv)) return false;
  if (isTraining) return true;
  if (conv.output[0] === 1 || pixels < LEAST.pixels || pixels * weight.size < LEAST.multiplications) return false;
  if (filters < 16 && !isDepthwise(weight.shape, conv)) return false;
  // Short rows would leave most of each vector unused.
  if (conv.output[1] <= (conv.groups > 1 ? 16 : 8)) return true;
  // A lone convolution may have to transpose its input and its result, which only Winograd's method makes up for.
  return isPlanned || liesChannelsLast(input) || takesWinograd(input.shape[0], weight.shape, conv, conv.output);
}

const onCpu: Routine = (pass, [a, b], shape, params) => {
  const { conv, channelsLast, isTraining } = params;
  if (pass === "weightGradient") return weightGradientChannelsLast(a, b, conv, shape);
  if (pass === "forward") {
    const result = goesChannelsLast([a, b], params) ? convolveChannelsLast(a, b, conv, false) : undefined;
    return result ?? convolveOnCpu(a, b, conv, shape, channelsLast || isTraining);
  }
  if (isNarrow(b.shape[1], b.shape, conv) && (conv.groups === 1 || sizeOf(conv.stride) === 1)) return undefined;
  return convolveChannelsLast(a, b, conv, true);
};

/** A convolution's `withEpilogue`. */
export function convolveWithEpilogue(
  operands: readonly Value[],
  params: ConvParams,
  epilogue: Epilogue,
): Value | undefined {
  const [[input, weight], { conv }] = [operands, params];
  const isOurs =
    routineBackend(input.device) === "cpu" && conv.kernel.length === 2 && input.size * epilogue.source.size > 0;
  const finish = isOurs && goesChannelsLast(operands, params) && finishOf(epilogue);
  return finish ? convolveChannelsLast(input, weight, conv, false, finish) : undefined;
}

const onMetal: Routine = (pass, [input, weight], shape, { conv, channelsLast }) => {
  const result = pass === "forward" ? convolveByMps(input, weight, conv, channelsLast) : undefined;
  return result && viewInLayout(result, shape, channelsLast);
};

/** Without tensor cores, a library's repeatable convolutions are far slower than its products, and take more memory. */
const byGpuProducts: Routine = (pass, [a, b], shape, { conv, isTraining }) => {
  const isSuited = isTraining && a.dtype === "float32" && conv.groups === 1 && conv.kernel.length === 2;
  if (!isSuited || styleOf(a.device) !== "cooperative") return undefined;
  if (pass === "weightGradient") {
    const isWinograd = suitsWinograd(a.shape[0], shape, conv, conv.output);
    return (isWinograd ? weightGradientByWinograd : weightGradientByPixels)(a, b, conv, shape);
  }
  const isWinograd = suitsWinograd(a.shape[0], b.shape, conv, shape.slice(2));
  return (isWinograd ? convolveByWinograd : convolveByPixels)(a, b, conv, shape, pass === "inputGradient");
};

/** cuDNN compiles for seconds at each new depthwise shape. It is worth that only for large halves with no stride. */
const byDepthwiseShaders: Routine = (pass, operands, shape, params) => {
  const [[a, b], { conv, isTraining }] = [operands, params];
  const weight = pass === "weightGradient" ? shape : b.shape;
  if (!isTraining || styleOf(a.device) !== "cooperative" || !suitsDepthwise(weight, conv)) return undefined;
  const suitsCudnn = routineBackend(a.device) === "cuda" && isHalf(a.dtype) && sizeOf(conv.stride) === 1;
  const result = suitsCudnn && a.size >= 2 ** 23 ? convolveByCudnn(pass, operands, shape, params) : undefined;
  if (result) return result;
  return pass === "weightGradient"
    ? weightGradientDepthwise(a, b, conv, shape)
    : convolveDepthwise(a, b, conv, shape, pass === "inputGradient");
};

const byBackend: Routine = (pass, operands, shape, params) => {
  const backend = routineBackend(operands[0].device);
  if (!backend || params.conv.kernel.length > (backend === "cuda" ? 3 : 2)) return undefined;
  return { cpu: onCpu, cuda: convolveByCudnn, metal: onMetal }[backend](pass, operands, shape, params);
};

export function asOneRow({ kernel, stride, dilation, input, output, padding, groups }: Convolution): Convolution {
  return {
    kernel: [1, ...kernel],
    stride: [1, ...stride],
    dilation: [1, ...dilation],
    input: [1, ...input],
    output: [1, ...output],
    padding: [[0, 0], ...padding],
    groups,
  };
}

/** In order of preference, for operands that are not empty. One axis counts as an image of one row. */
export function specialistsFor(pass: ConvolutionPass): Specialist<ConvParams>[] {
  return [byGpuProducts, byDepthwiseShaders, byBackend].map((routine) => (operands, params, [{ shape }]) => {
    if (params.conv.kernel.length > 1) {
      const result = routine(pass, operands, shape, params);
      return result && [result];
    }
    const rows = operands.map((operand) => expandDims(operand, 2));
    const result = routine(pass, rows, shape.toSpliced(2, 0, 1), { ...params, conv: asOneRow(params.conv) });
    return result && [squeeze(result, [2])];
  });
}
