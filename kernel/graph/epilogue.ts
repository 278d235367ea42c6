// Offers a primitive the elementwise steps that alone read its output, so that it can store their result instead.

import { inheritChecks } from "./checks.js";
import { defineCode } from "./code.js";
import { recorder } from "./commands.js";
import { Trace } from "./trace.js";
import { sameShape } from "./shape.js";
import { inputsInOnePass, Value, type Applied, type Computed } from "./value.js";

export interface Epilogue {
  /** Stands for the primitive's output. In MSL its element is the variable that `SOURCE` names. */
  readonly source: Value;
  /** Elementwise work on `source`, of the same shape. */
  readonly result: Value;
}

export const SOURCE = "produced";
const SOURCE_FORM: Computed = {
  kind: "computed",
  name: SOURCE,
  code: defineCode(() => SOURCE),
  operands: [],
  operandDType: undefined,
  table: undefined,
  steps: 1,
  loads: 0,
};
const MAX_BUFFERS = 8;

/** The one node that reads each node, or null if several do. A node's `step` is its place in `nodes`. */
function soleReaders(nodes: readonly Value[]): (Value | null | undefined)[] {
  const readers: (Value | null | undefined)[] = [];
  const inputsOf = inputsInOnePass();
  for (const node of nodes) {
    for (const { step } of inputsOf(node.form))
      readers[step] = readers[step] === undefined || readers[step] === node ? node : null;
  }
  return readers;
}

/**
 * The nodes in the order in which to compute them. Each run is one node, or an output and then the steps of its epilogue.
 * An output waits for its epilogue's other operands, but never for another primitive, which would keep its inputs alive.
 */
export function groupEpilogues(nodes: readonly Value[], roots: ReadonlySet<Value>): Value[][] {
  const readers = soleReaders(nodes);
  const runs = nodes.map((node) => [node]);
  let nextCall = nodes.length;
  for (const node of nodes.toReversed()) {
    if (node.form.kind !== "applied") continue;
    const { operation, outlines } = node.form.call;
    const run = [node];
    for (let last = node; operation.withEpilogue && outlines.length === 1 && !last.isKept && !roots.has(last);) {
      const next = readers[last.step];
      if (
        next?.form.kind !== "computed" ||
        next.form.table ||
        next.step > nextCall ||
        !sameShape(next.shape, node.shape)
      )
        break;
      run.push((last = next));
    }
    for (const { step } of run) runs[step] = [];
    runs[run.at(-1)!.step] = run;
    nextCall = node.step;
  }
  return runs.filter((run) => run.length > 0);
}

/** The stand-in for the last node of a run, unless the primitive declines. `standIn` knows every node outside the run. */
export function fuseEpilogue([output, ...steps]: readonly Value[], standIn: (node: Value) => Value): Value | undefined {
  const { operation, inputs, params } = (output.form as Applied).call;
  const source = new Value(output.device, output.dtype, output.shape, SOURCE_FORM);
  let [previous, result] = [output, source];
  for (const step of steps) {
    const form = step.form as Computed;
    const operands = form.operands.map((operand) => (operand === previous ? result : standIn(operand)));
    [previous, result] = [
      step,
      new Value(step.device, step.dtype, step.shape, { ...form, operands }, inheritChecks(operands)),
    ];
  }
  if (new Trace(result).buffers.length > MAX_BUFFERS) return undefined;
  const recording = recorder.current!;
  recording.operation = operation.name;
  const fused = operation.withEpilogue!(inputs.map(standIn), params, { source, result });
  recording.operation = undefined;
  return fused;
}
