// Indices that are safe to address memory with.

import { DTYPES, isInteger } from "../../graph/dtype.js";
import type { Explain } from "../../graph/checks.js";
import { checksFrom, newStatus } from "../../graph/commands.js";
import { checkSameDevice } from "../../graph/compute.js";
import { stored, upload } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { List } from "../../graph/host/lists.js";
import { Shader } from "../../graph/shaders/shader.js";
import { formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { definePrimitive } from "../../graph/primitive.js";
import { tracer } from "../../graph/tracing.js";
import { astype } from "../elementwise/apply.js";
import { isWithin } from "../../graph/bounds.js";

function describeAxis(shape: Shape, axis: number): string {
  return `axis ${axis} of shape ${formatShape(shape)}`;
}

/** Indices from JavaScript into an axis of `value`, checked at once. Negative ones count from the end. */
export function indicesFromHost(operation: string, value: Value, axis: number, data: unknown): Value {
  const list = new List(operation, data);
  const length = value.shape[axis];
  const indices = new Uint32Array(sizeOf(list.shape));
  list.forEach((element, position) => {
    const index = typeof element === "boolean" ? NaN : Number(element);
    if (!(Number.isInteger(index) && index >= -length && index < length)) {
      throw new RangeError(`${operation}: ${element} is not an index into ${describeAxis(value.shape, axis)}.`);
    }
    indices[position] = index < 0 ? index + length : index;
  });
  return upload(value.device, "uint32", list.shape, indices);
}

/** Whether the host knows that every element is a whole number from 0 up to `length`, now and in any replay. */
export function isKnownWithin({ bounds }: Value, length: number): boolean {
  if (!isWithin(bounds, { least: 0, most: length - 1 })) return false;
  return !tracer.current || tracer.current.holdsWithin?.(bounds!, length) === true;
}

/** The same for indices on the device. One that is out of range becomes 0, and is reported when a result is read. */
export function indicesFromDevice(operation: string, value: Value, axis: number, indices: Value, wraps = true): Value {
  checkSameDevice(operation, [value, indices]);
  // Plain numbers make float32 tensors, so those serve as indices too. A half could not count far enough.
  if (!isInteger(indices.dtype) && indices.dtype !== "float32") {
    const remedy = indices.dtype === "bool" ? " To apply a mask, use t.select(mask) or tensor.where(mask, a, b)." : "";
    throw new TypeError(`${operation}: indices must be integers, not ${indices.dtype}.${remedy}`);
  }
  if (value.shape[axis] === 0 && indices.size > 0) {
    throw new RangeError(`${operation}: every index is out of range for ${describeAxis(value.shape, axis)}.`);
  }
  if (isKnownWithin(indices, value.shape[axis])) {
    return indices.dtype === "int32" || indices.dtype === "int64" ? indices : astype(indices, "uint32");
  }
  return checkIndices([indices], { operation, shape: value.shape, axis, wraps })[0];
}

interface Indexing {
  readonly operation: string;
  readonly shape: Shape;
  readonly axis: number;
  readonly wraps: boolean;
}

const checkIndices = definePrimitive<Indexing>({
  name: "checkIndices",
  shape: ([{ shape }]) => [{ dtype: "uint32", shape }],
  gradient: "none",
  implementations: [([indices], indexing) => [checkByShader(indices, indexing)]],
});

const RUN = 4096;

function checkByShader(indices: Value, { operation, shape, axis, wraps }: Indexing): Value {
  const [length, count] = [shape[axis], indices.size];
  // Categories index nothing that the caller has seen.
  const place = !wraps && shape.length === 1 ? `ids from 0 to ${length - 1}` : describeAxis(shape, axis);
  const isFloat32 = indices.dtype === "float32";
  const shader = new Shader(indices.device, "check_indices");
  shader.input("indices", stored(indices));
  const status = newStatus(indices.device);
  const checked = shader.result("out", "uint32", indices.shape);
  shader.buffer("status", "atomic_uint", status);
  shader.positions({ length, count, wrap: wraps && DTYPES[indices.dtype].kind !== "unsigned" ? length : 0 });
  const [run, { index }] = [shader.serial ? RUN : 1, shader];
  // Outside the loop, the report lets a CPU vectorise it.
  const body = `
    uint worst = 0;
    for (${index} i = id * ${index}(${run}), end = min(i + ${run}, p.count); i < end; i++) {
      bool whole = ${isFloat32 ? "(fabs(indices[i]) <= 16777216.0f) & (indices[i] == floor(indices[i]))" : "true"};
      long at = whole ? long(indices[i]) : 0;
      at += at < 0 ? long(p.wrap) : 0;
      bool valid = whole & (ulong(at) < ulong(p.length));
      out[i] = valid ? uint(at) : 0u;
      worst = max(worst, valid ? 0u : uint(p.count - i));
    }
    if (worst != 0) atomic_fetch_max_explicit(status, worst, memory_order_relaxed);`;
  shader.runThreads(body, Math.ceil(count / run), run);
  checked.checks = [
    ...checked.checks,
    ...checksFrom(status, explainer(operation, count, `${isFloat32 ? "not whole, or " : ""}out of range for ${place}`)),
  ];
  return checked;
}

/** Made apart, so that the closure keeps no tensor alive. */
function explainer(operation: string, count: number, problem: string): Explain {
  return (status) => {
    const [fromEnd] = status.read(Uint32Array);
    if (fromEnd === 0) return undefined;
    return `${operation}: the index at position ${count - fromEnd} is ${problem}.`;
  };
}
