import { floatFor, wideFor, type DType } from "../../graph/dtype.js";
import { definePrimitive, type Definition } from "../../graph/primitive.js";
import type { Value } from "../../graph/value.js";
import { autocastsToFloat32 } from "../../graph/precision.js";
import type { RowPass, RowProgram } from "./row-program.js";
import { foldRows, hasShortRows, mapRows } from "./rows.js";
import { astype, widen } from "../elementwise/apply.js";
import { div, exp, log, mul, sub } from "../elementwise/elementwise.js";
import { shiftedToFloat, shiftForExp, sum } from "../reduce/reduce.js";

export const GREATEST: RowPass = { term: "x", combine: "larger", name: "greatest", result: "total" };
export const EXCESS: RowPass = { term: "exp(x - greatest)", combine: "plus", name: "excess", result: "log(total)" };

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
  passes: [GREATEST, EXCESS],
  output: "(x - greatest) - excess",
};

const total = (value: Value, axis: number): Value => sum(value, { axes: [axis], keepDims: true });

/** Row programs compute in float32. */
const suitsRows = (x: Value, axis: number): boolean =>
  axis === x.shape.length - 1 && x.dtype !== "float64" && !hasShortRows(x);

/** Each part has a row program for the last axis, and reductions for the others, whose rows lie far apart. */
interface Softmax {
  readonly forward: RowProgram;
  ofShifted(shifted: Value, axis: number): Value;
  /** Its `x` is the result's gradient, and `y` the result. */
  readonly backward: RowProgram;
  gradient(given: Value, result: Value, axis: number): Value;
}

interface Along {
  readonly axis: number;
  readonly dtype: DType;
}

function defineSoftmax({ forward, ofShifted, backward, gradient }: Softmax): (value: Value, axis: number) => Value {
  const shape: Definition<Along>["shape"] = ([x], { dtype }) => [{ dtype, shape: x.shape }];
  const backwardPrimitive = definePrimitive<Along>({
    name: `${forward.name} gradient`,
    shape,
    alsoTakes: ["float64"],
    gradient: "fallback",
    fuses: true,
    implementations: [
      ([x, y], { axis, dtype }) => (suitsRows(x, axis) ? [foldRows({ x, y }, backward, dtype).output!] : undefined),
      ([x, y], { axis, dtype }) => [astype(gradient(widen(x), widen(y), axis), dtype)],
    ],
  });
  const primitive = definePrimitive<Along>({
    name: forward.name,
    alsoTakes: ["float64"],
    shape,
    gradient: ([given], { inputs: [{ dtype }], outputs: [result], params: { axis } }) =>
      backwardPrimitive([given!, result], { axis, dtype }),
    fuses: true,
    implementations: [
      ([x], { axis, dtype }) => (suitsRows(x, axis) ? [mapRows(x, forward, dtype)] : undefined),
      ([x], { axis, dtype }) => [astype(ofShifted(sub(widen(x), shiftForExp(x, [axis])), axis), dtype)],
    ],
  });
  return (value, axis) => {
    const dtype = autocastsToFloat32() ? wideFor(value.dtype) : floatFor(value.dtype);
    return primitive([shiftedToFloat(value, [axis])], { axis, dtype })[0];
  };
}

export const softmax = defineSoftmax({
  forward: SOFTMAX,
  ofShifted: (shifted, axis) => div(exp(shifted), total(exp(shifted), axis)),
  backward: {
    name: "softmax_gradient",
    passes: [{ term: "x * y", combine: "plus", name: "expected", result: "total" }],
    output: "(x - expected) * y",
  },
  gradient: (given, result, axis) => mul(sub(given, total(mul(given, result), axis)), result),
});

export const logSoftmax = defineSoftmax({
  forward: LOG_SOFTMAX,
  ofShifted: (shifted, axis) => sub(shifted, log(total(exp(shifted), axis))),
  backward: {
    name: "log_softmax_gradient",
    passes: [{ term: "x", combine: "plus", name: "whole", result: "total" }],
    output: "x - exp(y) * whole",
  },
  gradient: (given, result, axis) => sub(given, mul(exp(result), total(given, axis))),
});
