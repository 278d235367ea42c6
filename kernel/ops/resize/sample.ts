// Sampling images at points that the device holds.

import { broadcastShapes } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype, where } from "../elementwise/apply.js";
import { abs, add, and, clip, floor, ge, le, mod, mul, sub } from "../elementwise/elementwise.js";
import { takeAlongAxis } from "../indexing/along-axis.js";
import { broadcastTo, reshape } from "../shapes/views.js";
import { blend } from "./resize.js";

/** The pixels of [batch, channels, height, width] at whole coordinates of [batch, …]. Outside, it is `outside`, or the edge. */
export function pixelsAt(image: Value, y: Value, x: Value, outside: number | undefined): Value {
  const [batch, channels, height, width] = image.shape;
  const shape = broadcastShapes([y.shape, x.shape, [batch, 1, 1]])!;
  const [row, column] = [clip(astype(y, "int32"), 0, height - 1), clip(astype(x, "int32"), 0, width - 1)];
  const asRows = (value: Value): Value => reshape(broadcastTo(value, shape), [batch, 1, -1]);
  const pixels = takeAlongAxis(reshape(image, [batch, channels, -1]), asRows(add(mul(row, width), column)), 2);
  const padded = outside === undefined ? pixels : where(asRows(isInside(image, y, x)), pixels, outside);
  return reshape(padded, [batch, channels, ...shape.slice(1)]);
}

function isInside({ shape }: Value, y: Value, x: Value): Value {
  return and(and(ge(y, 0), le(y, shape[2] - 1)), and(ge(x, 0), le(x, shape[3] - 1)));
}

export const overChannels = (value: Value): Value => reshape(value, value.shape.toSpliced(1, 0, 1));

export function blendedAt(image: Value, y: Value, x: Value, outside: number | undefined): Value {
  const [top, left] = [floor(y), floor(x)];
  const [upper, lower] = [top, add(top, 1)].map((row) =>
    blend(pixelsAt(image, row, left, outside), pixelsAt(image, row, add(left, 1), outside), overChannels(sub(x, left))),
  );
  return blend(upper, lower, overChannels(sub(y, top)));
}

/** Mirrors a position into the range from `first` to `first + span`. */
export function mirrored(position: Value, first: number, span: number): Value {
  return span === 0 ? mul(position, 0) : sub(first + span, abs(sub(mod(sub(position, first), 2 * span), span)));
}
