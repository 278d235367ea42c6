import type { Texture } from "../device/texture.js";
import type { DType } from "../graph/dtype.js";
import { evaluate } from "../graph/evaluate.js";
import { allocate, type Value } from "../graph/value.js";
import { widen } from "../ops/elementwise/apply.js";
import { mul } from "../ops/elementwise/elementwise.js";
import { slice } from "../ops/shapes/slice.js";

/** A texture's pixels, from 0 to 255. */
export function pixelsOf(texture: Texture): Value {
  const { width, height, format, textureType, layout } = texture;
  const dtype = /8Unorm|8Uint/.test(format)
    ? "uint8"
    : /(16|32)Float/.test(format)
      ? (`float${8 * layout.channelBytes}` as DType)
      : undefined;
  if (textureType !== "2D" || !dtype) {
    throw new TypeError(`An image is a 2D texture of 8-bit or float pixels, not a ${textureType} one of ${format}.`);
  }
  const pixels = allocate(texture.device, dtype, [height, width, layout.channels]);
  texture.buffer.copyTo(evaluate(pixels));
  const ordered = format.startsWith("bgr") ? slice(pixels, [null, null, [2, null, -1]]) : pixels;
  return dtype === "uint8" ? ordered : mul(widen(ordered), 255);
}
