// Tensors, textures and image files as pictures.

import { Texture } from "../../device/texture.js";
import { checkInteger, checkOptions, quote } from "../../base/validate.js";
import { checkReal, isFloat } from "../../graph/dtype.js";
import { formatShape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Bundle } from "../core/bundle.js";
import { type Color, NAN_COLOR } from "../core/colors.js";
import { image, note, type Picture } from "../core/html.js";
import { Raster } from "../core/raster.js";
import { ANNOTATIONS, readAnnotations, type Annotations } from "./annotations.js";
import { drawOverlay } from "./overlay.js";
import { formatPlotted, numbersOf, rangeOf } from "./series.js";

export interface ImageOptions extends Annotations {
  /** In pixels. By default, the image's own, or what suits its annotations. */
  readonly width?: number;
}

export interface Pixels {
  readonly data: ArrayLike<number>;
  readonly width: number;
  readonly height: number;
  readonly channels: number;
  /** The number that stands for full brightness. */
  readonly full: number;
  /** Which channels hold red, green, blue and alpha. A channel that is not there is dark, or opaque. */
  readonly order: readonly number[];
}

const MOST_PIXELS = 2 ** 26;
const [THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT] = [480, 320];
const THUMBNAIL_BYTES = 200_000;
/** The longer side of an annotated picture, which has to leave room for labels and yet fit in a cell. */
const [LEAST_ANNOTATED, MOST_ANNOTATED] = [320, 800];
const FAINTEST_ALPHA = 0.02;
const SIGNATURES = {
  "image/png": /^\x89PNG/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8/,
  "image/webp": /^RIFF.{4}WEBP/s,
};
const ORDERS = [
  [0, 0, 0],
  [0, 0, 0, 1],
  [0, 1, 2],
  [0, 1, 2, 3],
];

/** The first slice. */
export function pixelsOfTexture(texture: Texture): Pixels {
  const { width, height, format, layout } = texture;
  const { channels, channelBytes, encoding } = layout;
  const isSigned = encoding === "snorm" || encoding === "signed_integer";
  const full = encoding === "floating" ? 1 : 2 ** (8 * channelBytes - Number(isSigned)) - 1;
  const order = format.startsWith("bgra") ? [2, 1, 0, 3] : channels === 2 ? [0, 1] : ORDERS[channels - 1];
  return { data: texture.read(), width, height, channels, full, order };
}

export function pixelsOfTensor(tensor: Tensor): Pixels {
  const { shape, dtype } = tensor;
  checkReal("display.image", dtype);
  const [height, width, channels = 1] = shape;
  if (shape.length < 2 || shape.length > 3 || channels > 4 || tensor.size === 0) {
    const hint = shape.length === 3 && height <= 4 ? " For channels first, use transpose(1, 2, 0)." : "";
    throw new RangeError(
      `display.image: expected [height, width] or [height, width, 1 to 4], not ${formatShape(shape)}.${hint}`,
    );
  }
  const full = isFloat(dtype) || dtype === "bool" ? 1 : dtype === "uint16" ? 65535 : 255;
  const data = numbersOf("display.image", tensor.data());
  return { data, width, height, channels, full, order: ORDERS[channels - 1] };
}

/** A shader that forgets alpha draws nothing at all, so such pixels are drawn opaque. The remark says so. */
function revealed(pixels: Pixels): { pixels: Pixels; remark: string } {
  const { data, width, height, channels, full, order } = pixels;
  if (order.length < 4) return { pixels, remark: "" };
  let [hidden, isBlank] = [0, true];
  for (let at = 0; at < width * height * channels; at += channels) {
    if (data[at + order[3]] < FAINTEST_ALPHA * full) hidden++;
    isBlank &&= order.every((channel) => data[at + channel] === 0);
  }
  if (hidden < width * height) {
    const share = Math.floor((100 * hidden) / (width * height));
    return {
      pixels,
      remark: share < 50 ? "" : `${share}% of the pixels are transparent: their alpha is 0, or nearly.`,
    };
  }
  const remark = isBlank
    ? "Every pixel is 0, alpha included, so it is drawn as opaque black."
    : "Every pixel's alpha is 0, or nearly, so the picture would be invisible. It is drawn opaque here. Alpha is the fourth channel: in a shader, write 1 to it.";
  return { pixels: { ...pixels, order: order.slice(0, 3) }, remark };
}

