import { definePrimitive } from "../../graph/primitive.js";
import { constant, type Value } from "../../graph/value.js";
import { scan } from "./scan-shader.js";
import { stored } from "../../graph/evaluate.js";
import { styleOf } from "../../graph/shaders/style.js";
import { FEWEST_TO_TILE } from "../../graph/shaders/tiles.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { and, div, eq, mul } from "../elementwise/elementwise.js";
import { resultOfTotal, totalling } from "./reduce.js";
import { flip } from "../shapes/slice.js";

type Running = (value: Value, axis: number) => Value;

function defineRunning(
  name: string,
  sign: "+" | "*",
  gradient: (gradient: Value, value: Value, axis: number, result: Value) => Value,
): Running {
  const primitive = definePrimitive<number>({
    name,
    alsoTakes: ["float64"],
    shape: ([{ dtype, shape }]) => [{ dtype: resultOfTotal(dtype), shape }],
    gradient: ([given], { inputs, outputs, params }) => [gradient(given!, inputs[0], params, outputs[0])],
    fuses: true,
    implementations: [
      ([value], _, [{ dtype, shape }]) => (value.size === 0 ? [constant(value.device, dtype, shape, 0)] : undefined),
      // A CPU converts halves far sooner in passes of their own.
      ([value], axis, [{ dtype }]) =>
        dtype === "float16" && styleOf(value.device) === "serial" && value.size >= FEWEST_TO_TILE
          ? [stored(astype(scan(stored(widen(value)), axis, totalling(dtype, sign), "float32"), dtype))]
          : undefined,
      ([value], axis, [{ dtype }]) => [scan(value, axis, totalling(value.dtype, sign), dtype)],
    ],
  });
  return (value, axis) => primitive([value], axis)[0];
}

function sumsFromEnd(value: Value, axis: number): Value {
  return flip(cumsum(flip(value, [axis]), axis), [axis]);
}

export const cumsum: Running = defineRunning("cumsum", "+", (gradient, _, axis) => sumsFromEnd(gradient, axis));

export const cumprod: Running = defineRunning("cumprod", "*", (gradient, value, axis, products) => {
  // Dividing works up to the first zero. That one needs the products without it, and later elements have no effect.
  const isZero = eq(value, 0);
  const isFirstZero = and(isZero, eq(cumsum(isZero, axis), 1));
  const without = cumprod(where(isFirstZero, 1, widen(value)), axis);
  const divided = div(sumsFromEnd(mul(widen(gradient), products), axis), where(isZero, 1, value));
  return where(isFirstZero, sumsFromEnd(mul(gradient, without), axis), divided);
});
