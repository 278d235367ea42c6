// Keeps the predictions of one graph, chooses among them, and queues them.

import { uninterrupted } from "../../base/interrupts.js";
import type { Device } from "../../device/device.js";
import { inheritChecks, NO_CHECKS, type Check } from "../../graph/checks.js";
import { checksFrom, discard } from "../../graph/commands.js";
import type { Status } from "../../graph/draft.js";
import { isFloat, isInteger } from "../../graph/dtype.js";
import { download, evaluate } from "../../graph/evaluate.js";
import { prefersAnyLayout } from "../../graph/shaders/any-layout.js";
import { scoped, Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { checkWhole } from "../whole-numbers.js";
import { allNodes, usesOf, type Graph } from "./graph.js";
import { isSmall, Known, type Numeric } from "./items.js";
import { Prediction, type Drafted, type Inputs, type Labeller } from "./prediction.js";
import { runStepwise } from "./stepwise.js";

export interface RunOptions {
  /** Asked when the work is ready to be queued. If it says no, the run has no effect and no results. */
  readonly proceed?: () => boolean;
  /** A state is neither the old one nor the new one from `begin` until `end`. */
  readonly change?: { readonly begin: () => void; readonly end: () => void };
  /** Spares the work of reporting indices that are out of range, for a caller that knows there are none. */
  readonly unchecked?: boolean;
  /** Names the commands, in a plan that serves only this run. */
  readonly labelOf?: Labeller;
}

/** The caller releases the values. */
export type Results = Map<string, Value>;

const MAX_PREDICTIONS = 32;
/** Each of these holds the memory that its live steps share with its plan. */
const MAX_DECODER_PREDICTIONS = 4;

const SPOILT_STATE = " That prediction has spoilt its state: reset it, or write all of its arrays.";

const byType: Labeller = ({ type }) => type;

/** Parameters whose elements planning needs. */
const PLANNED_PARAMETERS = ["begin", "end", "size", "shape", "reps", "pad", "start", "step", "k", "pred", "index"];

/** The values whose elements decide a shape or a position, such as an input that says where in a cache to write. */
function plannedValues(graph: Graph): Set<string> {
  const planned = new Set<string>();
  for (const node of allNodes(graph).reverse()) {
    const feeds = node.type !== "shape" && node.outputs.some((name) => planned.has(name));
    for (const name of feeds ? usesOf(node) : PLANNED_PARAMETERS.flatMap((name) => node.inputs[name] ?? [])) {
      planned.add(name);
    }
  }
  return planned;
}

export class Executor {
  /** The latest first. */
  #predictions: Prediction[] = [];
  readonly #planned: Set<string>;
  readonly #isDecoder: boolean;

  constructor(
    private readonly graph: Graph,
    private readonly device: Device,
  ) {
    this.#planned = plannedValues(graph);
    const isStraight = graph.nodes.every(({ type, blocks }) => blocks.length === 0 && type !== "make_list");
    this.#isDecoder = isStraight && graph.states.length > 0;
  }

  run(given: Inputs, options: RunOptions): Results | undefined {
    return prefersAnyLayout.during(true, () => this.#run(given, options));
  }

  dispose(): void {
    for (const prediction of this.#predictions.splice(0)) prediction.dispose();
  }

  #run(given: Inputs, options: RunOptions): Results | undefined {
    const { graph, device } = this;
    const { labelOf, proceed, change } = options;
    return scoped(() => {
      const inputs = this.#prepare(given, options);
      const drafted = labelOf ? new Prediction(graph, device, labelOf).record(inputs, undefined) : this.#draft(inputs);
      if (proceed?.() === false) return undefined;
      // This may wait for the device, so it comes before the state changes.
      const inherited = options.unchecked
        ? NO_CHECKS
        : inheritChecks([...inputs.values()].filter((input) => input instanceof Value));
      if (!drafted) {
        const { results, statuses } = runStepwise(graph, device, inputs, labelOf ?? byType, change?.begin);
        return this.#whole(() => this.#finish(inputs, results, inherited, statuses, options));
      }
      const queue = drafted.prepare();
      return this.#whole(() => {
        const { outputs, statuses } = queue(change?.begin);
        const results: Results = new Map();
        drafted.outputs.forEach(({ name, dtype, shape }, at) =>
          results.set(name, new Value(device, dtype, shape, { kind: "stored", buffer: outputs[at] })),
        );
        return this.#finish(inputs, results, inherited, statuses, options);
      });
    });
  }

  #prepare(given: Inputs, { unchecked }: RunOptions): Inputs {
    return new Map(
      this.graph.inputs.map((name, index): [string, Numeric] => {
        const own = given.get(name);
        if (!(own instanceof Value || own instanceof Known))
          throw new TypeError(`The model needs an array as "${name}".`);
        const dtype = this.graph.inputDTypes[index] ?? own.dtype;
        // A NeuralNetwork has only floats, and a program has no doubles.
        if (isFloat(dtype) && own instanceof Known) checkWhole(name, own.data, dtype, isInteger(own.dtype));
        else if (isFloat(dtype) && isInteger(own.dtype) && !unchecked)
          checkWhole(name, download(own as Value), dtype, true);
        const input = own instanceof Value ? astype(own, dtype) : own.astype(dtype);
        const isPlanned = this.#planned.has(name) && isSmall(input.shape) && !this.graph.states.includes(name);
        if (isPlanned) return [name, input instanceof Value ? Known.read(input) : input];
        const value = input instanceof Value ? input : input.on(this.device);
        evaluate(value);
        return [name, value];
      }),
    );
  }

  /** Undefined if the model has to run as it goes. */
  #draft(inputs: Inputs): Drafted | undefined {
    const suited = this.#predictions.find((prediction) => prediction.suits(inputs));
    if (suited && suited !== this.#predictions[0])
      this.#predictions = [suited, ...this.#predictions.filter((other) => other !== suited)];
    const earlier = suited ?? this.#stepBefore(inputs);
    if (earlier && !earlier.isPlanned) return undefined;
    const again = suited?.redraft(inputs);
    if (again) return again;

    const prediction = new Prediction(this.graph, this.device, byType);
    const drafted = prediction.record(inputs, earlier);
    const others = this.#predictions.filter((other) => other !== earlier);
    const dropped = others.splice((this.#isDecoder ? MAX_DECODER_PREDICTIONS : MAX_PREDICTIONS) - 1);
    this.#predictions = [prediction, ...others];
    for (const other of [earlier, ...dropped]) other?.dispose();
    return drafted;
  }

  /** The latest, if these inputs look like a decoder's next step: the same but for a longer mask, or a position. */
  #stepBefore(inputs: Inputs): Prediction | undefined {
    const [latest] = this.#predictions;
    const most = inputs.size - this.graph.states.length > 1 ? 1 : 0;
    return this.#isDecoder && latest?.countReshaped(inputs) <= most ? latest : undefined;
  }

  /** An interrupt leaves a state before a prediction, or after it. */
  #whole(work: () => Results): Results {
    return this.graph.states.length > 0 ? uninterrupted(work) : work();
  }

  /** Any fault that the run may turn out to have belongs to all of its results, and to its states. */
  #finish(
    inputs: Inputs,
    results: Results,
    inherited: readonly Check[],
    statuses: readonly Status[],
    { unchecked, change }: RunOptions,
  ): Results {
    const { states } = this.graph;
    let checks: readonly Check[] = NO_CHECKS;
    if (unchecked) for (const { status } of statuses) discard(status);
    else {
      const advice = states.length > 0 ? SPOILT_STATE : "";
      checks = [...inherited, ...statuses.flatMap((status) => checksWith(advice, status))];
      for (const name of states) (inputs.get(name) as Value).checks = checks;
    }
    for (const result of results.values()) result.retain().checks = checks;
    if (states.length > 0) {
      change?.begin();
      change?.end();
    }
    return results;
  }
}

/** Made apart, so that the closure keeps no tensor alive. */
function checksWith(advice: string, { status, explain }: Status): Check[] {
  return checksFrom(status, (buffer) => explain(buffer)?.concat(advice));
}
