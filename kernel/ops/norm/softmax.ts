import { floatFor, type DType } from "../../graph/dtype.js";
import { definePrimitive } from "../../graph/primitive.js";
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

const total = (value: Value, axis: number): Value => sum(value, { axes: [axis], keepDims: true });

/** `byReductions` serves the other axes than the last, along which a row's elements lie far apart. */
function defineSoftmax(
  program: RowProgram,
  byReductions: (shifted: Value, axis: number) => Value,
  gradient: (given: Value, result: Value, axis: number) => Value,
): (value: Value, axis: number) => Value {
  const primitive = definePrimitive<{ readonly axis: number; readonly dtype: DType }>({
    name: program.name,
    shape: ([{ shape }], { dtype }) => [{ dtype, shape }],
    gradient: ([given], { outputs, params }) => [gradient(given!, outputs[0], params.axis)],
    implementations: [
      ([x], { axis, dtype }) => (axis === x.shape.length - 1 ? [astype(mapRows(x, program, dtype), dtype)] : undefined),
      ([x], { axis, dtype }) => [astype(byReductions(sub(widen(x), shiftForExp(x, [axis])), axis), dtype)],
    ],
  });
  return (value, axis) => {
    const dtype = autocastsToFloat32() ? "float32" : floatFor(value.dtype);
    return primitive([shiftedToFloat(value, [axis])], { axis, dtype })[0];
  };
}

export const softmax = defineSoftmax(
  SOFTMAX,
  (shifted, axis) => div(exp(shifted), total(exp(shifted), axis)),
  (gradient, result, axis) => mul(sub(widen(gradient), total(mul(widen(gradient), result), axis)), result),
);

export const logSoftmax = defineSoftmax(
  LOG_SOFTMAX,
  (shifted, axis) => sub(shifted, log(total(exp(shifted), axis))),
  (gradient, result, axis) => sub(gradient, mul(exp(widen(result)), total(widen(gradient), axis))),
);
