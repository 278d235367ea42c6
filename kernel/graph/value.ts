import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { DynamicVariable } from "../base/dynamic-variable.js";
import { checkOnDevice, DTYPES, type DType } from "./dtype.js";
import { styleOf } from "./shaders/style.js";
import { sizeOf, type Shape } from "./shape.js";
import { boundsIn, type Bounds } from "./bounds.js";
import { NO_CHECKS, type Check } from "./checks.js";
import type { Code } from "./code.js";
import type { Epilogue } from "./epilogue.js";
import { acquire, discard } from "./commands.js";
import type { ScalarArgument } from "./live-scalar.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

/** The elements, row-major, fill the buffer. A stored value keeps this form for life. */
export interface Stored {
  readonly kind: "stored";
  readonly buffer: Buffer;
  /** The value that frees the buffer, if it is another. See append.ts. */
  readonly owner?: Value;
}

/** A strided window on a value that is stored, or that its graph will store. With no base, each element is its own position. */
export interface View {
  readonly kind: "view";
  readonly base: Value | undefined;
  readonly strides: readonly number[];
  readonly offset: number;
}

export interface Constant {
  readonly kind: "constant";
  readonly scalar: ScalarArgument;
}

/** An elementwise operation that has not run. */
export interface Computed {
  readonly kind: "computed";
  readonly name: string;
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

/** An output of a primitive that a graph has recorded. */
export interface Applied {
  readonly kind: "applied";
  readonly call: Call;
  readonly index: number;
}

export type Form = Stored | View | Constant | Computed | Applied;

/** A primitive with its inputs, which it holds until none of its outputs needs them. */
export class Call {
  readonly outputs: Value[] = [];
  /** How many of the outputs are still to be computed. */
  pending: number;
  /** The output by which the last graph's key spelled it out. */
  lead: Value | undefined = undefined;

  constructor(
    readonly operation: {
      readonly name: string;
      /** See `Definition` in primitive.ts. */
      readonly fuses?: boolean;
      readonly narrows?: boolean;
      readsAs?(input: number, params: unknown): DType | undefined;
      implement(inputs: readonly Value[], params: unknown, outlines: Call["outlines"]): readonly Value[];
      withEpilogue?(inputs: readonly Value[], params: unknown, epilogue: Epilogue): Value | undefined;
      together?(calls: readonly Pick<Call, "inputs" | "params">[]): readonly Value[] | undefined;
    },
    readonly inputs: readonly Value[],
    readonly params: unknown,
    readonly outlines: readonly (Pick<Value, "dtype" | "shape"> & { readonly alsoAs?: DType })[],
  ) {
    this.pending = outlines.length;
    for (const input of inputs) input.retain();
  }
}

/** Records operations in place of running them. See graph.ts. */
export interface Graph {
  readonly values: Value[];
  /** The tensors that were made while it was open. */
  readonly holders: object[];
  /** Whether `resolve` has been called. */
  readonly hasResolved: boolean;
  /** Asks for a value to be stored when the graph closes. */
  request(value: Value): void;
  /** Runs now, with no plan, the primitives that a value depends on. It is then an ordinary value. */
  resolve(value: Value): void;
}

export const openGraph = new DynamicVariable<Graph | undefined>(undefined);

const NO_INPUTS: readonly Value[] = [];

export function inputsOf(form: Form): readonly Value[] {
  if (form.kind === "computed") return form.table ? [...form.operands, form.table] : form.operands;
  if (form.kind === "applied") return form.call.inputs;
  return form.kind === "view" && form.base ? [form.base] : NO_INPUTS;
}

/**
 * `inputsOf`, for one pass over a graph. An optimizer's step has thousands of inputs and of outputs, so only two of a
 * call's outputs give its inputs, which is enough to show that they have several readers.
 */
export function inputsInOnePass(): (form: Form) => readonly Value[] {
  const visits = new Map<Call, number>();
  return (form) => {
    if (form.kind !== "applied" || form.call.outputs.length <= 2) return inputsOf(form);
    const count = visits.get(form.call) ?? 0;
    visits.set(form.call, count + 1);
    return count < 2 ? form.call.inputs : NO_INPUTS;
  };
}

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
  /** How many small updates in a row led to it. See ops/shapes/edits.ts. */
  edits = 0;
  /** The shader that wrote the elements, or a comment that says what did. */
  source: string | undefined = undefined;
  /** Its place in the last trace that reached it. */
  step = 0;
  /** Tells the walk that last reached it. */
  mark = 0;
  /** The graph that recorded it, until it is computed. */
  graph: Graph | undefined = undefined;
  /** Whether its graph is to store it, if it is needed at all. */
  isKept = false;
  /** Whether several shaders read it. The first stores it as it goes, if it can. */
  isShared = false;
  /** Whatever writes to the elements must forget this. */
  bounds: Bounds | undefined = undefined;

