import { type PixelFormat, type PixelLayout, pixelFormats } from "../msl/pixel-formats.js";
import type { TextureShape } from "./backend.js";
import type { Buffer, TypedArrayType } from "./buffer.js";
import { describe } from "../base/describe.js";
import type { Device } from "./device.js";
import { refuseHabits } from "./habits.js";
import { decodeHalf, encodeHalf } from "./half.js";
import { type Bytes, bytesOf, checkChoice, checkInteger, checkOptions } from "../base/validate.js";

export type TextureType = TextureShape["textureType"];

export interface TextureOptions {
  readonly width: number;
  /** Leave it out for a 1D texture. */
  readonly height?: number;
  /** Makes a 3D texture. */
  readonly depth?: number;
  /** Makes an array of 1D or 2D textures. */
  readonly arrayLength?: number;
  /** "rgba8Unorm" by default. */
  readonly format?: PixelFormat;
  /** Pixels row by row, then slice by slice, with no padding. Zero by default. */
  readonly data?: Bytes;
}

export type Pixels = Uint8Array | Int8Array | Uint16Array | Int16Array | Uint32Array | Int32Array | Float32Array;

// The limits of Apple's GPUs.
const maxExtent = 16384;
const maxDepth = 2048;

function storedAs({ encoding, channelBytes }: PixelLayout): TypedArrayType<Pixels> {
  if (encoding === "floating" && channelBytes === 4) return Float32Array;
  const signed = encoding === "snorm" || encoding === "signed_integer";
  return (signed ? [Int8Array, Int16Array, Int32Array] : [Uint8Array, Uint16Array, Uint32Array])[
    Math.log2(channelBytes)
  ];
}

/** An image on a device, with one mipmap level. */
export class Texture {
  readonly textureType: TextureType;
  readonly width: number;
  readonly height: number;
  readonly depth: number;
  readonly arrayLength: number;
  readonly format: PixelFormat;
  /** @internal */
  readonly layout: PixelLayout;
  /** @internal */
  readonly buffer: Buffer;

  /** @internal */
  constructor(
    readonly device: Device,
    options: TextureOptions,
  ) {
    checkOptions("device.texture", options, ["width", "height", "depth", "arrayLength", "format", "data"]);
    const { width, height, depth, arrayLength, format = "rgba8Unorm", data } = options;
    if (depth !== undefined && arrayLength !== undefined)
      throw new TypeError("A texture has depth or arrayLength, not both.");
    const extent = (name: string, value: number | undefined, limit: number): number => {
      if (checkInteger("device.texture", name, value, 1) <= limit) return value!;
      throw new RangeError(`A texture's ${name} is at most ${limit}, not ${value}.`);
    };
    const across = depth === undefined ? maxExtent : maxDepth;
    this.textureType =
      depth !== undefined ? "3D" : `${height === undefined ? "1D" : "2D"}${arrayLength === undefined ? "" : "Array"}`;
    this.width = extent("width", width, across);
    this.height = extent("height", height ?? 1, across);
    this.depth = extent("depth", depth ?? 1, maxDepth);
    this.arrayLength = extent("arrayLength", arrayLength ?? 1, maxDepth);
    this.format = checkChoice("device.texture", "format", format, [...pixelFormats.keys()]) as PixelFormat;
    this.layout = pixelFormats.get(format)!;
    const pixels = this.width * this.height * this.depth * this.arrayLength;
    this.buffer = device.scratch(pixels * this.layout.channels * this.layout.channelBytes, this.shape);
    if (data === undefined) device.driver.clear(this.buffer.use("device.texture", true));
    else this.write(data);
    Object.freeze(this);
  }

  /** @internal It must not refer to the texture, or the memory would keep the texture alive. */
  get shape(): TextureShape {
    const { textureType, format, width, height, depth, arrayLength } = this;
    return { textureType, format, width, height, depth, arrayLength };
  }

  /** Waits for queued work, and gives the pixels in the format's own type: bytes for 8 bits, floats for 16Float and 32Float. */
  read(): Pixels;
  /** The stored bytes, as the given typed array. */
  read<T extends ArrayBufferView>(type: TypedArrayType<T>): T;
  read(type?: TypedArrayType<ArrayBufferView>): ArrayBufferView {
    this.buffer.use("texture.read", false);
    if (!this.holdsHalves || (type && type !== Float32Array)) return this.buffer.read(type ?? storedAs(this.layout));
    return new Float32Array(this.buffer.read(Uint16Array)).map((bits) => decodeHalf(bits, "float16"));
  }

  /** Replaces all pixels. `data` is what `read()` would give, or the stored bytes. */
  write(data: Bytes): void {
    if (this.holdsHalves && data instanceof Float32Array)
      data = new Uint16Array(data.map((value) => encodeHalf(value, "float16")));
    const bytes = bytesOf("A texture's data", data);
    const stored = storedAs(this.layout);
    const isOtherType =
      "BYTES_PER_ELEMENT" in data &&
      data.BYTES_PER_ELEMENT !== 1 &&
      !(data instanceof stored) &&
      data.constructor.name !== "Float16Array";
    if (isOtherType)
      throw new TypeError(
        `A ${this.format} texture takes a ${this.holdsHalves ? "Float32Array" : stored.name}, not ${describe(data)}.`,
      );
    if (bytes.length !== this.buffer.byteLength) {
      throw new RangeError(`${this.label} needs ${this.buffer.byteLength} bytes of data, not ${bytes.length}.`);
    }
    this.buffer.write(bytes);
  }

  dispose(): void {
    this.buffer.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.label;
  }

  private get label(): string {
    const extents = [this.width, this.height, this.depth * this.arrayLength].filter(
      (extent, i) => i === 0 || extent > 1,
    );
    return `Texture(${this.textureType}, ${extents.join(" × ")}, ${this.format})`;
  }

  private get holdsHalves(): boolean {
    return this.format.endsWith("16Float");
  }
}

refuseHabits(Texture, "Get its pixels with texture.read(), and replace them with texture.write(data).");
