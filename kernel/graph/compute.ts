// Adds elementwise nodes to the graph, and decides when laziness stops paying.

import type { DType } from "./dtype.js";
import { broadcastShapes, checkShape, formatShape, sameShape, sizeOf, type Shape } from "./shape.js";
import { storeAsItLies } from "./channels-last.js";
import { inheritChecks } from "./checks.js";
import type { Code } from "./code.js";
import { keep } from "./evaluate.js";
import { styleOf } from "./shaders/style.js";
import { Value, type Computed } from "./value.js";
import { stepListener } from "./steps.js";

const MAX_STEPS = 96;
/** Also bounds how many buffers a chain keeps alive. */
const MAX_LOADS = 16;
/** A value that has been inlined this often will probably be again, and is cheaper to store. */
const MAX_USES = 8;
const MAX_SCALAR_STEPS = 8;
/** A pass over this many elements takes less time than writing a shader. */
const SMALL = 2 ** 16;

const isInlined = ({ form, isKept }: Value): boolean => form.kind === "computed" && !isKept;

/** A shader computes it once for each thread, which costs less than a launch. */
function isCheapScalar(value: Value): boolean {
  return value.size === 1 && value.graph !== undefined && stepsOf(value) <= MAX_SCALAR_STEPS;
}

function stepsOf(value: Value): number {
  return isInlined(value) ? (value.form as Computed).steps : 1;
}

/** An upper bound on how many arrays a shader reads to inline the value. */
export function loadsOf(value: Value): number {
  if (isInlined(value)) return (value.form as Computed).loads;
  return value.form.kind === "constant" && !value.isKept ? 0 : 1;
}

/** Call before inlining `value` into a shader. A graph's planner knows all the uses, and decides for itself. */
export function noteUse(value: Value): void {
  if (!value.graph && ++value.uses > MAX_USES && value.form.kind === "computed") storeAsItLies(value);
}

/**
 * Call before a norm inlines `value` outside a graph. A residual stream adds to a sum that the last norm has read. Left
 * lazy, it would give each layer a longer sum, and so a shader of its own. A GPU's norm stores it as it goes.
 */
export function cutResidualStream(value: Value): void {
  const { form, graph, device } = value;
  if (graph || form.kind !== "computed") return;
  // A slice of a table of positions moves at each step, and a norm that inlined it could never be repeated.
  const moves =
    value.size <= SMALL && form.operands.some((each) => each.form.kind === "view" && each.form.offset !== 0);
  const grows = form.operands.some((each) => isInlined(each) && each.uses > 1);
  if (moves || (grows && styleOf(device) === "serial")) storeAsItLies(value);
  else if (grows) value.isShared = true;
}

export function checkSameDevice(operation: string, values: readonly Value[]): void {
  const { device } = values[0];
  for (const { device: other } of values) {
    if (other === device) continue;
    throw new TypeError(
      `${operation}: one tensor is on ${device.backend} and another on ${other.backend}. Move one with to().`,
    );
  }
}

function commonShape(operation: string, operands: readonly Value[]): Shape {
  const first = operands[0].shape;
  if (operands.every(({ shape }) => shape.length === 0 || sameShape(shape, first))) return first;
  const shapes = operands.map((operand) => operand.shape);
  const shape = broadcastShapes(shapes);
  if (!shape) throw new RangeError(`${operation}: shapes ${shapes.map(formatShape).join(" and ")} do not broadcast.`);
  return checkShape(operation, shape);
}

/** The tape does not see this: callers that can be differentiated say how. */
export function compute(
  operation: string,
  code: Code,
  dtype: DType,
  operands: readonly Value[],
  operandDType?: DType,
  table?: Value,
): Value {
  if (stepListener.current)
    return stepListener.current.note("compute", compute, operation, code, dtype, operands, operandDType, table);
  checkSameDevice(operation, operands);
  const shape = commonShape(operation, operands);
  const size = sizeOf(shape);
  for (const operand of operands) {
    // Inlined, a broadcast operand would be computed again for every element that it is stretched over.
    if (operand.form.kind === "computed" && operand.size < size && !isCheapScalar(operand)) keep(operand);
    noteUse(operand);
  }
  return computedValue(operation, code, dtype, shape, operands, operandDType, table);
}

/** `compute`, for operands that are known to fit. */
export function computedValue(
  name: string,
  code: Code,
  dtype: DType,
  shape: Shape,
  operands: readonly Value[],
  operandDType: DType | undefined,
  table: Value | undefined,
): Value {
  for (;;) {
    let steps = 1;
    let loads = table ? 1 : 0;
    for (const operand of operands) {
      steps += stepsOf(operand);
      loads += loadsOf(operand);
    }
    if (steps <= MAX_STEPS && loads <= MAX_LOADS) {
      const form: Computed = { kind: "computed", name, code, operands, operandDType, table, steps, loads };
      return new Value(operands[0].device, dtype, shape, form, inheritChecks(table ? [...operands, table] : operands));
    }
    const longest = operands.reduce((largest, operand) => (stepsOf(operand) > stepsOf(largest) ? operand : largest));
    if (longest.graph) keep(longest);
    else storeAsItLies(longest);
  }
}
