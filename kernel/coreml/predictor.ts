// What runs a model, or one stage of a pipeline.

import type { Label } from "../device/core-ml.js";
import type { Lockstep } from "./diagnose/lockstep.js";
import type { Value } from "../graph/value.js";
import type { Graph, Node } from "./run/graph.js";
import type { Numeric } from "./run/items.js";
import type { RunOptions } from "./run/executor.js";
import type { StateStore } from "./state-store.js";

export type { Label };
export type Dictionary = ReadonlyMap<Label, number>;
/** An integer past 2^53 is a bigint. Only our own runtime takes those. */
export type ExactLabel = Label | bigint;

/** A classifier's probabilities, as a vector through which a gradient can pass. */
export class TapedProbabilities {
  constructor(
    readonly labels: readonly ExactLabel[],
    readonly vector: Value,
  ) {}
}

/** "model" is the dtypes that the model declares. */
export type Precision = "model" | "float32";

/** An image is [1, channels, height, width], from 0 to 255, in the model's own order of channels. */
export type FeatureValue =
  Numeric | ExactLabel | ReadonlyMap<ExactLabel, number> | TapedProbabilities | readonly ExactLabel[];
export type Features = ReadonlyMap<string, FeatureValue>;

export interface PredictorOptions extends RunOptions {
  /** Intermediate values to give as well. Each predictor gives those that it has. */
  readonly include?: readonly string[];
  readonly state?: StateStore;
  /** Only the change of state is wanted, so the outputs may be left out. */
  readonly stateOnly?: boolean;
  /** Networks run where the open tapes see them, and leave the state as it is. */
  readonly isTaped?: boolean;
  /** Runs the networks, for a diagnosis. */
  readonly lockstep?: Lockstep;
  /** Told how long a stage took that runs on the host. */
  readonly timed?: (stage: Pick<Node, "type" | "outputs">, milliseconds: number) => void;
}

export interface Predictor {
  readonly valueNames: readonly string[];
  /** For a network in our own runtime. */
  readonly graph?: Graph;
  /** For one that keeps state in memory of its own. */
  newState?(): StateStore;
  /** A state on the device is among the inputs. The results belong to the current scope; there are none if it did not proceed. */
  predict(inputs: Features, options: PredictorOptions): Features | undefined;
  dispose(): void;
}

/** A classifier's two outputs. The first of several likeliest labels wins. */
export function classification(
  labels: readonly ExactLabel[],
  probabilities: readonly number[],
): [ExactLabel, Map<ExactLabel, number>] {
  if (labels.length !== probabilities.length || labels.length === 0) {
    throw new RangeError(`The model has ${labels.length} labels, but gave ${probabilities.length} probabilities.`);
  }
  const best = probabilities.reduce((winner, chance, index) => (chance > probabilities[winner] ? index : winner), 0);
  return [labels[best], new Map(labels.map((label, index) => [label, probabilities[index]]))];
}
