import { asStrided, copyOf, isContiguous } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { moveAxis } from "../shapes/views.js";
import { contiguousStrides, type Shape } from "../../graph/shape.js";
import { isAligned, type Operand } from "../libraries/cudnn.js";

/** How [images, channels, height, width] lies in memory. */
export interface Laid {
  readonly shape: Shape;
  readonly strides: readonly number[];
  readonly storedShape: Shape;
}

export function layOut(shape: Shape, channelsLast: boolean): Laid {
  if (!channelsLast) return { shape, strides: contiguousStrides(shape), storedShape: shape };
  const [count, channels, height, width] = shape;
  const strides = [height * width * channels, 1, width * channels, channels];
  return { shape, strides, storedShape: [count, height, width, channels] };
}

/** Copies the value, unless it already lies densely in this layout. */
export function dense(value: Value, channelsLast: boolean): Operand {
  const ordered = channelsLast ? moveAxis(value, 1, -1) : value;
  const isReady = isContiguous(ordered.shape, asStrided(ordered).strides) && isAligned(ordered);
  return { value: isReady ? ordered : copyOf(ordered), ...layOut(value.shape, channelsLast) };
}
