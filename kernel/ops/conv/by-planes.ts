// A convolution over three axes, as one over the last two. The planes in each window along the first count as channels.

import type { Specialist } from "../../graph/primitive.js";
import { routineBackend } from "../../graph/routine.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import type { ConvolutionPass } from "../libraries/cudnn-graph.js";
import { moveAxis, reshape } from "../shapes/views.js";
import type { ConvParams, Convolution } from "./sliding.js";
import { fold, unfold } from "./windows.js";

/** The same window, with no reach along the last two axes. */
function alongDepth({ kernel, stride, dilation, padding, input, output, groups }: Convolution): Convolution {
  const only = ([first]: readonly number[]): number[] => [first, 1, 1];
  return {
    kernel: only(kernel),
    stride: only(stride),
    dilation: only(dilation),
    padding: [padding[0], [0, 0], [0, 0]],
    input,
    output: input.with(0, output[0]),
    groups,
  };
}

function inPlane({ kernel, stride, dilation, padding, input, output, groups }: Convolution): Convolution {
  const [k, s, d, i, o] = [kernel, stride, dilation, input, output].map((numbers) => numbers.slice(1));
  return { kernel: k, stride: s, dilation: d, input: i, output: o, padding: padding.slice(1), groups };
}

/** From [batch, …, depth, height, width] to [batch × depth, channels, height, width]. */
function asImages(value: Value): Value {
  const { shape } = value;
  return reshape(moveAxis(value, shape.length - 3, 1), [
    shape[0] * shape.at(-3)!,
    sizeOf(shape.slice(1, -3)),
    ...shape.slice(-2),
  ]);
}

function fromImages(images: Value, batch: number, channels: readonly number[]): Value {
  const { shape } = images;
  return moveAxis(reshape(images, [batch, shape[0] / batch, ...channels, ...shape.slice(2)]), 1, -3);
}

const asPlanes = (weight: Value): Value => reshape(weight, [weight.shape[0], -1, ...weight.shape.slice(3)]);

/** For cpu. `planar` is the same pass over two axes. */
export function byPlanes(
  pass: ConvolutionPass,
  planar: (operands: readonly Value[], params: ConvParams) => readonly Value[],
): Specialist<ConvParams> {
  return ([a, b], params, [{ shape }]) => {
    if (params.conv.kernel.length !== 3 || routineBackend(a.device) !== "cpu") return undefined;
    const depth = alongDepth(params.conv);
    const run = (...operands: Value[]): Value => planar(operands, { ...params, conv: inPlane(params.conv) })[0];
    if (pass === "forward") return [fromImages(run(asImages(unfold(a, depth)), asPlanes(b)), shape[0], [shape[1]])];
    if (pass === "weightGradient") return [reshape(run(asImages(unfold(a, depth)), asImages(b)), shape)];
    return [fold(fromImages(run(asImages(a), asPlanes(b)), shape[0], [shape[1], ...depth.kernel]), depth)];
  };
}
