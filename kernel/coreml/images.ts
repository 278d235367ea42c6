import type { DType } from "../graph/dtype.js";
import type { Value } from "../graph/value.js";
import { astype } from "../ops/elementwise/apply.js";
import { round } from "../ops/elementwise/elementwise.js";
import { flip } from "../ops/shapes/slice.js";
import { reshape, transpose } from "../ops/shapes/views.js";
import type { Feature } from "./format/description.js";

/** From a model's planes to an image as users have it. */
export function fromPlanes(planes: Value, { colorSpace, dtype }: Feature): Value {
  const lengths = planes.shape.slice(-2);
  const colors = (): Value => transpose(reshape(planes, [3, ...lengths]), [1, 2, 0]);
  const pixels =
    colorSpace === "grayscale" ? reshape(planes, lengths) : colorSpace === "BGR" ? flip(colors(), [2]) : colors();
  return astype(dtype === "uint8" ? round(pixels) : pixels, dtype as DType);
}
