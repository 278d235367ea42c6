// Compares the traces of a model at several lengths, to tell the steps of the program from those that only make constants.

import { download } from "../../graph/evaluate.js";
import { sameShape } from "../../graph/shape.js";
import { Value } from "../../graph/value.js";
import { bytesOf } from "./constants.js";
import type { Problems } from "./problems.js";
import { isPlain, type Step, type Trace } from "./trace.js";

export const OTHER_STEPS = "steps that differ from one length to another. Give a fixed shape, or a narrower range";
const NEVER_CONSTANT = new Set(["input", "shader", "random"]);

function areAlike(a: unknown, b: unknown): boolean {
  if (a instanceof Value && b instanceof Value) return sameShape(a.shape, b.shape);
  if (!isPlain(a) || !isPlain(b)) return Object.is(a, b) || (a instanceof Object && b instanceof Object);
  const [first, second] = [Object.values(a), Object.values(b)];
  return first.length === second.length && first.every((item, at) => areAlike(item, second[at]));
}

function haveSameElements(a: Value, b: Value): boolean {
  return a === b || (sameShape(a.shape, b.shape) && bytesOf(download(a)).equals(bytesOf(download(b))));
}

/** Gives the places of the steps that depend on the inputs, or on their lengths. */
export function varyingSteps(traces: readonly Trace[], problems: Problems): number[] {
  const [{ steps }, ...others] = traces;
  const [first, ...wirings] = traces.map((trace) => {
    const ids = new Map(trace.steps.flatMap(({ outputs }) => outputs).map((value, id) => [value, id]));
    return trace.steps.map(({ name, inputs }) => `${name} ${inputs.map((value) => ids.get(value))}`);
  });
  for (const wiring of wirings) {
    const odd = first.findIndex((line, at) => line !== wiring[at]);
    if (odd < 0 && wiring.length === first.length) continue;
    problems.add(OTHER_STEPS, steps.at(odd)?.site);
    problems.check();
  }

  const varying = new Set<Value>();
  const varies = ({ name, args, inputs, outputs }: Step, at: number): boolean => {
    if (NEVER_CONSTANT.has(name) || inputs.some((value) => varying.has(value))) return true;
    return others.some(({ steps: { [at]: other } }) =>
      name === "stored"
        ? !haveSameElements(outputs[0], other.outputs[0])
        : !areAlike([args, outputs], [other.args, other.outputs]),
    );
  };
  return [...steps.keys()].filter((at) => {
    if (!varies(steps[at], at)) return false;
    for (const output of steps[at].outputs) varying.add(output);
    return true;
  });
}
