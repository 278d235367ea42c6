// What a model takes and gives.

import type { DType } from "../../graph/dtype.js";
import { MAX_RANK, type Shape } from "../../graph/shape.js";
import type { Message } from "./message.js";
import type { Block, Declared } from "./program.js";

export type FeatureType = "multiArray" | "image" | "state" | "double" | "int64" | "string" | "dictionary" | "sequence";
export type ColorSpace = "grayscale" | "RGB" | "BGR";

/** An input, an output or a state. */
export interface Feature {
  /** Its key among the inputs, outputs or states. */
  readonly name: string;
  /** What kind of value it is. A "multiArray" is a tensor. */
  readonly type: FeatureType;
  /** The default one, if several are allowed. An image's is [height, width], and then 3 if it has colour. */
  readonly shape?: Shape;
  /** Of the elements, or of a dictionary's keys. */
  readonly dtype?: DType | "float64" | "string";
  /** The least and the greatest length of each axis. */
  readonly shapeRange?: readonly (readonly [least: number, most: number])[];
  /** The shapes that are allowed, if the model lists them. */
  readonly enumeratedShapes?: readonly Shape[];
  /** The order in which the model wants the channels. Images that you give or get are always RGB. */
  readonly colorSpace?: ColorSpace;
  /** In an older NeuralNetwork, a batch, or a sequence of batches, may come before the shape. */
  readonly isSequence?: true;
  /** Present if it may be left out. */
  readonly optional?: true;
  /** What fills an optional array, or stands for an optional number, that is left out. */
  readonly defaultValue?: number;
  /** What the model's author says of it. */
  readonly description?: string;
}

export interface Metadata {
  /** What the model does. */
  readonly description?: string;
  /** The model's own version. */
  readonly version?: string;
  /** Who made it. */
  readonly author?: string;
  /** The terms of its use. */
  readonly license?: string;
  /** Any other text, by name. */
  readonly userDefined: Readonly<Record<string, string>>;
}

export interface Description {
  /** What `predict` takes. */
  readonly inputs: readonly Feature[];
  /** What `predict` gives. */
  readonly outputs: readonly Feature[];
  /** What it keeps between predictions. */
  readonly states: readonly Feature[];
  /** What its author says of it. */
  readonly metadata: Metadata;
  /** A classifier's output that has its likeliest label. */
  readonly predictedFeatureName?: string;
  /** A classifier's output that has every label's probability. */
  readonly predictedProbabilitiesName?: string;
}

export const ARRAY_DTYPES: Record<number, Feature["dtype"]> = {
  65552: "float16",
  65568: "float32",
  65600: "float64",
  131080: "int8",
  131104: "int32",
};
export const COLOR_SPACES: Record<number, ColorSpace> = { 10: "grayscale", 20: "RGB", 30: "BGR", 40: "grayscale" };
const HALF_GRAYSCALE = 40;

/** Leaves out what is not set, so that a description prints briefly. */
export function withoutBlanks<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, field]) => field !== undefined && field !== "")) as T;
}

function checked(shape: Shape): Shape {
  if (shape.length <= MAX_RANK && shape.every((length) => length >= 0 && length < 2 ** 32)) return shape;
  throw new Error(`a feature has the impossible shape [${shape.slice(0, MAX_RANK).join(", ")}]`);
}

function readRange(range: Message): [number, number] {
  const most = range.number("upperBound");
  return [range.number("lowerBound"), most < 0 ? Infinity : most];
}

function readArray(array: Message): Partial<Feature> {
  const shapeRange = array.child("shapeRange").children("sizeRanges").map(readRange);
  const shapes = array
    .child("enumeratedShapes")
    .children("shapes")
    .map((each) => checked(each.numbers("shape")));
  const own = array.numbers("shape");
  const shape = checked(own.length > 0 ? own : (shapes[0] ?? shapeRange.map(([least]) => least)));
  const dtype = ARRAY_DTYPES[array.number("dataType")];
  if (!dtype) throw new Error(`a feature has the unknown data type ${array.number("dataType")}`);
  const filler = ["intDefaultValue", "floatDefaultValue", "doubleDefaultValue"].find((name) => array.has(name));
  return {
    shape: shape.length > 0 ? shape : undefined,
    dtype,
    shapeRange: shapeRange.length > 0 ? shapeRange : undefined,
    enumeratedShapes: shapes.length > 0 ? shapes : undefined,
    defaultValue: filler ? array.number(filler) : undefined,
  };
}

