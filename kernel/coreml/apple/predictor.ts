import type { CoreMLModel, CoreMLState } from "../../device/core-ml.js";
import type { Device } from "../../device/device.js";
import type { DType } from "../../graph/dtype.js";
import { constant, scoped, type Value } from "../../graph/value.js";
import type { Description, Feature } from "../format/description.js";
import type { Features, Predictor, PredictorOptions } from "../predictor.js";
import type { StateStore } from "../state-store.js";
import { arrayInput, arrayValue, fromApple, toApple } from "./features.js";

/** Core ML runs a model as a whole, and does not time its parts. */
const WHOLE_MODEL = { type: "Core ML", outputs: [] };

/** In an MLState. */
class AppleState implements StateStore {
  constructor(
    readonly state: CoreMLState,
    private readonly features: readonly Feature[],
    private readonly device: Device,
  ) {}

  read({ name }: Feature): Value {
    return arrayValue(this.device, this.state.read(name));
  }

  write(feature: Feature, value: Value): void {
    this.state.write(feature.name, arrayInput(feature, value));
  }

  reset(): void {
    for (const feature of this.features)
      scoped(() => this.write(feature, constant(this.device, feature.dtype as DType, feature.shape!, 0)));
  }

  dispose(): void {
    this.state.dispose();
  }
}

export class ApplePredictor implements Predictor {
  readonly valueNames: readonly string[] = [];

  constructor(
    private readonly model: CoreMLModel,
    private readonly description: Description,
    private readonly device: Device,
  ) {}

  newState(): StateStore {
    return new AppleState(this.model.newState(), this.description.states, this.device);
  }

  predict(given: Features, options: PredictorOptions): Features | undefined {
    const { description, device } = this;
    const inputs = description.inputs
      .filter(({ name }) => given.has(name))
      .map((feature) => ({ name: feature.name, value: toApple(feature, given.get(feature.name)!) }));
    if (options.proceed?.() === false) return undefined;
    const wanted = options.stateOnly ? [] : description.outputs;
    const names = wanted.map(({ name }) => name);
    const started = performance.now();
    const outputs = this.model.predict(inputs, names, (options.state as AppleState | undefined)?.state);
    options.timed?.(WHOLE_MODEL, performance.now() - started);
    return new Map(
      wanted.flatMap((feature, at) => (outputs[at] ? [[feature.name, fromApple(device, feature, outputs[at])]] : [])),
    );
  }

  dispose(): void {
    this.model.dispose();
  }
}