/** Enlarging repeats pixels, and shrinking averages them. */
function rasterOf({ data, width, height, channels, full, order }: Pixels, zoom: number): Raster {
  const [wide, tall] = [width, height].map((length) => Math.max(Math.round(length * zoom), 1));
  if (wide * tall > MOST_PIXELS) {
    throw new RangeError(
      `display.image: ${wide} × ${tall} is past the limit of ${MOST_PIXELS} pixels. Give a smaller { width }.`,
    );
  }
  const raster = new Raster(wide, tall);
  const edge = (index: number, from: number, to: number): number => Math.floor((index * from) / to);
  const color: [...Color] = [0, 0, 0, 1];
  for (let y = 0; y < tall; y++) {
    const top = edge(y, height, tall);
    const bottom = Math.max(edge(y + 1, height, tall), top + 1);
    for (let x = 0; x < wide; x++) {
      const left = edge(x, width, wide);
      const right = Math.max(edge(x + 1, width, wide), left + 1);
      for (let part = 0; part < order.length; part++) {
        let sum = 0;
        for (let row = top; row < bottom; row++) {
          for (let column = left; column < right; column++)
            sum += data[(row * width + column) * channels + order[part]];
        }
        const share = Math.min(Math.max(sum / ((bottom - top) * (right - left) * full), 0), 1);
        color[part] = part < 3 ? Math.round(share * 255) : share;
      }
      raster.set(x, y, Number.isNaN(color[0] + color[1] + color[2] + color[3]) ? NAN_COLOR : color);
    }
  }
  return raster;
}

/** Small enough to keep in a notebook, and large enough to see. */
export function thumbnail(source: Pixels, alt: string): { picture: Picture; remark: string } {
  const { pixels, remark } = revealed(source);
  const fitting = Math.min(THUMBNAIL_WIDTH / pixels.width, THUMBNAIL_HEIGHT / pixels.height);
  let zoom = fitting < 1 ? fitting : Math.max(Math.floor(fitting / 2), 1);
  const picture = rasterOf(pixels, zoom).toPicture(alt, true);
  // A busy picture gets fewer pixels, but the same room, so that it can be compared with its neighbour.
  let { bytes } = picture;
  while (bytes.length > THUMBNAIL_BYTES) ({ bytes } = rasterOf(pixels, (zoom *= 0.75)).toPicture(alt, true));
  return { picture: { ...picture, bytes }, remark };
}

/** Says what the picture leaves out. Floats often stray a little past their range, but integers do so by mistake. */
function remarkOn(source: Tensor | Texture, { data, full }: Pixels): string {
  const [min, max] = rangeOf(data);
  const range = `run from ${formatPlotted(min, 4)} to ${formatPlotted(max, 4)}`;
  const isClipped = min < -full / 510 || max > full + full / 510;
  if (isClipped && source instanceof Tensor && !isFloat(source.dtype)) {
    throw new RangeError(
      `display.image: ${source.dtype} pixels are drawn from 0 to ${full}, but these ${range}. ` +
        "Scale them to floats from 0 to 1, or use display(t) for a heatmap.",
    );
  }
  const isStack = source instanceof Texture && source.depth * source.arrayLength > 1;
  return [isStack && "The first slice.", isClipped && `The values ${range}, and are clipped to [0, ${full}].`]
    .filter(Boolean)
    .join(" ");
}

export function drawImage(source: Tensor | Texture | Uint8Array, options: ImageOptions): Bundle {
  checkOptions("display.image", options, ["width", ...ANNOTATIONS]);
  const annotation = ANNOTATIONS.find((name) => options[name] !== undefined);
  if (options.width !== undefined) checkInteger("display.image", "width", options.width, 1, 16384);
  if (source instanceof Uint8Array) {
    if (annotation)
      throw new TypeError(
        `display.image: ${annotation} needs pixels. Pass await tensor.fromImage(bytes) for the bytes.`,
      );
    const start = String.fromCharCode(...source.subarray(0, 12));
    const [type] = Object.entries(SIGNATURES).find(([, signature]) => signature.test(start)) ?? [];
    if (!type)
      throw new TypeError(
        "display.image: the bytes are not a PNG, JPEG, GIF or WebP file. For raw pixels, pass a tensor.",
      );
    return { [type]: source, "text/plain": `[${type}, ${source.length} bytes]` };
  }
  if (!(source instanceof Tensor || source instanceof Texture)) {
    throw new TypeError(`display.image: expected a tensor, a texture or a file's bytes, but got ${quote(source)}.`);
  }
  const { pixels, remark: onAlpha } = revealed(
    source instanceof Tensor ? pixelsOfTensor(source) : pixelsOfTexture(source),
  );
  const text = `[image, ${pixels.width} × ${pixels.height}]`;
  const remark = `${remarkOn(source, pixels)} ${onAlpha}`.trim();
  if (annotation) {
    const marks = readAnnotations(options, pixels);
    const side = Math.max(pixels.width, pixels.height);
    const usual = side < LEAST_ANNOTATED ? Math.ceil(LEAST_ANNOTATED / side) : Math.min(MOST_ANNOTATED / side, 1);
    return drawOverlay(rasterOf(pixels, options.width ? options.width / pixels.width : usual), marks, text, remark);
  }
  const picture = rasterOf(pixels, (options.width ?? pixels.width) / pixels.width).toPicture(text, true);
  if (remark)
    return {
      "image/png": picture.bytes,
      "text/html": image(picture) + note(remark),
      "text/plain": `${text}\n${remark}`,
    };
  return { "image/png": picture.bytes, "text/plain": text };
}
