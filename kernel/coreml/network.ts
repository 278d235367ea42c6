// Runs an ML program or a NeuralNetwork.

import type { Device } from "../device/device.js";
import { releaseWithScope } from "../graph/value.js";
import { classification, type Features, type FeatureValue, type ExactLabel } from "./predictor.js";
import type { Predictor, PredictorOptions } from "./predictor.js";
import { keepIndicesWide } from "./passes/indices.js";
import { widenMasks } from "./passes/masks.js";
import { optimize } from "./passes/optimize.js";
import { restoreTriangles } from "./passes/triangles.js";
import { numbersOf } from "./run/args.js";
import { Executor } from "./run/executor.js";
import type { Graph } from "./run/graph.js";
import type { Numeric } from "./run/items.js";

export interface Classifier {
  readonly labels: readonly ExactLabel[];
  /** The graph's value that has one probability for each label. */
  readonly source: string;
  readonly labelName: string;
  readonly probabilitiesName: string | undefined;
}

export interface NetworkParts {
  readonly graph: Graph;
  /** The graph's value for each output. */
  readonly outputs: ReadonlyMap<string, string>;
  readonly classifier: Classifier | undefined;
}

export class Network implements Predictor {
  readonly valueNames: readonly string[];
  /** As the model has it. */
  readonly graph: Graph;
  private readonly parts: NetworkParts;
  /** Asking for an intermediate value changes what can be fused, so it takes an executor of its own. */
  #executors: { usual?: Executor; stateOnly?: Executor; other?: { key: string; executor: Executor } } = {};

  constructor(
    parts: NetworkParts,
    private readonly device: Device,
  ) {
    this.graph = parts.graph;
    this.parts = { ...parts, graph: widenMasks(restoreTriangles(keepIndicesWide(parts.graph))) };
    this.valueNames = parts.graph.nodes.flatMap((node) => node.outputs);
  }

  predict(inputs: Features, options: PredictorOptions): Features | undefined {
    const { graph, outputs, classifier } = this.parts;
    const arrays = inputs as ReadonlyMap<string, Numeric>;
    if (options.stateOnly) {
      this.#executors.stateOnly ??= new Executor(optimize({ ...graph, outputs: [] }, this.device), this.device);
      return this.#executors.stateOnly.run(arrays, options);
    }
    const extras = options.include?.filter((name) => this.valueNames.includes(name) || graph.constants.has(name)) ?? [];
    const values = this.#executorFor(extras).run(arrays, options);
    if (!values) return undefined;
    values.forEach(releaseWithScope);
    const results = new Map<string, FeatureValue>(extras.map((name) => [name, values.get(name)!]));
    for (const [name, source] of outputs) results.set(name, values.get(source)!);
    if (classifier) {
      const [label, probabilities] = classification(classifier.labels, numbersOf(values.get(classifier.source)!));
      results.set(classifier.labelName, label);
      if (classifier.probabilitiesName) results.set(classifier.probabilitiesName, probabilities);
    }
    return results;
  }

  dispose(): void {
    this.#executors.usual?.dispose();
    this.#executors.stateOnly?.dispose();
    this.#executors.other?.executor.dispose();
    this.#executors = {};
  }

  #executorFor(extras: readonly string[]): Executor {
    const { graph, outputs, classifier } = this.parts;
    const make = (): Executor => {
      const wanted = new Set([...outputs.values(), ...(classifier ? [classifier.source] : []), ...extras]);
      return new Executor(optimize({ ...graph, outputs: [...wanted] }, this.device), this.device);
    };
    const executors = this.#executors;
    if (extras.length === 0) return (executors.usual ??= make());
    const key = JSON.stringify(extras);
    if (executors.other?.key !== key) {
      const previous = executors.other;
      executors.other = { key, executor: make() };
      previous?.executor.dispose();
    }
    return executors.other.executor;
  }
}
