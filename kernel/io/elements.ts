// Copies an array's elements from a file to a device, in the dtype that is wanted.

import type { Device } from "../device/device.js";
import { checkOnDevice, DTYPES, type DType } from "../graph/dtype.js";
import { bounded, Value } from "../graph/value.js";
import { transpose } from "../ops/shapes/views.js";
import { sizeOf } from "../graph/shape.js";
import { Tensor } from "../tensor/tensor.js";
import { Conversion, type Wish } from "./conversion.js";
import { byteLengthOf, type Source, type StoredTensor } from "./entry.js";
import { boundsWith, NO_ELEMENTS, type Bounds } from "../graph/bounds.js";
import { astype } from "../ops/elementwise/apply.js";
import { resolveDevice } from "../device/metal.js";

/** Files pass through this much host memory, however large they are. */
const CHUNK_BYTES = 8 << 20;

const PARTS: Partial<Record<StoredTensor["dtype"], DType>> = { complex64: "float32", complex128: "float64" };

export async function readElements(
  source: Source,
  entry: StoredTensor,
  wanted: Device,
  wish: Wish,
  signal: AbortSignal,
): Promise<Tensor> {
  const part = PARTS[entry.dtype];
  if (part && wish.dtype && wish.dtype !== "complex64") {
    throw source.fault(
      `its numbers are complex, so they cannot be ${wish.dtype}. Load it with no dtype, and take real()`,
    );
  }
  // Complex numbers are converted part by part.
  const [from, isComplex] = [part ?? (entry.dtype as DType), part !== undefined || wish.dtype === "complex64"];
  const inParts = isComplex ? { ...wish, dtype: "float32" as const } : wish;
  const conversion = new Conversion({ ...entry, dtype: from }, inParts, (problem) => source.fault(problem));
  const dtype = part ? "complex64" : conversion.dtype;
  const device = wish.keepsDoubles && dtype === "float64" && wanted.backend === "metal" ? resolveDevice("cpu") : wanted;
  checkOnDevice(dtype, device);
  const buffer = device.scratch(sizeOf(entry.shape) * DTYPES[dtype].bytes);
  const [total, width] = [byteLengthOf(entry), DTYPES[from].bytes];
  const staging = Buffer.allocUnsafeSlow(Math.min(total, CHUNK_BYTES));
  const array = DTYPES[from].array as Float32ArrayConstructor;
  let bounds: Bounds | undefined = NO_ELEMENTS;
  try {
    for (let done = 0; done < total; done += CHUNK_BYTES) {
      const chunk = await source.readInto(staging.subarray(0, total - done), entry.byteOffset + done);
      signal.throwIfAborted();
      if (entry.bigEndian && width > 1) chunk[`swap${(width * 8) as 16 | 32 | 64}`]();
      const elements = new array(chunk.buffer as ArrayBuffer, 0, chunk.length / width);
      const converted = conversion.convert(elements);
      bounds = boundsWith(bounds, converted, { dtype, size: sizeOf(entry.shape) });
      buffer.write(converted, (done / width) * DTYPES[conversion.dtype].bytes);
    }
    conversion.finish();
  } catch (error) {
    buffer.dispose();
    throw error;
  }
  const shape = entry.columnMajor ? entry.shape.toReversed() : entry.shape;
  return Tensor.build(() => {
    const read = bounded(new Value(device, dtype, shape, { kind: "stored", buffer }), bounds);
    const value = isComplex ? astype(read, "complex64") : read;
    return entry.columnMajor ? transpose(value) : value;
  });
}
