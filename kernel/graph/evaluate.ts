import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { boundsWith, NO_ELEMENTS } from "./bounds.js";
import { DTYPES, type DType, type TypedArray } from "./dtype.js";
import { elementwiseSource, runElementwise, type Window } from "./shaders/elementwise.js";
import { contiguousStrides, type Shape } from "./shape.js";
import { stridesAsItLies } from "./memory-order.js";
import { isTaping } from "./tape.js";
import { verify } from "./checks.js";
import { acquire, CLEAR, copying, issue, recorder } from "./commands.js";
import { allocate, bounded, openGraph, scoped, Value, type Stored, type View } from "./value.js";

/** Whether work runs now, and is neither differentiated nor repeated by a plan or a replay. */
export function runsOnce(): boolean {
  return !openGraph.current && !isTaping() && (recorder.current?.runsOnce ?? !recorder.current);
}

/** Computes `value` in one pass, into a strided window of a stored value that nothing else refers to. */
export function writeInto(target: Value, window: Window, value: Value): void {
  target.bounds = undefined;
  if (value.size > 0) target.source = runElementwise(value, (target.form as Stored).buffer, window);
}

/** Puts the elements in `buffer`. Gives the source of the shader, if it took one. */
export function fill(buffer: Buffer, value: Value): string | undefined {
  value.graph?.resolve(value);
  const { form } = value;
  const whole = wholeBase(value);
  if (value.size === 0) return undefined;
  if (whole) issue(copying(value.byteLength), [(whole.form as Stored).buffer, buffer]);
  else if (form.kind === "constant" && (Object.is(form.scalar, 0) || form.scalar === 0n)) issue(CLEAR, [buffer]);
  else return runElementwise(value, buffer);
  return undefined;
}

/** A stored copy, which the caller may write to. */
export function copyOf(value: Value, checks?: Value["checks"]): Value {
  value.graph?.resolve(value);
  const copy = allocate(value.device, value.dtype, value.shape, checks ?? value.checks);
  copy.source = fill((copy.form as Stored).buffer, value);
  return copy;
}

export function isContiguous(shape: Shape, strides: readonly number[]): boolean {
  for (let axis = shape.length - 1, wanted = 1; axis >= 0; wanted *= shape[axis--]) {
    if (shape[axis] !== 1 && strides[axis] !== wanted) return false;
  }
  return true;
}

/** The value whose buffer holds, or will hold, exactly these elements in order, if there is one. */
export function wholeBase(value: Value): Value | undefined {
  const { form } = value;
  if (form.kind === "stored") return value;
  const whole = form.kind === "view" && form.base?.size === value.size && isContiguous(value.shape, form.strides);
  return whole ? form.base : undefined;
}

/** A stored value with exactly these elements, row-major, though perhaps in another shape. Only read it. */
export function stored(value: Value): Value {
  value.graph?.resolve(value);
  const whole = wholeBase(value);
  if (whole) return whole;
  const buffer = acquire(value.device, value.byteLength);
  value.source = fill(buffer, value);
  value.settle(buffer);
  return value;
}

/** A buffer that holds exactly the value's elements, row-major. It may be shared, so only read it. */
export function evaluate(value: Value): Buffer {
  return (stored(value).form as Stored).buffer;
}

/** Has the value stored, and not computed again wherever it is used: now, or by its graph's plan if that needs it. */
export function keep(value: Value): Value {
  if (!value.graph) stored(value);
  else {
    const whole = wholeBase(value);
    if (!whole) value.isKept = true;
    else if (whole.form.kind !== "stored") keep(whole);
  }
  return value;
}

/** Has the value computed: now, or when the open graph closes. Work on transposed tensors stays in their order. */
export function request(value: Value): Value {
  if (openGraph.current) openGraph.current.request(value);
  else if (!isStoredInOrder(value)) {
    const strides = value.form.kind === "computed" && !value.graph && runsOnce() && stridesAsItLies(value);
    if (strides) scoped(() => storeWith(value, strides, [value.size]));
    else stored(value);
  }
  return value;
}

