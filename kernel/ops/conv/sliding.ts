// The geometry of a window that slides over the last axes, as in convolution and pooling.

import { checkChoice, quote } from "../../base/validate.js";
import type { Value } from "../../graph/value.js";
import type { Widths } from "../shapes/pad.js";
import { expandDims, moveAxis, squeeze } from "../shapes/views.js";
import { formatShape, type Shape } from "../../graph/shape.js";

/** One number for all of the spatial axes, or one for each. */
export type PerAxis = number | readonly number[];

/** The same on both sides, or `[before, after]` for each axis. "same" keeps the length, divided by the stride. */
export type Padding = PerAxis | Widths | "same" | "valid";

export type Layout = "NCL" | "NLC" | "NCHW" | "NHWC" | "NCDHW" | "NDHWC";

export interface Sliding {
  readonly kernel: Shape;
  readonly stride: Shape;
  readonly dilation: Shape;
  readonly padding: Widths;
  /** The lengths slid over, without padding. */
  readonly input: Shape;
  /** How many positions the window takes along each axis. */
  readonly output: Shape;
}

export interface Convolution extends Sliding {
  readonly groups: number;
}

export interface ConvParams {
  readonly conv: Convolution;
  /** Whether the caller has the channels last. */
  readonly channelsLast: boolean;
  /** Whether it is being differentiated. */
  readonly isTraining: boolean;
  /** Whether its whole network is planned at once, as in training, so that any layout will do. */
  readonly isPlanned: boolean;
}

const LAYOUTS: Layout[][] = [[], ["NCL", "NLC"], ["NCHW", "NHWC"], ["NCDHW", "NDHWC"]];

export function perAxis(operation: string, name: string, given: unknown, rank: number, least: number): number[] {
  const numbers: unknown = typeof given === "number" ? Array(rank).fill(given) : given;
  const isValid = (number: number): boolean => Number.isInteger(number) && number >= least && number < 2 ** 31;
  if (Array.isArray(numbers) && numbers.length === rank && numbers.every(isValid)) return numbers;
  const others = rank > 1 ? `, or ${rank} of them` : "";
  throw new RangeError(
    `${operation}: ${name} must be an integer of at least ${least}${others}, but is ${quote(given)}.`,
  );
}

export function reachOf({ kernel, dilation }: Pick<Sliding, "kernel" | "dilation">, axis: number): number {
  return (kernel[axis] - 1) * dilation[axis] + 1;
}

export function explicitPadding(operation: string, given: Padding, rank: number): Widths {
  if (Array.isArray(given) && given.length === rank && given.every(Array.isArray)) {
    return given.map((pair) => perAxis(operation, "padding", pair, 2, 0) as [number, number]);
  }
  return perAxis(operation, "padding", given === "valid" ? 0 : given, rank, 0).map((width) => [width, width]);
}

export function resolveSliding(
  operation: string,
  input: Shape,
  kernel: Shape,
  options: { readonly stride?: PerAxis; readonly dilation?: PerAxis; readonly padding?: Padding },
): Sliding {
  const rank = input.length;
  const stride = perAxis(operation, "stride", options.stride ?? 1, rank, 1);
  const dilation = perAxis(operation, "dilation", options.dilation ?? 1, rank, 1);
  const reach = input.map((_, axis) => reachOf({ kernel, dilation }, axis));
  const keepingLength = (length: number, axis: number): [number, number] => {
    const total = Math.max((Math.ceil(length / stride[axis]) - 1) * stride[axis] + reach[axis] - length, 0);
    return [Math.floor(total / 2), Math.ceil(total / 2)];
  };
  const padding =
    options.padding === "same" ? input.map(keepingLength) : explicitPadding(operation, options.padding ?? 0, rank);
  const padded = paddedLengths({ input, padding });
  if (padded.some((length, axis) => length < reach[axis]) || kernel.includes(0)) {
    throw new RangeError(
      `${operation}: a window of ${formatShape(reach)} does not fit the input's ${formatShape(padded)}, with its padding.`,
    );
  }
  const output = padded.map((length, axis) => Math.floor((length - reach[axis]) / stride[axis]) + 1);
  return { kernel, stride, dilation, padding, input, output };
}

export function paddedLengths({ input, padding }: Pick<Sliding, "input" | "padding">): number[] {
  return input.map((length, axis) => padding[axis][0] + length + padding[axis][1]);
}

/** Shows `work` the input as [batch, channels, …], with `rank` spatial axes, and gives its result in the input's form. */
export function channelsFirst(
  operation: string,
  input: Value,
  rank: number,
  given: Layout | undefined,
  work: (input: Value, channelsLast: boolean) => Value,
): Value {
  const layout = checkChoice(operation, "layout", given ?? LAYOUTS[rank][0], LAYOUTS[rank]);
  const single = input.shape.length === rank + 1;
  if (!single && input.shape.length !== rank + 2) {
    throw new RangeError(`${operation}: shape ${formatShape(input.shape)} is not ${layout}, with or without N.`);
  }
  const batch = single ? expandDims(input, 0) : input;
  const result = layout.endsWith("C") ? moveAxis(work(moveAxis(batch, rank + 1, 1), true), 1, -1) : work(batch, false);
  return single ? squeeze(result, [0]) : result;
}
