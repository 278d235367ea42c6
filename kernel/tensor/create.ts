import type { Device } from "../device/device.js";
import { resolveDevice } from "../device/metal.js";
import { Texture } from "../device/texture.js";
import { checkInteger, quote } from "../base/validate.js";
import { checkDType, isFloat, isInteger, isScalar, type DType, type FloatDType, type Scalar } from "../graph/dtype.js";
import { bounded, constant, positions, type Value } from "../graph/value.js";
import { converterTo } from "../graph/host/elements.js";
import { List } from "../graph/host/lists.js";
import { astype } from "../ops/elementwise/apply.js";
import { eq } from "../ops/elementwise/elementwise.js";
import { random, type Seed } from "../ops/random/random.js";
import { sequenceOn, spanning, stepping, type Bound } from "../ops/shapes/sequence.js";
import { argsort } from "../ops/sort/sort.js";
import { reshape } from "../ops/shapes/views.js";
import { checkShape, type Shape } from "../graph/shape.js";
import { Tensor, type DeviceLike, type TensorLike } from "./tensor.js";
import { valueOfTexture } from "./textures.js";
import { defaultDType, uploadList } from "../graph/host/upload.js";
import { checkCallOptions, usageOf } from "../graph/usage.js";
import { moveTo } from "../ops/shapes/transfer.js";

export interface CreateOptions {
  /**
   * The type of the elements. By default float32 for numbers, or that of the tensor, typed array, booleans or bigints
   * given.
   */
  readonly dtype?: DType;
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
}

export interface DataOptions extends CreateOptions {
  /** Lays the data out in this shape, row-major. */
  readonly shape?: Shape;
}

export interface RandomOptions extends CreateOptions {
  /** The type of the elements: float32 by default. */
  readonly dtype?: FloatDType;
  /** The same seed gives the same numbers, on every device. By default, they follow `tensor.seed`. */
  readonly seed?: Seed;
}

export interface IntegerOptions extends Omit<RandomOptions, "dtype"> {
  /** The type of the elements: int32 by default. */
  readonly dtype?: DType;
}

/** `usual` is the dtype if none is asked for, or the numbers that decide it. */
function resolve(operation: string, options: CreateOptions, usual: DType | List, ...extra: string[]): [Device, DType] {
  checkCallOptions(operation, options, ["dtype", "device", ...extra]);
  const dtype = options.dtype ?? (usual instanceof List ? defaultDType(operation, usual) : usual);
  return [resolveDevice(options.device), checkDType(operation, dtype)];
}

export function fromData(data: TensorLike | Texture, options: DataOptions = {}): Tensor {
  if (data instanceof Texture) {
    using pixels = Tensor.build(() => valueOfTexture(data));
    return fromData(pixels, options);
  }
  const shaped = (value: Value): Value =>
    options.shape === undefined || options.shape === null ? value : reshape(value, options.shape);
  if (data instanceof Tensor) {
    const [device, dtype] = resolve("tensor", options, data.dtype, "shape");
    const target = options.device ? device : data.device;
    // Metal has no float64, so that is converted before it moves.
    return Tensor.build(() => {
      const value = Tensor.anyValueFor("tensor", data);
      return shaped(astype(moveTo(value.dtype === "float64" ? astype(value, dtype) : value, target), dtype));
    });
  }
  const list = new List("tensor", data);
  const [device, dtype] = resolve("tensor", options, list, "shape");
  return Tensor.build(() => shaped(uploadList("tensor", list, device, dtype)));
}

function filled(operation: string, shape: Shape | number, value: Scalar, options: CreateOptions): Tensor {
  if (!isScalar(value)) throw new TypeError(`${operation}: the value must be a number, but is ${quote(value)}.`);
  const [device, dtype] = resolve(operation, options, new List(operation, value));
  const scalar = converterTo(operation, dtype)(value);
  return Tensor.build(() => constant(device, dtype, checkShape(operation, shape), scalar));
}

/** A tensor of zeros. */
export function zeros(shape: Shape | number, options: CreateOptions = {}): Tensor {
  return filled("zeros", shape, 0, options);
}

/** A tensor of ones. */
export function ones(shape: Shape | number, options: CreateOptions = {}): Tensor {
  return filled("ones", shape, 1, options);
}

/** A tensor with one value everywhere. */
export function full(shape: Shape | number, value: Scalar, options: CreateOptions = {}): Tensor {
  return filled("full", shape, value, options);
}

function filledLike(operation: string, x: TensorLike, value: Scalar, options: CreateOptions): Tensor {
  checkCallOptions(operation, options, ["dtype", "device"]);
  const model = x instanceof Tensor ? x : new List(operation, x);
  const device = options.device ?? (x instanceof Tensor ? x.device : undefined);
  return filled(operation, model.shape, value, { dtype: options.dtype ?? model.dtype, device });
}

