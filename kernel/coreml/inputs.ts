// Checks what a user gives a model, and converts it.

import { types } from "node:util";
import type { Device } from "../device/device.js";
import { Texture } from "../device/texture.js";
import { quote } from "../base/validate.js";
import { DTYPES, integerRange, isFloat, isInteger, type DType, type Scalar } from "../graph/dtype.js";
import { download, upload } from "../graph/evaluate.js";
import { checkUntracked, isTracked } from "../graph/tape.js";
import { constant, type Value } from "../graph/value.js";
import { encode, flatten } from "../graph/host/elements.js";
import { astype } from "../ops/elementwise/apply.js";
import { moveTo } from "../ops/shapes/transfer.js";
import { formatShape, sameShape, sizeOf, type Shape } from "../graph/shape.js";
import { Tensor } from "../tensor/tensor.js";
import { describeType } from "./describe.js";
import type { Description, Feature } from "./format/description.js";
import { fitPicture, fittedTo } from "./fitting.js";
import type { Fit } from "../io/fit.js";
import { pixelsOf, toPlanes } from "../io/planes.js";
import type { ExactLabel, Features, FeatureValue } from "./predictor.js";
import { isSmall, Known, rounderTo, type Numeric } from "./run/items.js";
import { checkWhole, exactly } from "./whole-numbers.js";

function expectation(operation: string, feature: Feature, got: string, advice: string = ""): string {
  const role = feature.type === "state" ? "the state" : "the input";
  return `${operation}: the model expects ${role} "${feature.name}" to be ${describeType(feature)}, but got ${got}.${advice && ` ${advice}`}`;
}

export function allowsShape({ shape: usual, shapeRange, enumeratedShapes }: Feature, shape: Shape): boolean {
  if (enumeratedShapes) return enumeratedShapes.some((allowed) => sameShape(allowed, shape));
  if (!shapeRange) return !usual || sameShape(usual, shape);
  return (
    shape.length === shapeRange.length &&
    shapeRange.every(([least, most], axis) => shape[axis] >= least && shape[axis] <= most)
  );
}

/** An input that is longer than the model allows. */
export class TooLong extends RangeError {}

function checkShapeOf(operation: string, feature: Feature, shape: Shape): void {
  const { shapeRange, isSequence } = feature;
  const tails = isSequence ? [1, 2].map((lead) => shape.slice(lead)) : [];
  if ([shape, ...tails].some((each) => allowsShape(feature, each))) return;
  const isTooLong =
    shapeRange?.length === shape.length && shapeRange.some(([least, most], axis) => least < most && shape[axis] > most);
  throw new (isTooLong ? TooLong : RangeError)(expectation(operation, feature, `shape ${formatShape(shape)}`));
}

function checkIntegers(operation: string, feature: Feature, numbers: ArrayLike<Scalar>, dtype: DType): void {
  const [least, most] = integerRange(dtype);
  const fits = (x: Scalar): boolean =>
    (typeof x !== "number" || Number.isSafeInteger(x)) && (x as number) >= least && (x as number) <= most;
  const odd = (numbers as Scalar[]).find((x) => !fits(x));
  if (odd !== undefined) throw new TypeError(expectation(operation, feature, `the number ${odd}`));
}

/** Floats convert to other floats, and integers to integers that hold them. Anything else is more likely a mistake. */
function convertTensor(operation: string, feature: Feature, value: Value, dtype: DType): Value {
  if (isFloat(value.dtype) !== isFloat(dtype)) {
    throw new TypeError(
      expectation(operation, feature, value.dtype, `If that is meant, convert it with astype("${dtype}").`),
    );
  }
  if (!isFloat(dtype) && value.dtype !== dtype && value.dtype !== "bool") {
    const [[least, most], [ownLeast, ownMost]] = [dtype, value.dtype].map(integerRange);
    if (ownLeast < least || ownMost > most) checkIntegers(operation, feature, download(value), dtype);
  }
  return astype(value, dtype);
}

/** Where a model's inputs go. */
export interface Destination {
  readonly device: Device;
  /** Whether it has stages that compute in float64 on the host. */
  readonly keepsDoubles?: boolean;
  /** Whether it takes integers past 2^53. */
  readonly takesBigints?: boolean;
  /** Whether a gradient can pass through it. */
  readonly isDifferentiable?: boolean;
  /** What is done with a picture of another size. Null where the caller could have asked for a fit. */
  readonly fit?: Fit | null;
}

