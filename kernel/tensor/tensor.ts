import { inspect, type InspectOptions } from "node:util";
import { onMissingProperty } from "../base/missing-properties.js";
import { announceText } from "../base/provenance/events.js";
import { bind, type Bindable, type Binding } from "../device/bindable.js";
import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { resolveDevice, type DeviceName } from "../device/metal.js";
import { checkFlag, checkInteger, isKeyed, quote } from "../base/validate.js";
import {
  checkDType,
  checkReal,
  checkTaken,
  DTYPES,
  isScalar,
  type Complex,
  type DType,
  type Scalar,
  type TypedArray,
} from "../graph/dtype.js";
import { formatTensor, headline } from "./format.js";
import { verify } from "../graph/checks.js";
import {
  copyOf,
  download,
  evaluate,
  exclusive,
  fromOutside,
  request,
  sourceOf,
  stored,
  wholeBase,
} from "../graph/evaluate.js";
import { checkUntracked, isTracked } from "../graph/tape.js";
import { openGraph, scoped, Value } from "../graph/value.js";
import { HABITS } from "./habits.js";
import { decode, flatten, needsBigints, scalarReader, type FlatData } from "../graph/host/elements.js";
import { List, type HostData } from "../graph/host/lists.js";
import { checkNestable, nest, type Elements, type Nested } from "./nested.js";
import { applyBinary, checkFiller, operandsFor, updateFor, valuesFor, type Given } from "./operands.js";
import { astype, conj, type Elementwise, type Operand } from "../ops/elementwise/apply.js";
import { concat, split } from "../ops/shapes/concat.js";
import { cumprod, cumsum } from "../ops/reduce/cumulative.js";
import * as math from "../ops/elementwise/elementwise.js";
import { checkedForFloat } from "../ops/elementwise/float-range.js";
import { gather, scatter } from "../ops/indexing/gather.js";
import { putAlongAxis, takeAlongAxis } from "../ops/indexing/along-axis.js";
import { indicesFromDevice, indicesFromHost } from "../ops/indexing/indices.js";
import { matmul } from "../ops/matmul/matmul.js";
import { pad, type PadOptions, type PadWidths } from "../ops/shapes/pad.js";
import * as reductions from "../ops/reduce/reduce.js";
import { roundTo } from "../ops/elementwise/round.js";
import { flip, slice, sliceUpdate, type SliceSpec } from "../ops/shapes/slice.js";
import { logSoftmax, softmax } from "../ops/norm/softmax.js";
import { argsort, sort, topK } from "../ops/sort/sort.js";
import { moveTo } from "../ops/shapes/transfer.js";
import { triangle } from "../ops/shapes/triangle.js";
import {
  broadcastTo,
  detach,
  expandDims,
  repeat,
  reshape,
  squeeze,
  swapAxes,
  tile,
  transpose,
} from "../ops/shapes/views.js";
import { checkAxes, checkAxis, formatShape, publicShape, sizeOf, type Axes, type Shape } from "../graph/shape.js";
import { defaultDType, uploadList } from "../graph/host/upload.js";
import { checkCallOptions, usageOf } from "../graph/usage.js";
import { Version } from "../graph/version.js";
import { HELD } from "../graph/leftovers.js";
import { listener } from "./compile/listener.js";
import { angle, imag, magnitude, real } from "../ops/elementwise/complex.js";
import { isInf, nanToNum, type NanToNumOptions } from "../ops/elementwise/non-finite.js";
import { nonzero, select } from "../ops/indexing/mask.js";
import { diagonal as diagonalOf } from "../ops/shapes/diagonal.js";
import { diff, roll } from "../ops/shapes/shift.js";
import { unique, type UniqueOptions } from "../ops/sort/unique.js";
import { type NamedTuple, namedTuple } from "./named-tuple.js";
import { quantile, type QuantileOptions } from "../ops/statistics/quantile.js";

/** A tensor, or numbers from which one can be made. */
export type TensorLike = Tensor | HostData;

export type DeviceLike = Device | DeviceName;

export interface ReduceOptions {
  /** Leave each reduced axis in place, with length 1, so that the result broadcasts against the input. */
  readonly keepDims?: boolean;
}

export interface VarianceOptions extends ReduceOptions {
  /** Divide by the count minus this: 1 gives the sample variance. 0 by default, as in NumPy. */
  readonly ddof?: number;
}

export interface SortOptions {
  /** Put the greatest first. */
  readonly descending?: boolean;
}

export interface ScatterOptions {
  /** Add the updates to what is there, instead of replacing it. */
  readonly add?: boolean;
}

export interface DiffOptions {
  /** How many times to take the differences; 1 by default. */
  readonly n?: number;
  /** Goes before the elements first. A single number is repeated to fit. */
  readonly prepend?: TensorLike;
  /** Goes after them. */
  readonly append?: TensorLike;
}

/** The values, and those others that were asked for. */
export interface Unique {
  /** The distinct elements, in order. */
  values: Tensor;
  /** With `returnIndex`: where each value first occurs. */
  indices: Tensor;
  /** With `returnInverse`: each element's place among the values. */
  inverse: Tensor;
  /** With `returnCounts`: how often each value occurs. */
  counts: Tensor;
}

