// JavaScript values for a pointer that a kernel only reads. They go in a buffer of their own, so that they have bounds
// and may be of any length.
import type { ArgumentParameter, BufferParameter } from "../msl/reflect/parameters.js";
import type { Slot } from "./arguments.js";
import { Buffer } from "./buffer.js";
import { BufferOffset } from "./buffer-offset.js";
import { capture } from "./capture.js";
import type { Device } from "./device.js";
import { packElements } from "./packing.js";
import { bytesOf, isBytes, isKeyed } from "../base/validate.js";

/** No such buffer is ever written again, so queues and compiled functions may share one. */
const latest = new WeakMap<Slot, { readonly bytes: Uint8Array; readonly buffer: Buffer }>();

function isData(parameter: ArgumentParameter, value: unknown): parameter is BufferParameter {
  if (parameter.kind !== "buffer" || !parameter.isPointer || parameter.writes) return false;
  const { data, isConstant } = parameter;
  if (value instanceof Buffer || value instanceof BufferOffset) return false;
  if (!isConstant) return data?.kind === "struct" && Array.isArray(value);
  if (isBytes(value)) return true;
  const isObject = isKeyed(value) && !("device" in value && "dispose" in value);
  return data !== undefined && (Array.isArray(value) || isObject || /^(number|bigint|boolean)$/.test(typeof value));
}

/** A buffer for such a value. Any other is given back. */
export function withDataInBuffer(slot: Slot, value: unknown, device: Device): unknown {
  const { parameter, what } = slot;
  if (!isData(parameter, value)) return value;
  const bytes = parameter.data ? packElements(what, parameter.data, value) : bytesOf(what, value).slice();
  const known = latest.get(slot);
  if (known && globalThis.Buffer.compare(known.bytes, bytes) === 0) return known.buffer;
  const buffer = capture.during(undefined, () => device.buffer(bytes));
  latest.set(slot, { bytes, buffer });
  return buffer;
}
