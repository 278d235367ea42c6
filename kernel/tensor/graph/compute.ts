// Adds elementwise nodes to the graph, and decides when laziness stops paying.

import type { DType } from "../dtype.js";
import { broadcastShapes, checkShape, formatShape, sizeOf } from "../shape.js";
import { inheritChecks } from "./checks.js";
import { evaluate } from "./evaluate.js";
import { Value, type Computed } from "./value.js";

const MAX_STEPS = 96;
/** Also bounds how many buffers a chain keeps alive. */
const MAX_LOADS = 16;
/** A value that has been inlined this often will probably be again, and is cheaper to store. */
const MAX_USES = 8;

function stepsOf({ form }: Value): number {
  return form.kind === "computed" ? form.steps : 1;
}

function loadsOf({ form }: Value): number {
  if (form.kind === "computed") return form.loads;
  return form.kind === "constant" ? 0 : 1;
}

function total(operands: readonly Value[], measure: (value: Value) => number): number {
  return operands.reduce((sum, operand) => sum + measure(operand), 0);
}

/** Call before inlining `value` into a shader. */
export function noteUse(value: Value): void {
  if (++value.uses > MAX_USES && value.form.kind === "computed") evaluate(value);
}

export function checkSameDevice(operation: string, values: readonly Value[]): void {
  const { device } = values[0];
  const other = values.find((value) => value.device !== device)?.device;
  if (other) {
    throw new TypeError(
      `${operation}: one tensor is on ${device.backend} and another on ${other.backend}. Move one with to().`,
    );
  }
}

export function compute(
  operation: string,
  dtype: DType,
  operands: readonly Value[],
  expression: Computed["expression"],
  helper?: string,
): Value {
  checkSameDevice(operation, operands);
  const shapes = operands.map((operand) => operand.shape);
  const shape = broadcastShapes(shapes);
  if (!shape) throw new RangeError(`${operation}: shapes ${shapes.map(formatShape).join(" and ")} do not broadcast.`);
  const size = sizeOf(shape);
  if (operands.every((operand) => operand.size < size)) checkShape(operation, shape);

  for (const operand of operands) {
    // Inlined, a broadcast operand would be computed again for every element that it is stretched over.
    if (operand.form.kind === "computed" && operand.size < size) evaluate(operand);
    noteUse(operand);
  }
  while (total(operands, stepsOf) >= MAX_STEPS || total(operands, loadsOf) > MAX_LOADS) {
    evaluate(operands.reduce((largest, operand) => (stepsOf(operand) > stepsOf(largest) ? operand : largest)));
  }
  const [steps, loads] = [total(operands, stepsOf) + 1, total(operands, loadsOf)];
  const form: Computed = { kind: "computed", operands, expression, helper, steps, loads };
  return new Value(operands[0].device, dtype, shape, form, inheritChecks(operands));
}
