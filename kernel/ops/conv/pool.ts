// Pooling of [batch, channels, …], with PyTorch's rules at the edges.

import { floatFor } from "../../graph/dtype.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { isTracked } from "../../graph/tape.js";
import type { Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { mean } from "../reduce/reduce.js";
import { stack } from "../shapes/concat.js";
import { along, slice } from "../shapes/slice.js";
import { averageOfWindows, maxAndWinners, maxOfWindows } from "./pool-primitives.js";
import {
  paddedLengths,
  perAxis,
  reachOf,
  resolveSliding,
  type Padding,
  type PerAxis,
  type Sliding,
} from "./sliding.js";

export interface PoolSettings {
  /** The step between windows: the window's size by default. */
  readonly stride?: PerAxis;
  /** Room around the input: a number, one or a pair for each axis, "same" or "valid". 0 by default. */
  readonly padding?: Padding;
  /** For max pooling: the step between the elements of a window. 1 by default. */
  readonly dilation?: PerAxis;
  /** Keep a last window that hangs over the end. False by default. */
  readonly ceilMode?: boolean;
  /** For average pooling: whether padding counts toward the divisor. True by default. */
  readonly countIncludePad?: boolean;
}

function resolvePool(operation: string, { shape }: Value, size: PerAxis, settings: PoolSettings): Sliding {
  const kernel = perAxis(operation, "size", size, shape.length - 2, 1);
  const sliding = resolveSliding(operation, shape.slice(2), kernel, { ...settings, stride: settings.stride ?? kernel });
  if (sliding.padding.some((widths, axis) => Math.max(...widths) >= reachOf(sliding, axis))) {
    throw new RangeError(`${operation}: padding must be less than the window's ${formatShape(kernel)}.`);
  }
  return sliding;
}

/** Adds the window that hangs over the end of each axis, unless it would start in the padding. */
function withOverhang(sliding: Sliding): Sliding {
  const { input, stride, padding } = sliding;
  const padded = paddedLengths(sliding);
  const overhang = sliding.output.map((count, axis) => {
    const start = count * stride[axis];
    const beyond = start + reachOf(sliding, axis) - padded[axis];
    return beyond < stride[axis] && start < padding[axis][0] + input[axis] ? beyond : 0;
  });
  return {
    ...sliding,
    padding: padding.map(([before, after], axis) => [before, after + overhang[axis]]),
    output: sliding.output.map((count, axis) => count + Math.sign(overhang[axis])),
  };
}

export function maxPool(operation: string, input: Value, size: PerAxis, settings: PoolSettings): Value {
  const plain = resolvePool(operation, input, size, settings);
  const sliding = settings.ceilMode ? withOverhang(plain) : plain;
  return (isTracked(input) && input.size > 0 ? maxAndWinners : maxOfWindows)([input], sliding)[0];
}

export function avgPool(operation: string, input: Value, size: PerAxis, settings: PoolSettings): Value {
  const plain = resolvePool(operation, input, size, settings);
  const padded = paddedLengths(plain);
  if (sameShape(plain.kernel, plain.input) && sameShape(padded, plain.input)) {
    return mean(input, { axes: padded.map((_, axis) => 2 + axis), keepDims: true });
  }
  const counted = plain.padding.map(([before], axis): [number, number] =>
    (settings.countIncludePad ?? true) ? [0, padded[axis]] : [before, before + plain.input[axis]],
  );
  return averageOfWindows([input], { ...(settings.ceilMode ? withOverhang(plain) : plain), counted })[0];
}

/** Averages over windows chosen to give so many outputs along each axis. */
export function adaptiveAvgPool(operation: string, input: Value, size: PerAxis): Value {
  const lengths = input.shape.slice(2);
  const output = perAxis(operation, "size", size, lengths.length, 1);
  if (lengths.includes(0))
    throw new RangeError(`${operation}: shape ${formatShape(input.shape)} has nothing to average.`);
  if (lengths.every((length, axis) => length % output[axis] === 0)) {
    return avgPool(
      operation,
      input,
      lengths.map((length, axis) => length / output[axis]),
      {},
    );
  }
  const averaged = output.reduce((value, count, index) => {
    const [axis, length] = [2 + index, lengths[index]];
    const edge = (position: number, round: (x: number) => number): number => round((position * length) / count);
    const parts = Array.from({ length: count }, (_, position) =>
      mean(slice(value, along(axis, [edge(position, Math.floor), edge(position + 1, Math.ceil)])), { axes: [axis] }),
    );
    return stack(parts, axis);
  }, widen(input));
  return astype(averaged, floatFor(input.dtype));
}
