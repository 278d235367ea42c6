// Elementwise operations as MIL ops. Every parameter that has a default is written out, as coremltools writes it.

import type { Code } from "../../graph/code.js";
import { DTYPES, isFloat, isInteger, type DType } from "../../graph/dtype.js";
import { Value } from "../../graph/value.js";
import { geluTanh } from "../../ops/elementwise/activations.js";
import { commonDType, type Operand } from "../../ops/elementwise/apply.js";
import type { Builder, Lowering, Var } from "./builder.js";
import type { Element } from "./constants.js";
import { Inexpressible } from "./problems.js";

type Formula = (b: Builder, ...operands: Var[]) => Var;

const SAME_NAME =
  "abs sign square sqrt exp exp2 sin cos tan asin acos atan sinh cosh tanh atanh erf sigmoid relu6 silu softplus softsign";
const PAIRS = {
  add: "add",
  sub: "sub",
  mul: "mul",
  div: "real_div",
  floorDiv: "floor_div",
  pow: "pow",
  maximum: "maximum",
  minimum: "minimum",
  and: "logical_and",
  or: "logical_or",
  xor: "logical_xor",
  eq: "equal",
  ne: "not_equal",
  lt: "less",
  le: "less_equal",
  gt: "greater",
  ge: "greater_equal",
};

const withEpsilon = (type: string) => (b: Builder, x: Var) => b.on(type, x, { epsilon: b.scalar(x.dtype, 0) });
export const [log, rsqrt] = ["log", "rsqrt"].map(withEpsilon);
const neg: Formula = (b, x) => b.pair("mul", x, -1);
const rounding = (type: string) => (b: Builder, x: Var) => (x.dtype === "int32" ? x : b.on(type, x));
const trunc: Formula = (b, x) => b.pair("mul", b.on("sign", x), rounding("floor")(b, b.on("abs", x)));
const hardSigmoid: Formula = (b, x) =>
  b.on("sigmoid_hard", x, { alpha: b.scalar(x.dtype, 1 / 6), beta: b.scalar(x.dtype, 0.5) });
const rootOfSquarePlus = (b: Builder, x: Var, addend: number): Var =>
  b.on("sqrt", b.pair("add", b.on("square", x), addend));
const isFixed = ({ constant, shape }: Var): boolean => Array.isArray(constant) && shape.length === 0;

const FORMULAS: Record<string, Formula> = {
  ...Object.fromEntries(SAME_NAME.split(" ").map((type): [string, Formula] => [type, (b, x) => b.on(type, x)])),
  ...Object.fromEntries(
    Object.entries(PAIRS).map(([name, type]): [string, Formula] => [name, (b, x, y) => b.pair(type, x, y)]),
  ),
  neg,
  trunc,
  log,
  rsqrt,
  hardSigmoid,
  floor: rounding("floor"),
  ceil: rounding("ceil"),
  round(b, x, decimals) {
    if (decimals) throw new Inexpressible("round with decimals. Scale the tensor, and round that");
    return rounding("round")(b, x);
  },
  not: (b, x) => b.on("logical_not", x),
  isNaN: (b, x) => b.pair("not_equal", x, x),
  isInf: (b, x) => b.pair("equal", b.on("abs", b.cast(x, "float32")), Infinity),
  isFinite: (b, x) => b.pair("less", b.on("abs", b.cast(x, "float32")), Infinity),
  mod: (b, x, y) => b.pair("sub", x, b.pair("mul", b.pair("floor_div", x, y), y)),
  clip: (b, x, least, most) => b.pair("minimum", b.pair("maximum", x, least), most),
  reciprocal: (b, x) => b.pair("real_div", 1, x),
  expm1: (b, x) => b.pair("sub", b.on("exp", x), 1),
  log1p: (b, x) => log(b, b.pair("add", x, 1)),
  log2: (b, x) => b.pair("mul", log(b, x), Math.LOG2E),
  log10: (b, x) => b.pair("mul", log(b, x), Math.LOG10E),
  asinh: (b, x) => b.pair("mul", b.on("sign", x), log(b, b.pair("add", b.on("abs", x), rootOfSquarePlus(b, x, 1)))),
  acosh: (b, x) => log(b, b.pair("add", x, rootOfSquarePlus(b, x, -1))),
  atan2(b, y, x) {
    const angle = b.on("atan", b.select(b.pair("equal", y, 0), 0, b.pair("real_div", y, x)));
    const halfTurn = b.select(b.pair("less", y, 0), b.scalar(y.dtype, -Math.PI), Math.PI);
    return b.select(b.pair("less", x, 0), b.pair("add", angle, halfTurn), angle);
  },
  relu: (b, x) => (x.dtype === "int32" ? b.pair("maximum", x, 0) : b.on("relu", x)),
  leakyRelu: (b, x, alpha) =>
    isFixed(alpha) ? b.on("leaky_relu", x, { alpha }) : b.select(b.pair("greater", x, 0), x, b.pair("mul", x, alpha)),
  elu: (b, x, alpha, scale) => b.pair("mul", b.on("elu", x, { alpha }), scale),
  gelu: (b, x) => b.on("gelu", x, { mode: "EXACT" }),
  geluTanh: (b, x) => b.on("gelu", x, { mode: "TANH_APPROXIMATION" }),
  logSigmoid: (b, x) => neg(b, b.on("softplus", neg(b, x))),
  mish: (b, x) => b.pair("mul", x, b.on("tanh", b.on("softplus", x))),
  hardSwish: (b, x) => b.pair("mul", x, hardSigmoid(b, x)),
};