function readImage(image: Message): Partial<Feature> {
  const colorSpace = COLOR_SPACES[image.number("colorSpace")];
  if (!colorSpace) throw new Error(`an image has the unknown colour space ${image.number("colorSpace")}`);
  const channels = colorSpace === "grayscale" ? [] : [3];
  const shapeOf = (size: Message): Shape => checked([size.number("height"), size.number("width"), ...channels]);
  const sizes = image.child("enumeratedSizes").children("sizes").map(shapeOf);
  const ranges = ["heightRange", "widthRange"].map((name) => readRange(image.child("imageSizeRange").child(name)));
  return {
    shape: shapeOf(image),
    dtype: image.number("colorSpace") === HALF_GRAYSCALE ? "float16" : "uint8",
    colorSpace,
    shapeRange: image.has("imageSizeRange") ? [...ranges, ...channels.map((n) => [n, n] as const)] : undefined,
    enumeratedShapes: sizes.length > 0 ? sizes : undefined,
  };
}

const KINDS: Record<string, (type: Message) => Partial<Feature>> = {
  multiArrayType: (array) => ({ type: "multiArray", ...readArray(array) }),
  stateType: (state) => ({ type: "state", ...readArray(state.child("arrayType")) }),
  imageType: (image) => ({ type: "image", ...readImage(image) }),
  doubleType: () => ({ type: "double", shape: [], dtype: "float64" }),
  int64Type: () => ({ type: "int64", shape: [], dtype: "int64" }),
  stringType: () => ({ type: "string", shape: [], dtype: "string" }),
  dictionaryType: (keys) => ({ type: "dictionary", dtype: keys.has("int64KeyType") ? "int64" : "string" }),
  sequenceType: (items) => {
    const range = readRange(items.child("sizeRange"));
    const dtype = items.has("int64Type") ? "int64" : "string";
    return { type: "sequence", dtype, shapeRange: range[1] > 0 ? [range] : undefined };
  },
};

function readFeature(feature: Message): Feature {
  const [name, type] = [feature.text("name"), feature.child("type")];
  const kind = Object.keys(KINDS).find((field) => type.has(field));
  if (!kind) throw new Error(`its feature "${name}" has no type`);
  return withoutBlanks({
    name,
    ...KINDS[kind](type.child(kind)),
    optional: type.flag("isOptional") || undefined,
    description: feature.text("shortDescription"),
  }) as Feature;
}

function readMetadata(metadata: Message): Metadata {
  const entries = metadata.children("userDefined").map((entry) => [entry.text("key"), entry.text("value")]);
  return withoutBlanks({
    description: metadata.text("shortDescription"),
    version: metadata.text("versionString"),
    author: metadata.text("author"),
    license: metadata.text("license"),
    userDefined: Object.fromEntries(entries),
  });
}

/** Of one function, if the model describes several. */
export function readDescription(model: Message, functionName?: string): Description {
  const own = model.children("functions").find((fn) => fn.text("name") === functionName) ?? model;
  return withoutBlanks({
    inputs: own.children("input").map(readFeature),
    outputs: own.children("output").map(readFeature),
    states: own.children("state").map(readFeature),
    metadata: readMetadata(model.child("metadata")),
    predictedFeatureName: own.text("predictedFeatureName"),
    predictedProbabilitiesName: own.text("predictedProbabilitiesName"),
  });
}

/** For a compiled model that has nothing but its program. */
export function describeFunction({ inputs, operations, outputs }: Block): Description {
  const featureOf = ({ name, type: { kind, element, shape } }: Declared): Feature =>
    withoutBlanks({
      name,
      type: kind === "state" ? "state" : "multiArray",
      shape: shape && checked(shape.map(Math.abs)),
      dtype: element as DType,
      shapeRange: shape?.includes(-1) ? shape.map((n) => (n < 0 ? [1, Infinity] : [n, n])) : undefined,
    });
  const isState = ({ type }: Declared): boolean => type.kind === "state";
  const made = new Map(operations.flatMap((operation) => operation.outputs.map((output) => [output.name, output])));
  return {
    inputs: inputs.filter((input) => !isState(input)).map(featureOf),
    outputs: outputs.map((name) => featureOf(made.get(name) ?? { name, type: { kind: "tensor" } })),
    states: inputs.filter(isState).map(featureOf),
    metadata: { userDefined: {} },
  };
}
