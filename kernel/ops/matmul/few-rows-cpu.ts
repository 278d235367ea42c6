// Plans a projection on a CPU: the tasks of native/routines/project.h for a few rows, and of project-tiles.h for more.

import type { RoutineDefines } from "../../device/backend.js";
import { DTYPES } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { inheritChecks } from "../../graph/checks.js";
import { callInto, cpuRoutine, enoughTasks, evenPart } from "../../graph/routine.js";
import { allocate, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { MAX_LAYERS, type Projection } from "./projection.js";
import { Quantized } from "./quantized.js";

const LIMITS = { MAX_DEPTH: 2 ** 15, MAX_ROWS: 24, MAX_INPUTS: 2 ** 16, MAX_TASK_ROWS: 256, MAX_TASK_OUTPUTS: 96 };
/** Tasks of a few rows are about equal, since the host sizes its shares by the time that the last launch's took. */
const TASK_BYTES = 2 ** 14;
/** Multiples of what any processor takes at once. */
const [VECTOR, PANEL_ROWS, GROUP, STRIP_OUTPUTS] = [16, 32, 32, 48];

const typeOf = ({ dtype }: Pick<Value, "dtype">): string => DTYPES[dtype].stored;

function formatOf(x: Value, weight: Value | Quantized): RoutineDefines {
  const levels = weight instanceof Quantized ? weight : undefined;
  const element = levels?.levels ?? (weight as Value);
  return {
    ELEMENT: typeOf(x),
    WEIGHT: typeOf(element),
    IS_BFLOAT: Number(x.dtype === "bfloat16" && element.dtype === "bfloat16"),
    IS_SIGNED: Number(element.dtype === "int8"),
    BITS: levels?.bits ?? 0,
    SCALE: levels ? typeOf(levels.scales) : "float",
    OFFSET: levels?.offsets ? typeOf(levels.offsets) : "float",
    HAS_OFFSETS: levels?.offsets ? 1 : 0,
    ROUNDS: levels?.roundsInputs ? 1 : 0,
  };
}

const tasksOf = (outputs: readonly number[], each: number): number =>
  outputs.reduce((sum, count) => sum + Math.ceil(count / each), 0);

/** The largest tiles of which there are enough for every core. No result depends on them. */
function tileSize(rows: number, outputs: readonly number[]): [taskOutputs: number, taskRows: number] {
  const isEnough = (wide: number, tall: number): boolean =>
    tasksOf(outputs, wide) * Math.ceil(rows / tall) >= 3 * enoughTasks();
  const taskOutputs = isEnough(LIMITS.MAX_TASK_OUTPUTS, LIMITS.MAX_TASK_ROWS) ? LIMITS.MAX_TASK_OUTPUTS : STRIP_OUTPUTS;
  let most = LIMITS.MAX_TASK_ROWS;
  while (most > 2 * PANEL_ROWS && !isEnough(taskOutputs, most)) most /= 2;
  return [taskOutputs, evenPart(rows, most, PANEL_ROWS)];
}

/** Whether project.h is faster than tiles. Past four rows of narrow weights, the input must stay in the first-level cache. */
function suitsPasses({ size }: Value, weight: Value | Quantized, rows: number): boolean {
  const isWide = !(weight instanceof Quantized) && weight.dtype === "float32";
  return isWide || rows <= 4 ? rows <= LIMITS.MAX_ROWS && size <= LIMITS.MAX_INPUTS : rows <= 8 && size <= 2 ** 13;
}

/** With many rows of floats, only a deep layer repays the packing of its input. Others are left to matmul.h. */
export function suitsCpu({ layers: [{ weight }] }: Projection, rows: number): boolean {
  const depth = weight.shape[1];
  return depth <= LIMITS.MAX_DEPTH && (weight instanceof Quantized || rows <= 64 || depth >= 512);
}

export function onCpu({ x, norm, layers, isGated = false, residual }: Projection, rows: number): Value[] {
  const [{ weight, bias }] = layers;
  const depth = weight.shape[1];
  const affine = [norm?.weight, norm?.bias, bias].every((each) => !each || each.dtype === x.dtype)
    ? x.dtype
    : "float32";
  const asAffine = (value: Value | undefined): Value | undefined => value && astype(value, affine);
  const tables = Array.from({ length: MAX_LAYERS }, (_, at) => {
    const own = layers.at(at);
    const [table, scales, offsets] = own?.weight instanceof Quantized ? own.weight.tables : [own?.weight];
    return [table, scales, offsets, asAffine(own?.bias)];
  });
  const input = stored(x);
  const others = [asAffine(norm?.weight), asAffine(norm?.bias), residual, ...tables.flat()].map(
    (each) => each && stored(each),
  );
  const outputs = (isGated ? [layers[0]] : layers).map((layer) => layer.weight.shape[0]);
  const checks = inheritChecks([input, ...others.filter((each) => each !== undefined)]);
  const results = outputs.map((count) => allocate(x.device, x.dtype, x.shape.with(-1, count), checks));

  const isFew = suitsPasses(x, weight, rows);
  const defines = { ...formatOf(x, weight), AFFINE: typeOf({ dtype: affine }), ...LIMITS };
  const routine = cpuRoutine(x.device, isFew ? "project" : "project-tiles", defines);
  const launch = (from: Value, to: readonly Value[], tasks: number, taskSize: readonly number[]): void => {
    const integers = [
      [rows, depth, weight instanceof Quantized ? depth / weight.scales.shape[1] : depth],
      tables.map((_, at) => outputs[at] ?? 0),
      taskSize,
      [!norm ? 0 : norm.bias ? 2 : 1, bias ? 1 : 0, Number(isGated), residual ? 1 : 0],
    ].flat();
    const inputs = [from, ...others.map((each) => each ?? from)];
    callInto(
      { ...routine, inputs, integers, floats: [norm?.eps ?? 0], tasks },
      tables.map((_, at) => to[at] ?? to[0]),
    );
  };

  if (isFew) {
    const bits = weight instanceof Quantized ? weight.bits : 8 * DTYPES[weight.dtype].bytes;
    const taskOutputs = VECTOR * Math.ceil(TASK_BYTES / ((VECTOR * depth * bits * (isGated ? 2 : 1)) / 8));
    launch(input, results, tasksOf(outputs, taskOutputs), [taskOutputs, rows]);
    return results;
  }
  // A group takes a word for each input at most. Rounded, it takes a byte for each, and two more words.
  const words = Math.ceil(depth / GROUP) * (weight instanceof Quantized && weight.roundsInputs ? GROUP / 4 + 2 : GROUP);
  const packed = allocate(x.device, "float32", [Math.ceil(rows / PANEL_ROWS) * PANEL_ROWS, words]);
  launch(input, [packed], Math.ceil(rows / VECTOR), [0, 0]);
  const [taskOutputs, taskRows] = tileSize(rows, outputs);
  launch(packed, results, tasksOf(outputs, taskOutputs) * Math.ceil(rows / taskRows), [taskOutputs, taskRows]);
  return results;
}