const LOGICAL = new Set(["and", "or", "xor", "not"]);
const MAY_WRAP = new Set(["add", "sub", "mul", "pow", "neg", "square"]);
const isNarrow = (dtype: DType): boolean => isInteger(dtype) && DTYPES[dtype].bytes < 4;

/**
 * Floats that come only from integers, such as the angles of positions, stay float32 until they meet others. So does
 * work with a constant that float16 cannot hold, whose result is then rounded.
 */
function compute(b: Builder, operands: readonly Operand[], isInFloats: boolean, formula: Formula): Var {
  const given = operands.map((operand) => (operand instanceof Value ? operand : Number(operand)));
  const isHalf = given.some((each) => each instanceof Value && !b.isConstant(each) && b.of(each).dtype === "float16");
  const float = isHalf && !given.some((each) => b.outgrowsHalf(each)) ? "float16" : "float32";
  const dtype: Element = isInFloats ? float : "int32";
  const result = formula(
    b,
    ...given.map((each) => (each instanceof Value ? b.of(each, dtype) : b.scalar(dtype, each))),
  );
  return isHalf && result.dtype === "float32" ? b.cast(result, "float16") : result;
}

export const ELEMENTWISE: Record<string, Lowering> = {
  elementwise(b, [{ dtype }], name: string, operands: readonly Operand[], code?: Code) {
    const formula = FORMULAS[code && code === geluTanh.code ? "geluTanh" : name];
    if (!formula) throw new Inexpressible(name);
    if (isNarrow(dtype) && MAY_WRAP.has(name)) throw new Inexpressible(`${name} of ${dtype}. Convert to int32 first`);
    if (LOGICAL.has(name))
      return formula(b, ...operands.map((x) => (x instanceof Value ? b.of(x, "bool") : b.scalar("bool", Number(!!x)))));
    const result = compute(b, operands, isFloat(dtype) || isFloat(commonDType(name, operands)), formula);
    return dtype === "bool" ? b.cast(result, "bool") : result;
  },

  where(b, [{ dtype }], condition: Value, ...choices: Operand[]) {
    const result = compute(b, choices, isFloat(dtype), (_, yes, no) => b.select(b.of(condition, "bool"), yes, no));
    return dtype === "bool" ? b.cast(result, "bool") : result;
  },

  astype(b, _, value: Value, dtype: DType) {
    const [x, element] = [b.flat(value), b.elementFor(dtype)];
    if (isNarrow(dtype) && value.dtype !== "bool") {
      if (!isFloat(value.dtype)) throw new Inexpressible(`astype("${dtype}") of integers. Use int32`);
      const [span, isSigned] = [256 ** DTYPES[dtype].bytes, DTYPES[dtype].kind === "signed"];
      const least = isSigned ? -span / 2 : 0;
      return b.cast(b.pair("minimum", b.pair("maximum", b.cast(x, "float32"), least), least + span - 1), "int32");
    }
    return !isFloat(dtype) ? b.cast(x, element) : isFloat(value.dtype) ? x : b.cast(x, "float32");
  },

  widen: (b, _, [x]: Value[]) => b.flat(x),
  checkFloatRange: (b, _, [x]: Value[]) => b.flat(x),
};
