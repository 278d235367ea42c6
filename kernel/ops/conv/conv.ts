// Convolution over any number of axes. Inputs are [batch, channels, …] and weights [filters, channels / groups, …].

import { checkInteger } from "../../base/validate.js";
import { floatFor, promote } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { definePrimitive, type Specialist } from "../../graph/primitive.js";
import { constant, tidily, type Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { concat } from "../shapes/concat.js";
import { add } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { sumOfProducts } from "../reduce/reduce.js";
import { flip, slice } from "../shapes/slice.js";
import { moveAxis, reshape, swapAxes } from "../shapes/views.js";
import { productDType } from "../../graph/precision.js";
import { checkShape, formatShape, sameShape, sizeOf } from "../../graph/shape.js";
import { convolveByRoutine } from "./routines.js";
import {
  explicitPadding,
  perAxis,
  reachOf,
  resolveSliding,
  type Convolution,
  type Padding,
  type PerAxis,
} from "./sliding.js";
import { fold, unfold } from "./windows.js";

export interface ConvSettings {
  readonly stride?: PerAxis;
  readonly padding?: Padding;
  readonly dilation?: PerAxis;
  readonly groups?: number;
  /** For a transposed convolution: extra length at the end of each axis, less than the stride or the dilation. */
  readonly outputPadding?: PerAxis;
}

/** The windows of a batch are copied into a matrix, a few images at a time if it would be larger than this. */
const MAX_WINDOW_ELEMENTS = 2 ** 26;

/** Runs `work` on slices of the batch. Each frees its temporaries before the next begins. */
function inParts(
  batch: number,
  channels: number,
  conv: Convolution,
  work: (part: (of: Value) => Value) => Value,
): Value[] {
  const step = Math.max(
    Math.floor(MAX_WINDOW_ELEMENTS / (channels * sizeOf(conv.kernel) * sizeOf(conv.output) || 1)),
    1,
  );
  return Array.from({ length: Math.ceil(batch / step) || 1 }, (_, index) =>
    tidily(() => work((value) => slice(value, [[index * step, (index + 1) * step]]))),
  );
}

const joined = (parts: Value[]): Value => (parts.length === 1 ? parts[0] : concat(parts, 0));

/** [groups, channels / groups × kernel, batch × output] */
function windowMatrix(input: Value, conv: Convolution): Value {
  const [batch, channels] = input.shape;
  const windows = moveAxis(unfold(input, conv), 0, conv.kernel.length + 1);
  return reshape(windows, [conv.groups, (channels / conv.groups) * sizeOf(conv.kernel), batch * sizeOf(conv.output)]);
}

/** [groups, filters / groups, channels / groups × kernel] */
function weightMatrix(weight: Value, { groups }: Convolution): Value {
  return reshape(weight, [groups, weight.shape[0] / groups, sizeOf(weight.shape.slice(1))]);
}

/** [groups, filters / groups, batch × output] */
function outputMatrix(output: Value, conv: Convolution): Value {
  const [batch, filters] = output.shape;
  return reshape(swapAxes(output, 0, 1), [conv.groups, filters / conv.groups, batch * sizeOf(conv.output)]);
}

/** With one channel in a group there is no matrix to speak of, and the windows are folded where they lie. */
function convolveEachChannel(input: Value, weight: Value, conv: Convolution): Value {
  const { groups, kernel, output } = conv;
  const [batch, filters] = [input.shape[0], weight.shape[0]];
  const windows = reshape(unfold(input, conv), [batch, groups, 1, ...kernel, ...output]);
  const weights = reshape(weight, [groups, filters / groups, ...kernel, ...output.map(() => 1)]);
  const folding = { axes: kernel.map((_, axis) => 3 + axis), short: true };
  return reshape(sumOfProducts(windows, weights, folding, input.dtype), [batch, filters, ...output]);
}

function convolveByProducts(input: Value, weight: Value, conv: Convolution): Value {
  const [filters, inEachGroup] = weight.shape;
  const parts = inParts(input.shape[0], input.shape[1], conv, (part) => {
    const images = part(input);
    if (inEachGroup === 1 && filters <= 4 * conv.groups) return convolveEachChannel(images, weight, conv);
    const product = matmul(weightMatrix(weight, conv), windowMatrix(images, conv));
    return swapAxes(reshape(product, [filters, images.shape[0], ...conv.output]), 0, 1);
  });
  return joined(parts);
}

function spreadByProducts(output: Value, weight: Value, conv: Convolution): Value {
  const { groups, kernel } = conv;
  const [filters, channels] = [weight.shape[0] / groups, weight.shape[1] * groups];
  const padding = conv.padding.map(([before], axis) => {
    const reach = reachOf(conv, axis) - 1;
    return [reach - before, conv.input[axis] + before - conv.output[axis]] as const;
  });
  // With no stride it is a convolution too, by the mirrored kernel with its channels and filters exchanged.
  if (sizeOf(conv.stride) === 1 && padding.flat().every((width) => width >= 0)) {
    const exchanged = swapAxes(reshape(weight, [groups, filters, channels / groups, ...kernel]), 1, 2);
    const mirrored = flip(
      exchanged,
      kernel.map((_, axis) => 3 + axis),
    );
    const backwards = { ...conv, padding, input: conv.output, output: conv.input };
    return convolve(output, reshape(mirrored, [channels, filters, ...kernel]), backwards, false);
  }
  const parts = inParts(output.shape[0], channels, conv, (part) => {
    const images = part(output);
    const product = matmul(swapAxes(weightMatrix(weight, conv), 1, 2), outputMatrix(images, conv));
    const windows = reshape(product, [channels, ...conv.kernel, images.shape[0], ...conv.output]);
    return fold(moveAxis(windows, conv.kernel.length + 1, 0), conv);
  });
  return joined(parts);
}

function weightGradientByProducts(input: Value, output: Value, conv: Convolution): Value {
  const parts = inParts(input.shape[0], input.shape[1], conv, (part) =>
    matmul(outputMatrix(part(output), conv), swapAxes(windowMatrix(part(input), conv), 1, 2)),
  );
  const total = parts.reduce((sum, part) => add(widen(sum), part));
  return reshape(astype(total, input.dtype), [output.shape[1], input.shape[1] / conv.groups, ...conv.kernel]);
}

const zerosIfEmpty: Specialist<unknown> = (inputs, _, [{ dtype, shape }]) =>
  inputs.some(({ size }) => size === 0) ? [constant(inputs[0].device, dtype, shape, 0)] : undefined;

const asStored = (value: Value, channelsLast: boolean): Value => (channelsLast ? moveAxis(value, 1, -1) : value);
const asSeen = (value: Value, channelsLast: boolean): Value =>
  channelsLast ? moveAxis(value, value.shape.length - 1, 1) : value;

const convolution = definePrimitive<{ readonly conv: Convolution; readonly channelsLast: boolean }>({
  name: "conv",
  shape([input, weight], { conv, channelsLast }) {
    const shape = [input.shape[0], ...conv.output].toSpliced(channelsLast ? input.shape.length : 1, 0, weight.shape[0]);
    return [{ dtype: input.dtype, shape: checkShape("conv", shape) }];
  },
  gradient([given], { inputs: [input, weight], params: { conv, channelsLast }, wanted }) {
    const gradient = asSeen(given!, channelsLast);
    return [
      wanted[0] ? spread(gradient, weight, conv) : undefined,
      wanted[1] ? weightGradient(input, gradient, conv) : undefined,
    ];
  },
  implementations: [
    zerosIfEmpty,
    ([input, weight], { conv, channelsLast }) => {
      const result = convolveByRoutine(input, weight, conv, channelsLast);
      return result && [asStored(result, channelsLast)];
    },
    ([input, weight], { conv, channelsLast }) => [asStored(convolveByProducts(input, weight, conv), channelsLast)],
  ],
});

const inputGradient = definePrimitive<Convolution>({
  name: "conv input gradient",
  shape: ([{ dtype, shape }, weight], conv) => [
    { dtype, shape: checkShape("conv", [shape[0], weight.shape[1] * conv.groups, ...conv.input]) },
  ],
  gradient: ([gradient], { inputs: [output, weight], params, wanted }) => [
    wanted[0] ? convolveAll(gradient!, weight, params) : undefined,
    wanted[1] ? weightGradient(gradient!, output, params) : undefined,
  ],
  implementations: [zerosIfEmpty, ([output, weight], conv) => [spreadByProducts(output, weight, conv)]],
});

const filterGradient = definePrimitive<Convolution>({
  name: "conv weight gradient",
  shape: ([{ dtype, shape }, output], conv) => [
    { dtype, shape: [output.shape[1], shape[1] / conv.groups, ...conv.kernel] },
  ],
  gradient: ([gradient], { inputs: [input, output], params, wanted }) => [
    wanted[0] ? spread(output, gradient!, params) : undefined,
    wanted[1] ? convolveAll(input, gradient!, params) : undefined,
  ],
  implementations: [zerosIfEmpty, ([input, output], conv) => [weightGradientByProducts(input, output, conv)]],
});

function convolve(input: Value, weight: Value, conv: Convolution, channelsLast: boolean): Value {
  return asSeen(convolution([input, weight], { conv, channelsLast })[0], channelsLast);
}

/** The gradient of a convolution's input, which is also the transposed convolution. */
function spread(output: Value, weight: Value, conv: Convolution): Value {
  return inputGradient([output, weight], conv)[0];
}

function weightGradient(input: Value, output: Value, conv: Convolution): Value {
  return filterGradient([input, output], conv)[0];
}

interface Operands {
  readonly input: Value;
  readonly weight: Value;
  readonly groups: number;
  refuse(reason: string): RangeError;
}

function checkOperands(operation: string, input: Value, weight: Value, settings: ConvSettings): Operands {
  checkSameDevice(operation, [input, weight]);
  const refuse = (reason: string): RangeError =>
    new RangeError(
      `${operation}: an input of ${formatShape(input.shape)}, channels first, does not suit a weight of ` +
        `${formatShape(weight.shape)}: ${reason}.`,
    );
  const groups = checkInteger(operation, "groups", settings.groups ?? 1, 1, 2 ** 31);
  if (weight.shape.length !== input.shape.length) throw refuse(`the weight needs ${input.shape.length} axes`);
  if (weight.shape[0] % groups !== 0) throw refuse(`${weight.shape[0]} does not divide into ${groups} groups`);
  const dtype = productDType(floatFor(promote(operation, input.dtype, weight.dtype)));
  return { input: astype(input, dtype), weight: astype(weight, dtype), groups, refuse };
}

export function conv(operation: string, x: Value, w: Value, settings: ConvSettings, channelsLast = false): Value {
  const { input, weight, groups, refuse } = checkOperands(operation, x, w, settings);
  const channels = weight.shape[1] * groups;
  if (input.shape[1] !== channels) throw refuse(`it has ${input.shape[1]} channels, and the weight takes ${channels}`);
  const sliding = resolveSliding(operation, input.shape.slice(2), weight.shape.slice(2), settings);
  return convolve(input, weight, { ...sliding, groups }, channelsLast);
}

/** Its weight is [channels, filters / groups, …]. */
export function convTranspose(operation: string, x: Value, w: Value, settings: ConvSettings): Value {
  const { input, weight, groups, refuse } = checkOperands(operation, x, w, settings);
  if (input.shape[1] !== weight.shape[0]) {
    throw refuse(`it has ${input.shape[1]} channels, and the weight takes ${weight.shape[0]}`);
  }
  const [output, kernel] = [input.shape.slice(2), weight.shape.slice(2)];
  const rank = kernel.length;
  const stride = perAxis(operation, "stride", settings.stride ?? 1, rank, 1);
  const dilation = perAxis(operation, "dilation", settings.dilation ?? 1, rank, 1);
  const extra = perAxis(operation, "outputPadding", settings.outputPadding ?? 0, rank, 0);
  if (extra.some((width, axis) => width >= Math.max(stride[axis], dilation[axis]))) {
    throw new RangeError(`${operation}: outputPadding must be less than the stride or the dilation.`);
  }
  const padding = explicitPadding(operation, settings.padding ?? 0, rank);
  const lengths = output.map(
    (length, axis) =>
      (length - 1) * stride[axis] +
      reachOf({ kernel, dilation }, axis) +
      extra[axis] -
      padding[axis][0] -
      padding[axis][1],
  );
  if ([...lengths, ...output, ...kernel].some((length) => length < 1)) throw refuse("the result would be empty");

  const geometry = { kernel, stride, dilation, padding, input: lengths, output, groups };
  return spread(input, weight, geometry);
}

/** `convolve`, for a geometry whose extra length may leave room for windows that it does not count. */
function convolveAll(input: Value, weight: Value, geometry: Convolution): Value {
  const { kernel, input: lengths, groups, output } = geometry;
  const whole = convolve(input, weight, { ...resolveSliding("conv", lengths, kernel, geometry), groups }, false);
  return slice(whole, ["...", ...output.map((length) => [0, length] as const)]);
}

/** One number for each channel, shaped to broadcast along `axis` of `beside`. */
export function perChannel(operation: string, name: string, value: Value, beside: Value, axis: number): Value {
  const channels = beside.shape[axis];
  if (!sameShape(value.shape, [channels])) {
    throw new RangeError(
      `${operation}: ${name} has shape ${formatShape(value.shape)}, but ${formatShape(beside.shape)} has ${channels} channels.`,
    );
  }
  return reshape(value, [channels, ...beside.shape.slice(axis + 1).map(() => 1)]);
}
