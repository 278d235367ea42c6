import { integerRange, isFloat } from "../../graph/dtype.js";
import { constant, type Value } from "../../graph/value.js";
import { astype, defineElementwise } from "./apply.js";
import { add, and, eq, floorDiv, gt, mod, mul, or, round, sub } from "./elementwise.js";

/** Past 2^23 a float32 has no fraction to round away, and scaling it there and back could only change it. */
const toFraction = defineElementwise("round", {
  types: "same",
  gradients: "none",
  msl: (x, scale) => `fabs(${x} * ${scale}) < 8388608.0f ? rint(${x} * ${scale}) / ${scale} : ${x}`,
});

/** The unit may be infinite, and 0 times that is NaN. */
const toMultiple = defineElementwise("round", {
  types: "same",
  gradients: "none",
  msl: (x, unit) =>
    `!(fabs(${x} / ${unit}) < 8388608.0f) ? ${x} : fabs(${x} / ${unit}) <= 0.5f ? ${x} * 0.0f : rint(${x} / ${unit}) * ${unit}`,
});

function roundIntegers(value: Value, unit: bigint): Value {
  const wide = astype(value, value.dtype === "uint64" ? "uint64" : "int64");
  if (unit > integerRange(wide.dtype)[1]) return constant(value.device, value.dtype, value.shape, 0);
  const rest = mod(wide, unit);
  const isTieAtOdd = and(eq(rest, unit / 2n), mod(floorDiv(wide, unit), 2));
  const goesUp = astype(or(gt(rest, unit / 2n), isTieAtOdd), wide.dtype);
  return astype(add(sub(wide, rest), mul(goesUp, unit)), value.dtype);
}

/** NumPy's round: to so many decimal places, or to tens and so on if that is negative, with halves to even. */
export function roundTo(value: Value, decimals: number): Value {
  if (decimals === 0) return round(value);
  if (isFloat(value.dtype)) return (decimals > 0 ? toFraction : toMultiple)(value, 10 ** Math.abs(decimals));
  return decimals > 0 ? value : roundIntegers(value, 10n ** BigInt(-decimals));
}
