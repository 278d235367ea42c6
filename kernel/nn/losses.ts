// Losses are float32, whatever their inputs are.

import { checkChoice, checkFlag, checkInteger, checkNumber, checkOptions } from "../base/validate.js";
import { isInteger } from "../graph/dtype.js";
import type { Value } from "../graph/value.js";
import { flatten } from "../graph/host/elements.js";
import { astype, where, widen } from "../ops/elementwise/apply.js";
import { abs, add, div, eq, exp, log, minimum, mul, neg, square, sub } from "../ops/elementwise/elementwise.js";
import { mean, sum } from "../ops/reduce/reduce.js";
import { logSoftmax } from "../ops/norm/softmax.js";
import { crossEntropy as lossesByClass } from "../ops/norm/cross-entropy.js";
import { expandDims, reshape } from "../ops/shapes/views.js";
import { checkAxis, formatShape, sameShape } from "../graph/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { beside, checkFraction, onValue } from "./arguments.js";
import { idsFor } from "./ids.js";
import { logSigmoid } from "../ops/elementwise/activations.js";

export interface LossOptions {
  /** Whether to average the losses, add them up, or give each: "mean" by default. */
  readonly reduction?: "mean" | "sum" | "none";
}

export interface CrossEntropyOptions extends LossOptions {
  /** The axis of the classes; the last by default. */
  readonly axis?: number;
  /** A target that counts for nothing, such as padding. −100 by default. */
  readonly ignoreIndex?: number;
  /** The share of each target that is spread over all the classes. 0 by default. */
  readonly labelSmoothing?: number;
}

/** `counted` marks the losses that a mean is over, if not all are. */
function reduced(operation: string, losses: Value, { reduction = "mean" }: LossOptions, counted?: Value): Value {
  const everything = { axes: [...losses.shape.keys()] };
  if (checkChoice(operation, "reduction", reduction, ["mean", "sum", "none"]) === "none") return losses;
  if (reduction === "sum") return sum(losses, everything);
  return counted ? div(sum(losses, everything), sum(widen(counted), everything)) : mean(losses, everything);
}

/** The loss of logits against targets, which are class indices, or probabilities in the logits' shape. */
export function crossEntropy(logits: TensorLike, targets: TensorLike, options: CrossEntropyOptions = {}): Tensor {
  const name = "crossEntropy";
  checkOptions(name, options, ["reduction", "axis", "ignoreIndex", "labelSmoothing"]);
  const smoothing = checkFraction(name, "labelSmoothing", options.labelSmoothing ?? 0);
  const ignored = checkInteger(name, "ignoreIndex", options.ignoreIndex ?? -100, -(2 ** 31), 2 ** 32);
  return onValue(name, logits, (scores) => {
    const { shape } = scores;
    const axis = checkAxis(name, options.axis ?? -1, shape);
    const wanted = targets instanceof Tensor ? targets : flatten(name, targets);
    const areIndices = sameShape(wanted.shape, shape.toSpliced(axis, 1));
    if (!areIndices && !sameShape(wanted.shape, shape)) {
      throw new RangeError(
        `${name}: logits of ${formatShape(shape)}, with classes along axis ${axis}, need targets of ` +
          `${formatShape(shape.toSpliced(axis, 1))} or ${formatShape(shape)}, not ${formatShape(wanted.shape)}.`,
      );
    }
    if (!areIndices && options.ignoreIndex !== undefined) {
      throw new TypeError(
        `${name}: ignoreIndex needs class indices, but targets in the logits' shape are probabilities.`,
      );
    }
    if (!areIndices && shape[axis] === 1) {
      throw new RangeError(
        `${name}: logits of ${formatShape(shape)} have one class, so the loss is always 0. Use binaryCrossEntropy.`,
      );
    }
    if (!areIndices) {
      const [logProbs, overClasses] = [logSoftmax(widen(scores), axis), { axes: [axis] }];
      const likelihood = sum(mul(logProbs, beside(name, scores, targets)), overClasses);
      const spread = (): Value => add(mul(likelihood, 1 - smoothing), mul(mean(logProbs, overClasses), smoothing));
      return reduced(name, neg(smoothing ? spread() : likelihood), options);
    }
    const { ids, counted: given } = idsFor(name, scores, axis, targets, ignored);
    const losses = lossesByClass(scores, expandDims(ids, axis), axis, smoothing);
    const counted = given && expandDims(given, axis);
    const result = reduced(name, counted ? where(counted, losses, 0) : losses, options, counted);
    return options.reduction === "none" ? reshape(result, ids.shape) : result;
  });
}

