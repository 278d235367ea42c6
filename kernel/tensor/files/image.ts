import { readFile } from "node:fs/promises";
import type { Sharp } from "sharp";
import { resolveDevice } from "../../device/metal.js";
import { checkInteger, checkOptions } from "../arguments.js";
import { download, upload } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { formatShape } from "../shape.js";
import { Tensor, type DeviceLike } from "../tensor.js";
import { locateFile } from "./hub.js";
import type { Location } from "./location.js";
import { lookalikeOf } from "./lookalikes.js";

export interface ImageOptions {
  /** 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA. By default, what the file has. */
  readonly channels?: 1 | 2 | 3 | 4;
  /** Resizes the image. With only one of the two, it keeps its proportions. */
  readonly width?: number;
  readonly height?: number;
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
}

const MAX_SIDE = 65535;

/**
 * Reads a PNG, JPEG, WebP, GIF or TIFF file as [height, width, channels], turned as a viewer would show it. The dtype is
 * uint8, or uint16 for a 16-bit file.
 */
export async function fromImage(location: Location, options: ImageOptions = {}): Promise<Tensor> {
  checkOptions("fromImage", options, ["channels", "width", "height", "device"]);
  const limits = { channels: 4, width: MAX_SIDE, height: MAX_SIDE };
  for (const name of ["channels", "width", "height"] as const) {
    if (options[name] !== undefined) checkInteger("fromImage", name, options[name], 1, limits[name]);
  }
  const device = resolveDevice(options.device);
  const [{ default: sharp }, file] = await Promise.all([
    import("sharp"),
    locateFile("fromImage", location).then((path) => readFile(path)),
  ]);
  try {
    // Viewers show a file that draws only a warning, such as one with stray bytes between its parts.
    const { pixels, shape } = await decode(sharp(file, { failOn: "error" }), options);
    return Tensor.build(() => upload(device, pixels instanceof Uint16Array ? "uint16" : "uint8", shape, pixels));
  } catch (cause) {
    const problem =
      lookalikeOf(file) ?? `it is truncated, damaged or not an image (${(cause as Error).message.trim()})`;
    throw new Error(`Cannot load ${location}: ${problem}.`, { cause });
  }
}

async function decode(
  image: Sharp,
  options: ImageOptions,
): Promise<{ pixels: Uint8Array | Uint16Array; shape: number[] }> {
  const { channels: own, hasAlpha, depth } = await image.metadata();
  const channels = options.channels ?? (own <= 2 ? 1 : 3) + Number(hasAlpha);
  const isDeep = depth === "ushort";
  const { width, height } = options;
  if (width || height) image.resize(width, height, { fit: width && height ? "fill" : "inside" });
  // sharp's raw output has no grey with alpha, so everything is read as RGBA.
  image
    .autoOrient()
    .toColourspace(isDeep ? "rgb16" : "srgb")
    .ensureAlpha();
  const { data, info } = await image.raw({ depth: isDeep ? "ushort" : "uchar" }).toBuffer({ resolveWithObject: true });
  const rgba = isDeep ? new Uint16Array(data.buffer, data.byteOffset, data.length / 2) : data;
  const pixels = new (isDeep ? Uint16Array : Uint8Array)((rgba.length / 4) * channels);
  for (let from = 0, to = 0; from < rgba.length; from += 4) {
    // ITU-R 601's weights, which Pillow uses too.
    if (channels <= 2) pixels[to++] = Math.round(0.299 * rgba[from] + 0.587 * rgba[from + 1] + 0.114 * rgba[from + 2]);
    else for (let colour = 0; colour < 3; colour++) pixels[to++] = rgba[from + colour];
    if (channels % 2 === 0) pixels[to++] = rgba[from + 3];
  }
  return { pixels, shape: [info.height, info.width, channels] };
}

export async function encodeImage(value: Value, format: "png" | "jpeg"): Promise<Buffer> {
  const { shape, dtype } = value;
  const [height, width, channels = 1] = shape;
  const allowed = format === "png" ? [1, 2, 3, 4] : [1, 3];
  if (dtype !== "uint8" || shape.length < 2 || shape.length > 3 || value.size === 0 || !allowed.includes(channels)) {
    throw new TypeError(
      `save: a ${format.toUpperCase()} takes uint8 [height, width, ${allowed.join(" or ")}], not ${dtype} ${formatShape(shape)}.`,
    );
  }
  const { default: sharp } = await import("sharp");
  const image = sharp(download(value) as Uint8Array, { raw: { width, height, channels: channels as 1 } });
  return image
    .toColourspace(channels <= 2 ? "b-w" : "srgb")
    .toFormat(format, format === "jpeg" ? { quality: 95 } : {})
    .toBuffer();
}
