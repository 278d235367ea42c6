import type { Device } from "../device/device.js";
import type { Description, Feature } from "./format/description.js";
import { withDefaults } from "./inputs.js";
import type { Features, Predictor, PredictorOptions } from "./predictor.js";

export interface Stage {
  readonly description: Description;
  readonly predictor: Predictor;
}

/** A pipeline's input takes on the default of the stages that read it. A number that all of them can do without is optional. */
export function withStagesDefaults(description: Description, stages: readonly Description[]): Description {
  const inputs = description.inputs.map((input): Feature => {
    const readers = stages.flatMap((stage) => stage.inputs.filter(({ name }) => name === input.name));
    const defaults = new Set(readers.map(({ optional, defaultValue }) => (optional ? defaultValue : undefined)));
    const mayBeAbsent = input.optional || input.type === "double";
    if (!mayBeAbsent || input.defaultValue !== undefined || defaults.size === 0 || defaults.has(undefined))
      return input;
    return { ...input, optional: true, ...(defaults.size === 1 && { defaultValue: [...defaults][0] }) };
  });
  return { ...description, inputs };
}

/** Models in a row. Each finds its inputs, by name, among the pipeline's own and the outputs so far. */
export class Pipeline implements Predictor {
  readonly valueNames: readonly string[];

  constructor(
    { inputs, states, outputs }: Description,
    private readonly stages: readonly Stage[],
    private readonly device: Device,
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
    // A state is whole again only after the last stage.
    const change = options.change && { begin: options.change.begin, end() {} };
    for (const { description, predictor } of this.stages) {
      const own = withDefaults(description, new Map(features), this.device);
      for (const [name, value] of predictor.predict(own, { ...options, change, proceed: undefined, stateOnly: false })!)
        features.set(name, value);
    }
    options.change?.end();
    return features;
  }

  dispose(): void {
    for (const { predictor } of this.stages) predictor.dispose();
  }
}
