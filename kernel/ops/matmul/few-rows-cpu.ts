// A projection of a few rows on a CPU.

import { DTYPES } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { callRoutine, cpuRoutine } from "../../graph/routine.js";
import type { Value } from "../../graph/value.js";
import { widen } from "../elementwise/apply.js";
import { finish, normalized, type Projection } from "./projection.js";
import { Quantized } from "./quantized.js";

const MAX_CPU_ROWS = 16;
const MAX_CPU_INPUTS = 2 ** 17;
const TASK_WEIGHTS = 2 ** 14;

function multiply(x: Value, weight: Value | Quantized, rows: number): Value {
  const [outputs, depth] = weight.shape;
  const taskOutputs = 4 * Math.ceil(TASK_WEIGHTS / depth / 4);
  const typeOf = ({ dtype }: Pick<Value, "dtype">): string => DTYPES[dtype].stored;
  const isPlain = !(weight instanceof Quantized);
  const tables = isPlain ? [weight] : [weight.bytes, weight.scales, weight.offsets ?? weight.scales];
  const format = isPlain
    ? { BITS: 0, WEIGHT: typeOf(weight) }
    : {
        BITS: weight.bits,
        WEIGHT: typeOf(weight.levels),
        SCALE: typeOf(tables[1]),
        OFFSET: typeOf(tables[2]),
        HAS_OFFSETS: weight.offsets ? 1 : 0,
      };
  const call = {
    ...cpuRoutine(x.device, "project", { ...format, MAX_INPUTS: MAX_CPU_INPUTS } as Record<string, string | number>),
    inputs: [x, ...tables].map(stored),
    integers: [rows, depth, outputs, taskOutputs, isPlain ? depth : depth / weight.scales.shape[1]],
    tasks: Math.ceil(outputs / taskOutputs),
  };
  return callRoutine(call, "float32", x.shape.with(-1, outputs));
}

export function suitsCpu({ x }: Projection, rows: number): boolean {
  return rows <= MAX_CPU_ROWS && x.size <= MAX_CPU_INPUTS;
}

export function onCpu(projection: Projection, rows: number): Value[] {
  const x = widen(normalized(projection));
  return finish(
    projection,
    projection.layers.map(({ weight }) => multiply(x, weight, rows)),
  );
}
