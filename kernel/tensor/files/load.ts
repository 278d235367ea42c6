import { open } from "node:fs/promises";
import { resolve } from "node:path";
import type { Buffer as DeviceBuffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { resolveDevice } from "../../device/metal.js";
import { checkOptions, quote } from "../arguments.js";
import { DTYPES } from "../dtype.js";
import { Value } from "../graph/value.js";
import { transpose } from "../ops/views.js";
import { sizeOf } from "../shape.js";
import { Tensor, type DeviceLike } from "../tensor.js";
import { byteLengthOf, elementBytes, Source, type Entry, type Reader } from "./entry.js";
import { locateFile } from "./hub.js";
import type { Location } from "./location.js";
import { lookalikeOf, START_BYTES } from "./lookalikes.js";
import { checkNpyEnd, NPY_MAGIC, readNpyHeader } from "./npy.js";
import { readNpz } from "./npz.js";
import { readSafetensorsHeader } from "./safetensors.js";

export interface LoadOptions {
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
  /** Of a .safetensors or .npz file, load only these tensors. */
  readonly names?: readonly string[];
}

/** Files pass through this much host memory, however large they are. */
const CHUNK_BYTES = 8 << 20;
/** The second is an empty archive's. */
const ZIP_STARTS = ["PK\x03\x04", "PK\x05\x06"];

/** Reads .npy as a tensor, and .safetensors or .npz as a record of them. `hf:owner/repo/file` reads the Hub. */
export function load(location: `${string}.npy`, options?: LoadOptions): Promise<Tensor>;
export function load(
  location: `${string}.${"safetensors" | "npz"}`,
  options?: LoadOptions,
): Promise<Record<string, Tensor>>;
export function load(location: Location, options?: LoadOptions): Promise<Tensor | Record<string, Tensor>>;
export async function load(location: Location, options: LoadOptions = {}): Promise<Tensor | Record<string, Tensor>> {
  checkOptions("load", options, ["device", "names"]);
  const { names } = options;
  if (names && !Array.isArray(names)) throw new TypeError(`load: names must be an array, but is ${quote(names)}.`);
  const device = resolveDevice(options.device);
  const path = resolve(await locateFile("load", location));
  const handle = await open(path);
  try {
    const status = await handle.stat();
    const reader: Reader = async (bytes, position) => (await handle.read(bytes, 0, bytes.length, position)).bytesRead;
    const source = new Source(String(location), status.size, reader);
    if (!status.isFile()) throw source.fault("it is not a file");
    const start = await source.read(0, Math.min(source.size, START_BYTES), "the start");
    const text = start.toString("latin1");
    if (text.startsWith(NPY_MAGIC)) {
      if (names) throw source.fault("a .npy file holds one array, with no name to choose by");
      return await readNpy(source, device);
    }
    if (ZIP_STARTS.some((magic) => text.startsWith(magic))) {
      return Object.fromEntries(await readNpz(path, source, names, (member) => readNpy(member, device)));
    }
    if (text[8] !== "{") {
      throw source.fault(
        lookalikeOf(start) ??
          "it does not start as a .npy, .npz or .safetensors file does. For an image, use fromImage",
      );
    }
    const tensors: [string, Tensor][] = [];
    for (const [name, entry] of await readSafetensorsHeader(source, names)) {
      tensors.push([name, await readEntry(source, entry, device)]);
    }
    return Object.fromEntries(tensors);
  } finally {
    await handle.close();
  }
}

async function readNpy(source: Source, device: Device): Promise<Tensor> {
  const entry = await readNpyHeader(source);
  const result = await readEntry(source, entry, device);
  await checkNpyEnd(source, entry);
  return result;
}

async function readEntry(source: Source, entry: Entry, device: Device): Promise<Tensor> {
  const dtype = entry.dtype === "float64" ? "float32" : entry.dtype;
  const buffer = device.scratch(sizeOf(entry.shape) * DTYPES[dtype].bytes);
  await copyElements(source, entry, buffer);
  const shape = entry.columnMajor ? entry.shape.toReversed() : entry.shape;
  return Tensor.build(() => {
    const value = new Value(device, dtype, shape, { kind: "stored", buffer });
    return entry.columnMajor ? transpose(value) : value;
  });
}

async function copyElements(source: Source, entry: Entry, buffer: DeviceBuffer): Promise<void> {
  const total = byteLengthOf(entry);
  const width = elementBytes(entry);
  const staging = Buffer.allocUnsafeSlow(Math.min(total, CHUNK_BYTES));
  for (let done = 0; done < total; done += CHUNK_BYTES) {
    const chunk = await source.readInto(staging.subarray(0, total - done), entry.byteOffset + done);
    if (entry.bigEndian && width > 1) chunk[`swap${(width * 8) as 16 | 32 | 64}`]();
    if (entry.dtype === "float64")
      buffer.write(narrow(source, new Float64Array(chunk.buffer, 0, chunk.length / 8)), done / 2);
    else buffer.write(chunk, done);
  }
}

function narrow(source: Source, doubles: Float64Array): Float32Array {
  const floats = new Float32Array(doubles);
  for (let index = 0; index < floats.length; index++) {
    if (!Number.isFinite(floats[index]) && Number.isFinite(doubles[index])) {
      throw source.fault(`Metal has no float64, and ${doubles[index]} is too large for float32`);
    }
  }
  return floats;
}
