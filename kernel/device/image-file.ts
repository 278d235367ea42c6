import { readFile } from "node:fs/promises";
import type { Metadata, Sharp, SharpOptions } from "sharp";
import { lookalikeOf } from "../base/lookalikes.js";
import { readTiffPages, type TiffPage } from "./tiff-file.js";

export interface Image {
  readonly width: number;
  readonly height: number;
  /** Four bytes a pixel, in sRGB, with alpha not multiplied in. */
  readonly data: Uint8Array;
}

/** A picture has 8 or 16 bits of grey or colour, and perhaps alpha. Any other page of a TIFF is measurements. */
export type OpenImage = { readonly picture: Sharp; readonly metadata: Metadata } | { readonly measurements: TiffPage };

/** A reason that an image cannot be used, as a clause that starts with "it". */
export class ImageProblem extends Error {}

/** Runs `read`, and gives its failure the file's name and the likeliest cause. */
export async function explainingFailure<T>(name: string | URL, file: Buffer, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    // With no `cause`, which a traceback would print: a decoder's log is many lines, and the problem has what matters.
    throw new Error(`Cannot load ${name}: ${problemOf(error, file)}.`);
  }
}

function problemOf(error: unknown, file: Buffer): string {
  if (error instanceof ImageProblem) return error.message;
  const message = String((error as Error).message ?? error).trim();
  if (/pixel limit/.test(message)) return "it has over 268 million pixels, which is the limit";
  if (/compression (method|support)/.test(message))
    return "its compression is unsupported. Save it with LZW or Deflate";
  return lookalikeOf(file) ?? `it is truncated, damaged or not an image (${message.split("\n")[0]})`;
}

/** sharp sees only the first frame of an animated PNG. Their number is in a chunk that comes before the pixels. */
function pngFrames(file: Buffer): number {
  for (let at = 8; at + 12 <= file.length; at += 12 + file.readUInt32BE(at)) {
    const type = file.toString("latin1", at + 4, at + 8);
    if (type === "acTL") return file.readUInt32BE(at + 8);
    if (type === "IDAT") break;
  }
  return 1;
}

function checkPage(count: number, page: number | undefined, unit: "page" | "frame"): number {
  const has = `it has ${count} ${unit}${count === 1 ? "" : "s"}`;
  if (page !== undefined && page >= count)
    throw new ImageProblem(`${has}, counted from 0, so there is no page ${page}`);
  if (page === undefined && count > 1) {
    throw new ImageProblem(`${has}. Choose one with tensor.fromImage(path, { page }), from 0 to ${count - 1}`);
  }
  return page ?? 0;
}

/** Opens one page or frame of a file. If it has several, `page` must say which. */
export async function openImage(
  file: Buffer,
  page: number | undefined,
  options: SharpOptions = {},
): Promise<OpenImage> {
  // libtiff forgives more in a header, so sharp may yet read a picture whose tags are amiss.
  const pages = await readTiffPages(file).catch(() => undefined);
  const chosen = pages?.[checkPage(pages.length, page, "page")];
  if (chosen?.obstacle) throw new ImageProblem(chosen.obstacle);
  if (chosen && !chosen.isPicture) return { measurements: chosen };

  const { default: sharp } = await import("sharp");
  // Viewers show a file that draws only a warning, such as one with stray bytes between its parts.
  const open = (index: number): Sharp => sharp(file, { failOn: "error", page: index, ...options });
  let index = chosen?.index ?? 0;
  let metadata = await open(index).metadata();
  if (!chosen) {
    const isPng = metadata.format === "png";
    index = checkPage(
      isPng ? pngFrames(file) : (metadata.pages ?? 1),
      page,
      metadata.format === "tiff" ? "page" : "frame",
    );
    if (isPng && index > 0) throw new ImageProblem("it is an animated PNG, of which only page 0 can be read");
    if (index > 0) metadata = await open(index).metadata();
  }
  if (metadata.depth !== "uchar" && metadata.depth !== "ushort") {
    throw new ImageProblem(`it has samples of type ${metadata.depth}, and a header that is damaged or unknown`);
  }
  return { picture: open(index), metadata };
}

/** Decodes an image the way a viewer shows it: turned by its EXIF orientation, and through its colour profile. */
export async function readImage(path: string | URL): Promise<Image> {
  const file = await readFile(path);
  return explainingFailure(path, file, async () => {
    const image = await openImage(file, undefined);
    if ("measurements" in image) {
      const { sampleType, shape } = image.measurements;
      throw new ImageProblem(
        `it holds ${sampleType} [${shape.join(", ")}], which is no picture for an rgba8Unorm texture. ` +
          "Read it with tensor.fromImage, and give its data() to device.texture with a format that holds it",
      );
    }
    const rgba = image.picture.autoOrient().toColourspace("srgb").ensureAlpha();
    const { data, info } = await rgba.raw().toBuffer({ resolveWithObject: true });
    return { width: info.width, height: info.height, data };
  });
}
