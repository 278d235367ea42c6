// Cross entropy against class indices. It keeps two numbers for each row of logits, and its gradient is elementwise.

import { definePrimitive } from "../../graph/primitive.js";
import { keep } from "../../graph/evaluate.js";
import { positions, type Value } from "../../graph/value.js";
import { where, widen } from "../elementwise/apply.js";
import { add, eq, exp, log, mul, sub } from "../elementwise/elementwise.js";
import { takeAlongAxis } from "../indexing/along-axis.js";
import { mean, shiftForExp, sum } from "../reduce/reduce.js";
import { foldRows, hasShortRows } from "./rows.js";
import { EXCESS, GREATEST } from "./softmax.js";

interface Classes {
  readonly axis: number;
  readonly smoothing: number;
}

/** The log-probabilities are (logits − greatest) − excess. `level` is the mean of logits − greatest. */
function outputsOf(logits: Value, ids: Value, classes: Classes, [greatest, excess, level]: readonly Value[]): Value[] {
  const { axis, smoothing } = classes;
  const target = sub(widen(takeAlongAxis(logits, ids, axis)), greatest);
  return [sub(excess, smoothing ? add(mul(target, 1 - smoothing), mul(level, smoothing)) : target), greatest, excess];
}

const crossEntropyPrimitive = definePrimitive<Classes>({
  name: "crossEntropy",
  shape: ([, { shape }]) => [0, 1, 2].map(() => ({ dtype: "float32", shape })),
  // Only the sum of `greatest` and `excess` matters, so the second has the gradient of both.
  gradient([ofLoss, , ofExcess], { inputs: [logits, ids], outputs: [, greatest, excess], params }) {
    const [{ device, shape }, { axis, smoothing }] = [logits, params];
    const probs = exp(sub(sub(widen(logits), greatest), excess));
    if (!ofLoss) return [ofExcess && mul(probs, ofExcess)];
    const spread = smoothing ? sub(probs, smoothing / shape[axis]) : probs;
    const isTarget = eq(positions(device, shape, shape.map(() => 0).with(axis, 1)), ids);
    const gradient = mul(where(isTarget, sub(spread, 1 - smoothing), spread), ofLoss);
    return [ofExcess ? add(gradient, mul(probs, ofExcess)) : gradient];
  },
  implementations: [
    ([logits, ids], classes) => {
      if (classes.axis !== logits.shape.length - 1 || hasShortRows(logits)) return undefined;
      const level = { term: "x - greatest", combine: "plus", name: "level", result: "total / count" } as const;
      const program = {
        name: "cross_entropy",
        passes: [GREATEST, classes.smoothing ? { ...EXCESS, beside: level } : EXCESS],
        saved: ["greatest", "excess", ...(classes.smoothing ? ["level"] : [])],
      };
      return outputsOf(logits, ids, classes, foldRows({ x: logits }, program, "float32").saved);
    },
    ([logits, ids], classes) => {
      const folding = { axes: [classes.axis], keepDims: true };
      const greatest = keep(shiftForExp(logits, folding.axes));
      const shifted = sub(widen(logits), greatest);
      const level = classes.smoothing ? [mean(shifted, folding)] : [];
      return outputsOf(logits, ids, classes, [greatest, log(sum(exp(shifted), folding)), ...level]);
    },
  ],
});

/** `ids` are in range, and have the logits' shape but for a length of 1 along the axis. So have the losses. */
export function crossEntropy(logits: Value, ids: Value, axis: number, smoothing: number): Value {
  return crossEntropyPrimitive([logits, ids], { axis, smoothing })[0];
}
