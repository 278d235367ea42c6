// Between images as users have them, [height, width, channels] in RGB order, and as models do.

import type { DType } from "../graph/dtype.js";
import type { Value } from "../graph/value.js";
import { astype, widen } from "../ops/elementwise/apply.js";
import { add, mul, round } from "../ops/elementwise/elementwise.js";
import { flip, slice } from "../ops/shapes/slice.js";
import { broadcastTo, reshape, transpose } from "../ops/shapes/views.js";
import type { ColorSpace, Feature } from "./format/description.js";

/** How much red, green and blue each give to grey (ITU-R BT.601). */
const LUMA = [0.299, 0.587, 0.114];

/** As float32 [1, channels, height, width]. Alpha is left out. */
export function toPlanes(pixels: Value, colorSpace: ColorSpace): Value {
  const [height, width, channels = 1] = pixels.shape;
  const planes = slice(transpose(reshape(pixels, [1, height, width, channels]), [0, 3, 1, 2]), [
    null,
    [0, channels < 3 ? 1 : 3],
  ]);
  if (colorSpace !== "grayscale")
    return widen(broadcastTo(colorSpace === "BGR" ? flip(planes, [1]) : planes, [1, 3, height, width]));
  if (channels < 3) return widen(planes);
  return round(
    LUMA.map((share, at) => mul(widen(slice(planes, [null, [at, at + 1]])), share)).reduce((sum, part) =>
      add(sum, part),
    ),
  );
}

export function fromPlanes(planes: Value, { colorSpace, dtype }: Feature): Value {
  const lengths = planes.shape.slice(-2);
  const colors = (): Value => transpose(reshape(planes, [3, ...lengths]), [1, 2, 0]);
  const pixels =
    colorSpace === "grayscale" ? reshape(planes, lengths) : colorSpace === "BGR" ? flip(colors(), [2]) : colors();
  return astype(dtype === "uint8" ? round(pixels) : pixels, dtype as DType);
}
