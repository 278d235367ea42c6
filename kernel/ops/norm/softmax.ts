import { floatFor } from "../../graph/dtype.js";
import { differentiable } from "../../graph/tape.js";
import type { Value } from "../../graph/value.js";
import { autocastsToFloat32 } from "../../graph/precision.js";
import { mapRows, type RowPass, type RowProgram } from "./rows.js";
import { astype, widen } from "../elementwise/apply.js";
import { div, exp, log, mul, sub } from "../elementwise/elementwise.js";
import { shiftedToFloat, shiftForExp, sum } from "../reduce/reduce.js";

const GREATEST: RowPass = { term: "x", combine: "larger", name: "greatest", result: "total" };

const SOFTMAX: RowProgram = {
  name: "softmax",
  passes: [
    GREATEST,
    { change: "exp(x - greatest)", term: "x", combine: "plus", name: "scale", result: "1.0f / total" },
  ],
  output: "x * scale",
};

const LOG_SOFTMAX: RowProgram = {
  name: "log_softmax",
  passes: [GREATEST, { term: "exp(x - greatest)", combine: "plus", name: "excess", result: "log(total)" }],
  output: "(x - greatest) - excess",
};

/** `byReductions` serves the other axes than the last, along which a row's elements lie far apart. */
function normalised(given: Value, axis: number, program: RowProgram, byReductions: (shifted: Value) => Value): Value {
  const value = shiftedToFloat(given, [axis]);
  const dtype = autocastsToFloat32() ? "float32" : floatFor(value.dtype);
  if (axis === value.shape.length - 1) return astype(mapRows(value, program, dtype), dtype);
  const wide = widen(value);
  return astype(byReductions(sub(wide, shiftForExp(wide, [axis]))), dtype);
}

const total = (value: Value, axis: number): Value => sum(value, { axes: [axis], keepDims: true });

export function softmax(value: Value, axis: number): Value {
  const forward = (): Value =>
    normalised(value, axis, SOFTMAX, (shifted) => div(exp(shifted), total(exp(shifted), axis)));
  return differentiable([value], forward, [
    (gradient, result) => mul(sub(widen(gradient), total(mul(widen(gradient), result), axis)), result),
  ]);
}

export function logSoftmax(value: Value, axis: number): Value {
  const forward = (): Value =>
    normalised(value, axis, LOG_SOFTMAX, (shifted) => sub(shifted, log(total(exp(shifted), axis))));
  return differentiable([value], forward, [
    (gradient, result) => sub(gradient, mul(exp(widen(result)), total(widen(gradient), axis))),
  ]);
}
