// From an image in any of the forms that users have, to a tensor of bytes.

import { readFile } from "node:fs/promises";
import { bytesOf, isBytes, quote, type Bytes } from "../../base/validate.js";
import type { Device } from "../../device/device.js";
import { Texture } from "../../device/texture.js";
import { isFloat } from "../../graph/dtype.js";
import { evaluate } from "../../graph/evaluate.js";
import { formatShape } from "../../graph/shape.js";
import { allocate } from "../../graph/value.js";
import { locateFile } from "../../io/hub.js";
import { decodeImage } from "../../io/image.js";
import type { Location } from "../../io/location.js";
import { pixelsOf } from "../../io/planes.js";
import { Tensor } from "../../tensor/tensor.js";

/** A file, the bytes of one, a texture, or a tensor of [height, width, channels]. */
export type ImageLike = Location | Bytes | Texture | Tensor;

/** The number that stands for white. Floats go up to 1 or to 255, and resizing or filtering may overshoot a little. */
function whiteOf(operation: string, image: Tensor): number {
  if (image.dtype === "uint16") return 65535;
  using wide = image.astype("float32");
  const [least, most] = [wide.min().item(), wide.max().item()];
  const white = image.dtype === "bool" || (isFloat(image.dtype) && most < 1.5) ? 1 : 255;
  if (least > -0.25 * Math.min(white, most) - 1e-3 && most < 1.5 * white) return white;
  throw new RangeError(
    `${operation}: an image's numbers go from 0 to 1, or from 0 to 255, but these go from ${least} to ${most}. ` +
      "If they are preprocessed already, call model.forward(pixels).",
  );
}

function asBytes(operation: string, image: Tensor, white?: number): Tensor {
  const { shape } = image;
  if (shape.length < 2 || shape.length > 3 || (shape[2] ?? 1) > 4 || image.size === 0) {
    const advice =
      shape.length === 3 && shape[0] <= 4
        ? " If its channels are first, write image.transpose(1, 2, 0). If it is preprocessed already, call model.forward(pixels)."
        : "";
    throw new RangeError(
      `${operation}: an image is [height, width, channels], but the shape is ${formatShape(shape)}.${advice}`,
    );
  }
  const picture = image.reshape(shape[0], shape[1], -1);
  if (image.dtype === "uint8") return picture;
  return picture
    .astype("float32")
    .mul(255 / (white ?? whiteOf(operation, image)))
    .round()
    .astype("uint8");
}

async function decode(operation: string, image: unknown, device: Device): Promise<Tensor> {
  const isFile = typeof image === "string" || image instanceof URL;
  const holdsBytes = isBytes(image) && (!ArrayBuffer.isView(image) || image instanceof Uint8Array);
  if (!isFile && !holdsBytes) {
    throw new TypeError(
      `${operation}: expected an image's path, its file's bytes, a tensor or a texture, or an array of those, but found ${quote(image)}.`,
    );
  }
  const bytes = isFile ? await readFile(await locateFile(operation, image)) : bytesOf(operation, image);
  const name = isFile ? image : `an image from ${bytes.length} bytes`;
  const { samples, shape } = await decodeImage(name, Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), {});
  if (!(samples instanceof Uint8Array || samples instanceof Uint16Array))
    throw new TypeError(
      `${operation}: ${name} holds measurements. Read it with tensor.fromImage, and scale it from 0 to 1.`,
    );
  // An upload would look at every sample, for bounds that only indices need.
  return Tensor.build(() => {
    const picture = allocate(device, samples instanceof Uint8Array ? "uint8" : "uint16", shape);
    evaluate(picture).write(samples);
    return picture;
  });
}

/** As uint8 [height, width, channels]. */
export async function pictureOf(operation: string, image: unknown, device: Device): Promise<Tensor> {
  if (image instanceof Tensor) return asBytes(operation, image).to(device);
  using own = image instanceof Texture ? Tensor.build(() => pixelsOf(image)) : await decode(operation, image, device);
  return asBytes(operation, own, image instanceof Texture ? 255 : undefined).to(device);
}
