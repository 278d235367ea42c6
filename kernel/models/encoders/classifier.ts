// From a classifier's logits to labels with scores.

import { checkInteger } from "../../base/validate.js";
import type { Tensor } from "../../tensor/tensor.js";
import { isSize, type Config } from "../config.js";

export interface LabelScore {
  readonly label: string;
  readonly score: number;
}

export interface ClassifyOptions {
  /** How many labels to give. 5 by default, and Infinity gives all. */
  readonly topK?: number;
}

const PROBLEMS = ["single_label_classification", "multi_label_classification", "regression"] as const;

/** transformers leaves the labels out of a config when they are its usual two. */
export function readLabels(config: Config, named: readonly string[] | undefined): readonly string[] {
  config.choice("problem_type", PROBLEMS, PROBLEMS[0]);
  if (named?.length === 0) throw config.fault("id2label", "is empty, but a classifier needs a label");
  const count = config.read("num_labels", "a whole number, at least 1", isSize, named?.length ?? 2);
  if (named && named.length !== count)
    throw config.fault("num_labels", `is ${count}, but id2label has ${named.length}`);
  return named ?? Object.freeze(Array.from({ length: count }, (_, id) => `LABEL_${id}`));
}

export function checkTopK({ topK = 5 }: ClassifyOptions): number {
  return topK === Infinity ? topK : checkInteger("classify", "topK", topK, 1);
}

/** As in transformers' pipelines: probabilities, of each label alone if several may hold, and a regression's own numbers. */
export function scoresOf(logits: Tensor, problem: (typeof PROBLEMS)[number] | undefined): Tensor {
  const wide = logits.astype("float32");
  if (problem === "regression") return wide;
  return problem === "multi_label_classification" || logits.shape[1] === 1 ? wide.sigmoid() : wide.softmax();
}

/** For each row of [inputs, labels], its best labels. */
export function rank(scores: Tensor, labels: readonly string[], topK: number): LabelScore[][] {
  if (scores.shape[1] !== labels.length) {
    throw new RangeError(
      `classify: the head gives ${scores.shape[1]} logits, but the model has ${labels.length} labels. ` +
        "For a new head, load the model with { labels: [...] }.",
    );
  }
  const numbers = scores.data();
  return Array.from({ length: scores.shape[0] }, (_, row) =>
    labels
      .map((label, id) => ({ label, score: numbers[row * labels.length + id] }))
      .sort((a, b) => b.score - a.score)
      .slice(0, topK),
  );
}
