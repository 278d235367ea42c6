// Pixels go between tensors and textures on the device, as [height, width, channels] in the order red, green, blue, alpha.
import { bind } from "../base/symbols.js";
import { type Texture, provideTensorWriter } from "../device/texture.js";
import { type DType, isFloat } from "../graph/dtype.js";
import { evaluate } from "../graph/evaluate.js";
import { allocate, constant, type Value } from "../graph/value.js";
import type { PixelLayout } from "../msl/pixel-formats.js";
import { astype, widen } from "../ops/elementwise/apply.js";
import { maximum, minimum, mul, round } from "../ops/elementwise/elementwise.js";
import { concat } from "../ops/shapes/concat.js";
import { slice } from "../ops/shapes/slice.js";
import { moveTo } from "../ops/shapes/transfer.js";
import { reshape } from "../ops/shapes/views.js";
import { Tensor } from "./tensor.js";

function storedDType({ encoding, channelBytes }: PixelLayout): DType {
  const kind =
    encoding === "floating" ? "float" : encoding === "snorm" || encoding === "signed_integer" ? "int" : "uint";
  return `${kind}${8 * channelBytes}` as DType;
}

/** The stored number that a shader reads as 1. */
function unitOf({ encoding, channelBytes }: PixelLayout): number {
  if (encoding === "snorm") return 2 ** (8 * channelBytes - 1) - 1;
  return encoding === "unorm" || encoding === "srgb" ? 2 ** (8 * channelBytes) - 1 : 1;
}

function axesOf({ textureType, width, height, depth, arrayLength }: Texture): number[] {
  const outer = textureType === "3D" ? [depth] : textureType.endsWith("Array") ? [arrayLength] : [];
  return [...outer, ...(textureType.startsWith("1D") ? [] : [height]), width];
}

/** Of [pixels, 4]. */
const swapRedAndBlue = (pixels: Value): Value =>
  concat([slice(pixels, [null, [2, null, -1]]), slice(pixels, [null, [3, 4]])], 1);

/** A copy of the stored numbers. */
export function valueOfTexture(texture: Texture): Value {
  const { device, layout, buffer } = texture;
  if (buffer.disposed) throw new Error("tensor: the texture has been disposed.");
  const stored = allocate(device, storedDType(layout), [...axesOf(texture), layout.channels]);
  buffer.copyTo(evaluate(stored));
  return layout.blueFirst ? reshape(swapRedAndBlue(reshape(stored, [-1, 4])), stored.shape) : stored;
}

function inStoredDType(pixels: Value, { layout, format }: Texture): Value {
  const [dtype, unit] = [storedDType(layout), unitOf(layout)];
  if (pixels.dtype === dtype || (isFloat(pixels.dtype) && isFloat(dtype))) return astype(pixels, dtype);
  const least = layout.encoding === "snorm" ? -1 : 0;
  if (isFloat(pixels.dtype) && unit > 1)
    return astype(round(mul(minimum(maximum(widen(pixels), least), 1), unit)), dtype);
  const floats = unit > 1 ? `, or floats from ${least} to 1` : "";
  throw new TypeError(
    `A ${format} texture takes a ${dtype} tensor${floats}, not ${pixels.dtype}. Convert it with .astype("${dtype}").`,
  );
}

function storedFor(texture: Texture, data: Tensor): Value {
  const { device, layout, format } = texture;
  const axes = axesOf(texture);
  const [channels = 1, ...surplus] = data.shape.slice(axes.length);
  const lacksAlpha = channels === 3 && layout.channels === 4;
  if (
    axes.some((length, axis) => length !== data.shape[axis]) ||
    surplus.length > 0 ||
    (channels !== layout.channels && !lacksAlpha)
  ) {
    throw new RangeError(
      `This ${format} texture takes a tensor of shape [${[...axes, layout.channels].join(", ")}], not [${data.shape.join(", ")}].`,
    );
  }
  const given = moveTo(
    inStoredDType(reshape(Tensor.anyValueFor("texture.write", data), [-1, channels]), texture),
    device,
  );
  const pixels = lacksAlpha
    ? concat([given, constant(device, given.dtype, [given.shape[0], 1], unitOf(layout))], 1)
    : given;
  return layout.blueFirst ? swapRedAndBlue(pixels) : pixels;
}

provideTensorWriter((texture, data) => {
  using stored = Tensor.build(() => storedFor(texture, data as Tensor));
  stored[bind]({ device: texture.device, writes: false }).copyTo(texture.buffer);
});
