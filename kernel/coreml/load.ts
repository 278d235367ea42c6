import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { ComputeUnits } from "../device/core-ml.js";
import type { Device } from "../device/device.js";
import { resolveDevice } from "../device/metal.js";
import { checkChoice, checkOptions, quote } from "../base/validate.js";
import { localPath, type Location } from "../io/location.js";
import type { DeviceLike } from "../tensor/tensor.js";
import { loadInApples } from "./apple/load.js";
import { refuseBuiltIn } from "./format/built-in.js";
import { openContainer } from "./format/container.js";
import { WeightFiles } from "./format/weight-files.js";
import { Model, type Parts, type Runtime } from "./model.js";
import { outlineOf } from "./outline.js";
import { describedInFloat32 } from "./passes/float32.js";
import type { Precision } from "./predictor.js";
import { Weights } from "./weights.js";

const COMPUTE_UNITS: readonly ComputeUnits[] = ["all", "cpuOnly", "cpuAndGPU", "cpuAndNeuralEngine"];
const RUNTIMES: readonly Runtime[] = ["apple", "metalbook"];
const PRECISIONS: readonly Precision[] = ["model", "float32"];

export interface LoadOptions {
  /** By default, the default device. */
  readonly device?: DeviceLike;
  /** By default, Apple's Core ML on the metal device, and Metalbook's own runtime on any other. */
  readonly runtime?: Runtime;
  /**
   * Where Apple's Core ML may run it: by default "all", or "cpuAndGPU" for a model with state. To our own runtime, those
   * with no GPU mean "cpu".
   */
  readonly computeUnits?: ComputeUnits;
  /** Which of several functions to run; by default, the one that the model names. */
  readonly functionName?: string;
  /** "float32" computes a float16 model in float32, in our own runtime. By default "model": the dtypes that it declares. */
  readonly precision?: Precision;
}

async function loadInOurs(
  location: string,
  weights: Weights,
  functionName: string | undefined,
  precision: Precision,
): Promise<Parts> {
  const container = await openContainer(location);
  const outline = outlineOf(container, functionName);
  const unsupported = [...new Set(outline.unsupported)].sort();
  for (const kind of unsupported) refuseBuiltIn(kind);
  if (unsupported.length > 0) throw new Error(`it uses operations that are not supported: ${unsupported.join(", ")}`);
  const files = new WeightFiles(container.folder);
  try {
    const predictor = await outline.build(files, weights, precision);
    const description = precision === "float32" ? describedInFloat32(outline.description) : outline.description;
    return { ...outline, description, location, runtime: "metalbook", weights, predictor, precision };
  } finally {
    await files.close();
  }
}

/** A program without the rest of a compiled model, which Apple's Core ML cannot load. */
const isBare = (path: string): boolean =>
  existsSync(join(path, "model.mil")) && !existsSync(join(path, "coremldata.bin"));

function choose(source: string, options: LoadOptions, units: ComputeUnits): { device: Device; runtime: Runtime } {
  const asked =
    options.runtime === undefined ? undefined : checkChoice("coreml.load", "runtime", options.runtime, RUNTIMES);
  const device = resolveDevice(options.device ?? (asked === "apple" ? "metal" : undefined));
  const isWidened = options.precision === "float32";
  if (isWidened && asked === "apple")
    throw new TypeError(
      `coreml.load: Apple's Core ML cannot change a model's precision. Leave out runtime or precision.`,
    );
  const runtime = asked ?? (device.driver.coreML && !isBare(source) && !isWidened ? "apple" : "metalbook");
  if (runtime === "apple" && !device.driver.coreML)
    throw new TypeError(`coreml.load: Apple's Core ML needs the metal device, not ${device.backend}.`);
  const staysOnCpu = runtime === "metalbook" && units !== "all" && units !== "cpuAndGPU";
  if (staysOnCpu && options.device && device.backend !== "cpu")
    throw new TypeError(
      `coreml.load: computeUnits "${units}" rules out the ${device.backend} device. Give only one of them.`,
    );
  return { device: staysOnCpu && !options.device ? resolveDevice("cpu") : device, runtime };
}

/** Loads a .mlpackage, a .mlmodelc or a .mlmodel, from a path or from `hf:owner/repo/Model.mlpackage`. */
export async function load(location: Location, options: LoadOptions = {}): Promise<Model> {
  checkOptions("coreml.load", options, ["device", "runtime", "computeUnits", "functionName", "precision"]);
  const precision = checkChoice("coreml.load", "precision", options.precision ?? "model", PRECISIONS);
  const units = checkChoice("coreml.load", "computeUnits", options.computeUnits ?? "all", COMPUTE_UNITS);
  if (options.functionName !== undefined && typeof options.functionName !== "string")
    throw new TypeError(`coreml.load: functionName must be a string, but is ${quote(options.functionName)}.`);
  const source =
    typeof location === "string" && location.startsWith("hf:")
      ? location.replace(/\/+$/, "")
      : resolve(localPath("coreml.load", location));
  const { device, runtime } = choose(source, options, units);
  const weights = new Weights(device);
  try {
    return new Model(
      runtime === "apple"
        ? await loadInApples(source, weights, options.functionName, options.computeUnits)
        : await loadInOurs(source, weights, options.functionName, precision),
    );
  } catch (cause) {
    weights.dispose();
    throw new Error(`Cannot load ${source}: ${(cause as Error).message.replace(/\.$/, "")}.`, { cause });
  }
}
