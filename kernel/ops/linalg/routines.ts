// Calls the factorisations of native/routines/factorise.h. Every value in this folder is float64, and on the cpu.

import { inheritChecks, type Explain } from "../../graph/checks.js";
import { checksFrom, newStatus } from "../../graph/commands.js";
import { asStrided } from "../../graph/evaluate.js";
import type { Outline } from "../../graph/primitive.js";
import { callInto, cpuRoutine } from "../../graph/routine.js";
import { contiguousStrides, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { allocate, Value } from "../../graph/value.js";
import { reshape } from "../shapes/views.js";
import { batchOf, lengthsOf } from "./matrices.js";

/** Whom an error names. */
export interface Blame {
  readonly operation: string;
  /** The leading axes of the user's matrices, each of which may have been cut into blocks. */
  readonly batch: Shape;
  /** "the matrix" by default. */
  readonly subject?: string;
  /** What to write if it is not finite. */
  readonly advice?: string;
}

export const blameOfGradient = (blame: Blame): Blame => ({ ...blame, operation: `The gradient of ${blame.operation}` });

const FAULTS = [
  "is not finite: it has a NaN or an infinity",
  "is singular. For a least-squares answer, use lstsq or pinv",
  "is not positive definite",
  "could not be factorised: the iteration did not converge",
];

const REFLECTION_BLOCK = 32;
const MOST_OUTPUTS = 5;

/** How many doubles the routines need to apply blocks of reflections to `count` vectors. */
export function roomToReflect(count: number, length: number): number {
  return count > REFLECTION_BLOCK ? REFLECTION_BLOCK * (count + length) : length;
}

/** The outputs of a primitive, from their shapes for one of the matrices of `a`. */
export function outlinesFor(a: Value, ...shapes: Shape[]): Outline[] {
  return shapes.map((shape) => ({ dtype: "float64", shape: [...batchOf(a), ...shape] }));
}

/** Made apart, so that the closure keeps no tensor alive. */
function explainer({ operation, batch, subject = "the matrix", advice }: Blame, count: number): Explain {
  return (status) => {
    const [code] = status.read(Uint32Array);
    if (code === 0) return undefined;
    const index = Math.floor((count - (code >>> 2)) / (count / sizeOf(batch)));
    const place = contiguousStrides(batch).map((stride, axis) => Math.floor(index / stride) % batch[axis]);
    const fault = `${FAULTS[code % 4]}.${advice && code % 4 === 0 ? ` ${advice}` : ""}`;
    return `${operation}: ${subject}${batch.length > 0 ? ` at ${formatShape(place)}` : ""} ${fault}`;
  };
}

/** Runs a routine on each matrix. `inputs` are one or two stacks with the same leading axes. */
export function factorise(
  name: string,
  inputs: readonly Value[],
  outputs: readonly Outline[],
  blame: Blame,
  mode: number = 0,
): Value[] {
  const [{ device }, count] = [inputs[0], sizeOf(batchOf(inputs[0]))];
  if (count >= 2 ** 30) throw new RangeError(`${blame.operation}: that is past the limit of a billion matrices.`);
  const views = inputs.map((input) => asStrided(reshape(input, [count, ...lengthsOf(input)])));
  const results = outputs.map(({ dtype, shape }) => allocate(device, dtype, shape));
  const integers = [
    ...[views[0], views.at(-1)!].flatMap(({ offset, strides }) => [offset, ...strides]),
    count,
    ...lengthsOf(inputs[0]),
    lengthsOf(inputs.at(-1)!)[1],
    mode,
    ...Array.from({ length: MOST_OUTPUTS }, (_, at) => (results[at]?.size ?? 0) / (count || 1)),
  ];
  const buffer = newStatus(device);
  // The check frees the buffer.
  const status = new Value(device, "uint32", [], { kind: "stored", buffer }).retain();
  const call = { ...cpuRoutine(device, name), inputs: views.map(({ base }) => base), integers, tasks: count };
  callInto(call, [...results, status]);
  const checks = [...inheritChecks(inputs), ...checksFrom(buffer, explainer(blame, count))];
  for (const result of results) result.checks = checks;
  return results;
}
