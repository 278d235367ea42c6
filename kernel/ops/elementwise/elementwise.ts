// The elementwise operations, each with its MSL and its gradients. At a kink, the gradients follow PyTorch's choice.

import { OF_DIFFERENCE, OF_PRODUCT, OF_SUM, type BoundsRule } from "../../graph/bounds.js";
import type { Value } from "../../graph/value.js";
import { ERF, ERFC, EXPM1, FLOORED_QUOTIENT, INTEGER_DIVISION, INTEGER_POWER } from "./functions.js";
import { LOG1P, SHIFTS, WITH_SIGN_OF } from "./functions.js";
import { defineElementwise as define, where, type Definition, type Elementwise, type Gradient } from "./apply.js";
import { defineComparison } from "./compare.js";

const infix = (sign: string) => (a: string, b: string) => `${a} ${sign} ${b}`;
/** Signed overflow is undefined in Metal, and unsigned arithmetic gives the same low bits. */
const wrapping = (sign: string) => (a: string, b: string) => `ulong(${a}) ${sign} ulong(${b})`;

function arithmetic(name: string, sign: string, bounds: BoundsRule, gradients: Definition["gradients"]): Elementwise {
  const complexMsl = sign === "*" ? (a: string, b: string) => `complex_product(${a}, ${b})` : infix(sign);
  return define(name, { types: "number", msl: infix(sign), integerMsl: wrapping(sign), complexMsl, bounds, gradients });
}

function math(name: string, gradient: Gradient, msl: string = name, ...helpers: string[]): Elementwise {
  return define(name, { types: "float", msl: (x) => `${msl}(${x})`, helpers, gradients: [gradient] });
}

function periodic(name: string, gradient: Gradient, usual: (x: string) => string): Elementwise {
  const holds = (x: string): string => `fabs(${x}) < ${2 ** 20}.0f`;
  return define(name, {
    types: "float",
    msl: (x) => `${name}(${x})`,
    usual: { msl: usual, holds },
    gradients: [gradient],
  });
}

/** The code of an operation that starts from what `fmod` gives. */
function fromRemainder(msl: (a: string, b: string, remainder: string) => string): Pick<Definition, "msl" | "usual"> {
  const holds = (a: string, b: string): string => `(fabs(${a}) < fabs(${b}) * ${2 ** 20}.0f) & (fabs(${b}) < INFINITY)`;
  return {
    msl: (a, b) => msl(a, b, `fmod(${a}, ${b})`),
    usual: { msl: (a, b) => msl(a, b, `__cpu_usual_fmod(${a}, ${b})`), holds },
  };
}

/** A double holds these exactly. */
const byDoubles = (intrinsic: string): Definition["integerUsual"] => ({
  msl: (a, b) => `${intrinsic}(long(${a}), long(${b}))`,
  holds: (a, b) => `(fabs(float(${a})) < 0x1p52f) & (fabs(float(${b})) < 0x1p52f) & (${b} != 0)`,
});

function rounding(name: string, msl: string = name): Elementwise {
  return define(name, { types: "same", msl: (x) => `${msl}(${x})`, integerMsl: (x) => x, gradients: "none" });
}

export const add: Elementwise = arithmetic("add", "+", OF_SUM, [(g) => g, (g) => g]);
export const sub: Elementwise = arithmetic("sub", "-", OF_DIFFERENCE, [(g) => g, (g) => neg(g)]);
export const mul: Elementwise = arithmetic("mul", "*", OF_PRODUCT, [
  (g, _y, _a, b) => mul(g, b),
  (g, _y, a) => mul(g, a),
]);
export const div: Elementwise = define("div", {
  types: "float",
  msl: infix("/"),
  complexMsl: (a, b) => `complex_quotient(${a}, ${b})`,
  gradients: [(g, _y, _a, b) => div(g, b), (g, y, _a, b) => neg(mul(g, div(y, b)))],
});
export const floorDiv: Elementwise = define("floorDiv", {
  types: "number",
  ...fromRemainder((a, b, remainder) => `floored_quotient(${a}, ${b}, ${remainder})`),
  helpers: [WITH_SIGN_OF, FLOORED_QUOTIENT],
  integerMsl: (a, b) => `integer_quotient(${a}, ${b})`,
  integerUsual: byDoubles("__cpu_usual_quotient"),
  integerHelpers: [WITH_SIGN_OF, INTEGER_DIVISION],
  gradients: "none",
});
export const mod: Elementwise = define("mod", {
  types: "number",
  ...fromRemainder((_, b, remainder) => `with_sign_of(${remainder}, ${b})`),
  helpers: [WITH_SIGN_OF],
  integerMsl: (a, b) => `integer_remainder(${a}, ${b})`,
  integerUsual: byDoubles("__cpu_usual_remainder"),
  integerHelpers: [WITH_SIGN_OF, INTEGER_DIVISION],
  gradients: [(g) => g, (g, _y, a, b) => neg(mul(g, floorDiv(a, b)))],
});
export const pow: Elementwise = define("pow", {
  types: "number",
  msl: (a, b) => `pow(${a}, ${b})`,
  integerMsl: (a, b) => `integer_power(${a}, ${b})`,
  integerHelpers: [INTEGER_POWER],
  gradients: [
    (g, _y, a, b) => where(eq(b, 0), 0, mul(g, mul(b, pow(a, sub(b, 1))))),
    (g, y, a, b) => where(and(eq(a, 0), ge(b, 0)), 0, mul(g, mul(y, log(a)))),
  ],
});
export const atan2: Elementwise = define("atan2", {
  types: "float",
  msl: (a, b) => `atan2(${a}, ${b})`,
  gradients: [
    (g, _y, a, b) => div(mul(g, b), add(square(a), square(b))),
    (g, _y, a, b) => neg(div(mul(g, a), add(square(a), square(b)))),
  ],
});

