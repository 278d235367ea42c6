import { inspect, type InspectOptions } from "node:util";
import { bind, type Bindable, type Binding } from "../device/bindable.js";
import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { resolveDevice, type DeviceName } from "../device/metal.js";
import { checkInteger, checkOptions, quote } from "./arguments.js";
import { checkDType, isScalar, type DType, type Scalar, type TypedArray } from "./dtype.js";
import { formatTensor, headline } from "./format.js";
import { verify } from "./graph/checks.js";
import { download, evaluate, exclusive, upload } from "./graph/evaluate.js";
import { scoped, type Value } from "./graph/value.js";
import { decode, encode, flatten, nest, toScalars, type HostData, type Nested } from "./host.js";
import { apply, astype, type Operand, type OperationName } from "./ops/elementwise.js";
import { gather, uploadIndices } from "./ops/gather.js";
import { matmul } from "./ops/matmul.js";
import { logSoftmax, REDUCTIONS, softmax } from "./ops/reduce.js";
import { topK } from "./ops/top-k.js";
import { broadcastTo, expandDims, reshape, slice, transpose, type SliceSpec } from "./ops/views.js";
import { checkAxes, checkAxis, formatShape, type Axes, type Shape } from "./shape.js";

/** A tensor, or numbers from which one can be made. */
export type TensorLike = Tensor | HostData;

export type DeviceLike = Device | DeviceName;

export interface ReduceOptions {
  /** Leave each reduced axis in place, with length 1, so that the result broadcasts against the input. */
  readonly keepDims?: boolean;
}

/** An array of numbers on a device. Operations never change their inputs, and run when a result is needed. */
export class Tensor implements Bindable {
  readonly shape: Shape;
  readonly dtype: DType;
  readonly device: Device;
  #held: Value | undefined;

  private constructor(value: Value) {
    this.#held = value.retain();
    this.shape = Object.freeze(value.shape);
    this.dtype = value.dtype;
    this.device = value.device;
  }

  /** @internal Wraps the value that `build` gives, and frees the others that it made on the way. */
  static build(build: () => Value): Tensor {
    return scoped(() => new Tensor(build()));
  }

  /** @internal Anything but a tensor is uploaded to `device`. */
  static valueFor(operation: string, data: TensorLike, device?: Device): Value {
    if (data instanceof Tensor) return data.#value;
    const flat = flatten(operation, data);
    return upload(resolveDevice(device), flat.dtype, flat.shape, encode(operation, flat, flat.dtype));
  }

  /** @internal A scalar stays one, to take its dtype from the tensors beside it. */
  static operandFor(operation: string, data: TensorLike, device: Device): Operand {
    return isScalar(data) ? data : Tensor.valueFor(operation, data, device);
  }

  get #value(): Value {
    if (!this.#held) throw new Error(`This ${this.dtype} ${formatShape(this.shape)} tensor has been disposed.`);
    return this.#held;
  }

  /** The number of elements. */
  get size(): number {
    return this.shape.reduce((product, length) => product * length, 1);
  }

  /** Whether `dispose` has been called. */
  get disposed(): boolean {
    return !this.#held;
  }

