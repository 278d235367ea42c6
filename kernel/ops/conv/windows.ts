// Every position of a sliding window as a view, and the sum that undoes that. They serve implementations of primitives,
// so the tape does not see them.

import type { Scalar } from "../../graph/dtype.js";
import { checkShape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { padWith } from "../shapes/pad.js";
import { slice } from "../shapes/slice.js";
import { restride } from "../shapes/views.js";
import { addWindows } from "./fold.js";
import { paddedLengths, type Sliding } from "./sliding.js";

/** From [batch, channels, …input] to [batch, channels, …kernel, …output]. Only padding copies anything. */
export function unfold(value: Value, sliding: Sliding, filler: Scalar = 0): Value {
  const { kernel, output, stride, dilation, padding } = sliding;
  const padded = padWith(value, [[0, 0], [0, 0], ...padding], filler);
  const shape = checkShape("A sliding window", [...value.shape.slice(0, 2), ...kernel, ...output]);
  return restride(padded, shape, ({ strides }) => {
    const scaled = (factors: readonly number[]): number[] => factors.map((by, axis) => by * strides[2 + axis]);
    return { strides: [...strides.slice(0, 2), ...scaled(dilation), ...scaled(stride)] };
  });
}

/** The other way, adding where windows overlap. */
export function fold(windows: Value, sliding: Sliding): Value {
  const inside = sliding.padding.map(([before], axis) => [before, before + sliding.input[axis]] as const);
  return astype(slice(addWindows(windows, sliding, paddedLengths(sliding)), ["...", ...inside]), windows.dtype);
}
