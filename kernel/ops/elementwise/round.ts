import { integerRange, isInexact } from "../../graph/dtype.js";
import { constant, type Value } from "../../graph/value.js";
import { astype, defineElementwise, type Elementwise } from "./apply.js";
import { add, and, eq, floorDiv, gt, mod, mul, or, round, sub } from "./elementwise.js";

/** Past `whole` a float has no fraction to round away, and scaling it there and back could only change it. */
function defineRounding(msl: (x: string, by: string, whole: string) => string): Elementwise {
  return defineElementwise("round", {
    types: "same",
    gradients: "none",
    msl: (x, by) => msl(x, by, `${2 ** 23}.0f`),
    doubleMsl: (x, by) => msl(x, by, `${2 ** 52}.0L`),
  });
}

const toFraction = defineRounding(
  (x, scale, whole) => `fabs(${x} * ${scale}) < ${whole} ? rint(${x} * ${scale}) / ${scale} : ${x}`,
);

/** The unit may be infinite, and 0 times that is NaN. */
const toMultiple = defineRounding(
  (x, unit, whole) =>
    `!(fabs(${x} / ${unit}) < ${whole}) ? ${x} : fabs(${x} / ${unit}) <= 0.5f ? ${x} * 0.0f : rint(${x} / ${unit}) * ${unit}`,
);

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
  if (isInexact(value.dtype)) return (decimals > 0 ? toFraction : toMultiple)(value, 10 ** Math.abs(decimals));
  return decimals > 0 ? value : roundIntegers(value, 10n ** BigInt(-decimals));
}
