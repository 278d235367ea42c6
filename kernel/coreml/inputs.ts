// Checks what a user gives a model, and converts it.

import { types } from "node:util";
import type { Device } from "../device/device.js";
import { Texture } from "../device/texture.js";
import { quote } from "../tensor/arguments.js";
import { DTYPES, integerRange, isFloat, type DType } from "../tensor/dtype.js";
import { upload } from "../tensor/graph/evaluate.js";
import { constant, type Value } from "../tensor/graph/value.js";
import { encode, flatten } from "../tensor/host.js";
import { astype } from "../tensor/ops/apply.js";
import { clip } from "../tensor/ops/elementwise.js";
import { moveTo } from "../tensor/ops/transfer.js";
import { formatShape, sameShape, sizeOf, type Shape } from "../tensor/shape.js";
import { Tensor } from "../tensor/tensor.js";
import { describeType } from "./describe.js";
import type { Description, Feature } from "./format/description.js";
import { pixelsOf, toPlanes } from "./images.js";
import type { Features, FeatureValue, Label } from "./predictor.js";
import { isSmall, Known, rounderTo, type Numeric } from "./run/items.js";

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

/** Floats convert to other floats, and integers to other integers. Anything else is more likely a mistake. */
function convertTensor(operation: string, feature: Feature, value: Value, dtype: DType): Value {
  if (isFloat(value.dtype) !== isFloat(dtype)) {
    throw new TypeError(
      expectation(operation, feature, value.dtype, `If that is meant, convert it with astype("${dtype}").`),
    );
  }
  if (isFloat(dtype) || value.dtype === dtype || value.dtype === "bool") return astype(value, dtype);
  const [[least, most], [ownLeast, ownMost]] = [dtype, value.dtype].map(integerRange);
  return astype(clip(value, least > ownLeast ? least : ownLeast, most < ownMost ? most : ownMost), dtype);
}

export function arrayFor(operation: string, feature: Feature, given: unknown, device: Device): Numeric {
  const dtype = feature.dtype === "float64" ? "float32" : (feature.dtype as DType);
  if (given instanceof Tensor) {
    checkShapeOf(operation, feature, given.shape);
    return moveTo(convertTensor(operation, feature, Tensor.valueFor(operation, given), dtype), device);
  }
  if (!Array.isArray(given) && !types.isTypedArray(given))
    throw new TypeError(expectation(operation, feature, quote(given)));
  const flat = flatten(`${operation}, "${feature.name}"`, given);
  const fillsUsualShape = types.isTypedArray(given) && feature.shape && sizeOf(feature.shape) === given.length;
  const shape = fillsUsualShape ? feature.shape! : flat.shape;
  checkShapeOf(operation, feature, shape);
  if (DTYPES[dtype].kind !== "float") {
    const [least, most] = integerRange(dtype);
    const odd = (flat.elements as number[]).find((x) => !Number.isInteger(Number(x)) || x < least || x > most);
    if (odd !== undefined) throw new TypeError(expectation(operation, feature, `the number ${odd}`));
  }
  if (!isSmall(shape)) return upload(device, dtype, shape, encode(operation, flat, dtype));
  const numbers = Array.from(flat.elements as ArrayLike<number>, Number);
  return new Known(dtype, shape, feature.dtype === "float64" ? numbers : numbers.map(rounderTo(dtype)));
}

function imageFor(operation: string, feature: Feature, given: unknown, device: Device): Value {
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
  const suitsDType = given instanceof Texture || dtype === "uint8" || (feature.dtype === "float16" && isFloat(dtype));
  if (!suitsDType || shape.length < 2 || shape.length > 3 || (shape[2] ?? 1) > 4 || shape[2] === 0)
    throw refuse(`${dtype} ${formatShape(shape)}`);
  if (!allowsShape(feature, [shape[0], shape[1], ...feature.shape!.slice(2)])) {
    throw new RangeError(
      expectation(operation, feature, `one of height ${shape[0]} and width ${shape[1]}`, "Resize it first."),
    );
  }
  return toPlanes(moveTo(pixels, device), feature.colorSpace!);
}

function labelFor(dtype: Feature["dtype"], given: unknown): Label | undefined {
  if (dtype === "string") return typeof given === "string" ? given : undefined;
  const number = given instanceof Tensor && given.size === 1 ? given.item() : given;
  if (typeof number !== "number" && typeof number !== "bigint") return undefined;
  return dtype === "float64" || Number.isSafeInteger(Number(number)) ? Number(number) : undefined;
}

function valueFor(operation: string, feature: Feature, given: unknown, device: Device): FeatureValue {
  const { type, dtype } = feature;
  if (type === "multiArray") return arrayFor(operation, feature, given, device);
  if (type === "image") return imageFor(operation, feature, given, device);
  const label = (kind: Feature["dtype"], item: unknown): Label => {
    const result = labelFor(kind, item);
    if (result === undefined) throw new TypeError(expectation(operation, feature, quote(given)));
    return result;
  };
  if (type === "sequence" && Array.isArray(given)) return given.map((item) => label(dtype, item));
  if (
    type === "dictionary" &&
    typeof given === "object" &&
    given &&
    !Array.isArray(given) &&
    !(given instanceof Tensor)
  ) {
    const entries: [unknown, unknown][] = given instanceof Map ? [...given] : Object.entries(given);
    return new Map(
      entries.map(([key, count]) => [
        label(dtype, dtype === "string" ? key : Number(key)),
        label("float64", count) as number,
      ]),
    );
  }
  return label(dtype, type === "sequence" || type === "dictionary" ? undefined : given);
}

/** Fills in the optional arrays that were left out. */
export function withDefaults({ inputs }: Description, features: Map<string, FeatureValue>, device: Device): Features {
  for (const { name, type, shape, dtype, defaultValue = 0 } of inputs) {
    if (features.has(name) || type !== "multiArray" || !shape) continue;
    features.set(name, constant(device, dtype === "float64" ? "float32" : (dtype as DType), shape, defaultValue));
  }
  return features;
}

export function readInputs(operation: string, description: Description, given: unknown, device: Device): Features {
  const { inputs, states } = description;
  const expected = (): string =>
    inputs.map((input) => `${input.name}: ${describeType(input)}`).join("; ") || "no inputs";
  if (
    typeof given !== "object" ||
    !given ||
    given instanceof Tensor ||
    Array.isArray(given) ||
    types.isTypedArray(given)
  ) {
    throw new TypeError(
      `${operation}: give the inputs by name, as in { ${inputs.map(({ name }) => name).join(", ")} }. The model expects ${expected()}.`,
    );
  }
  const record = new Map<string, unknown>(given instanceof Map ? given : Object.entries(given));
  for (const name of record.keys()) {
    if (inputs.some((input) => input.name === name)) continue;
    const hint = states.some((state) => state.name === name) ? " That is a state: set it with state.write()." : "";
    throw new TypeError(`${operation}: the model has no input "${name}". It expects ${expected()}.${hint}`);
  }
  const features = new Map<string, FeatureValue>();
  for (const feature of inputs) {
    const { name, optional } = feature;
    if (record.get(name) !== undefined) features.set(name, valueFor(operation, feature, record.get(name), device));
    else if (!optional)
      throw new TypeError(`${operation}: the input "${name}" is missing. The model expects ${expected()}.`);
  }
  return withDefaults(description, features, device);
}