/** Unlike Metal's max and min, these pass a NaN on. */
export const greater = (a: string, b: string): string => `((${a} > ${b}) | (${a} != ${a})) ? ${a} : ${b}`;
export const lesser = (a: string, b: string): string => `((${a} < ${b}) | (${a} != ${a})) ? ${a} : ${b}`;

const shareOfWinner = (g: Value, y: Value, mine: Value, other: Value): Value =>
  where(eq(mine, other), mul(g, 0.5), where(eq(y, other), 0, g));
const choosing: Definition["gradients"] = [shareOfWinner, (g, y, a, b) => shareOfWinner(g, y, b, a)];

export const maximum: Elementwise = define("maximum", { types: "same", msl: greater, gradients: choosing });
export const minimum: Elementwise = define("minimum", { types: "same", msl: lesser, gradients: choosing });
export const clip: Elementwise = define("clip", {
  types: "same",
  msl: (x, least, most) => `clipped(${x}, ${least}, ${most})`,
  doubleMsl: (x, least, most) => lesser(`(${greater(x, least)})`, most),
  helpers: [
    `template <typename T> T clipped(T x, T least, T most) {
      x = ${greater("x", "least")};
      return ${lesser("x", "most")};
    }`,
  ],
  gradients: [
    (g, _y, x, least, most) => where(and(ge(x, least), le(x, most)), g, 0),
    (g, _y, x, least, most) => where(and(lt(x, least), lt(least, most)), g, 0),
    (g, _y, x, least, most) => where(or(gt(x, most), gt(least, most)), g, 0),
  ],
});

export const eq = defineComparison("eq", "==", (a, b) => `all(${a} == ${b})`);
export const ne = defineComparison("ne", "!=", (a, b) => `any(${a} != ${b})`);
export const lt = defineComparison("lt", "<");
export const le = defineComparison("le", "<=");
export const gt = defineComparison("gt", ">");
export const ge = defineComparison("ge", ">=");
export const isNaN = define("isNaN", {
  types: "compare",
  gradients: "none",
  msl: (x) => `${x} != ${x}`,
  complexMsl: (z) => `any(${z} != ${z})`,
});
export const isFinite = define("isFinite", {
  types: "compare",
  gradients: "none",
  msl: (x) => `fabs(${x}) < INFINITY`,
  integerMsl: () => "true",
  complexMsl: (z) => `all(isfinite(${z}))`,
});

export const and = define("and", { types: "logical", gradients: "none", msl: infix("&&") });
export const or = define("or", { types: "logical", gradients: "none", msl: infix("||") });
export const xor = define("xor", { types: "logical", gradients: "none", msl: infix("!=") });
export const not = define("not", { types: "logical", gradients: "none", msl: (x) => `!${x}` });

export const bitwiseAnd = define("bitwiseAnd", { types: "bits", gradients: "none", msl: infix("&") });
export const bitwiseOr = define("bitwiseOr", { types: "bits", gradients: "none", msl: infix("|") });
export const bitwiseXor = define("bitwiseXor", { types: "bits", gradients: "none", msl: infix("^") });
export const leftShift = define("leftShift", {
  types: "bits",
  gradients: "none",
  msl: (x, n) => `shifted_left(${x}, ${n})`,
  helpers: [SHIFTS],
});
export const rightShift = define("rightShift", {
  types: "bits",
  gradients: "none",
  msl: (x, n) => `shifted_right(${x}, ${n})`,
  helpers: [SHIFTS],
});

