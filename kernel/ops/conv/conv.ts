// Convolution over any number of axes. Inputs are [batch, channels, …] and weights [filters, channels / groups, …].

import { checkInteger } from "../../base/validate.js";
import { floatFor, promote } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { productDType } from "../../graph/precision.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { isTracked } from "../../graph/tape.js";
import { openGraph, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { reshape } from "../shapes/views.js";
import { convolution, inputGradient } from "./primitives.js";
import { explicitPadding, perAxis, reachOf, resolveSliding, type Padding, type PerAxis } from "./sliding.js";

export interface ConvSettings {
  /** The step between windows: one number, or one for each axis. 1 by default. */
  readonly stride?: PerAxis;
  /** Zeros around the input: a number, one or a pair for each axis, "same" or "valid". 0 by default. */
  readonly padding?: Padding;
  /** The step between the elements of a window. 1 by default. */
  readonly dilation?: PerAxis;
  /** Splits the channels and the filters into so many groups that do not mix. 1 by default. */
  readonly groups?: number;
  /**
   * For a transposed convolution: extra length at the end of each axis, less than the stride or the dilation. 0 by
   * default.
   */
  readonly outputPadding?: PerAxis;
}

interface Operands {
  readonly input: Value;
  readonly weight: Value;
  readonly groups: number;
  readonly isTraining: boolean;
  readonly isPlanned: boolean;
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
  const isTraining = isTracked(input) || isTracked(weight);
  const isPlanned = openGraph.current !== undefined;
  return { input: astype(input, dtype), weight: astype(weight, dtype), groups, isTraining, isPlanned, refuse };
}

export function conv(operation: string, x: Value, w: Value, settings: ConvSettings, channelsLast = false): Value {
  const { input, weight, groups, isTraining, isPlanned, refuse } = checkOperands(operation, x, w, settings);
  const channels = weight.shape[1] * groups;
  if (input.shape[1] !== channels) throw refuse(`it has ${input.shape[1]} channels, and the weight takes ${channels}`);
  const sliding = resolveSliding(operation, input.shape.slice(2), weight.shape.slice(2), settings);
  return convolution([input, weight], { conv: { ...sliding, groups }, channelsLast, isTraining, isPlanned })[0];
}

/** Its weight is [channels, filters / groups, …]. */
export function convTranspose(
  operation: string,
  x: Value,
  w: Value,
  settings: ConvSettings,
  channelsLast = false,
): Value {
  const { input, weight, groups, isTraining, isPlanned, refuse } = checkOperands(operation, x, w, settings);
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
  return inputGradient([input, weight], { conv: geometry, channelsLast, isTraining, isPlanned })[0];
}

export function checkPerChannel(operation: string, name: string, value: Value, beside: Value, axis: number): void {
  const channels = beside.shape[axis];
  if (sameShape(value.shape, [channels])) return;
  throw new RangeError(
    `${operation}: ${name} has shape ${formatShape(value.shape)}, but ${formatShape(beside.shape)} has ${channels} channels.`,
  );
}

/** One number for each channel, shaped to broadcast along `axis` of `beside`. */
export function perChannel(operation: string, name: string, value: Value, beside: Value, axis: number): Value {
  checkPerChannel(operation, name, value, beside, axis);
  return reshape(value, [value.size, ...beside.shape.slice(axis + 1).map(() => 1)]);
}
