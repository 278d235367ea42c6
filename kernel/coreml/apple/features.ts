// Between the values that flow through our models and the plain data that Apple's Core ML takes and gives.

import type { ArrayDType, ArrayInput, ArrayOutput, FeatureInput, FeatureOutput } from "../../device/core-ml.js";
import type { Device } from "../../device/device.js";
import { bytesOf } from "../../base/validate.js";
import { DTYPES, type DType } from "../../graph/dtype.js";
import { download, upload } from "../../graph/evaluate.js";
import { constant, Value } from "../../graph/value.js";
import { encode } from "../../graph/host/elements.js";
import { astype } from "../../ops/elementwise/apply.js";
import { concat } from "../../ops/shapes/concat.js";
import { flip } from "../../ops/shapes/slice.js";
import { restride } from "../../ops/shapes/views.js";
import type { Shape } from "../../graph/shape.js";
import type { Feature } from "../format/description.js";
import { toPlanes } from "../../io/planes.js";
import { fromPlanes } from "../images.js";
import type { Dictionary, FeatureValue, Label } from "../predictor.js";
import type { Numeric } from "../run/items.js";

export function arrayInput(feature: Feature, array: Numeric): ArrayInput {
  const [dtype, { shape }] = [feature.dtype as ArrayDType, array];
  const own = dtype === "float64" ? "float32" : dtype;
  const elements =
    array instanceof Value
      ? download(astype(array, own))
      : dtype === "float64"
        ? array.data
        : encode("predict", { elements: array.data as number[], shape, dtype: "float32" }, own);
  const bits = dtype === "float64" ? Float64Array.from(elements as ArrayLike<number>) : (elements as ArrayBufferView);
  // Core ML has no arrays without axes.
  return { type: "multiArray", dtype, shape: shape.length > 0 ? shape : [1], bytes: bytesOf("predict", bits) };
}

function imageInput(feature: Feature, planes: Value): FeatureInput {
  const [height, width] = planes.shape.slice(-2);
  const pixels = fromPlanes(planes, feature);
  const isGray = feature.colorSpace === "grayscale";
  const opaque = constant(planes.device, "uint8", [height, width, 1], 255);
  const bytes = bytesOf("predict", download(isGray ? pixels : concat([flip(pixels, [2]), opaque], 2)));
  return {
    type: "image",
    format: !isGray ? "bgra" : pixels.dtype === "uint8" ? "gray" : "grayHalf",
    width,
    height,
    bytes,
  };
}

export function toApple(feature: Feature, value: FeatureValue): FeatureInput {
  const { type } = feature;
  const dtype = feature.dtype!;
  if (type === "multiArray" || type === "state") return arrayInput(feature, value as Numeric);
  if (type === "image") return imageInput(feature, value as Value);
  if (type === "sequence") return { type, dtype, labels: value as Label[] };
  if (type !== "dictionary") return { type, dtype, value: value as Label };
  return { type, dtype, labels: [...(value as Dictionary).keys()], numbers: [...(value as Dictionary).values()] };
}

/** A window on the elements as they lie, gaps and all. */
function strided(device: Device, dtype: DType, data: ArrayBuffer, shape: Shape, strides: Shape, offset = 0): Value {
  const elements = new (DTYPES[dtype].array as Float32ArrayConstructor)(
    data,
    0,
    Math.floor(data.byteLength / DTYPES[dtype].bytes),
  );
  return restride(upload(device, dtype, [elements.length], elements), shape, () => ({ strides, offset }));
}

export function arrayValue(device: Device, { dtype, shape, strides, data }: ArrayOutput): Value {
  return dtype === "float64"
    ? strided(device, "float32", Float32Array.from(new Float64Array(data)).buffer, shape, strides)
    : strided(device, dtype, data, shape, strides);
}

export function fromApple(device: Device, feature: Feature, output: FeatureOutput): FeatureValue {
  if (output.type === "multiArray") return arrayValue(device, output);
  if (output.type === "sequence") return output.labels;
  if (output.type === "dictionary") {
    // Core ML's own order changes from run to run.
    const entries = output.labels.map((label, at) => [label, output.numbers[at]] as const);
    return new Map(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
  }
  if (output.type !== "image") return output.value;
  const { format, width, height, data } = output;
  const dtype = format === "grayHalf" ? "float16" : "uint8";
  const row = data.byteLength / height / DTYPES[dtype].bytes;
  const pixels = format.startsWith("gray")
    ? strided(device, dtype, data, [height, width], [row, 1])
    : strided(device, dtype, data, [height, width, 3], [row, 4, 1], format === "argb" ? 1 : 0);
  return toPlanes(format === "bgra" ? flip(pixels, [2]) : pixels, feature.colorSpace!);
}
