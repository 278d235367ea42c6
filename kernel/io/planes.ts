// From images as users have them, [height, width, channels] in RGB order, to the planes that models take.

import type { Texture } from "../device/texture.js";
import { isTracked } from "../graph/tape.js";
import type { Value } from "../graph/value.js";
import { widen } from "../ops/elementwise/apply.js";
import { add, mul, round } from "../ops/elementwise/elementwise.js";
import { flip, slice } from "../ops/shapes/slice.js";
import { broadcastTo, reshape, transpose } from "../ops/shapes/views.js";
import { valueOfTexture } from "../tensor/textures.js";

/** A texture's pixels, from 0 to 255. */
export function pixelsOf(texture: Texture): Value {
  const { format, textureType } = texture;
  if (textureType !== "2D" || !/8Unorm|8Uint|Float/.test(format)) {
    throw new TypeError(`An image is a 2D texture of 8-bit or float pixels, not a ${textureType} one of ${format}.`);
  }
  const pixels = valueOfTexture(texture);
  return pixels.dtype === "uint8" ? pixels : mul(widen(pixels), 255);
}

/** How much red, green and blue each give to grey (ITU-R BT.601). */
const LUMA = [0.299, 0.587, 0.114];

/** As float32 [1, channels, height, width]. Alpha is left out. */
export function toPlanes(pixels: Value, colorSpace: "RGB" | "BGR" | "grayscale"): Value {
  const [height, width, channels = 1] = pixels.shape;
  const planes = slice(transpose(reshape(pixels, [1, height, width, channels]), [0, 3, 1, 2]), [
    null,
    [0, channels < 3 ? 1 : 3],
  ]);
  if (colorSpace !== "grayscale")
    return widen(broadcastTo(colorSpace === "BGR" ? flip(planes, [1]) : planes, [1, 3, height, width]));
  if (channels < 3) return widen(planes);
  const gray = LUMA.map((share, at) => mul(widen(slice(planes, [null, [at, at + 1]])), share)).reduce((sum, part) =>
    add(sum, part),
  );
  // Rounding would stop a gradient.
  return isTracked(gray) ? gray : round(gray);
}