function doublesOf(operation: string, feature: Feature, numbers: ArrayLike<Scalar>, shape: Shape): Known {
  const odd = (numbers as Scalar[]).find((x) => typeof x === "bigint" && !isDouble(x));
  if (odd !== undefined) throw new RangeError(expectation(operation, feature, `${odd}, which float64 would change`));
  return new Known("float32", shape, Array.from(numbers, Number));
}

const isDouble = (whole: bigint): boolean => Number.isFinite(Number(whole)) && BigInt(Number(whole)) === whole;

export function arrayFor(operation: string, feature: Feature, given: unknown, to: Destination): Numeric {
  const isDoubles = feature.dtype === "float64";
  const dtype = isDoubles ? "float32" : (feature.dtype as DType);
  if (given instanceof Tensor) {
    const value = Tensor.valueFor(operation, given);
    if (!to.isDifferentiable) checkUntracked(operation, value, "a Core ML model");
    checkShapeOf(operation, feature, value.shape);
    // No tensor has doubles, so an integer one is the only way to give large whole numbers exactly.
    if (isDoubles && isInteger(value.dtype)) return doublesOf(operation, feature, download(value), value.shape);
    // A gradient that came back through float16 would lose its small elements.
    const wanted = isTracked(value) && isFloat(dtype) ? "float32" : dtype;
    return moveTo(convertTensor(operation, feature, value, wanted), to.device);
  }
  if (!Array.isArray(given) && !types.isTypedArray(given))
    throw new TypeError(expectation(operation, feature, quote(given)));
  const flat = flatten(`${operation}, "${feature.name}"`, given);
  const fillsUsualShape = types.isTypedArray(given) && feature.shape && sizeOf(feature.shape) === given.length;
  const shape = fillsUsualShape ? feature.shape! : flat.shape;
  checkShapeOf(operation, feature, shape);
  if (isDoubles && (to.keepsDoubles || isSmall(shape))) return doublesOf(operation, feature, flat.elements, shape);
  if (!isFloat(dtype)) checkIntegers(operation, feature, flat.elements, dtype);
  else if (!types.isFloat32Array(given)) checkWhole(feature.name, flat.elements, dtype, isInteger(flat.dtype));
  if (!isSmall(shape) || DTYPES[dtype].bytes === 8)
    return upload(to.device, dtype, shape, encode(operation, flat, dtype));
  return new Known(dtype, shape, Array.from(flat.elements as ArrayLike<number>, Number).map(rounderTo(dtype)));
}

/** [height, width] or [height, width, channels], from 0 to 255. */
export function pictureFor(operation: string, feature: Feature, given: unknown): Value {
  const pixels =
    given instanceof Texture
      ? pixelsOf(given)
      : given instanceof Tensor
        ? Tensor.valueFor(operation, given)
        : undefined;
  const refuse = (got: string): Error =>
    new TypeError(
      expectation(
        operation,
        feature,
        got,
        "Give it a uint8 tensor of [height, width] or [height, width, channels], or a Texture.",
      ),
    );
  if (!pixels) throw refuse(quote(given));
  const { dtype, shape } = pixels;
  const suitsDType =
    given instanceof Texture ||
    dtype === "uint8" ||
    (isFloat(dtype) && (feature.dtype === "float16" || isTracked(pixels)));
  if (!suitsDType || shape.length < 2 || shape.length > 3 || (shape[2] ?? 1) > 4 || pixels.size === 0)
    throw refuse(`${dtype} ${formatShape(shape)}`);
  return pixels;
}

function imageFor(operation: string, feature: Feature, given: unknown, { device, fit }: Destination): Value {
  const pixels = moveTo(pictureFor(operation, feature, given), device);
  const { shape } = pixels;
  if (allowsShape(feature, [shape[0], shape[1], ...feature.shape!.slice(2)]))
    return toPlanes(pixels, feature.colorSpace!);
  if (fit) return toPlanes(fitPicture(pixels, fittedTo(feature, shape, fit)), feature.colorSpace!);
  const advice =
    fit === null
      ? 'Pass { fit: "fill" } to stretch it, "cover" to crop it, or "contain" to add bars.'
      : "Resize it first.";
  throw new RangeError(expectation(operation, feature, `one of height ${shape[0]} and width ${shape[1]}`, advice));
}

function labelFor(dtype: Feature["dtype"], given: unknown, to: Destination): ExactLabel | undefined {
  if (dtype === "string") return typeof given === "string" ? given : undefined;
  const number = given instanceof Tensor && given.size === 1 ? given.item() : given;
  if (typeof number === "number") return dtype === "float64" || Number.isSafeInteger(number) ? number : undefined;
  if (typeof number !== "bigint") return undefined;
  if (dtype === "float64") return isDouble(number) ? Number(number) : undefined;
  const exact = exactly(number);
  return typeof exact === "number" || (to.takesBigints && BigInt.asIntN(64, exact) === exact) ? exact : undefined;
}

