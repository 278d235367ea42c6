import { checkNumber } from "../../base/validate.js";
import { checkReal, isFloat, type FloatDType } from "../../graph/dtype.js";
import { checkCallOptions } from "../../graph/usage.js";
import type { Value } from "../../graph/value.js";
import { defineElementwise, where } from "./apply.js";
import { eq, isNaN } from "./elementwise.js";

export const isInf = defineElementwise("isInf", {
  types: "compare",
  gradients: "none",
  msl: (x) => `fabs(${x}) == INFINITY`,
  integerMsl: () => "false",
  complexMsl: (z) => `fabs(${z}.x) == INFINITY || fabs(${z}.y) == INFINITY`,
});

export interface NanToNumOptions {
  /** What replaces NaN: 0 by default. */
  readonly nan?: number;
  /** The dtype's greatest finite number by default. */
  readonly posInf?: number;
  /** The dtype's least finite number by default. */
  readonly negInf?: number;
}

const GREATEST: Readonly<Record<FloatDType, number>> = {
  float64: Number.MAX_VALUE,
  float32: (2 - 2 ** -23) * 2 ** 127,
  float16: 65504,
  bfloat16: (2 - 2 ** -7) * 2 ** 127,
};

export function nanToNum(value: Value, options: NanToNumOptions): Value {
  checkCallOptions("nanToNum", options, ["nan", "posInf", "negInf"]);
  checkReal("nanToNum", value.dtype);
  for (const [name, given] of Object.entries(options)) {
    if (given !== undefined && typeof given !== "number") checkNumber("nanToNum", name, given, "a number");
  }
  if (!isFloat(value.dtype)) return value;
  const { nan = 0, posInf = GREATEST[value.dtype], negInf = -GREATEST[value.dtype] } = options;
  return where(isNaN(value), nan, where(eq(value, Infinity), posInf, where(eq(value, -Infinity), negInf, value)));
}
