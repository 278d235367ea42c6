import type { Buffer } from "../../device/buffer.js";
import { DTYPES, isInteger, type DType } from "../dtype.js";
import { Check, inheritChecks } from "../graph/checks.js";
import { checkSameDevice } from "../graph/compute.js";
import { evaluate, upload } from "../graph/evaluate.js";
import { allocate, type Value } from "../graph/value.js";
import { flatten } from "../host.js";
import { Shader } from "../shaders/shader.js";
import { checkShape, formatShape, sizeOf } from "../shape.js";

function describeAxis({ shape }: Value, axis: number): string {
  return `axis ${axis} of shape ${formatShape(shape)}`;
}

/** Indices from JavaScript are checked at once. */
export function uploadIndices(value: Value, axis: number, data: unknown): Value {
  const { elements, shape } = flatten("gather", data);
  const length = value.shape[axis];
  const indices = Uint32Array.from(elements as ArrayLike<unknown>, (element) => {
    const index = typeof element === "boolean" ? NaN : Number(element);
    if (Number.isInteger(index) && index >= -length && index < length) return index < 0 ? index + length : index;
    throw new RangeError(`gather: ${element} is not an index into ${describeAxis(value, axis)}.`);
  });
  return upload(value.device, "uint32", shape, indices);
}

/** NumPy's take: the axis is replaced by the axes of `indices`. */
export function gather(value: Value, indices: Value, axis: number): Value {
  checkSameDevice("gather", [value, indices]);
  if (!isInteger(indices.dtype)) {
    throw new TypeError(`gather: indices must be integers, not ${indices.dtype}. Convert them with astype("int32").`);
  }
  const shape = checkShape("gather", value.shape.toSpliced(axis, 1, ...indices.shape));
  const status = value.device.buffer(4);
  const place = describeAxis(value, axis);
  const check = new Check(status, explainer(indices.size, place));
  const [result, buffer] = allocate(value.device, value.dtype, shape, [...inheritChecks([value, indices]), check]);
  if (result.size === 0) return result;

  // Only bits move, so dtypes of one width share a shader.
  const type = DTYPES[`uint${DTYPES[value.dtype].bytes * 8}` as DType].stored;
  const shader = new Shader(value.device, "gather");
  shader.input("source", type, evaluate(value));
  shader.input("indices", DTYPES[indices.dtype].stored, evaluate(indices));
  shader.output("out", type, buffer);
  shader.output("status", "atomic_uint", status);
  const width = sizeOf(value.shape.slice(axis + 1));
  const run = shader.serial ? width : 1;
  shader.positions({ length: value.shape[axis], count: indices.size, width, run });
  const { index } = shader;
  const body = `
  ${index} first = id * p.run, row = first / p.width, which = row % p.count;
  long at = long(indices[which]);
  ${DTYPES[indices.dtype].kind === "signed" ? "if (at < 0) at += long(p.length);" : ""}
  if (at < 0 || at >= long(p.length)) {
    atomic_fetch_max_explicit(status, uint(p.count - which), memory_order_relaxed);
    for (${index} i = 0; i < p.run; i++) out[first + i] = 0;
  } else {
    ${index} from = (row / p.count * p.length + ${index}(at)) * p.width + first % p.width;
    for (${index} i = 0; i < p.run; i++) out[first + i] = source[from + i];
  }`;
  shader.runThreads(body, result.size / run, run);
  return result;
}

/** Made apart from gather, so that the closure keeps none of its tensors alive. */
function explainer(count: number, place: string): (status: Buffer) => string | undefined {
  return (status) => {
    const [fromEnd] = status.read(Uint32Array);
    return fromEnd ? `gather: the index at position ${count - fromEnd} is out of range for ${place}.` : undefined;
  };
}
