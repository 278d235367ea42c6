// An operation that is neither elementwise nor a view. Outside a graph it runs at once; inside one it is recorded.

import { inheritChecks } from "./checks.js";
import { recorder } from "./commands.js";
import { checkTaken, type DType, type SpecialDType } from "./dtype.js";
import { remembering } from "./eager.js";
import type { Epilogue } from "./epilogue.js";
import { primitives } from "./operations.js";
import { autocastDType } from "./precision.js";
import type { Shape } from "./shape.js";
import { isTaping, isTracked, tapeOutputs, untaped, type TakeEarlier } from "./tape.js";
import { Call, openGraph, Value } from "./value.js";
import { stepListener } from "./steps.js";

/** What is known of a value before it is computed. */
export interface Outline {
  readonly dtype: DType;
  readonly shape: Shape;
  /** See `narrows`. */
  readonly alsoAs?: DType;
}

/**
 * Queues the work, or builds it from other operations, and gives a value for each of `outputs`. It may look at the
 * inputs' layout and at `params`, but at no element, and no setting: a plan repeats whatever it did.
 */
export type Implementation<Params> = (
  inputs: readonly Value[],
  params: Params,
  outputs: readonly Outline[],
) => readonly Value[];

/** Gives undefined for work that it does not suit. */
export type Specialist<Params> = (...call: Parameters<Implementation<Params>>) => readonly Value[] | undefined;

export interface Application<Params> {
  readonly inputs: readonly Value[];
  readonly params: Params;
}

export interface Derivation<Params> {
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
  readonly params: Params;
  /** Which inputs need a gradient. */
  readonly wanted: readonly boolean[];
  readonly takeEarlier: TakeEarlier;
}

/**
 * From the outputs' gradients, of which at least one is there, to the inputs'. Each may have any float dtype, and a
 * shape that its input broadcasts to.
 */
export type GradientRule<Params> = (
  gradients: readonly (Value | undefined)[],
  call: Derivation<Params>,
) => readonly (Value | undefined)[];

/**
 * `Params` is plain data: numbers, strings, booleans, arrays and records. It is part of the key of a plan, in which a
 * function or an instance of a class counts by identity, so those must be defined once.
 */
export interface Definition<Params> {
  readonly name: string;
  shape(inputs: readonly Value[], params: Params): readonly Outline[];
  /**
   * "none": the gradient is zero. "fallback": the last implementation is made of operations that have gradients, and
   * is used whenever one is needed. That suits a fused backward pass, which only a second derivative looks into.
   */
  readonly gradient: GradientRule<Params> | "none" | "fallback";
  /** Inputs of these dtypes are refused unless they are listed. */
  readonly alsoTakes?: readonly SpecialDType[];
  /** Its shaders inline the elementwise work that feeds them, so a plan need not store its inputs. */
  readonly fuses?: boolean;
  /**
   * A plan may ask for its first output as a half, in `outputs`, if that is only read as one. If only some readers
   * convert it, the outline has `alsoAs`, and an implementation may add that copy as one more result.
   */
  readonly narrows?: boolean;
  /** The dtype that it rounds an input to before any use. A plan may then give it the input in that dtype. */
  readsAs?(input: number, params: Params): DType | undefined;
  /** In order of preference. The last one is portable, and takes any work. */
  readonly implementations: readonly [...Specialist<Params>[], Implementation<Params>];
  /** For a primitive of one output in a plan: stores the epilogue's result in its place, or queues nothing. */
  withEpilogue?(inputs: readonly Value[], params: Params, epilogue: Epilogue): Value | undefined;
  /** For a primitive of one output in a plan: does several calls that share their first input, or queues nothing. */
  together?(calls: readonly Application<Params>[]): readonly Value[] | undefined;
}

export interface Primitive<Params> {
  /** There is at least one input. All have been validated, and are on one device. */
  (inputs: readonly Value[], params: Params): readonly Value[];
  /** The call whose first output is `value`, if the open graph has recorded it and it has not run. */
  readonly pending: (value: Value) => Application<Params> | undefined;
}

const NO_GRADIENTS = (): undefined[] => [];

function exactly<Result>(work: () => Result): Result {
  return autocastDType.current ? autocastDType.during(undefined, work) : work();
}

export function definePrimitive<Params = undefined>(definition: Definition<Params>): Primitive<Params> {
  const { name, shape, gradient, alsoTakes, fuses, narrows, readsAs, implementations, withEpilogue, together } =
    definition;
  primitives.add(name);
  const fallback = implementations.at(-1) as Implementation<Params>;

  const implement: Implementation<Params> = (inputs, params, outputs) => {
    const listener = recorder.current?.operation === undefined ? recorder.current : undefined;
    if (listener) listener.operation = name;
    let results: readonly Value[] | undefined;
    for (let at = 0; !results; at++) results = implementations[at](inputs, params, outputs);
    if (listener) listener.operation = undefined;
    return results;
  };
  const operation: Call["operation"] = { name, fuses, narrows, readsAs, implement, withEpilogue, together };

  const record = (inputs: readonly Value[], params: Params, outlines: readonly Outline[]): readonly Value[] => {
    const [call, checks] = [new Call(operation, inputs, params, outlines), inheritChecks(inputs)];
    outlines.forEach(({ dtype, shape }, index) =>
      call.outputs.push(new Value(inputs[0].device, dtype, shape, { kind: "applied", call, index }, checks)),
    );
    return call.outputs;
  };

  const apply = (inputs: readonly Value[], params: Params): readonly Value[] => {
    if (stepListener.current) return stepListener.current.note(name, apply, inputs, params);
    for (const { dtype } of inputs) checkTaken(name, dtype, alsoTakes);
    const outlines = shape(inputs, params);
    if (gradient === "fallback" && inputs.some(isTracked)) return exactly(() => fallback(inputs, params, outlines));
    const outputs = openGraph.current
      ? record(inputs, params, outlines)
      : untaped(() => exactly(() => implement(inputs, params, outlines)));
    if (!isTaping()) return outputs;
    if (typeof gradient === "string") return tapeOutputs(outputs, inputs, NO_GRADIENTS, () => false);
    return tapeOutputs(outputs, inputs, (gradients, wanted, takeEarlier) =>
      gradient(gradients, { inputs, outputs, params, wanted, takeEarlier }),
    );
  };
  const pending = ({ form, graph }: Value): Application<Params> | undefined =>
    form.kind === "applied" && form.call.operation === operation && form.index === 0 && graph === openGraph.current
      ? (form.call as Application<Params>)
      : undefined;
  return Object.assign(remembering(apply), { pending });
}
