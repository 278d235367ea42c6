import type { Description } from "../format/description.js";
import type { Message } from "../format/message.js";
import type { Predictor } from "../predictor.js";
import { FEATURE_STAGES } from "./features.js";
import { glmClassifier, glmRegressor } from "./linear.js";
import type { Stage } from "./stage.js";
import { nonMaximumSuppression } from "./suppression.js";
import { treeEnsembleClassifier, treeEnsembleRegressor } from "./trees.js";

export const STAGES: ReadonlyMap<string, Stage> = new Map(
  Object.entries({
    ...FEATURE_STAGES,
    glmClassifier,
    glmRegressor,
    treeEnsembleClassifier,
    treeEnsembleRegressor,
    nonMaximumSuppression,
  }),
);

export function hostPredictor(type: string, params: Message, description: Description): Predictor {
  if (description.outputs.length === 0) throw new Error(`its ${type} has no outputs`);
  const run = STAGES.get(type)!(params, description);
  const outputs = description.outputs.map(({ name }) => name);
  const needed = type === "identity" ? [] : description.inputs.filter(({ defaultValue }) => defaultValue === undefined);
  return {
    valueNames: [],
    predict(inputs, { timed }) {
      const absent = needed.find(({ name }) => !inputs.has(name));
      if (absent) throw new TypeError(`The model's ${type} needs "${absent.name}", and has no default for it.`);
      const start = performance.now();
      const results = run(inputs);
      timed?.({ type, outputs }, performance.now() - start);
      return results;
    },
    dispose() {},
  };
}
