// Reads what a model is, before any runtime takes it.

import { hostPredictor, STAGES } from "./classic/index.js";
import { detectorIn, withOptionalThresholds } from "./classic/suppression.js";
import type { Detector } from "./detector.js";
import type { Container } from "./format/container.js";
import { describeFunction, readDescription, type Description } from "./format/description.js";
import type { Message } from "./format/message.js";
import { readProgram } from "./format/program-proto.js";
import type { Block, Program } from "./format/program.js";
import type { WeightFiles } from "./format/weight-files.js";
import { hasFiveAxes, layerKinds, lowerNetwork, unsupportedLayers } from "./layers/lower.js";
import { Network } from "./network.js";
import { Pipeline, withStagesDefaults, type Stage } from "./pipeline.js";
import type { Predictor } from "./predictor.js";
import { lowerFunction, operationsIn, unsupportedOperations } from "./program/lower.js";
import type { Weights } from "./weights.js";

/** A model that has been read, but whose weights have not. */
export interface Outline {
  readonly kind: string;
  readonly description: Description;
  readonly functionNames?: readonly string[];
  readonly functionName?: string;
  /** The type of each op, layer or stage, and those that our own runtime lacks. */
  readonly operations: readonly string[];
  readonly unsupported: readonly string[];
  /** The weight files of all of its functions, as the model names them, with repeats. */
  readonly weightPaths: readonly string[];
  /** What its last suppression stage gives. */
  readonly detector?: Detector;
  build(files: WeightFiles, weights: Weights): Promise<Predictor>;
}

/** The fields of a model from this number on are its kinds. */
const FIRST_KIND = 200;

function checkSignature({ inputs, states, outputs }: Description, signature: Description): void {
  const differ = (a: Description["inputs"], b: Description["inputs"]): boolean =>
    a.length !== b.length || a.some(({ name }) => !b.some((other) => other.name === name));
  const hasOddState = states.some(
    ({ name, dtype, shape }) => !shape || signature.states.find((state) => state.name === name)?.dtype !== dtype,
  );
  if (
    differ(inputs, signature.inputs) ||
    differ(states, signature.states) ||
    hasOddState ||
    outputs.some(({ name }) => !signature.outputs.some((made) => made.name === name))
  ) {
    throw new Error("its description and its program name different inputs, outputs or states");
  }
}

function weightPathsIn({ operations }: Block): string[] {
  return operations.flatMap(({ inputs, blocks }) => [
    ...[...inputs.values()].flat().flatMap((x) => (typeof x !== "string" && "file" in x.content ? x.content.file : [])),
    ...blocks.flatMap(weightPathsIn),
  ]);
}

function outlineProgram(program: Program, described: Message | undefined, wanted: string | undefined): Outline {
  const functionNames = [...program.keys()];
  const functionName =
    wanted ?? (described?.text("defaultFunctionName") || (program.has("main") ? "main" : functionNames[0]));
  const fn = program.get(functionName);
  if (!fn)
    throw new Error(`it has no function "${functionName ?? "main"}". Its functions are: ${functionNames.join(", ")}`);
  const signature = describeFunction(fn);
  const description = described ? readDescription(described, functionName) : signature;
  checkSignature(description, signature);
  return {
    kind: "mlProgram",
    description,
    functionNames,
    functionName,
    operations: operationsIn(fn),
    unsupported: unsupportedOperations(fn),
    weightPaths: [...program.values()].flatMap(weightPathsIn),
    build: async (files, weights) => new Network(await lowerFunction(fn, files, weights), weights.device),
  };
}

function outlinePipeline(pipeline: Message, stated: Description): Omit<Outline, "kind"> {
  const outlines = pipeline.children("models").map((model) => outlineModel(model, undefined));
  const description = withStagesDefaults(
    stated,
    outlines.map((outline) => outline.description),
  );
  return {
    description,
    operations: outlines.flatMap(({ operations }) => operations),
    unsupported: outlines.flatMap(({ unsupported }) => unsupported),
    weightPaths: outlines.flatMap(({ weightPaths }) => weightPaths),
    detector: outlines.findLast(({ detector }) => detector)?.detector,
    async build(files, weights) {
      const stages: Stage[] = [];
      for (const outline of outlines)
        stages.push({ description: outline.description, predictor: await outline.build(files, weights) });
      return new Pipeline(description, stages, weights.device);
    },
  };
}

function outlineModel(model: Message, functionName: string | undefined): Outline {
  const kind = model.choice(FIRST_KIND);
  if (!kind) throw new Error("it is truncated, or is not a Core ML model of any known kind");
  const params = model.child(kind);
  if (kind === "mlProgram") return outlineProgram(readProgram(params), model.child("description"), functionName);
  if (functionName !== undefined && functionName !== "main")
    throw new Error(`it is a ${kind}, and only an ML program has functions`);
  const description = readDescription(model.child("description"));
  if (kind.startsWith("pipeline")) {
    return { kind, ...outlinePipeline(kind === "pipeline" ? params : params.child("pipeline"), description) };
  }
  if (kind.startsWith("neuralNetwork")) {
    const build: Outline["build"] = async (_, weights) =>
      new Network(lowerNetwork(params, description, kind === "neuralNetworkClassifier", weights), weights.device);
    const inputs = description.inputs.map((input) =>
      hasFiveAxes(params) && input.type === "multiArray" ? { ...input, isSequence: true as const } : input,
    );
    const [operations, unsupported] = [layerKinds(params), unsupportedLayers(params)];
    return { kind, description: { ...description, inputs }, operations, unsupported, weightPaths: [], build };
  }
  const own = kind === "nonMaximumSuppression" ? withOptionalThresholds(params, description) : description;
  return {
    kind,
    description: own,
    operations: [kind],
    unsupported: STAGES.has(kind) ? [] : [kind],
    weightPaths: [],
    detector: kind === "nonMaximumSuppression" ? detectorIn(params) : undefined,
    build: async () => hostPredictor(kind, params, own),
  };
}

export function outlineOf(container: Container, functionName: string | undefined): Outline {
  return "model" in container
    ? outlineModel(container.model, functionName)
    : outlineProgram(container.program, container.description, functionName);
}