function onPair(
  name: string,
  predictions: TensorLike,
  targets: TensorLike,
  work: (a: Value, b: Value) => Value,
): Tensor {
  return onValue(name, predictions, (value) => {
    const wanted = beside(name, value, targets);
    // Broadcasting [n, 1] against [n] would silently compare every pair.
    if (!sameShape(value.shape, wanted.shape)) {
      throw new RangeError(`${name}: shapes ${formatShape(value.shape)} and ${formatShape(wanted.shape)} differ.`);
    }
    return work(value, wanted);
  });
}

function elementwiseLoss(name: string, loss: (prediction: Value, target: Value) => Value) {
  return (predictions: TensorLike, targets: TensorLike, options: LossOptions = {}): Tensor => {
    checkOptions(name, options, ["reduction"]);
    return onPair(name, predictions, targets, (value, wanted) => reduced(name, loss(value, wanted), options));
  };
}

function errorOf(prediction: Value, target: Value): Value {
  // float32 would round large integers before it subtracted them.
  const dtype = isInteger(prediction.dtype) && isInteger(target.dtype) ? "int64" : "float32";
  return widen(sub(astype(prediction, dtype), astype(target, dtype)));
}

/** The mean of the squared differences. */
export const mseLoss = elementwiseLoss("mseLoss", (prediction, target) => square(errorOf(prediction, target)));

/** The mean of the absolute differences. */
export const l1Loss = elementwiseLoss("l1Loss", (prediction, target) => abs(errorOf(prediction, target)));

export interface HuberOptions extends LossOptions {
  /** The error at which the loss turns from a square to a line: 1 by default. */
  readonly delta?: number;
}

/** Half the square of a difference up to `delta`, and a straight line from there on. */
export function huberLoss(predictions: TensorLike, targets: TensorLike, options: HuberOptions = {}): Tensor {
  const name = "huberLoss";
  checkOptions(name, options, ["reduction", "delta"]);
  const delta = checkNumber(name, "delta", options.delta ?? 1, "a positive number", (x) => x > 0);
  return onPair(name, predictions, targets, (value, wanted) => {
    const size = abs(errorOf(value, wanted));
    const slope = minimum(size, delta);
    return reduced(name, mul(slope, sub(size, mul(slope, 0.5))), options);
  });
}

export interface KlDivOptions {
  /** "mean" by default, which is over all the elements. "batchmean" divides the sum by the length of the first axis. */
  readonly reduction?: LossOptions["reduction"] | "batchmean";
  /** The targets are logarithms too. */
  readonly logTarget?: boolean;
}

/** The Kullback–Leibler divergence of log-probabilities from target probabilities. A target of 0 adds nothing. */
export function klDiv(logProbs: TensorLike, targets: TensorLike, options: KlDivOptions = {}): Tensor {
  const name = "klDiv";
  checkOptions(name, options, ["reduction", "logTarget"]);
  const reduction = checkChoice(name, "reduction", options.reduction ?? "mean", ["mean", "batchmean", "sum", "none"]);
  const isLog = checkFlag(name, "logTarget", options.logTarget);
  return onPair(name, logProbs, targets, (value, given) => {
    const target = widen(given);
    const isZero = eq(target, isLog ? -Infinity : 0);
    const [probs, logs] = isLog ? [exp(target), target] : [target, log(where(isZero, 1, target))];
    const losses = mul(probs, where(isZero, 0, sub(logs, widen(value))));
    if (reduction !== "batchmean") return reduced(name, losses, { reduction });
    return div(reduced(name, losses, { reduction: "sum" }), value.shape[0] ?? 1);
  });
}

/** The loss of logits, before any sigmoid, against targets from 0 to 1. */
export const binaryCrossEntropy = elementwiseLoss("binaryCrossEntropy", (given, target) => {
  const logit = widen(given);
  return sub(mul(sub(1, widen(target)), logit), logSigmoid(logit));
});
