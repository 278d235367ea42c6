import { isHalf } from "../../tensor/dtype.js";
import { asStrided, copyOf, isContiguous } from "../../tensor/graph/evaluate.js";
import type { Value } from "../../tensor/graph/value.js";
import { astype, widen } from "../../tensor/ops/apply.js";
import { expandDims, moveAxis, squeeze } from "../../tensor/ops/views.js";
import { callRoutine, cpuRoutine, ENOUGH_TASKS, evenPart, routineBackend } from "../../tensor/routines/routine.js";
import { contiguousStrides, sizeOf, type Shape } from "../../tensor/shape.js";
import type { Convolution } from "../ops/sliding.js";
import { pixelBlocks } from "../shaders/blocks.js";
import { callCudnn, isAligned, type Operand } from "./cudnn.js";

/** Fewer multiplications than this are not worth a plan of cuDNN's. */
const LEAST_FOR_CUDNN = 2 ** 22;

/** The sizes of the scratch memory in conv.h. */
const MAX_PATCH = 2 ** 18;
const MAX_SUMS = 2 ** 17;
const MAX_DEPTH = 4096;
/** About how many outputs of each filter a task makes, and how many terms it adds to them at a time. */
const TASK_OUTPUTS = 1024;
const BLOCK_DEPTH = 288;

/** Of operands that are not empty, unless shaders have to do the work. */
export function convolveByRoutine(
  input: Value,
  weight: Value,
  conv: Convolution,
  channelsLast: boolean,
): Value | undefined {
  const backend = routineBackend(input.device);
  const products = input.shape[0] * weight.size * sizeOf(conv.output);
  const suits = backend === "cpu" || (backend === "cuda" && products >= LEAST_FOR_CUDNN);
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
  const result =
    backend === "cpu" ? onCpu(input, weight, conv, output) : byCudnn(input, weight, conv, output, channelsLast);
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

interface Laid {
  readonly shape: Shape;
  readonly strides: readonly number[];
  readonly storedShape: Shape;
}

function layOut(shape: Shape, channelsLast: boolean): Laid {
  if (!channelsLast) return { shape, strides: contiguousStrides(shape), storedShape: shape };
  const [count, channels, height, width] = shape;
  const strides = [height * width * channels, 1, width * channels, channels];
  return { shape, strides, storedShape: [count, height, width, channels] };
}

/** Copies the value, unless it already lies densely in this layout. */
function dense(value: Value, channelsLast: boolean): Operand {
  const ordered = channelsLast ? moveAxis(value, 1, -1) : value;
  const isReady = isContiguous(ordered.shape, asStrided(ordered).strides) && isAligned(ordered);
  return { value: isReady ? ordered : copyOf(ordered), ...layOut(value.shape, channelsLast) };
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
    build: (graph, [x, w, y]) => graph.convolve(x, w, y, conv),
  });
}

function onCpu(input: Value, weight: Value, conv: Convolution, output: Laid): Value | undefined {
  const { groups, kernel, stride, dilation } = conv;
  const [filters, channels, taps] = [weight.shape[0] / groups, weight.shape[1], sizeOf(kernel)];
  // Rows of the input are copied a vector at a time, which is worth putting them in order first.
  const image = asStrided(dense(widen(input), false).value);
  const weights = asStrided(dense(widen(weight), false).value);
  const [outImageStep, outFilterStep, ...outSteps] = output.strides;
  const inSteps = contiguousStrides(input.shape);
  let axes = [0, 1].map((axis) => ({
    input: conv.input[axis],
    output: conv.output[axis],
    kernel: kernel[axis],
    stride: stride[axis],
    dilation: dilation[axis],
    padding: conv.padding[axis][0],
    inputStep: inSteps[2 + axis],
    outputStep: outSteps[axis],
  }));
  // Where each output needs only the input at its own place, the image is one long row.
  if (taps === 1 && sizeOf(stride) === 1 && conv.padding.flat().every((width) => width === 0)) {
    axes = [
      { ...axes[0], input: 1, output: 1 },
      { ...axes[1], input: sizeOf(conv.input), output: sizeOf(conv.input) },
    ];
  }
  const [y, x] = axes;
  const [haloY, haloX] = axes.map((axis) => Math.floor(((axis.kernel - 1) * axis.dilation) / axis.stride));
  const phases = sizeOf(axes.map((axis) => (axis.kernel === 1 ? 1 : axis.stride)));

  const most = taps === 1 ? TASK_OUTPUTS / 2 : TASK_OUTPUTS;
  const taskWidth = x.output <= most ? x.output : evenPart(x.output, most, 64);
  let taskHeight = evenPart(y.output, Math.max(Math.floor(most / (taskWidth + haloX)), 1));
  const plane = (taskHeight + haloY) * (taskWidth + haloX) + 32;
  const sums = taskHeight * (taskWidth + haloX) + 32;
  const fitting = Math.min(Math.floor((MAX_PATCH - 64) / (plane * phases)), Math.floor(MAX_DEPTH / taps));
  const fittingFilters = Math.floor(MAX_SUMS / sums / 6) * 6;
  if (fitting === 0 || fittingFilters === 0) return undefined;
  const blockChannels = evenPart(channels, Math.min(Math.ceil(BLOCK_DEPTH / Math.max(taps, 2)), fitting));

  let taskFilters = evenPart(filters, fittingFilters, 6);
  const tasks = (): number =>
    input.shape[0] *
    groups *
    Math.ceil(filters / taskFilters) *
    Math.ceil(y.output / taskHeight) *
    Math.ceil(x.output / taskWidth);
  while (tasks() < ENOUGH_TASKS) {
    if (taskHeight > 1 && taskHeight * taskWidth >= 256) taskHeight = Math.ceil(taskHeight / 2);
    else if (taskFilters > 48) taskFilters = evenPart(taskFilters, Math.ceil(taskFilters / 2), 6);
    else break;
  }
  const integers = [
    [image.offset, inSteps[0], inSteps[1], weights.offset, outImageStep, outFilterStep],
    [groups, channels, filters, taskFilters, blockChannels],
    [...Object.values(y), taskHeight, ...Object.values(x), taskWidth],
  ].flat();
  const call = { ...cpuRoutine(input.device, "conv"), inputs: [image.base, weights.base], integers, tasks: tasks() };
  return astype(callRoutine(call, "float32", output.storedShape), input.dtype);
}
