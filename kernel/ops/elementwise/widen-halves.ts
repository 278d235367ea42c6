import { definePrimitive } from "../../graph/primitive.js";
import { callRoutine, cpuRoutine, routineBackend } from "../../graph/routine.js";
import type { Value } from "../../graph/value.js";
import { widen } from "./apply.js";

const TASK = 2 ** 14;

function byRoutine([x]: readonly Value[]): Value[] | undefined {
  if (x.form.kind !== "stored") return undefined;
  const call = { ...cpuRoutine(x.device, "widen", { TASK }), inputs: [x], integers: [x.size] };
  return [callRoutine({ ...call, tasks: Math.ceil(x.size / TASK) }, "float32", x.shape)];
}

const widenHalves = definePrimitive({
  name: "widen",
  shape: ([{ shape }]) => [{ dtype: "float32", shape }],
  gradient: (gradients) => gradients,
  implementations: [byRoutine, ([x]) => [widen(x)]],
});

/** A CPU computes on floats, and is slow to convert halves one by one inside a window. Other devices keep them. */
export function widenOnCpu(x: Value): Value {
  return x.dtype === "float16" && routineBackend(x.device) === "cpu" ? widenHalves([x], undefined)[0] : x;
}