  constructor(
    readonly device: Device,
    readonly dtype: DType,
    readonly shape: Shape,
    public form: Form,
    public checks: readonly Check[] = NO_CHECKS,
  ) {
    checkOnDevice(dtype, device);
    this.size = sizeOf(shape);
    if (form.kind === "stored") form.owner?.retain();
    if (form.kind === "view") form.base?.retain();
    if (form.kind === "computed") {
      for (const operand of form.operands) operand.retain();
      form.table?.retain();
    }
    madeInScope.current?.push(this);
    if (openGraph.current && form.kind !== "stored") (this.graph = openGraph.current).values.push(this);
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
    this.graph = undefined;
    releaseForm(previous);
  }

  /** The same, for elements that a stored value holds in another order. */
  settleAsView(view: View): void {
    const previous = this.form;
    view.base?.retain();
    this.form = view;
    releaseForm(previous);
  }
}

/** With no recursion, since a graph may be deeper than the stack. */
function releaseForm(first: Form): void {
  let later: Form[] | undefined;
  for (let form: Form | undefined = first; form; form = later?.pop()) {
    if (form.kind === "stored") {
      if (form.owner) form.owner.release();
      else discard(form.buffer);
    } else if (form.kind !== "applied" || --form.call.pending === 0) {
      for (const input of inputsOf(form)) if (--input.references === 0) (later ??= []).push(input.form);
    }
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

export function boundsOf({ bounds, form }: Value): Bounds | undefined {
  if (bounds || form.kind !== "constant") return bounds;
  const scalar = typeof form.scalar === "bigint" ? Number(form.scalar) : form.scalar;
  return typeof scalar === "number" && Number.isSafeInteger(scalar) ? { least: scalar, most: scalar } : undefined;
}

/** Notes bounds that hold before the elements are put in the value's dtype. */
export function bounded(value: Value, bounds: Bounds | undefined): Value {
  value.bounds = boundsIn(value.dtype, bounds);
  return value;
}

/** A stored value whose elements are about to be written. */
export function allocate(device: Device, dtype: DType, shape: Shape, checks?: readonly Check[]): Value {
  const buffer = acquire(device, sizeOf(shape) * DTYPES[dtype].bytes);
  return new Value(device, dtype, shape, { kind: "stored", buffer }, checks);
}

export function constant(device: Device, dtype: DType, shape: Shape, scalar: ScalarArgument): Value {
  return new Value(device, dtype, shape, { kind: "constant", scalar });
}

/** Each element is `offset` plus the dot product of its coordinates with `strides`. Takes no memory. */
export function positions(device: Device, shape: Shape, strides: readonly number[], offset: number = 0): Value {
  const dtype = styleOf(device) === "serial" ? "int64" : "uint32";
  return new Value(device, dtype, shape, { kind: "view", base: undefined, strides, offset });
}

keepHiddenClass(new Call({ name: "", implement: () => [] }, [], undefined, []));
