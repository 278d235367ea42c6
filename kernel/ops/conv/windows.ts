// Every position of a sliding window as a view, and the sum that undoes that. Each is the other's gradient, and
// convolution and pooling, with their gradients, are made of the two.

import type { Scalar } from "../../graph/dtype.js";
import { definePrimitive } from "../../graph/primitive.js";
import { tape } from "../../graph/tape.js";
import type { Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { padWith } from "../shapes/pad.js";
import { slice } from "../shapes/slice.js";
import { restride } from "../shapes/views.js";
import { checkShape } from "../../graph/shape.js";
import { addWindows } from "./fold.js";
import { paddedLengths, type Sliding } from "./sliding.js";

/** From […, padded input] to […, kernel, output]. */
export function unfoldPadded(padded: Value, sliding: Sliding): Value {
  const { kernel, output, stride, dilation } = sliding;
  const lead = padded.shape.length - kernel.length;
  const shape = checkShape("A sliding window", [...padded.shape.slice(0, lead), ...kernel, ...output]);
  const windows = restride(padded, shape, ({ strides }) => {
    const scaled = (factors: readonly number[]): number[] => factors.map((by, axis) => by * strides[lead + axis]);
    return { strides: [...strides.slice(0, lead), ...scaled(dilation), ...scaled(stride)] };
  });
  return tape(windows, [padded], [(gradient) => foldPadded([gradient], sliding)[0]]);
}

const foldPadded = definePrimitive<Sliding>({
  name: "fold",
  shape: ([{ dtype, shape }], sliding) => [
    {
      dtype,
      shape: checkShape("A sliding window", [...shape.slice(0, -2 * sliding.kernel.length), ...paddedLengths(sliding)]),
    },
  ],
  gradient: ([gradient], { params }) => [unfoldPadded(gradient!, params)],
  implementations: [
    ([windows], sliding) => [astype(addWindows(windows, sliding, paddedLengths(sliding)), windows.dtype)],
  ],
});

export function padFor(value: Value, sliding: Sliding, filler: Scalar = 0): Value {
  const lead = value.shape.slice(0, -sliding.input.length).map(() => [0, 0] as const);
  return padWith(value, [...lead, ...sliding.padding], filler);
}

/** From […, input] to […, kernel, output]. Only padding copies anything. */
export function unfold(value: Value, sliding: Sliding): Value {
  return unfoldPadded(padFor(value, sliding), sliding);
}

/** From […, kernel, output] to […, input], adding where windows overlap. */
export function fold(windows: Value, sliding: Sliding): Value {
  const inside = sliding.padding.map(([before], axis) => [before, before + sliding.input[axis]] as const);
  return slice(foldPadded([windows], sliding)[0], ["...", ...inside]);
}
