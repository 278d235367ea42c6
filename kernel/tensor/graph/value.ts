import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { DTYPES, type DType } from "../dtype.js";
import { sizeOf, type Shape } from "../shape.js";
import { NO_CHECKS, type Check } from "./checks.js";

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
  readonly operands: readonly Value[];
  /** MSL for one element, given the names of the operands' elements. */
  readonly expression: (operands: string[]) => string;
  /** MSL functions that the expression calls. */
  readonly helper: string | undefined;
  /** Upper bounds on the size of the fused shader. */
  readonly steps: number;
  readonly loads: number;
}

export type Form = Stored | View | Constant | Computed;

let madeInScope: Value[] | undefined;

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

  constructor(
    readonly device: Device,
    readonly dtype: DType,
    readonly shape: Shape,
    public form: Form,
    readonly checks: readonly Check[] = NO_CHECKS,
  ) {
    this.size = sizeOf(shape);
    if (form.kind === "view") form.base?.retain();
    if (form.kind === "computed") for (const operand of form.operands) operand.retain();
    madeInScope?.push(this);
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
  if (form.kind === "stored") form.buffer.dispose();
  if (form.kind === "view") form.base?.release();
  if (form.kind === "computed") for (const operand of form.operands) operand.release();
}

/** Runs `work`, then releases each value that it made. Whatever must outlive it has to be retained inside. */
export function scoped<T>(work: () => T): T {
  const made: Value[] = [];
  madeInScope = made;
  try {
    return work();
  } finally {
    // Not restored to an outer scope: an interrupt skips this block, and would leave one open for ever.
    madeInScope = undefined;
    for (const value of made) value.release();
  }
}

/** A stored value whose elements a shader is about to write. */
export function allocate(device: Device, dtype: DType, shape: Shape, checks?: readonly Check[]): [Value, Buffer] {
  const buffer = device.scratch(sizeOf(shape) * DTYPES[dtype].bytes);
  return [new Value(device, dtype, shape, { kind: "stored", buffer }, checks), buffer];
}

export function constant(device: Device, dtype: DType, shape: Shape, scalar: number | bigint): Value {
  return new Value(device, dtype, shape, { kind: "constant", scalar });
}

/** Each element is the dot product of its coordinates with `strides`. Takes no memory. */
export function positions(device: Device, shape: Shape, strides: readonly number[]): Value {
  return new Value(device, "uint32", shape, { kind: "view", base: undefined, strides, offset: 0 });
}
