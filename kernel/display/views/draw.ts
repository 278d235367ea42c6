import { type LazyClass, lazyModule } from "../../base/lazy.js";
import { Buffer } from "../../device/buffer.js";
import { DebugRun } from "../../device/debug/debug-run.js";
import { Device } from "../../device/device.js";
import { BenchmarkResult } from "../../device/inspection/benchmark.js";
import { CheckResult } from "../../device/inspection/check.js";
import { Trace } from "../../device/inspection/trace.js";
import { Kernel } from "../../device/kernel.js";
import { Library } from "../../device/library.js";
import { Texture } from "../../device/texture.js";
import { Provenance } from "../../base/provenance/provenance.js";
import { Distribution } from "../../sampling/distribution.js";
import { Tensor } from "../../tensor/tensor.js";
import { drawComparison } from "./compare-distributions.js";
import { drawBenchmarks } from "./benchmarks.js";
import { drawCheck } from "./check.js";
import { drawDistribution } from "./distribution.js";
import { drawProvenance } from "./provenance.js";
import { drawBuffer, drawDevices, drawKernel, drawLibrary, drawTexture } from "./resources.js";
import { drawTensor } from "./tensor.js";
import { drawTrace } from "./trace.js";
import { drawTree, leavesOf } from "./tree.js";
import { entriesUpTo, isRecords } from "../core/records.js";
import { drawModelProfile, drawTensorProfile } from "./profiles.js";
import { TensorProfile } from "../../tensor/profile.js";
import { Diagnosis, Generation, Grade, Model, Module, PretrainedModel, Profile, Puzzle } from "./lazy-classes.js";

const debugRun = lazyModule<typeof import("./debug/run.js")>("./debug/run.js", import.meta.url);
const diagnosis = lazyModule<typeof import("./diagnosis.js")>("./diagnosis.js", import.meta.url);
const generation = lazyModule<typeof import("./generation.js")>("./generation.js", import.meta.url);
const model = lazyModule<typeof import("./model.js")>("./model.js", import.meta.url);
const pretrained = lazyModule<typeof import("./pretrained-model.js")>("./pretrained-model.js", import.meta.url);
const puzzle = lazyModule<typeof import("./puzzle.js")>("./puzzle.js", import.meta.url);

const MOST_COMPARED = 16;
const MOST_GENERATIONS = 100;

/** The members of a short array or an object, if all are of one class. Those of an array have no names. */
function membersOf<Member>(
  value: unknown,
  kind: (Function & { prototype: Member }) | LazyClass<Member>,
  most: number = MOST_COMPARED,
): [string, Member][] | undefined {
  const members = entriesUpTo(most, value);
  if (!members?.length || !members.every(([, member]) => member instanceof kind)) return undefined;
  return members.map(([key, member]) => [Array.isArray(value) ? "" : key, member as Member]);
}

function drawCollection(value: unknown): Record<string, unknown> | undefined {
  if (Array.isArray(value) && membersOf(value, Device)) return drawDevices(value);
  if (Array.isArray(value) && membersOf(value, Generation, MOST_GENERATIONS))
    return generation().drawGenerations(value);
  const [distributions, benchmarks] = [membersOf(value, Distribution), membersOf(value, BenchmarkResult)];
  if (distributions) return drawComparison(distributions);
  if (benchmarks) return drawBenchmarks(benchmarks);
  const leaves = leavesOf(value);
  // Records of scalars, such as a log of losses, read better as their own table.
  if (!leaves || (isRecords(value) && leaves.every(([, leaf]) => !(leaf instanceof Tensor) || leaf.size === 1)))
    return undefined;
  const bundle = drawTree(leaves);
  return value instanceof Module ? { ...bundle, "text/plain": String(value) } : bundle;
}

/** The MIME bundle of a value that has a picture of its own. */
export function draw(value: unknown): Record<string, unknown> | undefined {
  if (value instanceof Tensor) return drawTensor(value);
  if (value instanceof Distribution) return drawDistribution(value);
  if (value instanceof Device) return drawDevices([value]);
  if (value instanceof Buffer) return drawBuffer(value);
  if (value instanceof Texture) return drawTexture(value);
  if (value instanceof Kernel) return drawKernel(value);
  if (value instanceof Library) return drawLibrary(value);
  if (value instanceof CheckResult) return drawCheck(value);
  if (value instanceof DebugRun) return debugRun().drawDebugRun(value);
  if (value instanceof Trace) return drawTrace(value);
  if (value instanceof BenchmarkResult) return drawBenchmarks([["", value]]);
  if (value instanceof Puzzle) return puzzle().drawPuzzle(value);
  if (value instanceof Grade) return puzzle().drawGrade(value);
  if (value instanceof Model) return model().drawModel(value);
  if (value instanceof PretrainedModel) return pretrained().drawPretrainedModel(value);
  if (value instanceof Diagnosis) return diagnosis().drawDiagnosis(value);
  if (value instanceof Profile) return drawModelProfile(value);
  if (value instanceof TensorProfile) return drawTensorProfile(value);
  if (value instanceof Generation) return generation().drawGeneration(value);
  if (value instanceof Provenance) return drawProvenance(value);
  return drawCollection(value);
}
