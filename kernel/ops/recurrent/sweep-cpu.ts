// Plans the tasks of native/routines/recurrent.h.

import { DTYPES } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import { callInto, callRoutine, cpuRoutine, enoughTasks, evenPart } from "../../graph/routine.js";
import type { Value } from "../../graph/value.js";
import { arraysOf, type Sweep } from "./sweep.js";

const TILE_ROWS = 6;
/** A step of fewer multiplications is done before the cores could meet. */
const WORTH_SHARING = 2 ** 17;
/** So many weights stay in each core's own cache. */
const CACHED = 2 ** 18;

function packed(weight: Value, units: number): Value {
  const [[sums, depth, hidden], { base, offset, strides }] = [weight.shape, asStrided(weight)];
  const blocks = Math.ceil(hidden / units);
  const routine = cpuRoutine(weight.device, "recurrent-pack", { ELEMENT: DTYPES[base.dtype].stored });
  const integers = [offset, ...strides, ...weight.shape, units];
  return callRoutine({ ...routine, inputs: [base], integers, tasks: blocks * sums }, "float32", [
    blocks,
    sums,
    depth,
    units,
  ]);
}

/** No result depends on how the work is cut up. */
export function sweepOnCpu(sweep: Sweep): Record<string, Value> {
  const { formula, weight, firstLeft, firstState, steps, isReversed } = sweep;
  const [[sums, depth, hidden], [batch]] = [weight.shape, firstState.shape];
  const units = hidden <= 32 ? 32 : 64;
  const { inputs: given, outputs } = arraysOf(sweep);
  const inputs = { weights: packed(weight, units), ...given };
  const names = [...Object.keys(inputs), ...Object.keys(outputs)];
  const routine = cpuRoutine(weight.device, "recurrent", {
    ARRAYS: names.join(", "),
    ARRAY_COUNT: names.length,
    LEFT: formula.left,
    STATES: formula.states,
    CELL: formula.code.replaceAll("\n", " "),
    SUMS: sums,
    UNITS: units,
  });

  // Rows are independent, so a task that has whole rows can take every step. Otherwise each step is a launch.
  const [cores, blocks] = [enoughTasks() / 2, Math.ceil(hidden / units)];
  const isSmall = batch * weight.size <= WORTH_SHARING;
  const isOneLaunch = isSmall || blocks === 1 || (weight.size <= CACHED && batch >= 2 * cores);
  const taskRows = isOneLaunch
    ? Math.ceil(batch / cores)
    : evenPart(batch, Math.ceil(batch / Math.ceil(cores / blocks)), TILE_ROWS);
  const [taskBlocks, launchSteps] = isOneLaunch ? [blocks, steps] : [1, 1];
  const tasks = (blocks / taskBlocks) * Math.ceil(batch / taskRows);
  const sizes = [steps, batch, depth, hidden, Number(isReversed), firstLeft ? 1 : 0, taskRows, taskBlocks];
  for (let step = 0; step < steps; step += launchSteps) {
    const integers = [...sizes, step, step + launchSteps];
    callInto({ ...routine, inputs: Object.values(inputs), integers, tasks }, Object.values(outputs));
  }
  return outputs;
}
