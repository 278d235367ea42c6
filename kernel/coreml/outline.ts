// Reads what a model is, before any runtime takes it.

import { hostPredictor, STAGES } from "./classic/index.js";
import { detectorIn, thresholdsIn, withOptionalThresholds, type Thresholds } from "./classic/suppression.js";
import type { Detector } from "./detector.js";
import type { Container } from "./format/container.js";
import { describeFunction, readDescription, type Description } from "./format/description.js";
import { labelsOf } from "./format/labels.js";
import type { Message } from "./format/message.js";
import { readProgram } from "./format/program-proto.js";
import type { Block, Program } from "./format/program.js";
import { WeightFiles } from "./format/weight-files.js";
import { layerKinds, unsupportedLayers } from "./layers/kinds.js";
import { hasFiveAxes, lowerNetwork } from "./layers/lower.js";
import { Network } from "./network.js";
import { Pipeline, withStagesDefaults, type Stage } from "./pipeline.js";
import type { ExactLabel, Precision, Predictor } from "./predictor.js";
import { lowerFunction, operationsIn, unsupportedOperations } from "./program/lower.js";
import { layerParts, partsOf, type Part } from "./structure.js";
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
  readonly thresholds?: Thresholds;
  readonly structure: readonly Part[];
  /** A classifier's. */
  readonly labels?: readonly ExactLabel[];
  build(files: WeightFiles, weights: Weights, precision: Precision): Promise<Predictor>;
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

function labelsIn({ operations }: Block): ExactLabel[] | undefined {
  const classes = operations.find(({ type }) => type === "classify")?.inputs.get("classes")?.[0];
  const literal =
    typeof classes === "string"
      ? operations.find(({ outputs }) => outputs[0]?.name === classes)?.inputs.get("val")?.[0]
      : classes;
  return typeof literal === "object" && "elements" in literal.content ? [...literal.content.elements] : undefined;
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
    structure: partsOf(fn),
    labels: labelsIn(fn),
    build: async (files, weights, precision) =>
      new Network(await lowerFunction(fn, files, weights), weights.device, precision),
  };
}

function outlinePipeline(kind: string, stated: Description, outlines: readonly Outline[]): Outline {
  const description = withStagesDefaults(
    outlines.reduce((each, { thresholds }) => withOptionalThresholds(thresholds, each), stated),
    outlines.map((outline) => outline.description),
  );
  return {
    kind,
    description,
    thresholds: new Map(outlines.flatMap(({ thresholds }) => [...(thresholds ?? [])])),
    operations: outlines.flatMap(({ operations }) => operations),
    unsupported: outlines.flatMap(({ unsupported }) => unsupported),
    weightPaths: outlines.flatMap(({ weightPaths }) => weightPaths),
    detector: outlines.findLast(({ detector }) => detector)?.detector,
    structure: outlines.flatMap(({ kind, structure }) =>
      STAGES.has(kind) ? structure : { type: kind, name: "", parts: structure },
    ),
    labels: outlines.findLast(({ labels }) => labels)?.labels,
    async build(files, weights, precision) {
      const stages: Stage[] = [];
      for (const outline of outlines)
        stages.push({ description: outline.description, predictor: await outline.build(files, weights, precision) });
      return new Pipeline(description, stages, weights.device);
    },
  };
}

function stageLabels(kind: string, params: Message): ExactLabel[] | undefined {
  const labels = kind.endsWith("Classifier") || kind === "nonMaximumSuppression" ? labelsOf(params) : [];
  return labels.length > 0 ? labels : undefined;
}

function checkNoFunction(kind: string, functionName: string | undefined): void {
  if (functionName !== undefined && functionName !== "main")
    throw new Error(`it is a ${kind}, and only an ML program has functions`);
}

function outlineModel(model: Message, functionName: string | undefined): Outline {
  const kind = model.choice(FIRST_KIND);
  if (!kind) throw new Error("it is truncated, or is not a Core ML model of any known kind");
  const params = model.child(kind);
  if (kind === "mlProgram") return outlineProgram(readProgram(params), model.child("description"), functionName);
  checkNoFunction(kind, functionName);
  const description = readDescription(model.child("description"));
  if (kind.startsWith("pipeline")) {
    const models = (kind === "pipeline" ? params : params.child("pipeline")).children("models");
    return outlinePipeline(
      kind,
      description,
      models.map((stage) => outlineModel(stage, undefined)),
    );
  }
  if (kind.startsWith("neuralNetwork")) {
    const build: Outline["build"] = async (_, weights) =>
      new Network(
        lowerNetwork(params, description, kind === "neuralNetworkClassifier", weights),
        weights.device,
        "model",
      );
    const inputs = description.inputs.map((input) =>
      hasFiveAxes(params) && input.type === "multiArray" ? { ...input, isSequence: true as const } : input,
    );
    const [operations, unsupported] = [layerKinds(params), unsupportedLayers(params)];
    const [structure, labels] = [layerParts(params), kind === "neuralNetworkClassifier" ? labelsOf(params) : undefined];
    const own = { ...description, inputs };
    return { kind, description: own, operations, unsupported, weightPaths: [], structure, labels, build };
  }
  const suppression =
    kind === "nonMaximumSuppression" ? { detector: detectorIn(params), thresholds: thresholdsIn(params) } : undefined;
  const own = withOptionalThresholds(suppression?.thresholds, description);
  return {
    kind,
    description: own,
    operations: [kind],
    unsupported: STAGES.has(kind) ? [] : [kind],
    weightPaths: [],
    ...suppression,
    structure: [{ type: kind, name: own.outputs[0]?.name ?? "" }],
    labels: STAGES.has(kind) ? stageLabels(kind, params) : undefined,
    build: async () => hostPredictor(kind, params, own),
  };
}

/** A compiled stage has weight files of its own. */
function outlineStage(stage: Container): Outline {
  const outline = outlineOf(stage, undefined);
  return {
    ...outline,
    weightPaths: [],
    async build(_, ...rest) {
      const files = new WeightFiles(stage.folder);
      return outline.build(files, ...rest).finally(() => files.close());
    },
  };
}

export function outlineOf(container: Container, functionName: string | undefined): Outline {
  if ("stages" in container) {
    checkNoFunction(container.kind, functionName);
    return outlinePipeline(container.kind, readDescription(container.description), container.stages.map(outlineStage));
  }
  return "model" in container
    ? outlineModel(container.model, functionName)
    : outlineProgram(container.program, container.description, functionName);
}
