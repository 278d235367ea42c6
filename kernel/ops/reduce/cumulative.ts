import { differentiable } from "../../graph/tape.js";
import { constant, type Value } from "../../graph/value.js";
import { scan } from "./scan-shader.js";
import { where, widen } from "../elementwise/apply.js";
import { and, div, eq, mul } from "../elementwise/elementwise.js";
import { resultOfTotal, totalling } from "./reduce.js";
import { flip } from "../shapes/slice.js";

function running(value: Value, axis: number, sign: "+" | "*"): Value {
  const dtype = resultOfTotal(value.dtype);
  if (value.size === 0) return constant(value.device, dtype, value.shape, 0);
  return scan(value, axis, totalling(value.dtype, sign), dtype);
}

function sumsFromEnd(value: Value, axis: number): Value {
  return flip(cumsum(flip(value, [axis]), axis), [axis]);
}

export function cumsum(value: Value, axis: number): Value {
  return differentiable([value], () => running(value, axis, "+"), [(gradient) => sumsFromEnd(gradient, axis)]);
}

export function cumprod(value: Value, axis: number): Value {
  return differentiable([value], () => running(value, axis, "*"), [
    (gradient, products) => {
      // Dividing works up to the first zero. That one needs the products without it, and later elements have no effect.
      const isZero = eq(value, 0);
      const isFirstZero = and(isZero, eq(cumsum(isZero, axis), 1));
      const without = cumprod(where(isFirstZero, 1, widen(value)), axis);
      const divided = div(sumsFromEnd(mul(widen(gradient), products), axis), where(isZero, 1, value));
      return where(isFirstZero, sumsFromEnd(mul(gradient, without), axis), divided);
    },
  ]);
}