/** Numbers that were given in one array, or as separate arguments. */
function spread<T>(given: readonly (number | T)[]): T {
  return (given.length === 1 && typeof given[0] !== "number" ? given[0] : given) as T;
}

/** An array of numbers on a device. Operations never change their inputs, and run when a result is needed. */
export class Tensor implements Bindable {
  /** The type of its elements, such as "float32". */
  readonly dtype: DType;
  /** Where its elements are. */
  readonly device: Device;
  readonly #lengths: Shape;
  #frozen: Shape | undefined;
  #held: Value | undefined;
  #notes: unknown[] | undefined;

  static {
    onMissingProperty(this, HABITS);
  }

  private constructor(value: Value) {
    if (!(value instanceof Value))
      throw new TypeError("Write tensor([1, 2]), or tensor.zeros(shape), for new Tensor(…).");
    this.#held = value.retain();
    this.#lengths = value.shape;
    this.dtype = value.dtype;
    this.device = value.device;
    value.graph?.holders.push(this);
    listener.current?.made(this);
  }

  /** @internal */
  static of(value: Value): Tensor {
    return new Tensor(value);
  }

  /** @internal Gives `target` the elements of `source`, as a user's shader that writes to it does. */
  static overwrite(target: Tensor, source: Tensor): void {
    const previous = target.#held;
    target.#held = source.#value.retain();
    previous?.release();
  }

  /** @internal For `TensorMap`. */
  static notesOf(tensor: Tensor): unknown[] | undefined {
    return tensor.#notes;
  }

