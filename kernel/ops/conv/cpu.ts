// Cuts a convolution into tasks for native/routines/conv.h.

import { viewInLayout } from "../../graph/channels-last.js";
import { stridesInLayout } from "../../graph/memory-order.js";
import { asStrided, copyOf, isContiguous } from "../../graph/evaluate.js";
import type { Value, View } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { callRoutine, cpuRoutine, enoughTasks, evenPart } from "../../graph/routine.js";
import { contiguousStrides, sizeOf, type Shape } from "../../graph/shape.js";
import type { Convolution } from "./sliding.js";

/** The sizes of the scratch memory in conv.h. */
const MAX_PATCH = 2 ** 18;
const MAX_SUMS = 2 ** 17;
const MAX_DEPTH = 4096;
/** About how many outputs of each filter a task makes, and how many terms it adds to them at a time. */
const TASK_OUTPUTS = 1024;
const BLOCK_DEPTH = 288;

function dense(value: Value): View & { readonly base: Value } {
  const view = asStrided(value);
  return isContiguous(value.shape, view.strides) ? view : asStrided(copyOf(value));
}

/** Undefined if one window is too large for the scratch memory. */
export function convolveOnCpu(
  input: Value,
  weight: Value,
  conv: Convolution,
  shape: Shape,
  channelsLast: boolean,
): Value | undefined {
  const { groups, kernel, stride, dilation } = conv;
  const [filters, channels, taps] = [weight.shape[0] / groups, weight.shape[1], sizeOf(kernel)];
  // Rows of the input are copied a vector at a time, which is worth putting them in order first.
  const image = dense(widen(input));
  const weights = dense(widen(weight));
  const [outImageStep, outFilterStep, ...outSteps] = stridesInLayout(shape, channelsLast);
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
  while (tasks() < enoughTasks()) {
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
  return astype(viewInLayout(callRoutine(call, "float32", [sizeOf(shape)]), shape, channelsLast), input.dtype);
}
