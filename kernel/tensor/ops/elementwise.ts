import { DTYPES, floatFor, integerRange, isFloat, isInteger, promote } from "../dtype.js";
import type { DType, Scalar } from "../dtype.js";
import { compute } from "../graph/compute.js";
import { constant, Value } from "../graph/value.js";
import { converterTo } from "../host.js";

export type Operand = Value | Scalar;

interface Operation {
  /**
   * The dtypes. "same": operands and result share one. "number": the same, with bool counted as int32. "float": the
   * same, with integers as float32. "compare": the result is bool. "logical": all are bool.
   */
  readonly types: "same" | "number" | "float" | "compare" | "logical";
  readonly msl: (...operands: string[]) => string;
  /** Where integers need other code. */
  readonly integerMsl?: (...operands: string[]) => string;
  readonly helper?: string;
}

const INTEGER_POWER = `
template <typename T> T integer_power(T base, T exponent) {
  if (exponent < T(0) && base != T(1) && base != T(-1)) return T(0);
  ulong result = 1, square = ulong(base);
  for (ulong rest = ulong(exponent); rest != 0; rest >>= 1, square *= square) if (rest & 1) result *= square;
  return T(result);
}`;

const FLOORED_REMAINDER = `
template <typename T> T with_sign_of(T remainder, T divisor) {
  return remainder != T(0) && (remainder < T(0)) != (divisor < T(0)) ? T(remainder + divisor) : remainder;
}
template <typename T> T integer_remainder(T a, T b) {
  return b == T(0) || (b < T(0) && b == T(-1)) ? T(0) : with_sign_of(T(a % b), b);
}`;

const math = (name: string): Operation => ({ types: "float", msl: (x) => `${name}(${x})` });
const rounding = (name: string): Operation => ({ types: "same", msl: (x) => `${name}(${x})`, integerMsl: (x) => x });
const infix = (types: Operation["types"], sign: string): Operation => ({ types, msl: (a, b) => `${a} ${sign} ${b}` });

export const OPERATIONS = {
  add: infix("number", "+"),
  sub: infix("number", "-"),
  mul: infix("number", "*"),
  div: infix("float", "/"),
  pow: {
    types: "number",
    msl: (a, b) => `pow(${a}, ${b})`,
    integerMsl: (a, b) => `integer_power(${a}, ${b})`,
    helper: INTEGER_POWER,
  },
  mod: {
    types: "number",
    msl: (a, b) => `with_sign_of(fmod(${a}, ${b}), ${b})`,
    integerMsl: (a, b) => `integer_remainder(${a}, ${b})`,
    helper: FLOORED_REMAINDER,
  },
  // Unlike Metal's max and min, these pass a NaN on.
  maximum: { types: "same", msl: (a, b) => `(${a} > ${b} || ${a} != ${a}) ? ${a} : ${b}` },
  minimum: { types: "same", msl: (a, b) => `(${a} < ${b} || ${a} != ${a}) ? ${a} : ${b}` },
  eq: infix("compare", "=="),
  ne: infix("compare", "!="),
  lt: infix("compare", "<"),
  le: infix("compare", "<="),
  gt: infix("compare", ">"),
  ge: infix("compare", ">="),
  isNaN: { types: "compare", msl: (x) => `${x} != ${x}` },
  isFinite: { types: "compare", msl: (x) => `fabs(${x}) < INFINITY`, integerMsl: () => "true" },
  and: infix("logical", "&&"),
  or: infix("logical", "||"),
  not: { types: "logical", msl: (x) => `!${x}` },
  neg: { types: "number", msl: (x) => `-${x}` },
  abs: { types: "number", msl: (x) => `fabs(${x})`, integerMsl: (x) => `${x} < 0 ? -${x} : ${x}` },
  sign: { types: "number", msl: (x) => `${x} > 0 ? 1 : ${x} < 0 ? -1 : ${x}` },
  square: { types: "number", msl: (x) => `${x} * ${x}` },
  relu: { types: "number", msl: (x) => `${x} < 0 ? 0 : ${x}` },
  sigmoid: { types: "float", msl: (x) => `1.0f / (1.0f + exp(-${x}))` },
  floor: rounding("floor"),
  ceil: rounding("ceil"),
  round: rounding("rint"),
  exp: math("exp"),
  log: math("log"),
  log2: math("log2"),
  sqrt: math("sqrt"),
  rsqrt: math("rsqrt"),
  sin: math("sin"),
  cos: math("cos"),
  tan: math("tan"),
  tanh: math("tanh"),
} satisfies Record<string, Operation>;

