import { type PixelFormat, type PixelLayout, pixelFormats } from "../msl/pixel-formats.js";
import type { TextureShape } from "./backend.js";
import { type Bindable, isBindable } from "./bindable.js";
import type { Buffer, TypedArrayType } from "./buffer.js";
import { capture } from "./capture.js";
import { describe } from "../base/describe.js";
import type { Device } from "./device.js";
import { refuseHabits } from "./habits.js";
import { decodeHalf, encodeHalf } from "./half.js";
import { type Bytes, bytesOf, checkChoice, checkInteger, checkOptions } from "../base/validate.js";

export type TextureType = TextureShape["textureType"];

export interface TextureOptions {
  /** In pixels. Without it, the shape of a tensor in `data` gives all the extents. */
  readonly width?: number;
  /** In pixels. Without it, a texture of a given width is 1D. */
  readonly height?: number;
  /** Makes a 3D texture, of so many slices. 1 by default. */
  readonly depth?: number;
  /** Makes an array of so many 1D or 2D textures. 1 by default. */
  readonly arrayLength?: number;
  /** "rgba8Unorm" by default, or the one that holds a tensor's numbers as they are. */
  readonly format?: PixelFormat;
  /** Pixels row by row, then slice by slice, with no padding; or a tensor of [height, width, channels]. Zero by default. */
  readonly data?: Bytes | Bindable;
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

let writeTensor: (texture: Texture, data: Bindable) => void;

/** For the layer that has tensors, and can convert them. */
export function provideTensorWriter(writer: typeof writeTensor): void {
  writeTensor = writer;
}

const formatsByDType: Readonly<Record<string, string | undefined>> = {
  uint8: "8Unorm",
  uint16: "16Unorm",
  uint32: "32Uint",
  int8: "8Sint",
  int16: "16Sint",
  int32: "32Sint",
  float16: "16Float",
};

/** Fills in what a tensor says of the texture. */
function completed(options: TextureOptions): TextureOptions {
  const { data } = options;
  if (!isBindable(data)) return options;
  const { shape, dtype } = data;
  let extents = options;
  if (options.width === undefined) {
    const axes = shape.length > 2 ? shape.slice(0, -1) : shape;
    if (axes.length === 0 || axes.length > 3 || (shape.length > 2 && shape.at(-1)! > 4)) {
      throw new RangeError(
        `device.texture needs a tensor of [height, width, channels], with at most 4 channels, not [${shape.join(", ")}]. ` +
          "Move channels last with transpose, or give the texture's width, height and depth.",
      );
    }
    const [width, height, slices] = axes.toReversed();
    extents = { height, ...(options.arrayLength === undefined && { depth: slices }), ...options, width };
  }
  const rank = [extents.width, extents.height, extents.depth ?? extents.arrayLength].filter(Boolean).length;
  const channels = ["r", "rg"][(shape[rank] ?? 1) - 1] ?? "rgba";
  return { ...extents, format: options.format ?? (`${channels}${formatsByDType[dtype] ?? "32Float"}` as PixelFormat) };
}

/** An image on a device, with one mipmap level. */
export class Texture {
  /** How many dimensions it has, and whether it is an array. */
  readonly textureType: TextureType;
  /** In pixels. */
  readonly width: number;
  /** In pixels; 1 for a 1D texture. */
  readonly height: number;
  /** In pixels; 1 unless it is 3D. */
  readonly depth: number;
  /** How many images it holds; 1 unless it is an array. */
  readonly arrayLength: number;
  /** The channels of a pixel, and how they are stored. */
  readonly format: PixelFormat;
  /** @internal */
  readonly layout: PixelLayout;
  /** @internal */
  readonly buffer: Buffer;

  /** @internal */
  constructor(
    /** Where its pixels are. */
    readonly device: Device,
    options: TextureOptions,
  ) {
    if (isBindable(options)) throw new TypeError("device.texture takes a tensor as { data: tensor }.");
    checkOptions("device.texture", options, ["width", "height", "depth", "arrayLength", "format", "data"]);
    const { width, height, depth, arrayLength, format = "rgba8Unorm", data } = completed(options);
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
    if (data === undefined) this.#clear();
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

  /** Replaces all pixels. `data` is what `read()` would give, the stored bytes, or a tensor of [height, width, channels]. */
  write(data: Bytes | Bindable): void {
    if (isBindable(data)) return writeTensor(this, data);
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

  /** Frees the memory now, without waiting for the garbage collector. */
  dispose(): void {
    this.buffer.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.label;
  }

  #clear(): void {
    const { device, buffer } = this;
    capture.current?.queuing?.(device);
    device.driver.clear(buffer.use("device.texture", true));
    capture.current?.queued({ kind: "clear" }, [buffer], device);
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

refuseHabits(
  Texture,
  "Get its pixels with texture.read() or tensor(texture), and replace them with texture.write(data).",
);
