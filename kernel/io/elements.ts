// Copies an array's elements from a file to a device, in the dtype that is wanted.

import type { Device } from "../device/device.js";
import { DTYPES } from "../graph/dtype.js";
import { bounded, Value } from "../graph/value.js";
import { transpose } from "../ops/shapes/views.js";
import { sizeOf } from "../graph/shape.js";
import { Tensor } from "../tensor/tensor.js";
import { Conversion, type Wish } from "./conversion.js";
import { byteLengthOf, elementBytes, type StoredTensor, type Source } from "./entry.js";
import { boundsWith, NO_ELEMENTS, type Bounds } from "../graph/bounds.js";

/** Files pass through this much host memory, however large they are. */
const CHUNK_BYTES = 8 << 20;

export async function readElements(
  source: Source,
  entry: StoredTensor,
  device: Device,
  wish: Wish,
  signal: AbortSignal,
): Promise<Tensor> {
  const conversion = new Conversion(entry, wish, (problem) => source.fault(problem));
  const { dtype } = conversion;
  const buffer = device.scratch(sizeOf(entry.shape) * DTYPES[dtype].bytes);
  const [total, width] = [byteLengthOf(entry), elementBytes(entry)];
  const staging = Buffer.allocUnsafeSlow(Math.min(total, CHUNK_BYTES));
  const array = entry.dtype === "float64" ? Float64Array : (DTYPES[entry.dtype].array as Float32ArrayConstructor);
  let bounds: Bounds | undefined = NO_ELEMENTS;
  try {
    for (let done = 0; done < total; done += CHUNK_BYTES) {
      const chunk = await source.readInto(staging.subarray(0, total - done), entry.byteOffset + done);
      signal.throwIfAborted();
      if (entry.bigEndian && width > 1) chunk[`swap${(width * 8) as 16 | 32 | 64}`]();
      const elements = new array(chunk.buffer as ArrayBuffer, 0, chunk.length / width);
      const converted = conversion.convert(elements);
      bounds = boundsWith(bounds, converted, { dtype, size: sizeOf(entry.shape) });
      buffer.write(converted, (done / width) * DTYPES[dtype].bytes);
    }
    conversion.finish();
  } catch (error) {
    buffer.dispose();
    throw error;
  }
  const shape = entry.columnMajor ? entry.shape.toReversed() : entry.shape;
  return Tensor.build(() => {
    const value = bounded(new Value(device, dtype, shape, { kind: "stored", buffer }), bounds);
    return entry.columnMajor ? transpose(value) : value;
  });
}
