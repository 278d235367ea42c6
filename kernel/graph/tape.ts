// Reverse-mode differentiation notes each operation on a tape, with the rules that carry a gradient back through it.

import { DynamicVariable } from "../base/dynamic-variable.js";
import { isInexact } from "./dtype.js";
import type { Value } from "./value.js";
import type { Part } from "./windows.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

/**
 * The gradient of one input, given that of the output. It may have the output's dtype, and a shape that the input
 * broadcasts to. It may use the operation's inputs and output, but no other value that it did not make itself.
 */
export type Rule = (gradient: Value, output: Value) => Value;

/** For an operation whose inputs' gradients share work. Gives one for each input that is `wanted`. */
export type JointRule = (gradient: Value, output: Value, wanted: readonly boolean[]) => readonly (Value | undefined)[];

/** For an operation of several outputs, at least one of which has a gradient. */
export type ManyRule = (
  gradients: readonly (Value | undefined)[],
  wanted: readonly boolean[],
  takeEarlier: TakeEarlier,
) => readonly (Value | undefined)[];

/**
 * Gives the gradient that an input has from its other uses so far, if any. The rule that takes it must add it to its
 * own, which can save a pass.
 */
export type TakeEarlier = (input: number) => Value | undefined;

export interface TapeEntry {
  readonly outputs: readonly Value[];
  readonly inputs: readonly Value[];
  readonly rule: ManyRule;
  /** For a view: where its elements lie among the row-major ones of its input. */
  readonly part?: () => Part;
}

export class Tape {
  readonly entries: TapeEntry[] = [];
  /** The values that depend on what is being differentiated. */
  readonly tracked = new Set<Value>();
  /** Those that depend on it with a gradient of zero, as a rounded value does. */
  readonly flat = new Set<Value>();
  /** Values to watch for. Each leaves the set when an operation uses it. */
  readonly unused = new Set<Value>();

  dependsOn(value: Value): boolean {
    return this.tracked.has(value) || this.flat.has(value);
  }

  release(): void {
    for (let entry; (entry = this.entries.pop());) releaseEntry(entry);
  }
}

export function releaseEntry({ outputs, inputs }: TapeEntry): void {
  for (const output of outputs) output.release();
  for (const input of inputs) input.release();
}

/** Several are open when a gradient is itself differentiated. */
export const tapes = new DynamicVariable<readonly Tape[]>([]);

export function isTaping(): boolean {
  return tapes.current.length > 0;
}

export function isTracked(value: Value): boolean {
  return tapes.current.some((tape) => tape.tracked.has(value));
}

/** For work that has no gradient, and would otherwise pass for a constant. */
export function checkUntracked(operation: string, value: Value, obstacle: string): void {
  if (!isTracked(value)) return;
  throw new TypeError(
    `${operation}: a gradient cannot pass through ${obstacle}. Use tensor.customGrad, or detach() the tensor.`,
  );
}

export function untaped<T>(work: () => T): T {
  return isTaping() ? tapes.during([], work) : work();
}

const always = (): boolean => true;

/** Notes that `outputs` came from `inputs`. Gradients pass only to the inputs that `hasRule`. */
export function tapeOutputs(
  outputs: readonly Value[],
  inputs: readonly Value[],
  rule: ManyRule,
  hasRule: (input: number) => boolean = always,
  part?: TapeEntry["part"],
): readonly Value[] {
  for (const open of tapes.current) {
    const { tracked, flat, unused, entries } = open;
    if (unused.size > 0) for (const input of inputs) unused.delete(input);
    const isReached = inputs.some((input, index) => hasRule(index) && tracked.has(input));
    if (!isReached && !inputs.some((input) => open.dependsOn(input))) continue;
    for (const output of outputs) if (isInexact(output.dtype)) (isReached ? tracked : flat).add(output);
    if (!isReached) continue;
    for (const output of outputs) output.retain();
    for (const input of inputs) input.retain();
    entries.push({ outputs, inputs, rule, part });
  }
  return outputs;
}

/** Notes that `output` came from `inputs`. An input with no rule is kept for the others' use, and gets no gradient. */
export function tape(output: Value, inputs: readonly Value[], rules: readonly (Rule | undefined)[] | JointRule): Value {
  if (!isTaping() || !isInexact(output.dtype) || inputs.includes(output)) return output;
  if (typeof rules === "function")
    tapeOutputs([output], inputs, ([gradient], wanted) => rules(gradient!, output, wanted));
  else {
    const rule: ManyRule = ([gradient], wanted) =>
      wanted.map((wants, at) => (wants ? rules[at]?.(gradient!, output) : undefined));
    tapeOutputs([output], inputs, rule, (at) => rules[at] !== undefined);
  }
  return output;
}

/** Notes a view that repeats no element. Without a rule, its gradient is a piece of its input's: see pieces.ts. */
export function tapeView(output: Value, input: Value, part: () => Part, rule?: Rule): Value {
  if (!isTaping() || !isInexact(output.dtype)) return output;
  return tapeOutputs([output], [input], ([gradient]) => (rule ? [rule(gradient!, output)] : []), always, part)[0];
}

/** Runs `forward` as one operation on the tape, whatever others it is made of. */
export function differentiable(
  inputs: readonly Value[],
  forward: () => Value,
  rules: readonly (Rule | undefined)[] | JointRule,
): Value {
  return isTaping() ? tape(untaped(forward), inputs, rules) : forward();
}

keepHiddenClass(new Tape());
