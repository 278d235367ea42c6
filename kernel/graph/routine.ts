// Runs a back end's own code for a heavy operation, in place of a shader.

import type { BackendName, RoutineDefines } from "../device/backend.js";
import type { Device } from "../device/device.js";
import type { Routine } from "../device/routine.js";
import { threadCount } from "../base/installation/cores.js";
import type { DType } from "./dtype.js";
import { inheritChecks } from "./checks.js";
import { issue } from "./commands.js";
import { evaluate } from "./evaluate.js";
import { allocate, type Value } from "./value.js";
import { ownStyleOf, styleOf } from "./shaders/style.js";
import type { Shape } from "./shape.js";
import type { Outline } from "./primitive.js";

let threads: number | undefined;

/** How many tasks keep the cores evenly busy. No result depends on it. */
export const enoughTasks = (): number => 2 * (threads ??= threadCount());

/** Whose routines may be used on this device, if anyone's. */
export function routineBackend(device: Device): BackendName | undefined {
  return styleOf(device) === ownStyleOf(device) ? device.backend : undefined;
}

export interface Call {
  readonly routine: Routine;
  /** Completes "Computed by …" for `source()`. */
  readonly credit: string;
  /** Stored values. */
  readonly inputs: readonly Value[];
  /** Each takes eight bytes: first the integers, then the floats. */
  readonly integers: readonly number[];
  readonly floats?: readonly number[];
  readonly tasks?: number;
}

export function cpuRoutine(device: Device, name: string, defines?: RoutineDefines): Pick<Call, "routine" | "credit"> {
  const routine = device.routine(name, defines);
  if (!routine) throw new Error(`The cpu device could not load its "${name}" routine.`);
  return { routine, credit: `vector C++ (native/routines/${name}.h)` };
}

/** Its result is the routine's last buffer. */
export function callRoutine(call: Call, dtype: DType, shape: Shape): Value {
  return callForOutputs(call, [{ dtype, shape }])[0];
}

/** The outputs follow the inputs among the routine's buffers. */
export function callForOutputs(call: Call, outputs: readonly Outline[]): Value[] {
  const { inputs } = call;
  const results = outputs.map(({ dtype, shape }) => allocate(inputs[0].device, dtype, shape, inheritChecks(inputs)));
  callInto(call, results);
  return results;
}

/** For outputs that have just been allocated. One may be listed twice, or be written in parts by several calls. */
export function callInto(
  { routine, credit, inputs, integers, floats = [], tasks = 1 }: Call,
  results: readonly Value[],
): void {
  const constants = new Uint8Array(8 * (integers.length + floats.length));
  const view = new DataView(constants.buffer);
  integers.forEach((integer, index) => {
    view.setUint32(8 * index, integer, true);
    view.setInt32(8 * index + 4, Math.floor(integer / 2 ** 32), true);
  });
  floats.forEach((float, index) => view.setFloat32(8 * (integers.length + index), float, true));
  const grid = { threads: [tasks, 1, 1], threadgroup: [1, 1, 1] } as const;
  if (tasks > 0)
    issue({ kind: "routine", routine, inputs: inputs.length, constants, grid }, [...inputs, ...results].map(evaluate));
  for (const result of results) result.source = `// Computed by ${credit}, not by a shader.\n`;
}

/** Cuts a length into equal parts of at most `most`, rounded up to a multiple of `unit`, and gives their length. */
export function evenPart(length: number, most: number, unit: number = 1): number {
  return Math.ceil(length / Math.ceil(length / most) / unit) * unit;
}