  /** @internal */
  static startNotes(tensor: Tensor, length: number): unknown[] {
    // oxlint-disable-next-line unicorn/no-new-array
    return (tensor.#notes = new Array(length));
  }

  /** @internal Wraps the value that `build` gives, and frees the others that it made on the way. */
  static build(build: () => Value): Tensor {
    return scoped(() => new Tensor(build()));
  }

  /** @internal Anything but a tensor is uploaded to `device`. float64 and complex64 are refused. */
  static valueFor(operation: string, data: TensorLike, device?: Device): Value {
    const value = Tensor.anyValueFor(operation, data, device);
    checkTaken(operation, value.dtype);
    return value;
  }

  /** @internal The same, for work that is right in every dtype. */
  static anyValueFor(operation: string, data: TensorLike, device?: Device): Value {
    if (data instanceof Tensor) return data.#value;
    const list = new List(operation, data);
    return uploadList(operation, list, resolveDevice(device), defaultDType(operation, list));
  }

  /** @internal A tensor's value; anything else stays as it is. */
  static unwrap(data: TensorLike): Given {
    return data instanceof Tensor ? data.#value : data;
  }

  /** @internal A scalar stays one, to take its dtype from the tensors beside it. */
  static operandFor(operation: string, data: TensorLike, device: Device): Operand {
    return isScalar(data) ? data : Tensor.anyValueFor(operation, data, device);
  }

  /** @internal For an argument that the host needs. A tensor's numbers are read from its device. */
  static numbersOf(operation: string, data: TensorLike): Pick<FlatData, "elements" | "shape"> {
    if (!(data instanceof Tensor)) return flatten(operation, data);
    checkReal(operation, data.dtype);
    checkUntracked(operation, data.#value, "an argument whose numbers are read");
    return { elements: data.data(), shape: data.#lengths };
  }

  get #value(): Value {
    const value = this.#held;
    if (!value) throw new Error(`This ${this.dtype} ${formatShape(this.#lengths)} tensor has been disposed.`);
    listener.current?.used(this);
    return value.graph === openGraph.current ? value : fromOutside(value);
  }

  /** @internal */
  get [HELD](): Value | undefined {
    return this.#held;
  }

  /** The length of each axis. `shape[-1]` is that of the last. */
  get shape(): Shape {
    // A copy, because V8 reads a frozen array slowly.
    return (this.#frozen ??= publicShape(this.#lengths));
  }

  /** The length of the first axis, as Python's `len` gives. */
  get length(): number {
    if (this.#lengths.length > 0) return this.#lengths[0];
    throw new TypeError("A tensor with no axes has no length. Use item() for its number.");
  }

  /** The number of elements. */
  get size(): number {
    return sizeOf(this.#lengths);
  }

  /** Whether `dispose` has been called. */
  get disposed(): boolean {
    return !this.#held;
  }

  /**
   * Copies the elements to a flat typed array. Halves come as a Float32Array, bool as a Uint8Array, and complex numbers
   * as a Float32Array of real and imaginary parts in turn.
   */
  data<T extends TypedArray = Float32Array>(): T {
    return decode(download(this.#value), this.dtype) as T;
  }

  /**
   * Copies the elements to nested arrays, or with no axes gives the element. 64-bit integers come as numbers, or as
   * bigints if any is past 2^53.
   */
  toArray(): Elements;
  toArray<T extends Scalar | Complex>(): Nested<T>;
  toArray(): Nested<Scalar | Complex> {
    checkNestable("toArray", this.#lengths, this.dtype);
    return nest(this.data(), this.dtype, this.#lengths);
  }

  /** The only element. A complex one is `{ re, im }`. */
  item<T extends Scalar | Complex = number>(): T {
    if (this.size !== 1) {
      throw new RangeError(
        `item: shape ${formatShape(this.#lengths)} has ${this.size} elements, not 1. Use toArray().`,
      );
    }
    return scalarReader(this.data(), this.dtype)(0) as T;
  }

  /** The same elements on another device. */
  to(device: DeviceLike): Tensor {
    if (typeof device === "string" && Object.hasOwn(DTYPES, device)) {
      throw new TypeError(`to: expected a device. For another dtype, write astype("${device}").`);
    }
    return Tensor.build(() => moveTo(this.#value, resolveDevice(device)));
  }

  /** Queues the operations that this tensor is waiting on, without waiting for them. Gives the tensor itself. */
  evaluate(): this {
    request(this.#value);
    return this;
  }

  /** The Metal shader that computes this tensor, or that did, with all that is fused into it. */
  source(): string {
    return sourceOf(this.#value);
  }

  /** The same elements as a constant, through which no gradient passes. */
  detach(): Tensor {
    return Tensor.build(() => detach(this.#value));
  }

  /** Converts the elements. Floats are cut toward zero, and clamped, on their way to integers. */
  astype(dtype: DType): Tensor {
    return Tensor.build(() => astype(this.#value, checkDType("astype", dtype)));
  }

  /** Frees the memory now, without waiting for the garbage collector. Tensors made from this one stay valid. */
  dispose(): void {
    const value = this.#held;
    this.#held = undefined;
    value?.release();
  }

  /** The elementwise sum. Shapes broadcast as in NumPy. */
  add(other: TensorLike): Tensor {
    return this.#binary(math.add, other);
  }

  /** The elementwise difference. */
  sub(other: TensorLike): Tensor {
    return this.#binary(math.sub, other);
  }

  /** The elementwise product; see `matmul` for the matrix product. */
  mul(other: TensorLike): Tensor {
    return this.#binary(math.mul, other);
  }

  /** The elementwise quotient. Integers give float32. */
  div(other: TensorLike): Tensor {
    return this.#binary(math.div, other);
  }

  /** The quotient, rounded down. Integers stay integers. */
  floorDiv(other: TensorLike): Tensor {
    return this.#binary(math.floorDiv, other);
  }

  /** Each element raised to a power. */
  pow(other: TensorLike): Tensor {
    return this.#binary(math.pow, other);
  }

  /** The remainder, with the divisor's sign, as in NumPy. */
  mod(other: TensorLike): Tensor {
    return this.#binary(math.mod, other);
  }

  /** The angle of the point (x, this), in radians. */
  atan2(x: TensorLike): Tensor {
    return this.#binary(math.atan2, x);
  }

  /** The greater of each pair of elements. */
  maximum(other: TensorLike): Tensor {
    return this.#binary(math.maximum, other);
  }

  /** The lesser of each pair of elements. */
  minimum(other: TensorLike): Tensor {
    return this.#binary(math.minimum, other);
  }

  /** Where the elements are equal, as bool. */
  eq(other: TensorLike): Tensor {
    return this.#binary(math.eq, other);
  }

  /** Where the elements differ, as bool. */
  ne(other: TensorLike): Tensor {
    return this.#binary(math.ne, other);
  }

  /** Where this is less, as bool. */
  lt(other: TensorLike): Tensor {
    return this.#binary(math.lt, other);
  }

  /** Where this is less or equal, as bool. */
  le(other: TensorLike): Tensor {
    return this.#binary(math.le, other);
  }

  /** Where this is greater, as bool. */
  gt(other: TensorLike): Tensor {
    return this.#binary(math.gt, other);
  }

  /** Where this is greater or equal, as bool. */
  ge(other: TensorLike): Tensor {
    return this.#binary(math.ge, other);
  }

  /** Where both are nonzero, as bool. */
  and(other: TensorLike): Tensor {
    return this.#binary(math.and, other);
  }

  /** Where either is nonzero, as bool. */
  or(other: TensorLike): Tensor {
    return this.#binary(math.or, other);
  }

  /** Where exactly one is nonzero, as bool. */
  xor(other: TensorLike): Tensor {
    return this.#binary(math.xor, other);
  }

  /** Where the elements are zero, as bool. */
  not(): Tensor {
    return this.#unary(math.not);
  }

  /** The bits that both integers have. */
  bitwiseAnd(other: TensorLike): Tensor {
    return this.#binary(math.bitwiseAnd, other);
  }

  /** The bits that either integer has. */
  bitwiseOr(other: TensorLike): Tensor {
    return this.#binary(math.bitwiseOr, other);
  }

  /** The bits that exactly one of the integers has. */
  bitwiseXor(other: TensorLike): Tensor {
    return this.#binary(math.bitwiseXor, other);
  }

  /** Each integer's bits, moved left. */
  leftShift(count: TensorLike): Tensor {
    return this.#binary(math.leftShift, count);
  }

  /** Each integer's bits, moved right. A negative one stays negative. */
  rightShift(count: TensorLike): Tensor {
    return this.#binary(math.rightShift, count);
  }

  /** Where the elements are NaN, as bool. */
  isNaN(): Tensor {
    return this.#unary(math.isNaN);
  }

  /** Where the elements are neither NaN nor infinite, as bool. */
  isFinite(): Tensor {
    return this.#unary(math.isFinite);
  }

  /** Where the elements are infinite, as bool. */
  isInf(): Tensor {
    return this.#unary(isInf);
  }

  /** Replaces NaN with 0, and infinities with the greatest and least finite numbers, or with those given. */
  nanToNum(options: NanToNumOptions = {}): Tensor {
    return Tensor.build(() => nanToNum(this.#value, options));
  }

  /** −x. */
  neg(): Tensor {
    return this.#unary(math.neg);
  }

  /** |x|. */
  abs(): Tensor {
    return this.#unary(magnitude);
  }

  /** The real parts of complex numbers. */
  real(): Tensor {
    return this.#unary(real);
  }

  /** The imaginary parts of complex numbers. */
  imag(): Tensor {
    return this.#unary(imag);
  }

  /** The complex conjugates. */
  conj(): Tensor {
    return this.#unary(conj);
  }

  /** The phases of complex numbers, from −π to π. */
  angle(): Tensor {
    return this.#unary(angle);
  }

  /** −1, 0 or 1. */
  sign(): Tensor {
    return this.#unary(math.sign);
  }

  /** x². */
  square(): Tensor {
    return this.#unary(math.square);
  }

  /** 1 / x. */
  reciprocal(): Tensor {
    return this.#unary(math.reciprocal);
  }

  /** √x. */
  sqrt(): Tensor {
    return this.#unary(math.sqrt);
  }

  /** 1 / √x. */
  rsqrt(): Tensor {
    return this.#unary(math.rsqrt);
  }

  /** eˣ. */
  exp(): Tensor {
    return this.#unary(math.exp);
  }

  /** 2ˣ. */
  exp2(): Tensor {
    return this.#unary(math.exp2);
  }

  /** eˣ − 1, accurate near 0. */
  expm1(): Tensor {
    return this.#unary(math.expm1);
  }

  /** The natural logarithm. */
  log(): Tensor {
    return this.#unary(math.log);
  }

  /** The logarithm to base 2. */
  log2(): Tensor {
    return this.#unary(math.log2);
  }

  /** The logarithm to base 10. */
  log10(): Tensor {
    return this.#unary(math.log10);
  }

  /** log(1 + x), accurate near 0. */
  log1p(): Tensor {
    return this.#unary(math.log1p);
  }

  /** The sine, of radians. */
  sin(): Tensor {
    return this.#periodic(math.sin);
  }

  /** The cosine, of radians. */
  cos(): Tensor {
    return this.#periodic(math.cos);
  }

  /** The tangent, of radians. */
  tan(): Tensor {
    return this.#periodic(math.tan);
  }

  /** The inverse sine. */
  asin(): Tensor {
    return this.#unary(math.asin);
  }

  /** The inverse cosine. */
  acos(): Tensor {
    return this.#unary(math.acos);
  }

  /** The inverse tangent. */
  atan(): Tensor {
    return this.#unary(math.atan);
  }

  /** The hyperbolic sine. */
  sinh(): Tensor {
    return this.#unary(math.sinh);
  }

  /** The hyperbolic cosine. */
  cosh(): Tensor {
    return this.#unary(math.cosh);
  }

  /** The hyperbolic tangent. */
  tanh(): Tensor {
    return this.#unary(math.tanh);
  }

  /** The inverse hyperbolic sine. */
  asinh(): Tensor {
    return this.#unary(math.asinh);
  }

  /** The inverse hyperbolic cosine. */
  acosh(): Tensor {
    return this.#unary(math.acosh);
  }

  /** The inverse hyperbolic tangent. */
  atanh(): Tensor {
    return this.#unary(math.atanh);
  }

  /** The error function. */
  erf(): Tensor {
    return this.#unary(math.erf);
  }

  /** 1 / (1 + e⁻ˣ). */
  sigmoid(): Tensor {
    return this.#unary(math.sigmoid);
  }

  /** max(x, 0). */
  relu(): Tensor {
    return this.#unary(math.relu);
  }

  /** Rounds down. */
  floor(): Tensor {
    return this.#unary(math.floor);
  }

  /** Rounds up. */
  ceil(): Tensor {
    return this.#unary(math.ceil);
  }

  /** Rounds toward zero. */
  trunc(): Tensor {
    return this.#unary(math.trunc);
  }

  /** Rounds to so many decimal places, and halves to even. −1 rounds to tens, and so on. */
  round(decimals: number = 0): Tensor {
    if (typeof decimals !== "number") {
      throw new TypeError(`round: decimals must be a number, but is ${quote(decimals)}.${usageOf("round")}`);
    }
    checkInteger("round", "decimals", decimals, -308, 308);
    return Tensor.build(() => roundTo(this.#value, decimals));
  }

  /** The sum over an axis, several, or all. Integers and bool give int64. */
  sum(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("sum", reductions.sum, axis, options);
  }

  /** The product over an axis, several, or all. */
  prod(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("prod", reductions.prod, axis, options);
  }

  /** The mean over an axis, several, or all. */
  mean(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("mean", reductions.mean, axis, options);
  }

  /** The variance over an axis, several, or all. */
  var(axis?: Axes, options?: VarianceOptions): Tensor {
    return this.#reduce("var", reductions.variance, axis, options, "ddof");
  }

  /** The standard deviation over an axis, several, or all. */
  std(axis?: Axes, options?: VarianceOptions): Tensor {
    return this.#reduce("std", reductions.std, axis, options, "ddof");
  }

  /** The middle element over an axis, several, or all, or the mean of the two middle ones. */
  median(axis?: Axes, options: ReduceOptions = {}): Tensor {
    checkCallOptions("median", options, ["keepDims"]);
    return Tensor.build(() => quantile("median", this.#value, { elements: [0.5], shape: [] }, axis, options));
  }

  /** The number below which a share `q` of the elements lie, over an axis, several, or all. A list adds a first axis. */
  quantile(q: TensorLike, axis?: Axes, options: QuantileOptions = {}): Tensor {
    if (q === undefined || isKeyed(q))
      throw new TypeError(`quantile: expected q, but got ${quote(q)}.${usageOf("quantile")}`);
    checkCallOptions("quantile", options, ["keepDims", "method"]);
    return Tensor.build(() => quantile("quantile", this.#value, Tensor.numbersOf("quantile", q), axis, options));
  }

  /** The Euclidean length over an axis, several, or all. */
  norm(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("norm", reductions.norm, axis, options);
  }

  /** log(sum(exp(x))) over an axis, several, or all, without overflow. */
  logSumExp(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("logSumExp", reductions.logSumExp, axis, options);
  }

  /** The greatest element over an axis, several, or all. */
  max(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("max", reductions.max, axis, options);
  }

  /** The least element over an axis, several, or all. */
  min(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("min", reductions.min, axis, options);
  }

  /** The index of the first greatest element along an axis; with no axis, of the flattened tensor. */
  argmax(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("argmax", reductions.argmax, axis, options);
  }

  /** The index of the first least element along an axis; with no axis, of the flattened tensor. */
  argmin(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("argmin", reductions.argmin, axis, options);
  }

  /** Whether any element is nonzero, over an axis, several, or all. */
  any(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("any", reductions.any, axis, options);
  }

  /** Whether every element is nonzero, over an axis, several, or all. */
  all(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("all", reductions.all, axis, options);
  }

  /** Limits each element to a range. A null bound leaves that side open. */
  clip(least: TensorLike | null, most: TensorLike | null = null): Tensor {
    if (least?.constructor === Object || (least === undefined && most === null)) {
      throw new TypeError(`clip: expected a bound, but got ${quote(least)}.${usageOf("clip")}`);
    }
    if (least === null || least === undefined) return most === null ? this.astype(this.dtype) : this.minimum(most);
    if (most === null) return this.maximum(least);
    return Tensor.build(() =>
      math.clip(...operandsFor("clip", [this.#value, Tensor.unwrap(least), Tensor.unwrap(most)], this.device)),
    );
  }

  /** The running sums along an axis; with no axis, of the flattened tensor. */
  cumsum(axis?: number): Tensor {
    return Tensor.build(() => cumsum(...this.#alongOrFlat("cumsum", axis)));
  }

  /** The running products along an axis; with no axis, of the flattened tensor. */
  cumprod(axis?: number): Tensor {
    return Tensor.build(() => cumprod(...this.#alongOrFlat("cumprod", axis)));
  }

  /** Each element less the one before it, along an axis; the last by default. */
  diff(axis: number = -1, options: DiffOptions = {}): Tensor {
    checkCallOptions("diff", options, ["n", "prepend", "append"]);
    const along = checkAxis("diff", axis, this.#lengths);
    const times = checkInteger("diff", "n", options.n ?? 1);
    const given = [options.prepend, this, options.append].filter((part) => part !== undefined);
    return Tensor.build(() => {
      const parts = valuesFor("diff", given.map(Tensor.unwrap), this.device).map((part) =>
        part.shape.length === 0 ? broadcastTo(part, this.#lengths.with(along, 1)) : part,
      );
      return diff(parts.length > 1 && times > 0 ? concat(parts, along) : this.#value, along, times);
    });
  }

  /** Turns scores into probabilities along an axis; the last by default. */
  softmax(axis: number = -1): Tensor {
    return Tensor.build(() => softmax(this.#value, checkAxis("softmax", axis, this.#lengths)));
  }

  /** The logarithm of `softmax`, without its underflow. */
  logSoftmax(axis: number = -1): Tensor {
    return Tensor.build(() => logSoftmax(this.#value, checkAxis("logSoftmax", axis, this.#lengths)));
  }

  /** Sorts along an axis, the last by default. NaN counts as the greatest. */
  sort(axis: number = -1, options: SortOptions = {}): Tensor {
    return this.#sort("sort", sort, axis, options);
  }

  /** The indices that would sort along an axis. Equal elements keep their order. */
  argsort(axis: number = -1, options: SortOptions = {}): Tensor {
    return this.#sort("argsort", argsort, axis, options);
  }

  /** The k greatest elements along an axis, greatest first, and their indices. Ties go to the lower index. */
  topK(
    k: number,
    axis: number = -1,
  ): NamedTuple<{
    /** The k greatest elements. */
    values: Tensor;
    /** Their places along the axis. */
    indices: Tensor;
  }> {
    const along = checkAxis("topK", axis, this.#lengths);
    checkInteger("topK", "k", k, 0, this.#lengths[along]);
    return scoped(() => {
      const { values, indices } = topK(this.#value, k, along);
      return namedTuple({ values: new Tensor(values), indices: new Tensor(indices) });
    });
  }

  /** The distinct elements, in order. Any of the `return…` options makes it `{ values, indices, inverse, counts }`. */
  unique(options?: Pick<UniqueOptions, "axis">): Tensor;
  unique(options: UniqueOptions): NamedTuple<Unique>;
  unique(options: UniqueOptions = {}): Tensor | Unique {
    return scoped(() => {
      const found = Object.entries(unique(this.#value, options)).map(
        ([name, value]) => [name, new Tensor(value)] as const,
      );
      return found.length > 1 ? namedTuple(Object.fromEntries(found) as unknown as Unique) : found[0][1];
    });
  }

  /** The matrix product over the last two axes. Leading axes broadcast, and either side may be a vector. */
  matmul(other: TensorLike): Tensor {
    return Tensor.build(() => {
      const [a, b] = valuesFor("matmul", [this.#value, Tensor.unwrap(other)], this.device);
      return matmul(a, b);
    });
  }

  /** The same elements in another shape. One length may be −1, to be worked out. */
  reshape(shape: Shape): Tensor;
  reshape(...shape: number[]): Tensor;
  reshape(...given: (number | Shape)[]): Tensor {
    return Tensor.build(() => reshape(this.#value, spread(given)));
  }

  /** Merges the axes from `first` to `last`, which is all of them by default, into one. */
  flatten(first: number = 0, last: number = -1): Tensor {
    const shape = this.#lengths.length > 0 ? this.#lengths : [1];
    const [from, to] = [checkAxis("flatten", first, shape), checkAxis("flatten", last, shape)];
    if (from > to) throw new RangeError(`flatten: the first axis, ${first}, comes after the last, ${last}.`);
    return this.reshape(shape.toSpliced(from, to - from + 1, sizeOf(shape.slice(from, to + 1))));
  }

  /** Reverses the axes, or puts them in the order given. */
  transpose(axes?: readonly number[]): Tensor;
  transpose(...axes: number[]): Tensor;
  transpose(...given: (number | readonly number[] | undefined)[]): Tensor {
    const order = given.length === 0 ? undefined : (spread(given) ?? undefined);
    const rank = this.#lengths.length;
    if (given.length === 2 && rank === 2 && checkAxes("transpose", order, this.#lengths)[0] === 0) {
      throw new TypeError(
        `transpose(${given.join(", ")}) exchanges the axes in PyTorch, and keeps them in NumPy. ` +
          "Write swapAxes(0, 1) for the first, or transpose([0, 1]) for the second.",
      );
    }
    return Tensor.build(() => transpose(this.#value, order));
  }

  /** Exchanges two axes. */
  swapAxes(a: number, b: number): Tensor {
    return Tensor.build(() => swapAxes(this.#value, a, b));
  }

  /** Reverses the order along an axis, several, or all. */
  flip(axis?: Axes): Tensor;
  flip(...axes: number[]): Tensor;
  flip(...given: Axes[]): Tensor {
    const axes = given.length === 0 ? undefined : spread(given);
    return Tensor.build(() => flip(this.#value, checkAxes("flip", axes, this.#lengths)));
  }

  /** Moves the elements along an axis, or several, and round from the end to the start; with no axis, as if flattened. */
  roll(shift: number | readonly number[], axis?: Axes): Tensor {
    return Tensor.build(() => roll(this.#value, shift, axis));
  }

  /** Removes an axis of length 1, several, or all that there are. */
  squeeze(axis?: Axes): Tensor;
  squeeze(...axes: number[]): Tensor;
  squeeze(...given: Axes[]): Tensor {
    const axes = given.length === 0 ? undefined : spread(given);
    const single = [...this.#lengths.keys()].filter((each) => this.#lengths[each] === 1);
    return Tensor.build(() => squeeze(this.#value, checkAxes("squeeze", axes ?? single, this.#lengths)));
  }

  /** Inserts an axis of length 1. */
  expandDims(axis: number): Tensor {
    const rank = this.#lengths.length + 1;
    checkInteger("expandDims", "axis", axis, -rank, rank - 1);
    return Tensor.build(() => expandDims(this.#value, (axis + rank) % rank));
  }

  /** Repeats the elements to fill a shape, by NumPy's broadcasting rules. */
  broadcastTo(shape: Shape): Tensor {
    return Tensor.build(() => broadcastTo(this.#value, shape));
  }

  /** Repeats the whole tensor so many times along each axis. */
  tile(counts: Shape): Tensor;
  tile(...counts: [number, ...number[]]): Tensor;
  tile(first: number | Shape, ...rest: number[]): Tensor {
    return Tensor.build(() => tile(this.#value, spread([first, ...rest])));
  }

  /** Repeats each element along an axis; with no axis, of the flattened tensor. */
  repeat(count: number, axis?: number): Tensor {
    if (typeof count !== "number") {
      throw new TypeError(`repeat: count must be one number, but is ${quote(count)}.${usageOf("repeat")}`);
    }
    checkInteger("repeat", "count", count, 0, 2 ** 32);
    return Tensor.build(() => {
      const [value, along] = this.#alongOrFlat("repeat", axis);
      return repeat(value, count, along);
    });
  }

  /** Adds elements around the edges: one width, or `[before, after]`, for all axes, or such a pair for each. */
  pad(widths: PadWidths, options: PadOptions = {}): Tensor {
    checkFiller(this.#value, options ?? {});
    return Tensor.build(() => pad(this.#value, widths, options));
  }

  /** Cuts along an axis, into so many equal parts, or at the given indices. */
  split(parts: number | readonly number[], axis: number = 0): Tensor[] {
    return scoped(() => split(this.#value, parts, checkAxis("split", axis, this.#lengths)).map(Tensor.of));
  }

  /** Zeroes what is above a diagonal of the last two axes: the main one, or the one so far above it. */
  tril(diagonal: number = 0): Tensor {
    return Tensor.build(() => triangle("tril", this.#value, diagonal));
  }

  /** Zeroes what is below a diagonal of the last two axes: the main one, or the one so far above it. */
  triu(diagonal: number = 0): Tensor {
    return Tensor.build(() => triangle("triu", this.#value, diagonal));
  }

  /** A diagonal of two axes, the first two by default: the main one, or the one so far above it. It becomes the last axis. */
  diagonal(offset: number = 0, axis1: number = 0, axis2: number = 1): Tensor {
    return Tensor.build(() => diagonalOf("diagonal", this.#value, offset, axis1, axis2));
  }

  /** The sum of a `diagonal`. */
  trace(offset: number = 0, axis1: number = 0, axis2: number = 1): Tensor {
    return Tensor.build(() => {
      const elements = diagonalOf("trace", this.#value, offset, axis1, axis2);
      return reductions.sum(elements, { axes: [elements.shape.length - 1] });
    });
  }

  /** The indices of the nonzero elements, with a vector for each axis: `const [rows, columns] = t.nonzero()`. */
  nonzero(): Tensor[] {
    return scoped(() => nonzero(this.#value).map(Tensor.of));
  }

  /** NumPy's `t[mask]`: the elements, or rows, where a bool mask is true. `t.select(mask, 1)` is `t[:, mask]`. */
  select(mask: TensorLike, axis: number = 0): Tensor {
    return Tensor.build(() => select(this.#value, Tensor.anyValueFor("select", mask, this.device), axis));
  }

  /**
   * NumPy's indexing, with one argument for each axis: an index, `[start, stop, step]`, or null for all of it.
   * `t.slice(0, [2, 5])` is `t[0, 2:5]`, `t.slice(null, -1)` is `t[:, -1]`, and `t.slice("...", 0)` is `t[..., 0]`.
   */
  slice(...axes: SliceSpec[]): Tensor {
    return Tensor.build(() => slice(this.#value, axes));
  }

  /** A copy in which the part that `slice(...axes)` would give is replaced by `update`, which broadcasts. */
  sliceUpdate(update: TensorLike, ...axes: SliceSpec[]): Tensor {
    return Tensor.build(() => sliceUpdate(this.#value, axes, this.#update("sliceUpdate", update)));
  }

  /** Picks entries along an axis, as NumPy's `take` does: `embeddings.gather(tokenIds)`. */
  gather(indices: TensorLike, axis: number = 0): Tensor {
    const along = checkAxis("gather", axis, this.#lengths);
    return Tensor.build(() => gather(this.#value, this.#indices("gather", indices, along), along));
  }

  /** A copy with `updates` in the entries that `gather` would pick. Where an index repeats, the last update wins. */
  scatter(indices: TensorLike, updates: TensorLike, axis: number = 0, options: ScatterOptions = {}): Tensor {
    return this.#scatter("scatter", scatter, indices, updates, axis, options);
  }

  /** Picks one element for each index, along an axis, as PyTorch's `gather` does. `indices` has as many axes. */
  takeAlongAxis(indices: TensorLike, axis: number = -1): Tensor {
    const along = checkAxis("takeAlongAxis", axis, this.#lengths);
    return Tensor.build(() => takeAlongAxis(this.#value, this.#indices("takeAlongAxis", indices, along), along));
  }

  /** A copy with `updates` in the elements that `takeAlongAxis` would pick, as PyTorch's `scatter` gives. */
  putAlongAxis(indices: TensorLike, updates: TensorLike, axis: number = -1, options: ScatterOptions = {}): Tensor {
    return this.#scatter("putAlongAxis", putAlongAxis, indices, updates, axis, options);
  }

  /** Its dtype, shape and elements as text, shortened if there are many. */
  toString(): string {
    announceText(this);
    return this.#held ? formatTensor(this.#held) : `${headline(this)}, disposed`;
  }

  /** The elements as nested arrays, for `JSON.stringify`. An integer past 2^53 is an error. */
  toJSON(): Nested<Scalar | Complex> {
    checkNestable("toJSON", this.#lengths, this.dtype);
    const values = this.data();
    if (needsBigints(values, this.dtype)) {
      throw new RangeError(
        "toJSON: an integer past 2^53 would change when the JSON is read. Use Array.from(t.data(), String) for their digits.",
      );
    }
    return nest(values, this.dtype, this.#lengths);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [Symbol.toPrimitive](hint: string): string {
    if (hint === "string") return this.toString();
    throw new TypeError(
      "JavaScript's operators do not work on tensors. Write a.add(b) for a + b, and likewise sub, mul, div, lt or gt. " +
        "a.item() gives a number, and String(a) gives text.",
    );
  }

  [inspect.custom](depth: number | null, options: InspectOptions): string {
    const isNested = depth !== null && depth < (options.depth ?? Infinity);
    return isNested && this.#held && this.size > 1 ? headline(this) : this.toString();
  }

  [bind]({ device, writes }: Binding): Buffer {
    const value = this.#value;
    if (device !== this.device) {
      throw new TypeError(`The tensor is on ${this.device.backend}. Move it with to("${device.backend}").`);
    }
    if (isTracked(value)) {
      throw new TypeError("A gradient cannot pass through a shader. Use tensor.customGrad, or detach() the tensor.");
    }
    value.graph?.resolve(value);
    verify(value.checks);
    // A user's work may be queued long after it was bound, and older versions rely on a newer one's elements.
    const current = wholeBase(value) && evaluate(value);
    if (current instanceof Version) current.pin();
    if (!writes) return evaluate(value);
    const own = scoped(() => (current instanceof Version ? copyOf(value) : exclusive(value)).retain());
    this.#held = own;
    value.release();
    const buffer = evaluate(own);
    stored(own).source = undefined;
    return buffer;
  }

  #unary(operation: (value: Value) => Value): Tensor {
    return Tensor.build(() => operation(this.#value));
  }

  #binary(operation: Elementwise, other: TensorLike): Tensor {
    return Tensor.build(() => applyBinary(operation, this.#value, Tensor.unwrap(other)));
  }

  /** An integer that was rounded on its way in would give quite another result. */
  #periodic(operation: Elementwise): Tensor {
    return Tensor.build(() => operation(checkedForFloat(operation.operation, this.#value, "float32")));
  }

  #sort(name: string, order: typeof sort, axis: number, options: SortOptions): Tensor {
    checkCallOptions(name, options, ["descending"]);
    const descending = checkFlag(name, "descending", options.descending);
    return Tensor.build(() => order(this.#value, checkAxis(name, axis, this.#lengths), descending));
  }

  #reduce(
    name: string,
    reduction: reductions.Reduction,
    axis: Axes,
    options: VarianceOptions = {},
    ...extra: string[]
  ): Tensor {
    if (typeof options === "number") {
      throw new TypeError(`${name}: several axes go in an array, as in ${name}(${quote([axis, options])}).`);
    }
    checkCallOptions(name, options, ["keepDims", ...extra]);
    if (name !== "sum" && name !== "mean") checkReal(name, this.dtype);
    const axes = checkAxes(name, axis, this.#lengths);
    const ddof = checkInteger(name, "ddof", options.ddof ?? 0, 0, 2 ** 32);
    const keepDims = checkFlag(name, "keepDims", options.keepDims);
    return Tensor.build(() => reduction(this.#value, { axes, keepDims, ddof }));
  }

  #alongOrFlat(operation: string, axis: number | undefined): [Value, number] {
    if (axis === undefined || axis === null) return [reshape(this.#value, [this.size]), 0];
    return [this.#value, checkAxis(operation, axis, this.#lengths)];
  }

  #indices(operation: string, indices: TensorLike, axis: number): Value {
    return indices instanceof Tensor
      ? indicesFromDevice(operation, this.#value, axis, indices.#value)
      : indicesFromHost(operation, this.#value, axis, indices);
  }

  #update(operation: string, update: TensorLike): Operand {
    return updateFor(operation, Tensor.unwrap(update), this.#value);
  }

  #scatter(
    name: string,
    write: typeof putAlongAxis,
    indices: TensorLike,
    updates: TensorLike,
    axis: number,
    options: ScatterOptions,
  ): Tensor {
    checkCallOptions(name, options, ["add"]);
    const along = checkAxis(name, axis, this.#lengths);
    const how = checkFlag(name, "add", options.add) ? "add" : "replace";
    return Tensor.build(() =>
      write(this.#value, this.#indices(name, indices, along), this.#update(name, updates), along, how),
    );
  }
}
