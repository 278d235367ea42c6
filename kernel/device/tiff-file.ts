// A TIFF may hold measurements rather than a picture: floats, signed numbers, or many bands. sharp would clip them.

import type { GeoTIFFImage } from "geotiff";

export type Samples =
  Int8Array | Uint8Array | Int16Array | Uint16Array | Int32Array | Uint32Array | Float32Array | Float64Array;

export interface TiffPage {
  /** Its place among all of the file's images, with thumbnails and masks. */
  readonly index: number;
  readonly shape: readonly [height: number, width: number, channels: number];
  /** As NumPy would name it. */
  readonly sampleType: string;
  readonly isPicture: boolean;
  /** EXIF's, from 1 to 8. */
  readonly orientation: number;
  /** Why it cannot be read, if it cannot. */
  readonly obstacle: string | undefined;
  read(): Promise<Samples>;
}

const STARTS = ["II*\0", "MM\0*", "II+\0", "MM\0+"];
const KIND_BY_FORMAT: Record<number, string> = { 1: "uint", 2: "int", 3: "float", 5: "complex", 6: "complex" };
const READABLE = /^(uint([1-9]|[12]\d|3[0-2])|int(8|16|32)|float(16|32|64))$/;
const Photometric = { whiteIsZero: 0, blackIsZero: 1, rgb: 2 } as const;
const THUMBNAIL_OR_MASK = 0b101;
/** Those that sharp is built without: LERC and Zstandard. */
const RARE_COMPRESSIONS = [34887, 50000];
const MAX_SAMPLES = 2 ** 30;

/** The pages, or undefined if the file is no TIFF. */
export async function readTiffPages(file: Buffer): Promise<TiffPage[] | undefined> {
  if (!STARTS.includes(file.toString("latin1", 0, 4))) return undefined;
  const { fromArrayBuffer } = await import("geotiff");
  const tiff = await fromArrayBuffer(file.buffer.slice(file.byteOffset, file.byteOffset + file.length) as ArrayBuffer);
  // The tags that geotiff reads on demand, it reads as little-endian.
  tiff.parser.eager = true;
  const pages: TiffPage[] = [];
  // A damaged file's chain of images may be a loop.
  const visited = new Set([0]);
  for (let index = 0; ; index++) {
    const image = await tiff.getImage(index);
    const kind = Number(await image.fileDirectory.loadValue("NewSubfileType"));
    if (index === 0 || !(kind & THUMBNAIL_OR_MASK)) pages.push(await describe(image, index, file.length));
    const next = image.fileDirectory.nextIFDByteOffset;
    if (visited.has(next)) return pages;
    visited.add(next);
  }
}

async function describe(image: GeoTIFFImage, index: number, fileBytes: number): Promise<TiffPage> {
  const tag = async (name: string | number, usual: number): Promise<number> => {
    const value: unknown = await image.fileDirectory.loadValue(name as number);
    return Number((typeof value === "object" ? (value as ArrayLike<number>)[0] : value) ?? usual);
  };
  const shape = [image.getHeight(), image.getWidth(), image.getSamplesPerPixel()] as const;
  const bits = await tag("BitsPerSample", 1);
  const sampleType = `${KIND_BY_FORMAT[await tag("SampleFormat", 1)] ?? "uint"}${bits}`;
  const photometric = await tag("PhotometricInterpretation", Photometric.blackIsZero);
  const isPlain = photometric <= Photometric.rgb;
  const isPicture =
    /^uint(1|2|4|8|16)$/.test(sampleType) &&
    !(isPlain && shape[2] > (photometric === Photometric.rgb ? 4 : 2)) &&
    !(isPlain && RARE_COMPRESSIONS.includes(await tag("Compression", 1))) &&
    // sharp would invert it, which neither Pillow nor tifffile does.
    !(photometric === Photometric.whiteIsZero && bits === 16);

  let obstacle: string | undefined;
  if (await hidesPlanes(image, index, await tag(32997, 1))) {
    obstacle = "it is a stack of images within one TIFF page. Save it as .npy, or with a page for each image";
  } else if (isPicture) obstacle = undefined;
  else if (!READABLE.test(sampleType)) obstacle = `its samples are ${sampleType}. Save it as .npy`;
  else if ((await endOfSamples(image)) > fileBytes) obstacle = "it is truncated";
  else if (shape[0] * shape[1] * shape[2] > MAX_SAMPLES) obstacle = "it has over 2^30 samples, which is the limit";
  // geotiff undoes a predictor as if every file were little-endian.
  else if (!image.littleEndian && bits > 8 && (await tag("Predictor", 1)) !== 1) {
    obstacle = `it is big-endian ${sampleType} with a predictor. Save it little-endian, or with no predictor`;
  }
  const read = (): Promise<Samples> => image.readRasters({ interleave: true }) as Promise<Samples>;
  return { index, shape, sampleType, isPicture, orientation: await tag("Orientation", 1), obstacle, read };
}

async function endOfSamples({ fileDirectory, isTiled }: GeoTIFFImage): Promise<number> {
  const starts = (await fileDirectory.loadValue(isTiled ? "TileOffsets" : "StripOffsets")) ?? [];
  const lengths = (await fileDirectory.loadValue(isTiled ? "TileByteCounts" : "StripByteCounts")) ?? [];
  return Array.from(starts).reduce((end, start, index) => Math.max(end, start + lengths[index]), 0);
}

/** A volume states its depth in a tag. ImageJ and tifffile may list only the first image of a stack, and say so in words. */
async function hidesPlanes({ fileDirectory }: GeoTIFFImage, index: number, depth: number): Promise<boolean> {
  if (depth > 1) return true;
  if (index > 0 || fileDirectory.nextIFDByteOffset !== 0) return false;
  const description = String(await fileDirectory.loadValue("ImageDescription"));
  const count = description.startsWith("ImageJ=") && /^images=(\d+)/m.exec(description)?.[1];
  return Number(count) > 1 || /^\{"shape":.*"truncated": true/.test(description);
}
