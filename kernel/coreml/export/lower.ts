// From one trace to the ops of a function, with its inputs and outputs in the types that Core ML passes.

import { isFloat } from "../../graph/dtype.js";
import type { Value } from "../../graph/value.js";
import { Builder, Var, type Lowering } from "./builder.js";
import type { Element } from "./constants.js";
import { ELEMENTWISE } from "./elementwise.js";
import { LAYERS } from "./layers.js";
import type { Input, Plan } from "./plan.js";
import { Inexpressible, type Problems } from "./problems.js";
import { REDUCTIONS } from "./reductions.js";
import { rope } from "./rope.js";
import { SHAPES } from "./shapes.js";
import { readState, STATES, writeState } from "./states.js";
import type { Step, Trace } from "./trace.js";
import { WINDOWS } from "./windows.js";

const LOWERINGS = new Map<string, Lowering>(
  Object.entries({ ...ELEMENTWISE, ...SHAPES, ...REDUCTIONS, ...LAYERS, ...WINDOWS, ...STATES, rope }),
);

const IN_TRAINING = "Call eval() on the model first";
const REFUSALS: Record<string, (...args: never[]) => string> = {
  compute: (name: string) => name,
  random: (name: string) => `the random numbers of ${name}. ${IN_TRAINING}, or pass them as an input`,
  ranks: () => "median or quantile. Use sort",
  "batch norm": () => `batch norm in training. ${IN_TRAINING}`,
};

export interface Lowered {
  readonly builder: Builder;
  readonly inputs: ReadonlyMap<string, Var>;
  readonly outputs: ReadonlyMap<string, Var>;
}

/** An array that is passed has at least one axis, and no bools. */
const passedType = ({ dtype }: Value): Element => (dtype === "float16" ? dtype : isFloat(dtype) ? "float32" : "int32");

function receive(b: Builder, { image }: Input, value: Value): [passed: Var, received: Var] {
  const passed = new Var(image ? "float32" : passedType(value), value.shape.length > 0 ? value.shape : [1]);
  let x = value.shape.length > 0 ? passed : b.reshape(passed, []);
  if (image) {
    const perChannel = (numbers: readonly number[]): Var => new Var("float32", [1, numbers.length, 1, 1], numbers);
    x = b.pair("mul", x, perChannel(image.scale));
    if (image.bias.some((each) => each !== 0)) x = b.pair("add", x, perChannel(image.bias));
  }
  return [passed, b.cast(x, b.elementFor(value.dtype))];
}

function lowerStep(b: Builder, { name, args, outputs }: Step): Var | readonly Var[] {
  const lowering = LOWERINGS.get(name);
  if (!lowering) throw new Inexpressible(REFUSALS[name]?.(...(args as never[])) ?? name);
  return lowering(b, outputs, ...(args as never[]));
}

/** `varying` has the places of the steps that are no constants. `first` is the trace that knows their lines. */
export function lower(plan: Plan, trace: Trace, first: Trace, varying: readonly number[], problems: Problems): Lowered {
  const b = new Builder(plan.precision);
  const [inputs, outputs] = [new Map<string, Var>(), new Map<string, Var>()];
  plan.inputs.forEach((input, at) => {
    const value = trace.inputs[at];
    if (input.isState) return b.bind(value, b.cast(readState(b, input.name, value.shape), b.precision));
    const [passed, received] = receive(b, input, value);
    inputs.set(input.name, passed);
    b.bind(value, received);
  });

  // What the results do not need is left out, whether Core ML has it or not.
  const needed = new Set(trace.results.values());
  const live = varying.toReversed().filter((at) => {
    const step = trace.steps[at];
    if (step.name === "input" || !step.outputs.some((value) => needed.has(value))) return false;
    for (const value of step.inputs) needed.add(value);
    return true;
  });
  const failed = new Set<Value>();
  for (const at of live.reverse()) {
    const step = trace.steps[at];
    b.site = first.steps[at].site;
    // A shader has been listed already, and so has an operation of which this is the last part.
    const isListed =
      step.name === "shader" || (step.name === "compute" && step.inputs.some((value) => failed.has(value)));
    const made = isListed ? [] : [problems.attempt(b.site, () => lowerStep(b, step)) ?? []].flat();
    if (made.length === 0) for (const value of step.outputs) failed.add(value);
    // With a stand-in for what failed, the later steps can be listed too.
    step.outputs.forEach((value, index) =>
      b.bind(value, made[index] ?? new Var(value.dtype === "bool" ? "bool" : passedType(value), value.shape)),
    );
  }

  b.site = undefined;
  for (const [name, value] of trace.results) {
    problems.attempt(undefined, () => {
      if (b.states.has(name)) return writeState(b, name, b.of(value));
      const result = b.of(value, plan.outputType ?? passedType(value));
      outputs.set(name, value.shape.length > 0 ? result : b.reshape(result, [1]));
    });
  }
  return { builder: b, inputs, outputs };
}
