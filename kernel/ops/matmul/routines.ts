import { DTYPES, isFloat, type FloatDType } from "../../graph/dtype.js";
import { asStrided, copyOf } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { broadcastTo, reshape } from "../shapes/views.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import { multiplyByMps, suitsMpsGraph } from "../libraries/mps-graph.js";
import { callRoutine, cpuRoutine, enoughTasks, evenPart, routineBackend } from "../../graph/routine.js";

/** Fewer multiplications than this are not worth loading cuBLAS for. */
const LEAST_FOR_CUBLAS = 2 ** 17;
const CUDA_DATA_TYPES: Record<FloatDType, number> = { float32: 0, float16: 2, bfloat16: 14 };

/** `maxTaskColumns` in matmul.h. */
const MAX_TASK_COLUMNS = 512;
const MAX_TASK_ROWS = 1536;

/** The product of stacks of matrices of one dtype that are not empty, unless a shader has to compute it. */
export function multiplyByRoutine(a: Value, b: Value, batch: Shape, isVectorProduct: boolean): Value | undefined {
  if (!isFloat(a.dtype)) return undefined;
  const backend = routineBackend(a.device);
  const [rows, depth] = a.shape.slice(-2);
  const shape = [...batch, rows, b.shape.at(-1)!];
  const stackShape = (value: Value): Shape => [sizeOf(batch), ...value.shape.slice(-2)];
  const stacked = (value: Value): Value =>
    reshape(broadcastTo(value, [...batch, ...value.shape.slice(-2)], "matmul"), stackShape(value));
  if (backend === "cpu" && !isVectorProduct) return onCpu(stacked(a), stacked(b), shape);
  if (
    backend === "metal" &&
    !isVectorProduct &&
    suitsMpsGraph(a.device, sizeOf(shape) * depth, shape, ...[a, b].map(stackShape))
  ) {
    return astype(multiplyByMps(stacked(a), stacked(b), shape), a.dtype);
  }
  const suitsCublas = sizeOf(shape) * depth >= LEAST_FOR_CUBLAS && Math.max(sizeOf(batch), depth, ...shape) < 2 ** 31;
  const routine = backend === "cuda" && suitsCublas && a.device.routine("cublas");
  if (!routine) return undefined;

  // cuBLAS's matrices are column-major, so it computes bᵀ aᵀ.
  const [first, second] = [b, a].map((value) => forCublas(stacked(value)));
  const sizes = [shape.at(-1)!, rows, depth, sizeOf(batch), CUDA_DATA_TYPES[a.dtype]];
  const integers = [...first.integers, ...second.integers, ...sizes];
  return callRoutine({ routine, credit: "cuBLAS", inputs: [first.base, second.base], integers }, a.dtype, shape);
}

/** An `Operand` of cublas.cc. */
function forCublas(stack: Value): { base: Value; integers: number[] } {
  const { base, strides, offset } = asStrided(stack);
  for (const transposed of [0, 1]) {
    const [outer, inner] = [1 + transposed, 2 - transposed];
    const leading = stack.shape[outer] === 1 ? stack.shape[inner] : strides[outer];
    const isDense = strides[inner] === 1 || stack.shape[inner] === 1;
    if (isDense && leading >= stack.shape[inner] && leading < 2 ** 31 && strides[0] >= 0) {
      return { base, integers: [offset * DTYPES[stack.dtype].bytes, transposed, leading, strides[0]] };
    }
  }
  return forCublas(copyOf(stack));
}

function onCpu(a: Value, b: Value, shape: Shape): Value {
  const [count, rows, depth] = a.shape;
  const columns = b.shape[2];
  let [taskRows, taskColumns] = [evenPart(rows, MAX_TASK_ROWS, 6), evenPart(columns, MAX_TASK_COLUMNS, 64)];
  const tasks = (): number => count * Math.ceil(rows / taskRows) * Math.ceil(columns / taskColumns);
  // Each task packs its own part of both matrices, so tasks stay near square, and as large as the cores allow.
  while (tasks() < enoughTasks() && taskRows * taskColumns * depth > 2 ** 20 && Math.max(taskRows, taskColumns) > 64) {
    if (taskRows > taskColumns) taskRows = evenPart(taskRows, Math.ceil(taskRows / 2), 6);
    else taskColumns = evenPart(taskColumns, taskColumns / 2, 64);
  }
  const [left, right] = [a, b].map(asStrided);
  const call = {
    ...cpuRoutine(a.device, "matmul", { ELEMENT: DTYPES[a.dtype].stored }),
    inputs: [left.base, right.base],
    integers: [
      left.offset,
      ...left.strides,
      right.offset,
      ...right.strides,
      rows,
      depth,
      columns,
      taskRows,
      taskColumns,
    ],
    tasks: tasks(),
  };
  return astype(callRoutine(call, "float32", shape), a.dtype);
}
