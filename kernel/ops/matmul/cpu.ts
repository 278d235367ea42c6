// Plans the tasks of native/routines/matmul.h.

import type { Device } from "../../device/device.js";
import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";
import { asStrided, copyOf, stored } from "../../graph/evaluate.js";
import { callForOutputs, cpuRoutine, enoughTasks, routineBackend, type Call } from "../../graph/routine.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { widen } from "../elementwise/apply.js";
import { relu } from "../elementwise/elementwise.js";
import { isVectorProduct, matricesOf, operandsOf, outlinesOf, stacksOf, withBiasOf } from "./product.js";
import type { Method, Product } from "./product.js";

const LIMITS = { MAX_TASK_ROWS: 768, MAX_TASK_COLUMNS: 256, BLOCK_WORDS: 512 };
const [TILE_ROWS, TILE_COLUMNS] = [6, 64];
/** Packing a row or a column costs about as much as multiplying it by this many others. */
const PACKING = 8;
/** Handing a task to a core costs about as much as this many multiplications. */
const HANDOVER = 2 ** 16;

/** The rows and columns of a task with which the cores finish soonest. No result depends on them. */
function taskSize({ batch, rows, depth, columns }: Product): [rows: number, columns: number] {
  if (rows <= LIMITS.MAX_TASK_ROWS && columns <= LIMITS.MAX_TASK_COLUMNS && rows * depth * columns <= HANDOVER)
    return [rows, columns];
  const cores = enoughTasks() / 2;
  const [fewestDown, count] = [Math.ceil(rows / LIMITS.MAX_TASK_ROWS), sizeOf(batch)];
  let [best, soonest]: [[number, number], number] = [[0, 0], Infinity];
  for (
    let wide = TILE_COLUMNS;
    wide <= LIMITS.MAX_TASK_COLUMNS && wide - TILE_COLUMNS < columns;
    wide += TILE_COLUMNS
  ) {
    for (let down = fewestDown; down <= fewestDown + 2 * cores; down++) {
      const tall = Math.ceil(rows / down / TILE_ROWS) * TILE_ROWS;
      const tasks = count * Math.ceil(rows / tall) * Math.ceil(columns / wide);
      const each = (tall + PACKING) * (Math.min(wide, columns) + PACKING) * depth;
      // Cores seldom keep pace, and the smaller the tasks, the less the others wait for the last.
      const time =
        (Math.ceil(tasks / cores) + (cores > 1 ? 0.25 : 0)) * each +
        (tasks * HANDOVER) / cores +
        (tasks > 1 ? HANDOVER : 0);
      if (time < soonest) [best, soonest] = [[tall, wide], time];
    }
  }
  return best;
}

type Compiled = Pick<Call, "routine" | "credit">;
const routines = new WeakMap<Device, Partial<Record<DType, Compiled>>>();

/** The device's own look-up would take a tenth of a tiny product's time. */
function routineFor(device: Device, precision: DType): Compiled {
  if (!routines.has(device)) routines.set(device, {});
  return (routines.get(device)![precision] ??= cpuRoutine(device, "matmul", {
    ELEMENT: DTYPES[precision].stored,
    IS_BFLOAT: Number(precision === "bfloat16"),
    ...LIMITS,
  }));
}

/** Each task packs the parts that it needs, which is slow where neither rows nor columns lie side by side. */
function withDenseLines(matrices: Value): ReturnType<typeof asStrided> {
  const view = asStrided(matrices);
  const isSparse = view.strides.slice(-2).every((stride) => Math.abs(stride) > 1);
  return isSparse && matrices.size > HANDOVER / 16 ? asStrided(copyOf(matrices)) : view;
}

function run(product: Product, rectifies: boolean = false): Value[] {
  const { a, bias, precision, dtype, batch, rows, depth, columns, hasSums } = product;
  const [inputs, integers]: [Value[], number[]] = [[], []];
  for (const operand of batch.length > 0 ? stacksOf(product) : matricesOf(product)) {
    const { base, offset, strides } = withDenseLines(operand);
    inputs.push(base);
    integers.push(offset, strides.at(-3) ?? 0, strides.at(-2)!, strides.at(-1)!);
  }
  if (bias) inputs.push(stored(widen(bias)));
  const [taskRows, taskColumns] = taskSize(product);
  integers.push(rows, depth, columns, taskRows, taskColumns);
  integers.push(Number(dtype === "float32"), bias ? 1 : 0, Number(rectifies), Number(hasSums));
  const { routine, credit } = routineFor(a.device, precision);
  const tasks = sizeOf(batch) * Math.ceil(rows / taskRows) * Math.ceil(columns / taskColumns);
  return callForOutputs({ routine, credit, inputs, integers, tasks }, outlinesOf(product));
}

export const ON_CPU: Method = {
  suits: (product) =>
    routineBackend(product.a.device) === "cpu" && isFloat(product.precision) && !isVectorProduct(product),
  run,
  runWith(product, epilogue) {
    const [rectified] = operandsOf(epilogue, epilogue.result, relu);
    const fused = withBiasOf(product, epilogue, rectified ?? epilogue.result);
    return fused && run(fused, rectified !== undefined)[0];
  },
};
