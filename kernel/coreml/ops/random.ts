// Random numbers. They follow the stated distributions, but are not the numbers that Apple's runtime draws.

import type { Value } from "../../graph/value.js";
import { add, log, lt, mul, neg, sub } from "../../ops/elementwise/elementwise.js";
import { random } from "../../ops/random/random.js";
import { argmax } from "../../ops/reduce/reduce.js";
import { expandDims } from "../../ops/shapes/views.js";
import { checkShape, type Shape } from "../../graph/shape.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";

function draw(a: Args, kind: "rand" | "randn", shape: Shape = a.numbers("shape")): Value {
  const seed = a.number("seed", -1);
  return random(kind, a.device, "float32", checkShape("shape", shape), seed < 0 ? undefined : seed);
}

export const RANDOM: Record<string, Op> = {
  random_uniform: (a) => add(mul(draw(a, "rand"), a.number("high", 1) - a.number("low", 0)), a.number("low", 0)),
  random_normal: (a) => add(mul(draw(a, "randn"), a.number("stddev", 1)), a.number("mean", 0)),
  random_bernoulli: (a) => lt(draw(a, "rand"), a.number("prob", 0.5)),
  // The greatest of the logits plus Gumbel noise is a draw from their softmax.
  random_categorical: (a) => {
    const logits = a.choice("mode", { logits: false, probs: true }, "logits") ? log(a.wide) : a.wide;
    const last = logits.shape.length;
    const noise = log(neg(log(draw(a, "rand", logits.shape.toSpliced(-1, 0, a.number("size", 1))))));
    return argmax(sub(expandDims(logits, last - 1), noise), { axes: [last] });
  },
};