export type OperationName = keyof typeof OPERATIONS;

/** A plain number takes the dtype of the tensors beside it, unless it has a fraction that they could not hold. */
function commonDType(operation: string, operands: readonly Operand[]): DType {
  let dtype: DType = "bool";
  for (const operand of operands) if (operand instanceof Value) dtype = promote(operation, dtype, operand.dtype);
  const alone = !operands.some((operand) => operand instanceof Value);
  for (const operand of operands) {
    if (typeof operand === "number" && (alone || !Number.isInteger(operand))) dtype = floatFor(dtype);
    else if (typeof operand === "number" && dtype === "bool") dtype = "int32";
    else if (typeof operand === "bigint" && dtype === "bool") dtype = "int64";
  }
  return dtype;
}

/** Any integer can be compared with any tensor, even one whose dtype could not hold it. */
function comparableDType(dtype: DType, operands: readonly Operand[]): DType {
  if (!isInteger(dtype)) return dtype;
  const holdsAll = (candidate: DType): boolean => {
    const [least, most] = integerRange(candidate);
    return operands.every((x) => x instanceof Value || typeof x === "boolean" || (x >= least && x <= most));
  };
  if (holdsAll(dtype)) return dtype;
  return dtype !== "uint64" && holdsAll("int64") ? "int64" : "float32";
}

function toValue(operation: string, operand: Operand, dtype: DType, beside: Value): Value {
  return operand instanceof Value
    ? operand
    : constant(beside.device, dtype, [], converterTo(operation, dtype)(operand));
}

function convert(element: string, from: DType, to: DType): string {
  const { computed } = DTYPES[to];
  return DTYPES[from].computed === computed ? element : `${computed}(${element})`;
}

export function apply(name: OperationName, first: Value, ...others: Operand[]): Value {
  const { types, msl, integerMsl, helper }: Operation = OPERATIONS[name];
  const operands = [first, ...others];
  let dtype = types === "logical" ? "bool" : commonDType(name, operands);
  if (types === "float") dtype = floatFor(dtype);
  if (types === "number" && dtype === "bool") dtype = "int32";
  if (types === "compare") dtype = comparableDType(dtype, operands);

  // In arithmetic a number keeps float32's precision beside a half; to be compared, it rounds as the tensor did.
  const scalarDType = isFloat(dtype) && types !== "compare" ? "float32" : dtype;
  const values = operands.map((operand) => toValue(name, operand, scalarDType, first));
  const code = isFloat(dtype) ? msl : (integerMsl ?? msl);
  const expression = (elements: string[]): string =>
    code(...elements.map((element, index) => convert(element, values[index].dtype, dtype)));
  return compute(name, types === "compare" ? "bool" : dtype, values, expression, helper);
}

export function where(condition: Value, whenTrue: Operand, whenFalse: Operand): Value {
  const dtype = commonDType("where", [whenTrue, whenFalse]);
  const [yes, no] = [whenTrue, whenFalse].map((operand) => toValue("where", operand, dtype, condition));
  return compute(
    "where",
    dtype,
    [condition, yes, no],
    ([c, a, b]) =>
      `${convert(c, condition.dtype, "bool")} ? ${convert(a, yes.dtype, dtype)} : ${convert(b, no.dtype, dtype)}`,
  );
}

/** Floats saturate on their way to integers, and NaN becomes 0: left to the hardware, devices would disagree. */
export function astype(value: Value, dtype: DType): Value {
  if (dtype === value.dtype) return value;
  if (!isFloat(value.dtype) || !isInteger(dtype)) {
    return compute("astype", dtype, [value], ([x]) => convert(x, value.dtype, dtype));
  }
  const [least, most] = integerRange(dtype);
  const type = DTYPES[dtype].computed;
  return compute(
    "astype",
    dtype,
    [value],
    ([x]) => `${x} >= ${most}.0f ? ${type}(${most}ul) : ${x} == ${x} ? ${type}(fmax(${x}, ${least}.0f)) : ${type}(0)`,
  );
}
