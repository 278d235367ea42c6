// Generalised linear models.

import type { Description } from "../format/description.js";
import { labelsOf } from "../format/labels.js";
import type { Message } from "../format/message.js";
import type { Features } from "../predictor.js";
import { classified, joinInputs, logistic, regressed, sharesOf, softmax, type Stage } from "./stage.js";

/** The standard normal distribution function, by its series around 0. */
function normalCdf(x: number): number {
  if (Math.abs(x) > 8) return x > 0 ? 1 : 0;
  let sum = 0;
  for (let term = x, n = 3; Math.abs(term) > 1e-17 * Math.abs(sum); term *= (x * x) / n, n += 2) sum += term;
  return 0.5 + (sum * Math.exp((-x * x) / 2)) / Math.sqrt(2 * Math.PI);
}

function scorer(params: Message, description: Description): (inputs: Features) => number[] {
  const [rows, offsets] = [params.children("weights").map((row) => row.numbers("value")), params.numbers("offset")];
  if (rows.length === 0 || rows.length !== offsets.length || rows.some((row) => row.length !== rows[0].length)) {
    throw new Error("the weights and offsets of its linear model do not match");
  }
  return (inputs) => {
    const x = joinInputs(description, inputs, rows[0].length);
    return rows.map((row, index) => row.reduce((sum, weight, at) => sum + weight * x[at], offsets[index]));
  };
}

export const glmRegressor: Stage = (params, description) => {
  const score = scorer(params, description);
  const transform = params.member<(x: number) => number>("postEvaluationTransform", [(x) => x, logistic, normalCdf]);
  return (inputs) =>
    regressed(
      description,
      score(inputs).map((x) => transform(x)),
    );
};

export const glmClassifier: Stage = (params, description) => {
  const [score, labels] = [scorer(params, description), labelsOf(params)];
  const transform = params.member("postEvaluationTransform", [logistic, normalCdf]);
  const hasReference = params.member("classEncoding", [true, false]);
  return (inputs) => {
    const scores = score(inputs);
    const probs = scores.map((x) => transform(x));
    if (scores.length === 1 && labels.length === 2) return classified(description, labels, [1 - probs[0], probs[0]]);
    return classified(
      description,
      labels,
      hasReference && scores.length < labels.length ? softmax([0, ...scores]) : sharesOf(probs),
    );
  };
};
