import { DTYPES, isHalf } from "../../graph/dtype.js";
import { asStrided, copyOf } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { callRoutine, cpuRoutine, routineBackend } from "../../graph/routine.js";
import { contiguousStrides, sizeOf, type Shape } from "../../graph/shape.js";
import { FEW_QUERIES, type Attention } from "./shader.js";
import { callCudnn, isAligned, type Operand } from "../libraries/cudnn.js";
import { attendByMps } from "../libraries/mps.js";

/** cuDNN compiles a kernel for each shape, which fewer multiplications than this would never repay. */
const LEAST_FOR_CUDNN = 2 ** 29;
/** `taskQueries` in attention.h. */
const TASK_QUERIES = 64;

/** Of operands that are not empty, unless a shader has to do the work. */
export function attendByRoutine(attention: Attention, shape: Shape): Value | undefined {
  const { queries, keys, values, mask, diagonal = 0 } = attention;
  const backend = routineBackend(queries.device);
  if (backend === "cpu") return onCpu(attention, shape);
  if (backend === "metal") return attendByMps(attention, shape);
  const isLarge = queries.shape[2] > FEW_QUERIES && (queries.size + sizeOf(shape)) * keys.shape[2] >= LEAST_FOR_CUDNN;
  const isPlain =
    !mask && diagonal === 0 && attention.scale > 0 && [keys, values].every(({ shape }) => shape[3] % 8 === 0);
  return backend === "cuda" && isHalf(queries.dtype) && isLarge && isPlain ? byCudnn(attention, shape) : undefined;
}

function onCpu({ queries, keys, values, mask, scale, diagonal }: Attention, shape: Shape): Value {
  const [batch, heads, queryCount, depth] = queries.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const views = [queries, keys, values].map((value) => asStrided(widen(value)));
  views.push(mask ? asStrided(mask) : views[0]);
  const sizes = [heads, heads / keyHeads, queryCount, keyCount, depth, width, diagonal ?? keyCount];
  const call = {
    ...cpuRoutine(queries.device, "attention", { MASKED: mask ? 1 : 0, MASK: DTYPES[mask?.dtype ?? "float32"].stored }),
    inputs: views.map(({ base }) => base),
    integers: [...views.flatMap(({ offset, strides }) => [offset, ...strides]), ...sizes],
    floats: [scale],
    tasks: batch * heads * Math.ceil(queryCount / TASK_QUERIES),
  };
  return astype(callRoutine(call, "float32", shape), queries.dtype);
}

/** Copies the value, unless each of its rows is dense and aligned. */
function withDenseRows(value: Value): Operand {
  const { shape } = value;
  const own = asStrided(value).strides;
  const strides = contiguousStrides(shape).map((usual, axis) => (shape[axis] === 1 ? usual : own[axis]));
  const isReady =
    isAligned(value) && strides.every((step, axis) => (axis === 3 ? step === 1 : step > 0 && isAligned(value, step)));
  return isReady ? { value, shape, strides } : withDenseRows(copyOf(value));
}

/** cuDNN recognises this very pattern of operations, and runs it as one kernel. */
function byCudnn({ queries, keys, values, scale, diagonal }: Attention, shape: Shape): Value | undefined {
  const [q, k, v] = [queries, keys, values].map(withDenseRows);
  const swapped = (items: readonly number[]): number[] => [items[0], items[1], items[3], items[2]];
  const isCausal = diagonal === 0;
  return callCudnn({
    inputs: [q, { value: k.value, shape: swapped(k.shape), strides: swapped(k.strides) }, v],
    output: { shape, strides: contiguousStrides(shape), storedShape: shape },
    scalars: isCausal ? [scale, -Infinity] : [scale],
    settings: [1, Number(isCausal)],
    build(graph, [query, key, value, output, factor, hidden]) {
      const products = graph.matmul(query, key, graph.virtual(shape.with(3, keys.shape[2])));
      let scores = graph.pointwise("mul", [products, factor]);
      if (isCausal) {
        const [row, column] = [2, 3].map((axis) => graph.pointwise("index", [scores], "int32", axis));
        scores = graph.pointwise("select", [scores, hidden, graph.pointwise("greaterOrEqual", [row, column], "bool")]);
      }
      const greatest = graph.reduce("max", scores);
      const weights = graph.pointwise("exp", [graph.pointwise("sub", [scores, greatest])]);
      const total = graph.reduce("sum", weights);
      graph.pointwise("add", [greatest, graph.pointwise("log", [total])]);
      graph.matmul(graph.pointwise("div", [weights, total], graph.dataType), value, output);
    },
  });
}