/** Zeros with the shape, dtype and device of `x`. */
export function zerosLike(x: TensorLike, options: CreateOptions = {}): Tensor {
  return filledLike("zerosLike", x, 0, options);
}

/** Ones with the shape, dtype and device of `x`. */
export function onesLike(x: TensorLike, options: CreateOptions = {}): Tensor {
  return filledLike("onesLike", x, 1, options);
}

/** One value everywhere, with the shape, dtype and device of `x`. */
export function fullLike(x: TensorLike, value: Scalar, options: CreateOptions = {}): Tensor {
  return filledLike("fullLike", x, value, options);
}

/** Evenly spaced numbers from `start` (0 by default) up to but not including `stop`. float32, or int64 for bigints. */
export function arange(stop: Bound, options?: CreateOptions): Tensor;
export function arange(start: Bound, stop: Bound, options?: CreateOptions): Tensor;
export function arange(start: Bound, stop: Bound, step: Bound, options?: CreateOptions): Tensor;
export function arange(...given: (Bound | CreateOptions | undefined)[]): Tensor {
  const isBound = typeof given.at(-1) === "number" || typeof given.at(-1) === "bigint";
  const options = (isBound ? {} : (given.pop() ?? {})) as CreateOptions;
  if (given.length === 0 || given.length > 3) {
    throw new TypeError(`arange: expected one to three numbers, but got ${given.length}.${usageOf("arange")}`);
  }
  const [start, stop, step = 1] = (given.length === 1 ? [0, ...given] : given) as Bound[];
  const sequence = stepping(start, stop, step);
  const [device, dtype] = resolve("arange", options, new List("arange", sequence.samples));
  return Tensor.build(() => sequenceOn("arange", sequence, device, dtype));
}

/** `count` evenly spaced numbers from `start` to `stop`, both included. */
export function linspace(start: number, stop: number, count: number = 50, options: CreateOptions = {}): Tensor {
  const sequence = spanning(start, stop, checkInteger("linspace", "count", count, 0, 2 ** 32));
  const [device, dtype] = resolve("linspace", options, new List("linspace", sequence.samples));
  return Tensor.build(() => sequenceOn("linspace", sequence, device, dtype));
}

/** The identity matrix. */
export function eye(size: number, options: CreateOptions = {}): Tensor {
  const [device, dtype] = resolve("eye", options, "float32");
  const shape = checkShape("eye", [size, size]);
  return Tensor.build(() => astype(eq(positions(device, shape, [1, 0]), positions(device, shape, [0, 1])), dtype));
}

function drawn(operation: "rand" | "randn", shape: Shape | number, options: RandomOptions): Tensor {
  const [device, dtype] = resolve(operation, options, "float32", "seed");
  if (!isFloat(dtype)) throw new TypeError(`${operation}: dtype must be a float, but is ${dtype}.`);
  return Tensor.build(() => random(operation, device, dtype, checkShape(operation, shape), options.seed));
}

/** Uniform random numbers in [0, 1). */
export function rand(shape: Shape | number, options: RandomOptions = {}): Tensor {
  return drawn("rand", shape, options);
}

/** Normal random numbers, with mean 0 and deviation 1. */
export function randn(shape: Shape | number, options: RandomOptions = {}): Tensor {
  return drawn("randn", shape, options);
}

/** Uniform random integers from `low` up to but not including `high`. int32 by default. */
export function randint(low: number, high: number, shape: Shape | number, options: IntegerOptions = {}): Tensor {
  const [device, dtype] = resolve("randint", options, "int32", "seed");
  if (!isInteger(dtype)) throw new TypeError(`randint: dtype must be an integer, but is ${dtype}.`);
  checkInteger("randint", "low", low, Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
  checkInteger("randint", "high", high, low + 1, Number.MAX_SAFE_INTEGER);
  [low, high - 1].forEach(converterTo("randint", dtype));
  const bounds = [BigInt(low), BigInt(high) - BigInt(low)];
  return Tensor.build(() => random("randint", device, dtype, checkShape("randint", shape), options.seed, ...bounds));
}

/** The integers below `count`, as int32, in a random order. */
export function permutation(count: number, options: Pick<RandomOptions, "device" | "seed"> = {}): Tensor {
  checkCallOptions("permutation", options, ["device", "seed"]);
  const shape = [checkInteger("permutation", "count", count, 0, 2 ** 31 - 1)];
  const device = resolveDevice(options.device);
  return Tensor.build(() => {
    const order = argsort(random("randint", device, "uint32", shape, options.seed, 0n, 1n << 32n), 0, false);
    return bounded(order, { least: 0, most: count - 1 });
  });
}
