import { readFile } from "node:fs/promises";

export interface Image {
  readonly width: number;
  readonly height: number;
  /** Four bytes a pixel, in sRGB, with alpha not multiplied in. */
  readonly data: Uint8Array;
}

/** Decodes an image the way a viewer shows it: turned by its EXIF orientation. */
export async function readImage(path: string | URL): Promise<Image> {
  const [{ default: sharp }, file] = await Promise.all([import("sharp"), readFile(path)]);
  try {
    const { data, info } = await sharp(file)
      .autoOrient()
      .toColourspace("srgb")
      .ensureAlpha()
      .raw()
      .toBuffer({ resolveWithObject: true });
    return { width: info.width, height: info.height, data };
  } catch (error) {
    throw new Error(`${path} could not be read as an image: ${(error as Error).message}`, { cause: error });
  }
}
