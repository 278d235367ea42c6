import type { Device } from "../device/device.js";
import { resolveDevice } from "../device/metal.js";
import { checkInteger, checkNumber, checkOptions, quote } from "./arguments.js";
import { checkDType, isFloat, isInteger, isScalar, type DType, type FloatDType, type Scalar } from "./dtype.js";
import { defineCode } from "./graph/code.js";
import { compute } from "./graph/compute.js";
import { upload } from "./graph/evaluate.js";
import { constant, positions, type Value } from "./graph/value.js";
import { converterTo, encode, flatten } from "./host.js";
import { astype } from "./ops/apply.js";
import { add, eq, mul } from "./ops/elementwise.js";
import { random, type Seed } from "./ops/random.js";
import { argsort } from "./ops/sort.js";
import { reshape } from "./ops/views.js";
import { checkShape, type Shape } from "./shape.js";
import { Tensor, type DeviceLike, type TensorLike } from "./tensor.js";

export interface CreateOptions {
  readonly dtype?: DType;
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
}

export interface DataOptions extends CreateOptions {
  /** Lays the data out in this shape, row-major. */
  readonly shape?: Shape;
}

export interface RandomOptions extends CreateOptions {
  readonly dtype?: FloatDType;
  /** The same seed gives the same numbers, on every device. */
  readonly seed?: Seed;
}

function resolve(operation: string, options: CreateOptions, usual: DType, ...extra: string[]): [Device, DType] {
  checkOptions(operation, options, ["dtype", "device", ...extra]);
  return [resolveDevice(options.device), checkDType(operation, options.dtype ?? usual)];
}

export function fromData(data: TensorLike, options: DataOptions = {}): Tensor {
  const shaped = (value: Value): Value => (options.shape ? reshape(value, options.shape) : value);
  if (data instanceof Tensor) {
    const [device, dtype] = resolve("tensor", options, data.dtype, "shape");
    const moved = data.to(options.device ? device : data.device);
    const result = Tensor.build(() => shaped(astype(Tensor.valueFor("tensor", moved), dtype)));
    moved.dispose();
    return result;
  }
  const flat = flatten("tensor", data);
  const [device, dtype] = resolve("tensor", options, flat.dtype, "shape");
  return Tensor.build(() => shaped(upload(device, dtype, flat.shape, encode("tensor", flat, dtype))));
}

function filled(operation: string, shape: Shape | number, value: Scalar, options: CreateOptions): Tensor {
  if (!isScalar(value)) throw new TypeError(`${operation}: the value must be a number, but is ${quote(value)}.`);
  const [device, dtype] = resolve(operation, options, flatten(operation, value).dtype);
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

function checkFinite(operation: string, numbers: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(numbers)) checkNumber(operation, name, value);
}

/** A sequence this short is worked out in float64 on the host, so that each element is the nearest there is. */
const MAX_HOST_SEQUENCE = 2 ** 20;

/** Each half counts from its own end, which makes both ends exact. */
const LINE = defineCode(
  ([i, n, a, b, by]) => `${i} < ${n} / 2 ? ${a} + float(${i}) * ${by} : ${b} - float(${n} - ${i}) * ${by}`,
);

function sequence(operation: string, start: number, last: number, count: number, options: CreateOptions): Tensor {
  const [device, dtype] = resolve(operation, options, "float32");
  const shape = checkShape(operation, count);
  const steps = Math.max(count - 1, 1);
  const step = (last - start) / steps;
  const whole = Number.isInteger(start) && Number.isInteger(step);
  if (count <= MAX_HOST_SEQUENCE) {
    const elements = new Float64Array(count);
    for (let i = 0; i < count; i++)
      elements[i] = whole ? start + i * step : start * (1 - i / steps) + last * (i / steps);
    return fromData(elements, { device, dtype });
  }
  [start, last].forEach(converterTo(operation, dtype));
  return Tensor.build(() => {
    const index = positions(device, shape, [1]);
    if (whole) return astype(add(mul(astype(index, "int64"), step), start), dtype);
    const scalars = [start, last, step].map((scalar) => constant(device, "float32", [], scalar));
    const operands = [index, constant(device, "uint32", [], steps), ...scalars];
    return astype(compute(operation, LINE, "float32", operands), dtype);
  });
}

/** Evenly spaced numbers from `start` (0 by default) up to but not including `stop`. float32 by default. */
export function arange(stop: number, options?: CreateOptions): Tensor;
export function arange(start: number, stop: number, options?: CreateOptions): Tensor;
export function arange(start: number, stop: number, step: number, options?: CreateOptions): Tensor;
export function arange(...given: (number | CreateOptions | undefined)[]): Tensor {
  const options = (typeof given.at(-1) === "number" ? {} : (given.pop() ?? {})) as CreateOptions;
  const [start, stop, step = 1] = (given.length <= 1 ? [0, ...given] : given) as number[];
  checkFinite("arange", { start, stop, step });
  if (step === 0) throw new RangeError("arange: step cannot be 0.");
  const count = Math.max(Math.ceil((stop - start) / step), 0);
  return sequence("arange", start, start + (count - 1) * step, count, options);
}

/** `count` evenly spaced numbers from `start` to `stop`, both included. */
export function linspace(start: number, stop: number, count: number = 50, options: CreateOptions = {}): Tensor {
  checkFinite("linspace", { start, stop });
  return sequence("linspace", start, stop, checkInteger("linspace", "count", count, 0, 2 ** 32), options);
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
export function randint(
  low: number,
  high: number,
  shape: Shape | number,
  options: CreateOptions & { readonly seed?: Seed } = {},
): Tensor {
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
  checkOptions("permutation", options, ["device", "seed"]);
  const shape = [checkInteger("permutation", "count", count, 0, 2 ** 31 - 1)];
  const device = resolveDevice(options.device);
  return Tensor.build(() => argsort(random("randint", device, "uint32", shape, options.seed, 0n, 1n << 32n), 0, false));
}
