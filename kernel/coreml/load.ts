import { resolve } from "node:path";
import { resolveDevice } from "../device/metal.js";
import { checkChoice, checkOptions } from "../tensor/arguments.js";
import { localPath, type Location } from "../tensor/files/location.js";
import type { DeviceLike } from "../tensor/tensor.js";
import { hostPredictor, STAGES } from "./classic/index.js";
import { openContainer, type Container } from "./format/container.js";
import { describeFunction, readDescription, type Description } from "./format/description.js";
import type { Message } from "./format/message.js";
import { readProgram } from "./format/program-proto.js";
import type { Program } from "./format/program.js";
import { WeightFiles } from "./format/weight-files.js";
import { hasFiveAxes, lowerNetwork, unsupportedLayers } from "./layers/lower.js";
import { Model } from "./model.js";
import { Network } from "./network.js";
import { Pipeline, type Stage } from "./pipeline.js";
import type { Predictor } from "./predictor.js";
import { lowerFunction, unsupportedOperations } from "./program/lower.js";
import { Weights } from "./weights.js";

const COMPUTE_UNITS = ["all", "cpuOnly", "cpuAndGPU", "cpuAndNeuralEngine"] as const;

export interface LoadOptions {
  /** By default, the default device. */
  readonly device?: DeviceLike;
  /** Core ML's way to choose a device. Those with no GPU in them mean "cpu", unless `device` is given. */
  readonly computeUnits?: (typeof COMPUTE_UNITS)[number];
  /** Which of several functions to run; by default, the one that the model names. */
  readonly functionName?: string;
}

/** A model that has been read, but whose weights have not. */
interface Outline {
  readonly kind: string;
  readonly description: Description;
  readonly functionNames?: readonly string[];
  readonly functionName?: string;
  readonly unsupported: readonly string[];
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
    unsupported: unsupportedOperations(fn),
    build: async (files, weights) => new Network(await lowerFunction(fn, files, weights), weights.device),
  };
}

function outlinePipeline(pipeline: Message, description: Description): Pick<Outline, "unsupported" | "build"> {
  const outlines = pipeline.children("models").map((model) => outlineModel(model, undefined));
  return {
    unsupported: outlines.flatMap(({ unsupported }) => unsupported),
    async build(files, weights) {
      const stages: Stage[] = [];
      for (const outline of outlines)
        stages.push({ description: outline.description, predictor: await outline.build(files, weights) });
      return new Pipeline(description, stages);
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
    return {
      kind,
      description,
      ...outlinePipeline(kind === "pipeline" ? params : params.child("pipeline"), description),
    };
  }
  if (kind.startsWith("neuralNetwork")) {
    const build: Outline["build"] = async (_, weights) =>
      new Network(lowerNetwork(params, description, kind === "neuralNetworkClassifier", weights), weights.device);
    const inputs = description.inputs.map((input) =>
      hasFiveAxes(params) && input.type === "multiArray" ? { ...input, isSequence: true as const } : input,
    );
    return { kind, description: { ...description, inputs }, unsupported: unsupportedLayers(params), build };
  }
  return {
    kind,
    description,
    unsupported: STAGES.has(kind) ? [] : [kind],
    build: async () => hostPredictor(kind, params, description),
  };
}

function outlineOf(container: Container, functionName: string | undefined): Outline {
  const outline =
    "model" in container
      ? outlineModel(container.model, functionName)
      : outlineProgram(container.program, container.description, functionName);
  const unsupported = [...new Set(outline.unsupported)].sort();
  if (unsupported.length > 0) throw new Error(`it uses operations that are not supported: ${unsupported.join(", ")}`);
  return outline;
}

/** Loads a .mlpackage, a .mlmodelc or a .mlmodel, from a path or from `hf:owner/repo/Model.mlpackage`. */
export async function load(location: Location, options: LoadOptions = {}): Promise<Model> {
  checkOptions("coreml.load", options, ["device", "computeUnits", "functionName"]);
  const units = checkChoice("coreml.load", "computeUnits", options.computeUnits ?? "all", COMPUTE_UNITS);
  const device = resolveDevice(options.device ?? (units === "all" || units === "cpuAndGPU" ? undefined : "cpu"));
  const source =
    typeof location === "string" && location.startsWith("hf:")
      ? location.replace(/\/+$/, "")
      : resolve(localPath("coreml.load", location));
  const weights = new Weights(device);
  let files: WeightFiles | undefined;
  try {
    const container = await openContainer(source);
    const { build, kind, description, functionNames = [], functionName } = outlineOf(container, options.functionName);
    files = new WeightFiles(container.folder);
    const predictor = await build(files, weights);
    return new Model({ location: source, kind, description, functionNames, functionName, predictor, weights });
  } catch (cause) {
    weights.dispose();
    throw new Error(`Cannot load ${source}: ${(cause as Error).message.replace(/\.$/, "")}.`, { cause });
  } finally {
    await files?.close();
  }
}