  /** Copies the elements to a flat typed array. Halves come as a Float32Array, and bool as a Uint8Array. */
  data(): TypedArray {
    return decode(download(this.#value), this.dtype);
  }

  /** Copies the elements to nested arrays. 64-bit integers come as numbers, or as bigints if any is past 2^53. */
  toArray(): Nested {
    return nest(toScalars(this.data(), this.dtype), this.shape);
  }

  /** The only element. */
  item<T extends Scalar = number>(): T {
    if (this.size !== 1) {
      throw new RangeError(`item: shape ${formatShape(this.shape)} has ${this.size} elements, not 1. Use toArray().`);
    }
    return toScalars(this.data(), this.dtype)[0] as T;
  }

  /** The same elements on another device. */
  to(device: DeviceLike): Tensor {
    const target = resolveDevice(device);
    const value = this.#value;
    return Tensor.build(() =>
      target === this.device ? value : upload(target, this.dtype, this.shape, download(value)),
    );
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
    return this.#binary("add", other);
  }

  /** The elementwise difference. */
  sub(other: TensorLike): Tensor {
    return this.#binary("sub", other);
  }

  /** The elementwise product; see `matmul` for the matrix product. */
  mul(other: TensorLike): Tensor {
    return this.#binary("mul", other);
  }

  /** The elementwise quotient. Integers give float32. */
  div(other: TensorLike): Tensor {
    return this.#binary("div", other);
  }

  /** Each element raised to a power. */
  pow(other: TensorLike): Tensor {
    return this.#binary("pow", other);
  }

  /** The remainder, with the divisor's sign, as in NumPy. */
  mod(other: TensorLike): Tensor {
    return this.#binary("mod", other);
  }

  /** The greater of each pair of elements. */
  maximum(other: TensorLike): Tensor {
    return this.#binary("maximum", other);
  }

  /** The lesser of each pair of elements. */
  minimum(other: TensorLike): Tensor {
    return this.#binary("minimum", other);
  }

  /** Where the elements are equal, as bool. */
  eq(other: TensorLike): Tensor {
    return this.#binary("eq", other);
  }

  /** Where the elements differ, as bool. */
  ne(other: TensorLike): Tensor {
    return this.#binary("ne", other);
  }

  /** Where this is less, as bool. */
  lt(other: TensorLike): Tensor {
    return this.#binary("lt", other);
  }

  /** Where this is less or equal, as bool. */
  le(other: TensorLike): Tensor {
    return this.#binary("le", other);
  }

  /** Where this is greater, as bool. */
  gt(other: TensorLike): Tensor {
    return this.#binary("gt", other);
  }

  /** Where this is greater or equal, as bool. */
  ge(other: TensorLike): Tensor {
    return this.#binary("ge", other);
  }

  /** Where both are nonzero, as bool. */
  and(other: TensorLike): Tensor {
    return this.#binary("and", other);
  }

  /** Where either is nonzero, as bool. */
  or(other: TensorLike): Tensor {
    return this.#binary("or", other);
  }

  /** Where the elements are zero, as bool. */
  not(): Tensor {
    return this.#unary("not");
  }

  /** Where the elements are NaN, as bool. */
  isNaN(): Tensor {
    return this.#unary("isNaN");
  }

  /** Where the elements are neither NaN nor infinite, as bool. */
  isFinite(): Tensor {
    return this.#unary("isFinite");
  }

  /** −x. */
  neg(): Tensor {
    return this.#unary("neg");
  }

  /** |x|. */
  abs(): Tensor {
    return this.#unary("abs");
  }

  /** −1, 0 or 1. */
  sign(): Tensor {
    return this.#unary("sign");
  }

  /** x². */
  square(): Tensor {
    return this.#unary("square");
  }

  /** √x. */
  sqrt(): Tensor {
    return this.#unary("sqrt");
  }

  /** 1 / √x. */
  rsqrt(): Tensor {
    return this.#unary("rsqrt");
  }

  /** eˣ. */
  exp(): Tensor {
    return this.#unary("exp");
  }

  /** The natural logarithm. */
  log(): Tensor {
    return this.#unary("log");
  }

  /** The logarithm to base 2. */
  log2(): Tensor {
    return this.#unary("log2");
  }

  /** The sine, of radians. */
  sin(): Tensor {
    return this.#unary("sin");
  }

  /** The cosine, of radians. */
  cos(): Tensor {
    return this.#unary("cos");
  }

  /** The tangent, of radians. */
  tan(): Tensor {
    return this.#unary("tan");
  }

  /** The hyperbolic tangent. */
  tanh(): Tensor {
    return this.#unary("tanh");
  }

  /** 1 / (1 + e⁻ˣ). */
  sigmoid(): Tensor {
    return this.#unary("sigmoid");
  }

  /** max(x, 0). */
  relu(): Tensor {
    return this.#unary("relu");
  }

  /** Rounds down. */
  floor(): Tensor {
    return this.#unary("floor");
  }

  /** Rounds up. */
  ceil(): Tensor {
    return this.#unary("ceil");
  }

  /** Rounds to the nearest whole number, and halves to the even one. */
  round(): Tensor {
    return this.#unary("round");
  }

  /** The sum over an axis, several, or all. Integers and bool give int64. */
  sum(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("sum", axis, options);
  }

  /** The product over an axis, several, or all. */
  prod(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("prod", axis, options);
  }

  /** The mean over an axis, several, or all. */
  mean(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("mean", axis, options);
  }

  /** The population variance over an axis, several, or all. */
  var(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("var", axis, options);
  }

  /** The population standard deviation over an axis, several, or all. */
  std(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("std", axis, options);
  }

  /** The greatest element over an axis, several, or all. */
  max(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("max", axis, options);
  }

  /** The least element over an axis, several, or all. */
  min(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("min", axis, options);
  }

  /** The index of the first greatest element along an axis; with no axis, of the flattened tensor. */
  argmax(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("argmax", axis, options);
  }

  /** The index of the first least element along an axis; with no axis, of the flattened tensor. */
  argmin(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("argmin", axis, options);
  }

  /** Whether any element is nonzero, over an axis, several, or all. */
  any(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("any", axis, options);
  }

  /** Whether every element is nonzero, over an axis, several, or all. */
  all(axis?: Axes, options?: ReduceOptions): Tensor {
    return this.#reduce("all", axis, options);
  }

  /** Limits each element to a range. */
  clip(least: TensorLike, most: TensorLike): Tensor {
    const operand = (bound: TensorLike): Operand => Tensor.operandFor("clip", bound, this.device);
    return Tensor.build(() => apply("minimum", apply("maximum", this.#value, operand(least)), operand(most)));
  }

  /** Turns scores into probabilities along an axis; the last by default. */
  softmax(axis: number = -1): Tensor {
    return Tensor.build(() => softmax(this.#value, checkAxis("softmax", axis, this.shape)));
  }

  /** The logarithm of `softmax`, without its underflow. */
  logSoftmax(axis: number = -1): Tensor {
    return Tensor.build(() => logSoftmax(this.#value, checkAxis("logSoftmax", axis, this.shape)));
  }

  /** The k greatest elements along an axis, greatest first, and their indices. Ties go to the lower index. */
  topK(k: number, axis: number = -1): { values: Tensor; indices: Tensor } {
    const along = checkAxis("topK", axis, this.shape);
    checkInteger("topK", "k", k, 0, this.shape[along]);
    return scoped(() => {
      const { values, indices } = topK(this.#value, k, along);
      return { values: new Tensor(values), indices: new Tensor(indices) };
    });
  }

  /** The matrix product over the last two axes. Leading axes broadcast, and either side may be a vector. */
  matmul(other: TensorLike): Tensor {
    return Tensor.build(() => matmul(this.#value, Tensor.valueFor("matmul", other, this.device)));
  }

  /** The same elements in another shape. One length may be −1, to be worked out. */
  reshape(shape: Shape): Tensor;
  reshape(...shape: number[]): Tensor;
  reshape(...given: (number | Shape)[]): Tensor {
    return Tensor.build(() => reshape(this.#value, given.flat()));
  }

  /** Reverses the axes, or puts them in the order given. */
  transpose(axes?: readonly number[]): Tensor;
  transpose(...axes: number[]): Tensor;
  transpose(...given: (number | readonly number[] | undefined)[]): Tensor {
    return Tensor.build(() => transpose(this.#value, given[0] === undefined ? undefined : (given.flat() as number[])));
  }

  /** Inserts an axis of length 1. */
  expandDims(axis: number): Tensor {
    const rank = this.shape.length + 1;
    checkInteger("expandDims", "axis", axis, -rank, rank - 1);
    return Tensor.build(() => expandDims(this.#value, (axis + rank) % rank));
  }

  /** Repeats the elements to fill a shape, by NumPy's broadcasting rules. */
  broadcastTo(shape: Shape): Tensor {
    return Tensor.build(() => broadcastTo(this.#value, shape));
  }

  /**
   * NumPy's indexing, with one argument for each axis: an index, `[start, stop, step]`, or null for all of it.
   * `t.slice(0, [2, 5])` is `t[0, 2:5]`, and `t.slice(null, -1)` is `t[:, -1]`.
   */
  slice(...axes: SliceSpec[]): Tensor {
    return Tensor.build(() => slice(this.#value, axes));
  }

  /** Picks entries along an axis, as NumPy's `take` does: `embeddings.gather(tokenIds)`. */
  gather(indices: TensorLike, axis: number = 0): Tensor {
    const value = this.#value;
    const along = checkAxis("gather", axis, this.shape);
    return Tensor.build(() =>
      gather(value, indices instanceof Tensor ? indices.#value : uploadIndices(value, along, indices), along),
    );
  }

  toString(): string {
    return this.#held ? formatTensor(this.#held) : `${headline(this)}, disposed`;
  }

  toJSON(): Nested {
    return this.toArray();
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

  /** @internal */
  [bind]({ device, writes }: Binding): Buffer {
    const value = this.#value;
    if (device !== this.device) {
      throw new TypeError(`The tensor is on ${this.device.backend}. Move it with to("${device.backend}").`);
    }
    verify(value.checks);
    const own = writes ? exclusive(value) : value;
    if (own !== value) {
      this.#held = own;
      value.release();
    }
    return evaluate(own);
  }

  #unary(name: OperationName): Tensor {
    return Tensor.build(() => apply(name, this.#value));
  }

  #binary(name: OperationName, other: TensorLike): Tensor {
    return Tensor.build(() => apply(name, this.#value, Tensor.operandFor(name, other, this.device)));
  }

  #reduce(name: keyof typeof REDUCTIONS, axis: Axes, options: ReduceOptions = {}): Tensor {
    if (typeof options === "number") {
      throw new TypeError(`${name}: several axes go in an array, as in ${name}(${quote([axis, options])}).`);
    }
    checkOptions(name, options, ["keepDims"]);
    const axes = checkAxes(name, axis, this.shape);
    return Tensor.build(() => REDUCTIONS[name](this.#value, axes, Boolean(options.keepDims)));
  }
}
