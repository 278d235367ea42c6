// What every elementwise operation shares: promotion, scalars as operands, and the tape.

import { checkReal, DTYPES, floatFor, integerRange, isFloat, isInteger, promote, wideFor } from "../../graph/dtype.js";
import type { DType, Scalar } from "../../graph/dtype.js";
import { boundsIn, type BoundsRule } from "../../graph/bounds.js";
import { CONVERT, defineCode, type Code } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { elementwiseOperations, type ElementwiseEntry } from "../../graph/operations.js";
import { isTaping, tape, type Rule } from "../../graph/tape.js";
import { bounded, boundsOf, constant, Value } from "../../graph/value.js";
import { converterTo } from "../../graph/host/elements.js";
import { convert } from "../../graph/shaders/fuse.js";
import { stepListener } from "../../graph/steps.js";
import { OF_COMPLEX, OF_DOUBLES, WITH_SIGN_OF } from "./functions.js";

export type Operand = Value | Scalar;

/** At least one operand is a value. */
export interface Elementwise {
  (...operands: Operand[]): Value;
  readonly operation: string;
  readonly types: Definition["types"];
  /** By which its work on floats is known in a graph, if that is one step. */
  readonly code?: Code;
}

/** The gradient of one operand, from that of the result, the result and the operands, all in `wideFor` its dtype. */
export type Gradient = (gradient: Value, result: Value, ...operands: Value[]) => Value;

type Usual = Readonly<Record<"msl" | "holds", (...operands: string[]) => string>>;

export interface Definition {
  /**
   * The dtypes. "same": operands and result share one. "number": the same, with bool counted as int32. "float": the
   * same, with integers as float32. "bits": the same, and floats are refused. "compare": the result is bool.
   * "logical": all are bool.
   */
  readonly types: ElementwiseEntry["types"];
  readonly msl: (...operands: string[]) => string;
  /** Where integers need other code. */
  readonly integerMsl?: (...operands: string[]) => string;
  /** Where float64 needs more than longer literals, and the overloads in `OF_DOUBLES`. */
  readonly doubleMsl?: (...operands: string[]) => string;
  /** Without it, complex numbers are refused. The function must be holomorphic, if it has gradients. */
  readonly complexMsl?: (...operands: string[]) => string;
  /** See `Code`. */
  readonly usual?: Usual;
  readonly integerUsual?: Usual;
  readonly helpers?: readonly string[];
  readonly integerHelpers?: readonly string[];
  /** For two operands, where the result is exact for whole numbers. */
  readonly bounds?: BoundsRule;
  /** One for each operand, up to the last that has one. "none": the result is no float, or is flat wherever it is smooth. */
  readonly gradients: readonly [Gradient, ...Gradient[]] | "none";
}

/** A plain number takes the dtype of the tensors beside it, unless it has a fraction that they could not hold. */
export function commonDType(operation: string, operands: readonly Operand[]): DType {
  let dtype: DType = "bool";
  let alone = true;
  for (const operand of operands) {
    if (!(operand instanceof Value)) continue;
    dtype = promote(operation, dtype, operand.dtype);
    alone = false;
  }
  for (const operand of operands) {
    if (typeof operand === "number" && (alone || !Number.isInteger(operand))) dtype = floatFor(dtype);
    else if (typeof operand === "number" && dtype === "bool") dtype = "int32";
    else if (typeof operand === "bigint" && dtype === "bool") dtype = "int64";
  }
  return dtype;
}

const NO_AXES: readonly number[] = [];

export function toValue(operation: string, operand: Operand, dtype: DType, beside: Value): Value {
  return operand instanceof Value
    ? operand
    : constant(beside.device, dtype, NO_AXES, converterTo(operation, dtype)(operand));
}

const withDoubleLiterals = (msl: string): string => msl.replace(/(?<=\d)f\b/g, "L");

const withUsual = (code: Code, usual: Usual | undefined): Code =>
  usual
    ? { ...code, usual: { expression: (names) => usual.msl(...names), holds: (names) => usual.holds(...names) } }
    : code;

