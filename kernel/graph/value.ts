import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { DynamicVariable } from "../base/dynamic-variable.js";
import { DTYPES, type DType } from "./dtype.js";
import { styleOf } from "./shaders/style.js";
import { sizeOf, type Shape } from "./shape.js";
import { NO_CHECKS, type Check } from "./checks.js";
import type { Code } from "./code.js";
import { acquire, discard } from "./commands.js";

/** The elements, row-major, fill the buffer. A stored value keeps this form for life. */
export interface Stored {
  readonly kind: "stored";
  readonly buffer: Buffer;
}

/** A strided window on a stored value. With no base, each element is its own position. */
export interface View {
  readonly kind: "view";
  readonly base: Value | undefined;
  readonly strides: readonly number[];
  readonly offset: number;
}

export interface Constant {
  readonly kind: "constant";
  readonly scalar: number | bigint;
}

/** An elementwise operation that has not run. */
export interface Computed {
  readonly kind: "computed";
  readonly code: Code;
  readonly operands: readonly Value[];
  /** What the operands are converted to first, if anything. */
  readonly operandDType: DType | undefined;
  /** A stored value that the code may read anywhere. Its pointer comes after the operands. */
  readonly table: Value | undefined;
  /** Upper bounds on the size of the fused shader. */
  readonly steps: number;
  readonly loads: number;
}

export type Form = Stored | View | Constant | Computed;

const madeInScope = new DynamicVariable<Value[] | undefined>(undefined);

/**
 * A node of the lazy graph. Its elements never change while anything else refers to it, though its form may.
 *
 * References are counted so that memory returns early and so that a shader can write in place. A count may be too
 * high, since a tensor that is simply dropped never lowers it: that costs a copy, and the garbage collector frees the
 * buffer. It is never too low: every update retains before it releases, as an interrupt may come between the two.
 */
export class Value {
  readonly size: number;
  references = 1;
  /** How many operations have been built on this value. */
  uses = 0;
  /** The shader that wrote the elements, or a comment that says what did. */
  source: string | undefined = undefined;
  /** Its place in the last trace that reached it. */
  step = 0;

  constructor(
    readonly device: Device,
    readonly dtype: DType,
    readonly shape: Shape,
    public form: Form,
    public checks: readonly Check[] = NO_CHECKS,
  ) {
    this.size = sizeOf(shape);
    if (form.kind === "view") form.base?.retain();
    if (form.kind === "computed") {
      for (const operand of form.operands) operand.retain();
      form.table?.retain();
    }
    madeInScope.current?.push(this);
  }

  get byteLength(): number {
    return this.size * DTYPES[this.dtype].bytes;
  }

  retain(): this {
    this.references++;
    return this;
  }

  release(): void {
    if (--this.references === 0) releaseForm(this.form);
  }

  /** Takes over a buffer that holds the elements, and lets go of whatever they came from. */
  settle(buffer: Buffer): void {
    const previous = this.form;
    this.form = { kind: "stored", buffer };
    releaseForm(previous);
  }
}

function releaseForm(form: Form): void {
  if (form.kind === "stored") discard(form.buffer);
  else if (form.kind === "view") form.base?.release();
  else if (form.kind === "computed") {
    for (const operand of form.operands) operand.release();
    form.table?.release();
  }
}

/** Runs `work`, then releases each value that it made. Whatever must outlive it has to be retained inside. */
export function scoped<T>(work: () => T): T {
  const made: Value[] = [];
  try {
    return madeInScope.during(made, work);
  } finally {
    for (const value of made) value.release();
  }
}

/** Hands one reference to the current scope. */
export function releaseWithScope(value: Value): Value {
  madeInScope.current?.push(value);
  return value;
}

/** Frees the temporaries of `build` as soon as it ends. Its result belongs to the scope around it. */
export function tidily(build: () => Value): Value {
  return releaseWithScope(scoped(() => build().retain()));
}

/** A stored value whose elements are about to be written. */
export function allocate(device: Device, dtype: DType, shape: Shape, checks?: readonly Check[]): Value {
  const buffer = acquire(device, sizeOf(shape) * DTYPES[dtype].bytes);
  return new Value(device, dtype, shape, { kind: "stored", buffer }, checks);
}

export function constant(device: Device, dtype: DType, shape: Shape, scalar: number | bigint): Value {
  return new Value(device, dtype, shape, { kind: "constant", scalar });
}

/** Each element is `offset` plus the dot product of its coordinates with `strides`. Takes no memory. */
export function positions(device: Device, shape: Shape, strides: readonly number[], offset: number = 0): Value {
  const dtype = styleOf(device) === "serial" ? "int64" : "uint32";
  return new Value(device, dtype, shape, { kind: "view", base: undefined, strides, offset });
}
