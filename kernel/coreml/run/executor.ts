// Keeps the plans of one graph, and chooses among them.

import type { Device } from "../../device/device.js";
import { isFloat, isInteger } from "../../graph/dtype.js";
import { download, evaluate } from "../../graph/evaluate.js";
import { untaped } from "../../graph/tape.js";
import { scoped, Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { autocastDType } from "../../graph/precision.js";
import { checkWhole } from "../whole-numbers.js";
import { allNodes, usesOf, type Graph } from "./graph.js";
import { isSmall, Known, type Numeric } from "./items.js";
import { Plan, type Inputs, type Results, type RunOptions } from "./plan.js";

/** Each holds the memory for its intermediate values. */
const MAX_PLANS = 4;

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
  #plans: Plan[] = [];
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
    const run = (): Results | undefined => scoped(() => this.#run(this.#prepare(given, options), options));
    return untaped(() => autocastDType.during(undefined, run));
  }

  dispose(): void {
    for (const plan of this.#plans.splice(0)) plan.dispose();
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

  #run(inputs: Inputs, options: RunOptions): Results | undefined {
    const suited = this.#plans.find((plan) => plan.suits(inputs));
    if (suited) {
      this.#plans = [suited, ...this.#plans.filter((plan) => plan !== suited)];
      const results = suited.replay(inputs, options);
      if (results !== "stale") return results;
    }
    const earlier = suited ?? this.#stepBefore(inputs);
    const plan = new Plan(this.graph, this.device);
    let results: Results | undefined;
    try {
      results = plan.record(inputs, earlier, options);
    } finally {
      if (!results || !plan.repeatable) plan.dispose();
    }
    if (results && plan.repeatable) {
      const others = this.#plans.filter((other) => other !== earlier);
      this.#plans = [plan, ...others.slice(0, MAX_PLANS - 1)];
      for (const dropped of [earlier, ...others.slice(MAX_PLANS - 1)]) dropped?.dispose();
    }
    return results;
  }

  /** The latest plan, if these inputs look like a decoder's next step: the same but for a longer mask, or a position. */
  #stepBefore(inputs: Inputs): Plan | undefined {
    const [latest] = this.#plans;
    const most = inputs.size - this.graph.states.length > 1 ? 1 : 0;
    return this.#isDecoder && latest?.countReshaped(inputs) <= most ? latest : undefined;
  }
}