export function defineElementwise(name: string, definition: Definition): Elementwise {
  const { types, msl, doubleMsl = msl, complexMsl, integerMsl, bounds, helpers = [], integerHelpers = [] } = definition;
  const gradients = definition.gradients === "none" ? [] : definition.gradients;
  elementwiseOperations.set(name, { operands: msl.length, types, hasGradient: gradients.length > 0 });
  const floatCode = withUsual(
    defineCode((names) => msl(...names), ...helpers),
    definition.usual,
  );
  const integerCode = integerMsl
    ? withUsual(
        defineCode((names) => integerMsl(...names), ...integerHelpers),
        definition.integerUsual,
      )
    : floatCode;
  const doubleCode = defineCode((names) => withDoubleLiterals(doubleMsl(...names)), WITH_SIGN_OF, OF_DOUBLES);
  const complexCode = complexMsl && defineCode((names) => complexMsl(...names), OF_COMPLEX);
  const codeFor = (dtype: DType): Code => {
    if (dtype === "complex64") return complexCode!;
    return dtype === "float64" ? doubleCode : isFloat(dtype) ? floatCode : integerCode;
  };

  const apply = (...operands: Operand[]): Value => {
    if (stepListener.current) return stepListener.current.note("elementwise", applyNamed, name, operands, floatCode);
    if (!complexCode) for (const operand of operands) if (operand instanceof Value) checkReal(name, operand.dtype);
    let dtype = types === "logical" ? "bool" : commonDType(name, operands);
    if (types === "float") dtype = floatFor(dtype);
    else if (types === "number" && dtype === "bool") dtype = "int32";
    const float = isFloat(dtype);
    if (types === "bits" && float) throw new TypeError(`${name}: expected integers, but got ${dtype}.`);

    // In arithmetic a number keeps float32's precision beside a half; to be compared, it rounds as the tensor did.
    const scalarDType = float && types !== "compare" ? wideFor(dtype) : dtype;
    const beside = operands.find((operand) => operand instanceof Value)!;
    const values = operands.map((operand) => toValue(name, operand, scalarDType, beside));
    const result = compute(name, codeFor(dtype), types === "compare" ? "bool" : dtype, values, dtype);
    if (bounds) {
      const first = boundsIn(dtype, boundsOf(values[0]));
      const second = first && boundsIn(dtype, boundsOf(values[1]));
      if (second) bounded(result, bounds(first, second));
    }
    if (!isTaping()) return result;
    const wide = (value: Value): Value => astype(value, wideFor(dtype));
    // A rule multiplies by the derivative, and a complex gradient needs the derivative's conjugate.
    const rules = gradients.map(
      (rule): Rule =>
        (gradient, output) =>
          conj(rule(conj(wide(gradient)), wide(output), ...values.map(wide))),
    );
    return tape(result, values, rules);
  };
  const applyNamed = (_name: string, operands: Operand[], _code: Code): Value => apply(...operands);
  return Object.assign(apply, { operation: name, types, code: floatCode });
}

const WHERE: Code = {
  ...defineCode(([condition, yes, no], dtype) => {
    const type = DTYPES[dtype].computed;
    return `${condition} ? ${type}(${yes}) : ${type}(${no})`;
  }),
  onlyChooses: true,
};

export function where(condition: Value, whenTrue: Operand, whenFalse: Operand): Value {
  if (stepListener.current) return stepListener.current.note("where", where, condition, whenTrue, whenFalse);
  const dtype = commonDType("where", [whenTrue, whenFalse]);
  const choices = [whenTrue, whenFalse].map((operand) => toValue("where", operand, dtype, condition));
  checkReal("where: the condition", condition.dtype);
  const operands = [astype(condition, "bool"), ...choices.map((x) => (dtype === "complex64" ? astype(x, dtype) : x))];
  return tape(compute("where", WHERE, dtype, operands), operands, [
    undefined,
    (gradient) => where(operands[0], gradient, 0),
    (gradient) => where(operands[0], 0, gradient),
  ]);
}

const SATURATE = defineCode(([x], dtype) => {
  const [least, most] = integerRange(dtype);
  const inRange = convert(`fmax(${x}, ${least}.0f)`, "float32", dtype);
  const type = DTYPES[dtype].computed;
  return `${x} >= ${most}.0f ? ${type}(${most}ul) : ${x} == ${x} ? ${inRange} : ${type}(0)`;
});
const UNCHANGED: readonly Rule[] = [(gradient) => gradient];

/** Floats saturate on their way to integers, and NaN becomes 0: left to the hardware, devices would disagree. */
export function astype(value: Value, dtype: DType): Value {
  if (dtype === value.dtype) return value;
  if (stepListener.current) return stepListener.current.note("astype", astype, value, dtype);
  checkReal("astype", value.dtype);
  if (isFloat(value.dtype) && isInteger(dtype))
    return bounded(compute("astype", SATURATE, dtype, [value]), value.bounds);
  return tape(bounded(compute("astype", CONVERT, dtype, [value], dtype), value.bounds), [value], UNCHANGED);
}

/** Halves and integers become float32. */
export function widen(value: Value): Value {
  return astype(value, wideFor(value.dtype));
}

const CONJUGATE = defineCode(([z]) => `float2(${z}.x, -${z}.y)`);

/** A real value is its own conjugate. */
export function conj(value: Value): Value {
  if (value.dtype !== "complex64") return value;
  return tape(compute("conj", CONJUGATE, value.dtype, [value]), [value], [(gradient) => conj(gradient)]);
}

/** The operands of `value`, if it is that operation and has not been computed. */
export function operandsIn({ form }: Value, { code }: Elementwise): readonly Value[] {
  return form.kind === "computed" && form.code === code ? form.operands : [];
}
