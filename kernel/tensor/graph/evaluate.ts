import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { DTYPES, type DType, type TypedArray } from "../dtype.js";
import { SERIAL_BATCH, Shader } from "../shaders/shader.js";
import { combineTerms, locate, locateRuns, planWalk } from "../shaders/walk.js";
import { contiguousStrides, type Shape } from "../shape.js";
import { verify } from "./checks.js";
import { fuse } from "./fuse.js";
import { allocate, Value, type Stored, type View } from "./value.js";

/** Computes `value` in one pass, into a strided window of `buffer`. */
export function writeInto(value: Value, buffer: Buffer, strides: readonly number[], offset: number): void {
  if (value.size === 0) return;
  const type = DTYPES[value.dtype].stored;
  const shader = new Shader(value.device, "elementwise");
  const fused = fuse(shader, value);
  shader.output("out", type, buffer);
  shader.position("start", offset);
  const walk = planWalk(value.shape, value.shape.keys(), [...fused.strides, strides]);
  const element = (position: (array: number) => string): string =>
    `${fused.statements(position)}    out[p.start${position(fused.strides.length)}] = ${type}(${fused.result});`;

  if (shader.serial) {
    const runs = locateRuns(shader, walk, "id", SERIAL_BATCH);
    const loop = `for (long i = first; i < first + count; i++) {\n${element(combineTerms(runs))}\n  }`;
    shader.runThreads(runs.setup + loop, runs.jobs, runs.work);
  } else {
    const located = locate(shader, walk, "id");
    shader.runThreads(`\n${located.setup}${element(combineTerms(located))}`, value.size);
  }
}

function computeBuffer(value: Value): Buffer {
  const { device, form, byteLength } = value;
  // New buffers are zeroed, which spares the commonest tensor a shader.
  if (byteLength > 0 && form.kind === "constant" && Object.is(Number(form.scalar), 0)) return device.buffer(byteLength);
  const buffer = device.scratch(byteLength);
  const source = wholeBase(value);
  if (!source) writeInto(value, buffer, contiguousStrides(value.shape), 0);
  else if (byteLength > 0) (source.form as Stored).buffer.copyTo(buffer);
  return buffer;
}

export function isContiguous(shape: Shape, strides: readonly number[]): boolean {
  const wanted = contiguousStrides(shape);
  return shape.every((length, axis) => length === 1 || strides[axis] === wanted[axis]);
}

/** The stored value whose buffer holds exactly these elements in order, if there is one. */
function wholeBase(value: Value): Value | undefined {
  const { form } = value;
  if (form.kind === "stored") return value;
  const whole = form.kind === "view" && form.base?.size === value.size && isContiguous(value.shape, form.strides);
  return whole ? form.base : undefined;
}

/** A buffer that holds exactly the value's elements, row-major. It may be shared, so only read it. */
export function evaluate(value: Value): Buffer {
  if (!wholeBase(value)) value.settle(computeBuffer(value));
  return (wholeBase(value)!.form as Stored).buffer;
}

/** The value as a window, which evaluates it if it is not one already. */
export function asView(value: Value): View {
  if (value.form.kind === "view") return value.form;
  evaluate(value);
  return { kind: "view", base: value, strides: contiguousStrides(value.shape), offset: 0 };
}

/** The value itself if writing to its buffer can change no other, or else a copy. */
export function exclusive(value: Value): Value {
  const base = wholeBase(value);
  if (value.references === 1 && (!base || base.references === 1)) return value;
  return new Value(value.device, value.dtype, value.shape, { kind: "stored", buffer: computeBuffer(value) });
}

/** Waits for the elements, and copies their bits to the host. */
export function download(value: Value, start: number = 0, count: number = value.size): TypedArray {
  const { array, bytes } = DTYPES[value.dtype];
  const { form } = value;
  const isRun = form.kind === "view" && form.base && isContiguous(value.shape, form.strides);
  const [buffer, offset] = isRun ? [evaluate(form.base), form.offset] : [evaluate(value), 0];
  verify(value.checks);
  if (count === 0) return new array(0);
  const range = { byteOffset: (offset + start) * bytes, byteLength: count * bytes };
  return buffer.read(array as Float32ArrayConstructor, range);
}

export function upload(device: Device, dtype: DType, shape: Shape, bits: TypedArray): Value {
  const [value, buffer] = allocate(device, dtype, shape);
  if (bits.length > 0) buffer.write(bits, 0);
  return value;
}
