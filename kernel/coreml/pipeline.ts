import type { Description } from "./format/description.js";
import type { Features, Predictor, PredictorOptions } from "./predictor.js";

export interface Stage {
  readonly description: Description;
  readonly predictor: Predictor;
}

/** Models in a row. Each finds its inputs, by name, among the pipeline's own and the outputs so far. */
export class Pipeline implements Predictor {
  readonly valueNames: readonly string[];

  constructor(
    { inputs, states, outputs }: Description,
    private readonly stages: readonly Stage[],
  ) {
    const made = new Set([...inputs, ...states].map(({ name }) => name));
    const check = (features: Description["inputs"]): void => {
      const missing = features.find(({ name, optional }) => !made.has(name) && !optional);
      if (missing) throw new Error(`nothing in its pipeline makes "${missing.name}"`);
    };
    for (const { description } of stages) {
      check([...description.inputs, ...description.states]);
      for (const { name } of description.outputs) made.add(name);
    }
    check(outputs);
    this.valueNames = stages.flatMap(({ description, predictor }) => [
      ...predictor.valueNames,
      ...description.outputs.map(({ name }) => name),
    ]);
  }

  predict(inputs: Features, options: PredictorOptions): Features | undefined {
    if (options.proceed?.() === false) return undefined;
    const features = new Map(inputs);
    for (const { predictor } of this.stages) {
      for (const [name, value] of predictor.predict(features, { ...options, proceed: undefined, stateOnly: false })!)
        features.set(name, value);
    }
    return features;
  }

  dispose(): void {
    for (const { predictor } of this.stages) predictor.dispose();
  }
}
