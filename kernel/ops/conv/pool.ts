// Pooling of [batch, channels, …], with PyTorch's rules at the edges.

import { floatFor, integerRange, isFloat } from "../../graph/dtype.js";
import { upload } from "../../graph/evaluate.js";
import { differentiable } from "../../graph/tape.js";
import { positions, type Value } from "../../graph/value.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { stack } from "../shapes/concat.js";
import { eq, mul } from "../elementwise/elementwise.js";
import { argmax, max, mean, type Folding } from "../reduce/reduce.js";
import { along, slice } from "../shapes/slice.js";
import { reshape } from "../shapes/views.js";
import { contiguousStrides, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import {
  paddedLengths,
  perAxis,
  reachOf,
  resolveSliding,
  type Padding,
  type PerAxis,
  type Sliding,
} from "./sliding.js";
import { padFor, unfold, unfoldPadded } from "./windows.js";

export interface PoolSettings {
  /** The window's size by default. */
  readonly stride?: PerAxis;
  readonly padding?: Padding;
  /** For max pooling. */
  readonly dilation?: PerAxis;
  /** Keep a last window that hangs over the end. */
  readonly ceilMode?: boolean;
  /** For average pooling: whether padding counts toward the divisor. True by default. */
  readonly countIncludePad?: boolean;
}

/** Windows up to this size are too short for a CPU to vectorise along. */
const SHORT_WINDOW = 256;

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

function overWindows({ kernel, output }: Sliding): Folding {
  return { axes: kernel.map((_, axis) => 2 + axis), short: sizeOf(kernel) <= SHORT_WINDOW && sizeOf(output) > 1 };
}

export function maxPool(operation: string, input: Value, size: PerAxis, settings: PoolSettings): Value {
  const plain = resolvePool(operation, input, size, settings);
  const sliding = settings.ceilMode ? withOverhang(plain) : plain;
  const padded = padFor(input, sliding, isFloat(input.dtype) ? -Infinity : integerRange(input.dtype)[0]);
  const windows = unfoldPadded(padded, sliding);
  const folding = overWindows(sliding);
  return differentiable([windows], () => max(windows, folding), [
    (gradient) => {
      // Only the first of several equal winners gets the gradient.
      const winners = argmax(windows, { ...folding, keepDims: true });
      const offsets = [...sliding.kernel, ...sliding.output.map(() => 1)];
      const isWinner = eq(positions(input.device, offsets, contiguousStrides(offsets)), winners);
      return where(isWinner, reshape(gradient, winners.shape), 0);
    },
  ]);
}

/** A value of shape `lengths`, each element of which is the product of one factor for each axis. */
function outerProduct(beside: Value, lengths: Shape, factor: (axis: number, position: number) => number): Value {
  let products = [1];
  lengths.forEach((length, axis) => {
    products = products.flatMap((product) => Array.from({ length }, (_, position) => product * factor(axis, position)));
  });
  return upload(beside.device, "float32", lengths, Float32Array.from(products));
}

export function avgPool(operation: string, input: Value, size: PerAxis, settings: PoolSettings): Value {
  const plain = resolvePool(operation, input, size, settings);
  const sliding = settings.ceilMode ? withOverhang(plain) : plain;
  const windows = unfold(input, sliding);
  const padded = paddedLengths(plain);
  const counted = (axis: number, position: number): number => {
    const [start, [before]] = [position * sliding.stride[axis], plain.padding[axis]];
    const [least, most] = (settings.countIncludePad ?? true) ? [0, padded[axis]] : [before, before + plain.input[axis]];
    return Math.min(start + sliding.kernel[axis], most) - Math.max(start, least);
  };
  const isWhole = (length: number, axis: number): boolean =>
    counted(axis, 0) === length && counted(axis, sliding.output[axis] - 1) === length;
  if (sliding.kernel.every(isWhole)) return mean(windows, overWindows(sliding));
  const correction = outerProduct(
    input,
    sliding.output,
    (axis, position) => sliding.kernel[axis] / counted(axis, position),
  );
  return astype(mul(mean(widen(windows), overWindows(sliding)), correction), floatFor(input.dtype));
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
