// Chooses a back end's own code for a convolution or one of its gradients.

import { viewInLayout } from "../../graph/channels-last.js";
import type { Specialist } from "../../graph/primitive.js";
import { routineBackend } from "../../graph/routine.js";
import type { Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import type { ConvolutionPass } from "../libraries/cudnn-graph.js";
import { convolveByMps } from "../libraries/mps.js";
import { expandDims, squeeze } from "../shapes/views.js";
import { convolveChannelsLast, weightGradientChannelsLast } from "./cpu-channels-last.js";
import { convolveOnCpu } from "./cpu.js";
import { convolveByCudnn } from "./cudnn.js";
import type { ConvParams, Convolution } from "./sliding.js";

type Routine = (
  pass: ConvolutionPass,
  operands: readonly Value[],
  shape: Shape,
  params: ConvParams,
) => Value | undefined;

const onCpu: Routine = (pass, [a, b], shape, { conv, channelsLast, isTraining }) => {
  if (pass === "weightGradient") return weightGradientChannelsLast(a, b, conv, shape);
  // Packing the weights pays over a batch, and when the layers around have their channels last too.
  if (pass === "forward" && !isTraining) return convolveOnCpu(a, b, conv, shape, channelsLast);
  return convolveChannelsLast(a, b, conv, pass === "inputGradient", isTraining);
};

const onMetal: Routine = (pass, [input, weight], shape, { conv, channelsLast }) => {
  const result = pass === "forward" ? convolveByMps(input, weight, conv, channelsLast) : undefined;
  return result && viewInLayout(result, shape, channelsLast);
};

function asOneRow({ kernel, stride, dilation, input, output, padding, groups }: Convolution): Convolution {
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

/** For operands that are not empty. */
export function byRoutine(pass: ConvolutionPass): Specialist<ConvParams> {
  return (operands, params, [{ shape }]) => {
    const [backend, rank] = [routineBackend(operands[0].device), params.conv.kernel.length];
    if (!backend || rank > (backend === "cuda" ? 3 : 2)) return undefined;
    const routine: Routine = { cpu: onCpu, cuda: convolveByCudnn, metal: onMetal }[backend];
    if (rank > 1) {
      const result = routine(pass, operands, shape, params);
      return result && [result];
    }
    const rows = operands.map((operand) => expandDims(operand, 2));
    const result = routine(pass, rows, shape.toSpliced(2, 0, 1), { ...params, conv: asOneRow(params.conv) });
    return result && [squeeze(result, [2])];
  };
}
