// From an image in any of the forms that users have, to bytes with a model's channels.

import { readFile } from "node:fs/promises";
import { bytesOf, isBytes, quote, type Bytes } from "../../base/validate.js";
import { Texture } from "../../device/texture.js";
import { isFloat } from "../../graph/dtype.js";
import { formatShape } from "../../graph/shape.js";
import { locateFile } from "../../io/hub.js";
import { decodeImage, greyOf, type Pixels } from "../../io/image.js";
import type { Location } from "../../io/location.js";
import type { Picture } from "../../io/resample.js";
import { pixelsOf } from "../../io/texture.js";
import { Tensor } from "../../tensor/tensor.js";

/** A file, the bytes of one, a texture, or a tensor of [height, width, channels]. */
export type ImageLike = Location | Bytes | Texture | Tensor;

function fromTensor(operation: string, image: Tensor): Pixels {
  const { shape, dtype } = image;
  if (shape.length < 2 || shape.length > 3 || (shape[2] ?? 1) > 4 || image.size === 0) {
    const advice =
      shape.length === 3 && shape[0] <= 4 ? " If its channels are first, write image.transpose(1, 2, 0)." : "";
    throw new RangeError(
      `${operation}: an image is [height, width, channels], but the shape is ${formatShape(shape)}.${advice}`,
    );
  }
  if (dtype === "uint8" || dtype === "uint16") return { samples: image.data<Uint8Array>(), shape };
  using wide = image.astype("float32");
  const numbers = wide.data();
  const [least, most] = [Math.min, Math.max].map((pick) => numbers.reduce((best, each) => pick(best, each)));
  // Resizing and filtering overshoot a little.
  const full = dtype === "bool" || (isFloat(dtype) && most < 1.5) ? 1 : 255;
  if (least > -0.25 * Math.min(full, most) - 1e-3 && most < 1.5 * full)
    return { samples: new Uint8Array(new Uint8ClampedArray(numbers.map((each) => (each * 255) / full)).buffer), shape };
  throw new RangeError(
    `${operation}: an image's numbers go from 0 to 1, or from 0 to 255, but these go from ${least} to ${most}. ` +
      "If they are preprocessed already, call model.forward(pixels).",
  );
}

async function read(operation: string, image: unknown): Promise<Pixels> {
  if (image instanceof Tensor) return fromTensor(operation, image);
  if (image instanceof Texture) {
    using pixels = Tensor.build(() => pixelsOf(image));
    using bytes = pixels.dtype === "uint8" ? pixels.detach() : pixels.round().astype("uint8");
    return fromTensor(operation, bytes);
  }
  const isFile = typeof image === "string" || image instanceof URL;
  const holdsBytes = isBytes(image) && (!ArrayBuffer.isView(image) || image instanceof Uint8Array);
  if (!isFile && !holdsBytes) {
    throw new TypeError(
      `${operation}: expected an image's path, its file's bytes, a tensor or a texture, or an array of those, but found ${quote(image)}.`,
    );
  }
  const bytes = isFile ? await readFile(await locateFile(operation, image)) : bytesOf(operation, image);
  const name = isFile ? image : `an image from ${bytes.length} bytes`;
  const pixels = await decodeImage(name, Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), {});
  if (pixels.samples instanceof Uint8Array || pixels.samples instanceof Uint16Array) return pixels;
  throw new TypeError(
    `${operation}: ${name} holds measurements. Read it with tensor.fromImage, and scale it from 0 to 1.`,
  );
}

/** `channels` is 1 or 3. Alpha is dropped, as in transformers' pipelines. */
export async function pictureOf(operation: string, image: unknown, channels: number): Promise<Picture> {
  const { samples: given, shape } = await read(operation, image);
  const [height, width, step = 1] = shape;
  const own = given instanceof Uint8Array ? given : Uint8Array.from(given, (level) => Math.round(level / 257));
  if (step === channels) return { samples: own, height, width, channels };
  const samples = new Uint8Array(height * width * channels);
  for (let from = 0, to = 0; from < own.length; from += step) {
    if (channels === 1 && step >= 3) samples[to++] = greyOf(own, from);
    else for (let colour = 0; colour < channels; colour++) samples[to++] = own[step >= 3 ? from + colour : from];
  }
  return { samples, height, width, channels };
}