/** Gives a new stored value of `shape`, in which the elements lie with these dense strides. A lazy value keeps them. */
export function storeWith(value: Value, strides: readonly number[], shape: Shape): Value {
  const base = allocate(value.device, value.dtype, shape, value.checks);
  writeInto(base, { strides, offset: 0 }, value);
  if (value.form.kind === "stored") return base;
  value.source = base.source;
  value.settleAsView({ kind: "view", base, strides, offset: 0 });
  return base;
}

const isStoredInOrder = ({ form, source }: Value): boolean => form.kind === "view" && source !== undefined;

/**
 * Readies a value that the open graph, if there is one, did not record. Elementwise work from before a graph is done
 * first, so that neither the plan nor the bits depend on whether the program has read the value.
 */
export function fromOutside(value: Value): Value {
  value.graph?.resolve(value);
  if (openGraph.current && value.form.kind === "computed") stored(value);
  return value;
}

/** Stores each of `work`'s results as the target in its place, if there is one. They have the same dtypes and shapes. */
export function storeInto(targets: readonly (Value | undefined)[], work: () => readonly Value[]): void {
  const results = scoped(() =>
    work().map((result, at) => targets[at] && { base: stored(result).retain(), checks: result.checks }),
  );
  results.forEach((result, at) => {
    if (!result) return;
    const [{ base, checks }, target] = [result, targets[at]!];
    // The buffer of a result that nothing else refers to just changes hands.
    const isSole = base.references === 1;
    const buffer = isSole ? evaluate(base) : acquire(base.device, base.byteLength);
    if (!isSole) fill(buffer, base);
    Object.assign(target, { source: base.source, checks });
    target.settle(buffer);
    if (!isSole) base.release();
  });
}

/** The value as a window, which has it stored if it is not one already. A graph's planner decides that for itself. */
export function asView(value: Value): View {
  if (value.form.kind === "view" && !value.isKept) return value.form;
  const isPlanned = value.graph !== undefined && (value.form.kind === "computed" || value.form.kind === "applied");
  return { kind: "view", base: isPlanned ? value : keep(value), strides: contiguousStrides(value.shape), offset: 0 };
}

/** The value as a window on a table, which its graph may not have stored yet. */
export function asTable(value: Value): View & { readonly base: Value } {
  if (value.form.kind === "view" && !value.form.base) keep(value);
  const view = asView(value) as View & { readonly base: Value };
  if (view.base.form.kind === "computed") keep(view.base);
  return view;
}

/** The value as a window on memory. */
export function asStrided(value: Value): View & { readonly base: Value } {
  value.graph?.resolve(value);
  return asTable(value);
}

/** The value itself if writing to its buffer can change no other, or else a copy. */
export function exclusive(value: Value): Value {
  value.graph?.resolve(value);
  const base = wholeBase(value);
  if (value.references > 1 || (base && base.references > 1)) return copyOf(value);
  value.bounds = undefined;
  if (base) base.bounds = undefined;
  return value;
}

/** The MSL that computes `value`, or that did. */
export function sourceOf(value: Value): string {
  value.graph?.resolve(value);
  const whole = isStoredInOrder(value) ? value : wholeBase(value);
  if (value.size > 0 && !whole) return elementwiseSource(value);
  return whole?.source ?? "// No shader of Metalbook's computed these elements: they were copied or written here.\n";
}

/** Waits for the elements, and copies their bits to the host. */
export function download(value: Value, start: number = 0, count: number = value.size): TypedArray {
  recorder.current?.noteRead();
  value.graph?.resolve(value);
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
  const value = allocate(device, dtype, shape);
  writeBits(value, bits, 0);
  return value;
}

/** Copies elements into a value that has just been allocated, from position `start` on. */
export function writeBits(value: Value, bits: TypedArray, start: number): void {
  if (bits.length === 0) return;
  bounded(value, boundsWith(start === 0 ? NO_ELEMENTS : value.bounds, bits, value));
  const bytes = new Uint8Array(bits.buffer, bits.byteOffset, bits.byteLength);
  const byteOffset = start * bits.BYTES_PER_ELEMENT;
  issue({ kind: "write", bytes: recorder.current ? bytes.slice() : bytes, byteOffset }, [evaluate(value)]);
}
