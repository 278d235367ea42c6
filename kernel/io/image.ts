import { readFile } from "node:fs/promises";
import type { Metadata, Sharp } from "sharp";
import { explainingFailure, ImageProblem, openImage } from "../device/image-file.js";
import { resolveDevice } from "../device/metal.js";
import type { Samples, TiffPage } from "../device/tiff-file.js";
import { bytesOf, checkChoice, checkInteger, checkOptions, isBytes } from "../base/validate.js";
import { checkDType, type DType } from "../graph/dtype.js";
import { download, upload } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { formatShape, type Shape } from "../graph/shape.js";
import { Tensor, type DeviceLike } from "../tensor/tensor.js";
import { Conversion } from "./conversion.js";
import { centred, FITS, type Fit } from "./fit.js";
import { locateFile } from "./hub.js";
import { interruptible } from "./interruptible.js";
import type { Location } from "./location.js";

export interface ImageOptions {
  /** 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA. By default, what the file has. */
  readonly channels?: 1 | 2 | 3 | 4;
  /** Resizes the image to this width. Without `height`, it keeps its proportions. */
  readonly width?: number;
  /** Resizes the image to this height. Without `width`, it keeps its proportions. */
  readonly height?: number;
  /** How it meets both a width and a height: "fill" stretches (the default), "cover" crops, "contain" adds bars. */
  readonly fit?: Fit;
  /** Which page or frame, from 0. Without it, a file that has several is an error. */
  readonly page?: number;
  /** Converts the values, without scaling them. By default, what the file has. */
  readonly dtype?: DType;
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
}

export interface Pixels {
  readonly samples: Samples;
  readonly shape: Shape;
}

const MAX_SIDE = 65535;

/**
 * Reads a PNG, JPEG, WebP, GIF or TIFF file, or its bytes, as [height, width, channels], turned as a viewer would show it. The dtype is
 * the file's: uint8, uint16, or whatever a TIFF holds.
 */
export async function fromImage(location: Location | Uint8Array, options: ImageOptions = {}): Promise<Tensor> {
  checkOptions("fromImage", options, ["channels", "width", "height", "fit", "page", "dtype", "device"]);
  const limits = { channels: [1, 4], width: [1, MAX_SIDE], height: [1, MAX_SIDE], page: [0, 2 ** 31] } as const;
  for (const name of ["channels", "width", "height", "page"] as const) {
    const [least, most] = limits[name];
    if (options[name] !== undefined) checkInteger("fromImage", name, options[name], least, most);
  }
  if (options.fit !== undefined) {
    checkChoice("fromImage", "fit", options.fit, FITS);
    if (options.fit !== "fill" && !(options.width && options.height))
      throw new TypeError(`fromImage: fit "${options.fit}" needs both a width and a height.`);
  }
  const wish = { dtype: options.dtype === undefined ? undefined : checkDType("fromImage", options.dtype) };
  if (wish.dtype === "complex64") throw new TypeError('fromImage: an image is real. Call astype("complex64") on it.');
  const device = resolveDevice(options.device);
  const name = isBytes(location) ? "the bytes" : location;
  return interruptible(`The load of ${name}`, async (signal) => {
    const file = isBytes(location)
      ? Buffer.from(bytesOf("fromImage", location))
      : await readFile(await locateFile("fromImage", location), { signal });
    const { samples, shape } = await decodeImage(name, file, options);
    signal.throwIfAborted();
    const stored = samples[Symbol.toStringTag].replace("Array", "").toLowerCase() as DType;
    const fault = (problem: string): Error => new Error(`Cannot load ${name}: ${problem}.`);
    const conversion = new Conversion({ dtype: stored, shape }, wish, fault);
    const bits = conversion.convert(samples);
    conversion.finish();
    return Tensor.build(() => upload(device, conversion.dtype, shape, bits));
  });
}

/** `name` is for errors. */
export function decodeImage(name: Location, file: Buffer, options: ImageOptions): Promise<Pixels> {
  return explainingFailure(name, file, async () => {
    // A colour profile would change the numbers that the file holds.
    const image = await openImage(file, options.page, { ignoreIcc: true });
    if ("measurements" in image) return measure(image.measurements, options);
    const pixels = await decode(image.picture, image.metadata, options);
    return options.fit === "contain" ? letterbox(pixels, options.height!, options.width!) : pixels;
  });
}

