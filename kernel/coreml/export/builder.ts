// Collects the MIL ops of one trace, in which every length is a number.

import { isFloat, type DType } from "../../graph/dtype.js";
import { download, wholeBase } from "../../graph/evaluate.js";
import { broadcastShapes, formatShape, sameShape, sizeOf, type Shape } from "../../graph/shape.js";
import { scoped, type Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import type { Quantized } from "../../ops/matmul/quantized.js";
import { traitsOf } from "../format/program.js";
import { GREATEST_HALF, type Element, type Float, type Weight } from "./constants.js";
import { Inexpressible, type Site } from "./problems.js";

export const MOST_AXES = 5;

/** An input, an op's output, or a constant. */
export class Var {
  constructor(
    readonly dtype: Element | "string",
    readonly shape: Shape,
    readonly constant?: readonly (number | string)[] | Weight,
  ) {}
}

/** A plain number is an int32. */
export type Argument = Var | readonly Var[] | string | number | boolean | readonly number[] | readonly boolean[];

export interface Op {
  readonly type: string;
  readonly inputs: Readonly<Record<string, readonly Var[]>>;
  readonly outputs: readonly Var[];
  readonly site: Site | undefined;
}

export interface Run {
  readonly start: number;
  readonly end: number;
  readonly capacity: number;
}

export type Operand = Var | number;

const TESTS = /^((not_)?equal|less|greater|logical)/;
const LEAST_HALF = 2 ** -24;

function varsOf(given: Argument): readonly Var[] {
  if (given instanceof Var) return [given];
  if (Array.isArray(given) && given[0] instanceof Var) return given;
  const items = [given].flat() as (string | number | boolean)[];
  const dtype = typeof items[0] === "string" ? "string" : typeof items[0] === "boolean" ? "bool" : "int32";
  const elements = items.map((item) => (typeof item === "string" ? item : Number(item)));
  return [new Var(dtype, Array.isArray(given) ? [items.length] : [], elements)];
}

export class Builder {
  readonly ops: Op[] = [];
  /** Where the step is that is being lowered. */
  site: Site | undefined;
  /** The states of the model, by name. */
  readonly states = new Map<string, Var>();
  /** The variables that hold consecutive positions in a cache. */
  readonly runs = new Map<Var, Run>();
  readonly #untiled = new Map<Var, Var>();
  readonly #vars = new Map<Value, Var>();

  constructor(readonly precision: Float) {}

  elementFor(dtype: DType): Element {
    if (dtype === "complex64") throw new Inexpressible("complex numbers");
    return isFloat(dtype) ? this.precision : dtype === "bool" ? "bool" : "int32";
  }

  bind(value: Value, to: Var): void {
    this.#vars.set(value, to);
  }

  isConstant(value: Value): boolean {
    return !this.#vars.has(value);
  }

  /** The value, in its own type or in `dtype`. One with too many axes for Core ML is kept flat. */
  flat(value: Value, dtype?: Element): Var {
    const own = this.#vars.get(value);
    if (own) return dtype ? this.cast(own, dtype) : own;
    const element = dtype ?? this.elementFor(value.dtype);
    const { form, shape, size } = value;
    if (form.kind === "constant" && shape.length === 0) return this.scalar(element, Number(form.scalar));
    const weight = { source: wholeBase(value) ?? value, role: "", isLayers: false, make: () => value };
    return new Var(element, shape.length > MOST_AXES ? [size] : shape, weight);
  }

  of(value: Value, dtype?: Element): Var {
    if (value.shape.length <= MOST_AXES) return this.flat(value, dtype);
    throw new Inexpressible(`work on ${formatShape(value.shape)}. Past ${MOST_AXES} axes, it can only be rearranged`);
  }

  /** A constant that `make` derives from `source`. */
  derived(source: Value, role: string, dtype: Element, shape: Shape, make: Weight["make"], isLayers = false): Var {
    return new Var(dtype, shape, { source: wholeBase(source) ?? source, role, isLayers, make });
  }

  /** A layer's matrix, filters or table, which may be quantised. */
  weight(weight: Value | Quantized): Var {
    if ("dtype" in weight && !this.isConstant(weight)) return this.of(weight, this.elementFor(weight.dtype));
    const [source, dtype] =
      "dtype" in weight ? [weight, this.elementFor(weight.dtype)] : [weight.bytes, this.precision];
    return this.derived(source, "", dtype, weight.shape, () => weight, true);
  }

  /** Whether a constant has finite numbers that float16 cannot hold. */
  outgrowsHalf(operand: Value | number): boolean {
    const isPast = (x: number): boolean => Number.isFinite(x) && Math.abs(x) > GREATEST_HALF;
    if (typeof operand === "number") return isPast(operand);
    if (this.precision === "float32" || operand.dtype === "float16" || !this.isConstant(operand)) return false;
    if (operand.form.kind === "constant") return isPast(Number(operand.form.scalar));
    return scoped(() => download(astype(operand, "float32")) as Float32Array).some(isPast);
  }

  scalar(dtype: Var["dtype"], number: number): Var {
    if (dtype === "int32" && number !== (number | 0)) throw new Inexpressible(`${number}, which is past int32`);
    // An epsilon must not vanish.
    const vanishes = dtype === "float16" && Math.abs(number) < LEAST_HALF;
    return new Var(dtype, [], [vanishes ? Math.sign(number) * LEAST_HALF : number]);
  }

  /** Appends an op with any number of outputs. */
  emit(type: string, given: Record<string, Argument | undefined>, outputs: readonly Var[]): readonly Var[] {
    if (outputs.some(({ shape }) => sizeOf(shape) === 0)) throw new Inexpressible("a tensor with no elements");
    if (outputs.some(({ shape }) => shape.length > MOST_AXES))
      throw new Inexpressible(`${type} with over ${MOST_AXES} axes`);
    const inputs = Object.entries(given).flatMap(([name, each]) => (each === undefined ? [] : [[name, varsOf(each)]]));
    this.ops.push({ type, inputs: Object.fromEntries(inputs), outputs, site: this.site });
    return outputs;
  }

  op(type: string, given: Record<string, Argument | undefined>, dtype: Var["dtype"], shape: Shape): Var {
    return this.emit(type, given, [new Var(dtype, shape)])[0];
  }

  /** An op whose result has the type of `x`, and by default its shape. */
  on(type: string, x: Var, given: Record<string, Argument | undefined> = {}, shape: Shape = x.shape): Var {
    return this.op(type, { x, ...given }, x.dtype, shape);
  }

  /** An op on two operands that broadcast. */
  pair(type: string, first: Operand, second: Operand): Var {
    const [x, y] = this.#alike(first, second);
    return this.op(type, { x, y }, TESTS.test(type) ? "bool" : x.dtype, broadcastShapes([x.shape, y.shape])!);
  }

  /** One of the choices is a `Var`. */
  select(cond: Var, yes: Operand, no: Operand): Var {
    const [a, b] = this.#alike(yes, no);
    const own = broadcastShapes([a.shape, b.shape])!;
    const shape = broadcastShapes([cond.shape, own])!;
    // coremltools takes the result's shape from the choices alone.
    return this.op("select", { cond, a: sameShape(own, shape) ? a : this.broadcast(a, shape), b }, a.dtype, shape);
  }

  cast(x: Var, dtype: Var["dtype"]): Var {
    return x.dtype === dtype ? x : this.op("cast", { x, dtype: traitsOf(dtype).text }, dtype, x.shape);
  }

  reshape(x: Var, given: Shape): Var {
    const shape = given.length > MOST_AXES ? [sizeOf(given)] : given;
    if (shape.length === 0) return x.shape.length === 0 ? x : this.on("squeeze", x, { axes: [...x.shape.keys()] }, []);
    const result = this.on("reshape", x, { shape }, shape);
    if (this.#untiled.has(x) && sameShape(x.shape, shape)) this.#untiled.set(result, this.#untiled.get(x)!);
    if (this.runs.has(x)) this.runs.set(result, this.runs.get(x)!);
    return result;
  }

  transpose(x: Var, perm: readonly number[]): Var {
    if (perm.every((axis, at) => axis === at)) return x;
    return this.on(
      "transpose",
      x,
      { perm },
      perm.map((axis) => x.shape[axis]),
    );
  }

  broadcast(given: Var, shape: Shape): Var {
    if (Array.isArray(given.constant) && given.shape.length === 0 && shape.length > 0)
      return this.op("fill", { shape, value: given }, given.dtype, shape);
    const own = [...shape.slice(given.shape.length).map(() => 1), ...given.shape];
    const x = own.length > given.shape.length ? this.reshape(given, own) : given;
    const reps = shape.map((length, axis) => length / own[axis]);
    if (shape.length === 0) return x;
    const tiled = this.on("tile", x, { reps }, shape);
    this.#untiled.set(tiled, x);
    return tiled;
  }

  /** What `x` was broadcast from, if its last axis was not stretched. */
  untiled(x: Var): Var {
    const source = this.#untiled.get(x);
    return source && source.shape.at(-1) === x.shape.at(-1) ? source : x;
  }

  range(start: number, end: number, step: number = 1): Var {
    return this.op("range_1d", { start, end, step }, "int32", [Math.ceil((end - start) / step)]);
  }

  concat(values: readonly Var[], axis: number): Var {
    const [{ dtype, shape }] = values;
    const length = values.reduce((sum, part) => sum + part.shape[axis], 0);
    return this.op("concat", { values, axis, interleave: false }, dtype, shape.with(axis, length));
  }

  #alike(...operands: Operand[]): Var[] {
    const { dtype } = operands.find((operand) => operand instanceof Var)!;
    return operands.map((operand) => (operand instanceof Var ? operand : this.scalar(dtype, operand)));
  }
}

/** Turns a step into ops, given its outputs and then its arguments. Gives a variable for each output that is of use. */
export type Lowering = (b: Builder, outputs: readonly Value[], ...args: never[]) => Var | readonly Var[];
