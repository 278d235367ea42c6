// Linear models, trees and the stages that prepare their features. They run on the host, in float64 as Core ML does.

import { Value } from "../../graph/value.js";
import type { Description } from "../format/description.js";
import type { Message } from "../format/message.js";
import { classification, type Features, type FeatureValue, type ExactLabel } from "../predictor.js";
import { Known } from "../run/items.js";

export type Stage = (params: Message, description: Description) => (inputs: Features) => Features;

/** A wider vector than this is a damaged model's. */
const MAX_WIDTH = 2 ** 24;

export function checkWidth(width: number): number {
  if (width >= 0 && width <= MAX_WIDTH) return width;
  throw new RangeError(`a vector of ${width} features is past the limit of ${MAX_WIDTH}`);
}

/** A sparse vector, whose keys are indices, needs its `width`. */
export function vectorOf(value: FeatureValue | undefined, width: number = 0): readonly number[] {
  if (typeof value === "number") return [value];
  if (typeof value === "bigint")
    throw new RangeError(`One of the model's stages computes in float64, and cannot take ${value}.`);
  if (value instanceof Known) return value.data;
  if (value instanceof Value) return Known.read(value).data;
  if (!(value instanceof Map)) throw new TypeError("One of the model's stages needs numbers, and was not given any.");
  const dense = Array<number>(width).fill(0);
  for (const [index, number] of value) {
    if (!(Number.isInteger(index) && index >= 0 && index < width)) {
      throw new RangeError(`The key ${index} is not an index into the model's ${width} features.`);
    }
    dense[index] = number;
  }
  return dense;
}

/** It keeps float64's precision for as long as it stays on the host. */
export function arrayOf(numbers: readonly number[]): Known {
  return new Known("float32", [numbers.length], numbers);
}

/** All of the inputs, end to end. Trees need not look at the last ones, so they `allowMore`. */
export function joinInputs(
  { inputs }: Description,
  values: Features,
  width: number,
  allowMore: boolean = false,
): readonly number[] {
  const numbers = inputs.flatMap(({ name }) => {
    const value = values.get(name);
    const isKept = ([index]: [ExactLabel, number]): boolean => !(Number.isInteger(index) && (index as number) >= width);
    return vectorOf(allowMore && value instanceof Map ? new Map([...value].filter(isKept)) : value, width);
  });
  if (numbers.length === width || (allowMore && numbers.length > width)) return numbers;
  throw new RangeError(`The model needs ${width} features, but was given ${numbers.length}.`);
}

/** For a stage with one input and one output. */
export function mapping(
  { inputs, outputs }: Description,
  map: (value: FeatureValue) => FeatureValue,
): ReturnType<Stage> {
  if (inputs.length === 0 || outputs.length === 0) throw new Error("one of its stages has no input, or no output");
  return (values) => new Map([[outputs[0].name, map(values.get(inputs[0].name)!)]]);
}

export function regressed({ outputs, predictedFeatureName }: Description, numbers: readonly number[]): Features {
  const output = outputs.find(({ name }) => name === predictedFeatureName) ?? outputs[0];
  return new Map([[output.name, output.type === "multiArray" ? arrayOf(numbers) : numbers[0]]]);
}

export function classified(
  description: Description,
  labels: readonly ExactLabel[],
  probabilities: readonly number[],
): Features {
  const { predictedFeatureName = "", predictedProbabilitiesName = "" } = description;
  const [label, all] = classification(labels, probabilities);
  return new Map<string, FeatureValue>([
    [predictedFeatureName, label],
    [predictedProbabilitiesName, all],
  ]);
}

export const total = (numbers: readonly number[]): number => numbers.reduce((sum, number) => sum + number, 0);
export const logistic = (x: number): number => 1 / (1 + Math.exp(-x));

export function softmax(scores: readonly number[]): number[] {
  const greatest = scores.reduce((a, b) => Math.max(a, b), -Infinity);
  return sharesOf(scores.map((score) => Math.exp(score - greatest)));
}

export function sharesOf(weights: readonly number[]): number[] {
  const sum = total(weights);
  return weights.map((weight) => weight / sum);
}
