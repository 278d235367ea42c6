// Makes a graph of a NeuralNetwork.

import { evaluate } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { add, mul, sub } from "../../ops/elementwise/elementwise.js";
import { reshape } from "../../ops/shapes/views.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import type { Description, Feature } from "../format/description.js";
import { labelsOf } from "../format/labels.js";
import type { Message } from "../format/message.js";
import type { NetworkParts } from "../network.js";
import { Known } from "../run/items.js";
import type { Weights } from "../weights.js";
import { Builder } from "./builder.js";
import type { WeightReader } from "./layer.js";
import { decodeWeights } from "./weight-params.js";

/** Older networks see every array as [sequence, batch, channels, height, width]. */
export const hasFiveAxes = (network: Message): boolean => network.number("arrayInputShapeMapping") === 0;

function withFiveAxes(declared: Shape, given: Shape): Shape {
  const shape = declared.length === 1 && given.length <= 3 ? [...given, 1, 1] : given;
  return [1, 1, 1, 1, ...shape].slice(-5);
}

function fromFiveAxes(declared: Shape | undefined, shape: Shape): Shape {
  if (declared && sizeOf(declared) === sizeOf(shape)) return declared;
  return shape.length === 5 && shape[0] * shape[1] === 1 ? shape.slice(2) : shape;
}

/** An entry that names no input is for every image that has none of its own. */
function preprocessingOf(network: Message, input: string): Message | undefined {
  const entries = network.children("preprocessing").filter((entry) => entry.has("scaler") || entry.has("meanImage"));
  const [own, shared] = [input, ""].map((name) => entries.filter((entry) => entry.text("featureName") === name));
  const [first, ...others] = own.length > 0 ? own : shared;
  if (others.length === 0) return first;
  throw new Error(
    `it has ${others.length + 1} preprocessing entries for "${input}", and does not say how they combine`,
  );
}

function preprocess({ colorSpace }: Feature, steps: Message | undefined, read: WeightReader): (image: Value) => Value {
  if (steps?.has("meanImage")) {
    const mean = read(steps.child("meanImage"), undefined);
    return (image) => sub(image, reshape(mean, image.shape));
  }
  if (!steps?.has("scaler")) return (image) => image;
  const scaler = steps.child("scaler");
  const colors = { grayscale: ["gray"], RGB: ["red", "green", "blue"], BGR: ["blue", "green", "red"] }[colorSpace!];
  const biases = new Known(
    "float32",
    [colors.length, 1, 1],
    colors.map((color) => scaler.number(`${color}Bias`)),
  );
  return (image) => add(mul(image, scaler.number("channelScale") || 1), biases.on(image.device));
}

export function lowerNetwork(
  network: Message,
  description: Description,
  isClassifier: boolean,
  weights: Weights,
): NetworkParts {
  const read: WeightReader = (params, shape, channelAxis = 0) => {
    const { floats, fileBytes } = decodeWeights(params, shape, channelAxis);
    const value = weights.allocate("float32", shape ?? [floats.length]);
    evaluate(value).write(floats);
    weights.fileBytes += fileBytes;
    return value;
  };
  const layers = network.children("layers");
  const scores = (isClassifier && network.text("labelProbabilityLayerName")) || layers.at(-1)?.texts("output")[0] || "";
  const features = [...description.inputs, ...description.outputs].map(({ name }) => name);
  const builder = new Builder(layers, [...features, scores], read);

  const inputs = description.inputs.map(({ name }) => builder.define(name));
  for (const feature of description.inputs) {
    const { name, type, shape = [] } = feature;
    if (type === "image") {
      const prepare = preprocess(feature, preprocessingOf(network, name), read);
      const lead = network.number("imageInputShapeMapping") === 0 ? [1] : [];
      builder.addNode("preprocessing", ({ x }) => reshape(prepare(x), [...lead, ...x.shape]), [name], [name]);
    } else if (hasFiveAxes(network))
      builder.addNode("input", ({ x }) => reshape(x, withFiveAxes(shape, x.shape)), [name], [name]);
  }

  builder.addLayers(layers);

  const { predictedFeatureName: labelName = "", predictedProbabilitiesName: probabilitiesName } = description;
  const classifier = isClassifier
    ? { labels: labelsOf(network), source: builder.result(scores), labelName, probabilitiesName }
    : undefined;
  const outputs = new Map<string, string>();
  for (const { name, type, shape } of description.outputs) {
    if (isClassifier && (name === labelName || name === probabilitiesName)) continue;
    if (hasFiveAxes(network) && type === "multiArray")
      builder.addNode("output", ({ x }) => reshape(x, fromFiveAxes(shape, x.shape)), [name], [name]);
    outputs.set(name, builder.result(name));
  }
  const graph = {
    inputs,
    nodes: builder.nodes,
    outputs: [],
    constants: builder.constants,
    states: [],
    inputDTypes: inputs.map(() => "float32" as const),
  };
  return { graph, outputs, classifier };
}
