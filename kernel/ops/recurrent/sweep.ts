// One pass over the steps of a sequence, forwards or backwards. A step multiplies what the one before it wrote by a
// weight, and then does a cell's elementwise work. Each step writes rows of its own, so any is safe to run twice.

import { inheritChecks } from "../../graph/checks.js";
import type { DType } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { checkShape } from "../../graph/shape.js";
import { allocate, type Value } from "../../graph/value.js";
import { widen } from "../elementwise/apply.js";

/** What a step does. Its arrays are float32, and [steps, batch, parts × hidden] unless its code treats them otherwise. */
export interface Formula {
  /** MSL that is also C++, for one `unit` of one `line`. It has the product's `sums`, and the last step's `state`. */
  readonly code: string;
  /** How many parts each array has. */
  readonly writes: Readonly<Record<string, number>>;
  /** The written array that the next step multiplies. */
  readonly left: string;
  /** The written array that gives the next step its `state`. */
  readonly states: string;
}

export interface Sweep {
  readonly formula: Formula;
  /** [sums, depth, hidden]. */
  readonly weight: Value;
  /** What a product by a library may round to. */
  readonly precision: DType;
  readonly reads: Readonly<Record<string, Value>>;
  /** These stand for a step before the first. Without the left one, the first sums are 0. */
  readonly firstLeft: Value | undefined;
  readonly firstState: Value;
  readonly steps: number;
  readonly isReversed: boolean;
}

/** An element of an array of so many parts, for a formula's code. */
export function elementOf(array: string, parts: number = 1, part: number = 0): string {
  return `${array}[(line * ${parts} + ${part}) * hidden + unit]`;
}

/** Stores the inputs, and allocates the outputs. */
export function arraysOf(sweep: Sweep): Record<"inputs" | "outputs", Record<string, Value>> {
  const { formula, weight, reads, firstLeft, firstState, steps } = sweep;
  const [batch, hidden] = firstState.shape;
  const given = { first_left: firstLeft ?? firstState, first_state: firstState, ...reads };
  const inputs = Object.fromEntries(Object.entries(given).map(([name, value]) => [name, stored(widen(value))]));
  const checks = inheritChecks([weight, ...Object.values(inputs)]);
  const outputs = Object.entries(formula.writes).map(([name, parts]) => [
    name,
    allocate(weight.device, "float32", checkShape("A recurrent layer", [steps, batch, parts * hidden]), checks),
  ]);
  return { inputs, outputs: Object.fromEntries(outputs) };
}