async function decode(image: Sharp, { space, hasAlpha, depth }: Metadata, options: ImageOptions): Promise<Pixels> {
  const isGrey = space === "b-w" || space === "grey16";
  // A Lab image's fourth byte holds the low bits of the others.
  const channels = options.channels ?? (isGrey ? 1 : 3) + Number(hasAlpha && !space.startsWith("lab"));
  const isDeep = depth === "ushort";
  const { width, height, fit = "fill" } = options;
  if (width || height) image.resize(width, height, { fit: width && height && fit !== "contain" ? fit : "inside" });
  if (space === "cmyk") image.pipelineColourspace("cmyk").toColourspace("cmyk");
  else image.toColourspace(isDeep ? "rgb16" : "srgb");
  // sharp's raw output has no grey with alpha, so everything is read as colour.
  if (channels % 2 === 0) image.ensureAlpha();
  const raw = image.autoOrient().raw({ depth });
  const { data, info } = await raw.toBuffer({ resolveWithObject: true });
  const read = isDeep ? new Uint16Array(data.buffer, data.byteOffset, data.length / 2) : data;
  const step = info.channels;
  if (space === "cmyk") inksToLight(read, step, isDeep ? 65535 : 255);
  else if (step === channels && step >= 3) return { samples: read, shape: [info.height, info.width, channels] };
  const samples = new (isDeep ? Uint16Array : Uint8Array)((read.length / step) * channels);
  for (let from = 0, to = 0; from < read.length; from += step) {
    // ITU-R 601's weights, which Pillow uses too.
    if (channels <= 2) samples[to++] = Math.round(0.299 * read[from] + 0.587 * read[from + 1] + 0.114 * read[from + 2]);
    else for (let colour = 0; colour < 3; colour++) samples[to++] = read[from + colour];
    if (channels % 2 === 0) samples[to++] = read[from + step - 1];
  }
  return { samples, shape: [info.height, info.width, channels] };
}

/** Centres a picture among zeros. sharp's own bars are a colour, which is not zero once it has been through CMYK. */
function letterbox({ samples, shape: [rows, columns, channels] }: Pixels, height: number, width: number): Pixels {
  const [top, left] = [height - rows, width - columns].map(centred);
  const framed = new (samples instanceof Uint16Array ? Uint16Array : Uint8Array)(height * width * channels);
  const line = columns * channels;
  for (let row = 0; row < rows; row++)
    framed.set(samples.subarray(row * line, (row + 1) * line), ((top + row) * width + left) * channels);
  return { samples: framed, shape: [height, width, channels] };
}

/** Writes red, green and blue over cyan, magenta and yellow, as Pillow works them out. */
function inksToLight(pixels: Uint8Array | Uint16Array, step: number, full: number): void {
  for (let at = 0; at < pixels.length; at += step) {
    const paper = (full - pixels[at + 3]) / full;
    for (let ink = at; ink < at + 3; ink++) pixels[ink] = Math.round((full - pixels[ink]) * paper);
  }
}

async function measure(page: TiffPage, { channels, width, height }: ImageOptions): Promise<Pixels> {
  const isTurned = page.orientation >= 5;
  const [rows, columns, bands] = page.shape;
  const shape = isTurned ? [columns, rows, bands] : [rows, columns, bands];
  if ([height, width, channels].some((wanted, axis) => wanted !== undefined && wanted !== shape[axis])) {
    throw new ImageProblem(
      `it holds ${page.sampleType} ${formatShape(shape)}, and only a picture can be resized or given other channels. ` +
        "Load it without width, height and channels",
    );
  }
  const stored = await page.read();
  if (page.orientation <= 1) return { samples: stored, shape };
  const flipsRows = [3, 4, 6, 7].includes(page.orientation);
  const flipsColumns = [2, 3, 7, 8].includes(page.orientation);
  const samples = stored.slice();
  for (let row = 0, from = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const y = flipsRows ? rows - 1 - row : row;
      const x = flipsColumns ? columns - 1 - column : column;
      const to = (isTurned ? x * rows + y : y * columns + x) * bands;
      for (let band = 0; band < bands; band++) samples[to + band] = stored[from++];
    }
  }
  return { samples, shape };
}

export async function encodeImage(value: Value, format: "png" | "jpeg"): Promise<Buffer> {
  const { shape, dtype } = value;
  const [height, width, channels = 1] = shape;
  const allowed = format === "png" ? [1, 2, 3, 4] : [1, 3];
  if (dtype !== "uint8" || shape.length < 2 || shape.length > 3 || value.size === 0 || !allowed.includes(channels)) {
    const takes = `uint8 [height, width, ${allowed.join(" or ")}], not ${dtype} ${formatShape(shape)}`;
    const scaling =
      'For values from 0 to 1, write x.clip(0, 1).mul(255).round().astype("uint8"); .npy keeps any values.';
    throw new TypeError(`save: a ${format.toUpperCase()} takes ${takes}. ${dtype === "uint8" ? "" : scaling}`.trim());
  }
  const { default: sharp } = await import("sharp");
  const image = sharp(download(value) as Uint8Array, { raw: { width, height, channels: channels as 1 } });
  return image
    .toColourspace(channels <= 2 ? "b-w" : "srgb")
    .toFormat(format, format === "jpeg" ? { quality: 95 } : {})
    .toBuffer();
}
