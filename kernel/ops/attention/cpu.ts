// Lays out the arguments of native/routines/attention.h.

import { DTYPES } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import { callInto, cpuRoutine, routineBackend } from "../../graph/routine.js";
import type { Value } from "../../graph/value.js";
import type { Attention, AttentionGradient, Kernel } from "./problem.js";

/** `taskQueries` in attention.h. */
const TASK_QUERIES = 64;
/** `Pass` in attention.h. */
const enum Pass {
  Forward,
  ForwardWithStats,
  Backward,
}

/** `others` and `outputs` are as its `Operand`. */
function call(attention: Attention, pass: Pass, tasks: number, others: Value[], outputs: readonly Value[]): true {
  const { queries, keys, values, mask, scale, diagonal } = attention;
  const [, heads, queryCount, depth] = queries.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const inputs = [queries, keys, values, mask ?? queries, ...others];
  const views = [...inputs, ...outputs].map(asStrided);
  const bases = views.map(({ base }) => base);
  const sizes = [heads, heads / keyHeads, queryCount, keyCount, depth, width, diagonal ?? keyCount];
  const [ELEMENT, MASK] = [queries, mask ?? queries].map(({ dtype }) => DTYPES[dtype].stored);
  const defines = { ELEMENT, MASK, MASKED: mask ? 1 : 0, IS_BACKWARD: Number(pass === Pass.Backward) };
  const routine = cpuRoutine(queries.device, "attention", defines);
  const integers = [...views.flatMap(({ offset, strides }) => [offset, ...strides]), ...sizes, pass];
  callInto(
    { ...routine, inputs: bases.slice(0, inputs.length), integers, floats: [scale], tasks },
    bases.slice(inputs.length),
  );
  return true;
}

export const attendOnCpu: Kernel<Attention> = (attention, newOutputs) => {
  const { queries } = attention;
  if (routineBackend(queries.device) !== "cpu") return false;
  const [batch, heads, queryCount] = queries.shape;
  const [result, stats] = newOutputs();
  const [pass, tasks] = [
    stats ? Pass.ForwardWithStats : Pass.Forward,
    batch * heads * Math.ceil(queryCount / TASK_QUERIES),
  ];
  return call(attention, pass, tasks, [queries, queries, queries], [result, stats ?? result, result]);
};

export const gradientsOnCpu: Kernel<AttentionGradient> = (problem, newOutputs) => {
  const { keys, result, stats, ofResult } = problem;
  if (routineBackend(keys.device) !== "cpu") return false;
  return call(problem, Pass.Backward, keys.shape[0] * keys.shape[1], [result, stats, ofResult], newOutputs("float32"));
};