const isRecord = (given: unknown): given is object => Object.prototype.toString.call(given) === "[object Object]";

function valueFor(operation: string, feature: Feature, given: unknown, to: Destination): FeatureValue {
  const { type, dtype, shapeRange } = feature;
  if (type === "multiArray") return arrayFor(operation, feature, given, to);
  if (given instanceof Tensor && !(type === "image" && to.isDifferentiable))
    checkUntracked(operation, Tensor.valueFor(operation, given), "a Core ML model");
  if (type === "image") return imageFor(operation, feature, given, to);
  const label = (kind: Feature["dtype"], item: unknown): ExactLabel => {
    const result = labelFor(kind, item, to);
    if (result !== undefined) return result;
    const isInexact = kind === "int64" && Number.isInteger(item) && to.takesBigints;
    throw new TypeError(expectation(operation, feature, quote(given), isInexact ? "Past 2^53, give a bigint." : ""));
  };
  if (type === "sequence" && Array.isArray(given)) {
    if (allowsShape(feature, [given.length])) return Array.from(given, (item) => label(dtype, item));
    throw new RangeError(expectation(operation, feature, `${given.length} items, not ${shapeRange![0].join(" to ")}`));
  }
  if (type === "dictionary" && (given instanceof Map || (isRecord(given) && !(given instanceof Tensor)))) {
    const entries: [unknown, unknown][] = given instanceof Map ? [...given] : Object.entries(given);
    const keyOf = (key: unknown): unknown =>
      dtype === "int64" && typeof key === "string" && /^(0|-?[1-9]\d*)$/.test(key) ? BigInt(key) : key;
    return new Map(entries.map(([key, count]) => [label(dtype, keyOf(key)), label("float64", count) as number]));
  }
  return label(dtype, type === "sequence" || type === "dictionary" ? undefined : given);
}

/** Fills in the optional arrays that were left out, and the numbers that have a default. */
export function withDefaults({ inputs }: Description, features: Map<string, FeatureValue>, device: Device): Features {
  for (const { name, type, shape, dtype, optional, defaultValue } of inputs) {
    if (features.has(name) || !optional) continue;
    if (type === "double" && defaultValue !== undefined) features.set(name, defaultValue);
    else if (type === "multiArray" && shape)
      features.set(
        name,
        constant(device, dtype === "float64" ? "float32" : (dtype as DType), shape, defaultValue ?? 0),
      );
  }
  return features;
}

/** The inputs that were given, which need not be all of them. */
export function readGiven(
  operation: string,
  description: Description,
  given: ReadonlyMap<string, unknown>,
  to: Destination,
): Map<string, FeatureValue> {
  checkNames(operation, description, given.keys());
  const present = description.inputs.filter(({ name }) => given.get(name) !== undefined);
  return new Map(present.map((input) => [input.name, valueFor(operation, input, given.get(input.name), to)]));
}

const listOf = ({ inputs }: Description): string =>
  inputs.map((input) => `${input.name}: ${describeType(input)}`).join("; ") || "no inputs";

export function checkNames(operation: string, description: Description, names: Iterable<string>): void {
  for (const name of names) {
    if (description.inputs.some((input) => input.name === name)) continue;
    const isState = description.states.some((state) => state.name === name);
    const hint = isState ? " That is a state: set it with state.write()." : "";
    throw new TypeError(`${operation}: the model has no input "${name}". It expects ${listOf(description)}.${hint}`);
  }
}

export function byName(operation: string, description: Description, given: unknown): Map<string, unknown> {
  if (given instanceof Map) return given;
  if (isRecord(given) && !(given instanceof Tensor)) return new Map(Object.entries(given));
  const names = description.inputs.map(({ name }) => name).join(", ");
  throw new TypeError(
    `${operation}: give the inputs by name, as in { ${names} }. The model expects ${listOf(description)}.`,
  );
}

export function readInputs(operation: string, description: Description, given: unknown, to: Destination): Features {
  const features = readGiven(operation, description, byName(operation, description, given), to);
  const missing = description.inputs.find(({ name, optional }) => !optional && !features.has(name));
  if (!missing) return withDefaults(description, features, to.device);
  throw new TypeError(
    `${operation}: the input "${missing.name}" is missing. The model expects ${listOf(description)}.`,
  );
}
