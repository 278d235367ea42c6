// Runs an ML program or a NeuralNetwork.

import type { Device } from "../device/device.js";
import { isTracked, untaped } from "../graph/tape.js";
import { releaseWithScope, type Value } from "../graph/value.js";
import { detach, reshape } from "../ops/shapes/views.js";
import { classification, TapedProbabilities, type Features, type FeatureValue, type ExactLabel } from "./predictor.js";
import type { Precision, Predictor, PredictorOptions } from "./predictor.js";
import { inFloat32 } from "./passes/float32.js";
import { keepIndicesWide } from "./passes/indices.js";
import { widenMasks } from "./passes/masks.js";
import { optimize, prune } from "./passes/optimize.js";
import { restoreTriangles } from "./passes/triangles.js";
import { numbersOf } from "./run/args.js";
import { Executor } from "./run/executor.js";
import type { Graph } from "./run/graph.js";
import type { Numeric } from "./run/items.js";
import { runTaped } from "./run/taped.js";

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
    private readonly precision: Precision,
  ) {
    this.graph = parts.graph;
    this.parts = { ...parts, graph: widenMasks(restoreTriangles(keepIndicesWide(parts.graph))) };
    this.valueNames = parts.graph.nodes.flatMap((node) => node.outputs);
  }

  predict(inputs: Features, options: PredictorOptions): Features | undefined {
    const { graph, outputs, classifier } = this.parts;
    const arrays = inputs as ReadonlyMap<string, Numeric>;
    if (options.stateOnly) {
      this.#executors.stateOnly ??= this.#newExecutor({ ...graph, outputs: [] });
      return this.#executors.stateOnly.run(arrays, options);
    }
    const extras = options.include?.filter((name) => this.valueNames.includes(name) || graph.constants.has(name)) ?? [];
    const values = this.#run(arrays, extras, options);
    if (!values) return undefined;
    const results = new Map<string, FeatureValue>(extras.map((name) => [name, values.get(name)!]));
    for (const [name, source] of outputs) results.set(name, values.get(source)!);
    if (classifier) {
      const [{ labels }, source] = [classifier, values.get(classifier.source)!];
      const [label, numbers] = classification(labels, numbersOf(untaped(() => detach(source))));
      const probabilities = isTracked(source)
        ? new TapedProbabilities(labels, reshape(source, [source.size]))
        : numbers;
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

  #run(
    inputs: ReadonlyMap<string, Numeric>,
    extras: readonly string[],
    options: PredictorOptions,
  ): Map<string, Value> | undefined {
    if (options.isTaped) return runTaped(prune(this.#graphFor(extras)), this.device, inputs);
    if (options.lockstep) return options.lockstep.run(this.#inPrecision(prune(this.#graphFor(extras))), inputs);
    const values = this.#executorFor(extras).run(inputs, options);
    values?.forEach(releaseWithScope);
    return values;
  }

  #graphFor(extras: readonly string[]): Graph {
    const { graph, outputs, classifier } = this.parts;
    const wanted = new Set([...outputs.values(), ...(classifier ? [classifier.source] : []), ...extras]);
    return { ...graph, outputs: [...wanted] };
  }

  #inPrecision(graph: Graph): Graph {
    return this.precision === "float32" ? inFloat32(graph) : graph;
  }

  #newExecutor(graph: Graph): Executor {
    return new Executor(this.#inPrecision(optimize(graph, this.device)), this.device);
  }

  #executorFor(extras: readonly string[]): Executor {
    const make = (): Executor => this.#newExecutor(this.#graphFor(extras));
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