export const neg: Elementwise = define("neg", {
  types: "number",
  msl: (x) => `-${x}`,
  complexMsl: (z) => `-${z}`,
  integerMsl: (x) => `0ul - ulong(${x})`,
  gradients: [(g) => neg(g)],
});
export const abs: Elementwise = define("abs", {
  types: "number",
  msl: (x) => `fabs(${x})`,
  integerMsl: (x) => `${x} < 0 ? 0ul - ulong(${x}) : ulong(${x})`,
  gradients: [(g, _y, x) => mul(g, sign(x))],
});
export const sign = define("sign", {
  types: "number",
  gradients: "none",
  msl: (x) => `${x} > 0 ? 1 : ${x} < 0 ? -1 : ${x}`,
});
export const square: Elementwise = define("square", {
  types: "number",
  msl: (x) => `${x} * ${x}`,
  complexMsl: (z) => `complex_product(${z}, ${z})`,
  integerMsl: (x) => wrapping("*")(x, x),
  gradients: [(g, _y, x) => mul(g, add(x, x))],
});
export const reciprocal: Elementwise = define("reciprocal", {
  types: "float",
  msl: (x) => `1.0f / ${x}`,
  complexMsl: (z) => `complex_quotient(float2(1.0f, 0.0f), ${z})`,
  gradients: [(g, y) => neg(mul(g, square(y)))],
});
export const relu: Elementwise = define("relu", {
  types: "number",
  msl: (x) => `${x} < 0 ? 0 : ${x}`,
  gradients: [(g, y) => where(le(y, 0), 0, g)],
});
export const sigmoid: Elementwise = define("sigmoid", {
  types: "float",
  msl: (x) => `1.0f / (1.0f + exp(-${x}))`,
  gradients: [(g, y) => mul(g, mul(y, sub(1, y)))],
});

export const floor = rounding("floor");
export const ceil = rounding("ceil");
export const trunc = rounding("trunc");
export const round = rounding("round", "rint");

export const sqrt: Elementwise = math("sqrt", (g, y) => div(g, add(y, y)));
export const rsqrt: Elementwise = math("rsqrt", (g, y) => mul(mul(g, -0.5), mul(y, square(y))));
export const exp: Elementwise = define("exp", {
  types: "float",
  msl: (x) => `exp(${x})`,
  complexMsl: (z) => `exp(${z}.x) * float2(cos(${z}.y), sin(${z}.y))`,
  gradients: [(g, y) => mul(g, y)],
});
export const exp2: Elementwise = math("exp2", (g, y) => mul(g, mul(y, Math.LN2)));
export const expm1: Elementwise = math("expm1", (g, _y, x) => mul(g, exp(x)), "exp_minus_one", EXPM1);
export const log: Elementwise = math("log", (g, _y, x) => div(g, x));
export const log2: Elementwise = math("log2", (g, _y, x) => div(g, mul(x, Math.LN2)));
export const log10: Elementwise = math("log10", (g, _y, x) => div(g, mul(x, Math.LN10)));
export const log1p: Elementwise = math("log1p", (g, _y, x) => div(g, add(x, 1)), "log_one_plus", LOG1P);
export const sin: Elementwise = periodic(
  "sin",
  (g, _y, x) => mul(g, cos(x)),
  (x) => `__cpu_usual_sin(${x})`,
);
export const cos: Elementwise = periodic(
  "cos",
  (g, _y, x) => neg(mul(g, sin(x))),
  (x) => `__cpu_usual_cos(${x})`,
);
export const tan: Elementwise = periodic(
  "tan",
  (g, y) => mul(g, add(square(y), 1)),
  (x) => `__cpu_usual_sin(${x}) / __cpu_usual_cos(${x})`,
);
export const asin: Elementwise = math("asin", (g, _y, x) => mul(g, rsqrt(sub(1, square(x)))));
export const acos: Elementwise = math("acos", (g, _y, x) => neg(mul(g, rsqrt(sub(1, square(x))))));
export const atan: Elementwise = math("atan", (g, _y, x) => div(g, add(square(x), 1)));
export const sinh: Elementwise = math("sinh", (g, _y, x) => mul(g, cosh(x)));
export const cosh: Elementwise = math("cosh", (g, _y, x) => mul(g, sinh(x)));
export const tanh: Elementwise = math("tanh", (g, y) => mul(g, sub(1, square(y))));
export const asinh: Elementwise = math("asinh", (g, _y, x) => mul(g, rsqrt(add(square(x), 1))));
export const acosh: Elementwise = math("acosh", (g, _y, x) => mul(g, rsqrt(sub(square(x), 1))));
export const atanh: Elementwise = math("atanh", (g, _y, x) => div(g, sub(1, square(x))));
export const erf: Elementwise = math(
  "erf",
  (g, _y, x) => mul(g, mul(exp(neg(square(x))), 2 / Math.sqrt(Math.PI))),
  "error_function",
  ERFC,
  ERF,
);
