// Makes a graph of one function of an ML program.

import { stored } from "../../graph/evaluate.js";
import type { Binding, Block, Operation } from "../format/program.js";
import type { WeightFiles } from "../format/weight-files.js";
import type { Classifier, NetworkParts } from "../network.js";
import { keepQuantized } from "../ops/compression.js";
import { OPS } from "../ops/index.js";
import { numbersOf } from "../run/args.js";
import { Frame } from "../run/frame.js";
import { Names, type Body, type Node, type Op } from "../run/graph.js";
import { Texts, valuesIn, type Item } from "../run/items.js";
import type { Weights } from "../weights.js";
import { Constants, dtypeFor } from "./constants.js";

export function operationsIn({ operations }: Block): string[] {
  return operations
    .flatMap(({ type, blocks }) => [type, ...blocks.flatMap(operationsIn)])
    .filter((type) => type !== "const");
}

export function unsupportedOperations(fn: Block): string[] {
  return operationsIn(fn).filter((type) => !OPS.has(type) && type !== "classify");
}

/** The values that something reads other than as a layer's weights or as a table of embeddings. */
function wholeUses({ operations, outputs }: Block): Binding[] {
  const uses = operations.flatMap(({ type, inputs, blocks }) => {
    const byRow = type === "linear" || type === "conv" ? "weight" : type === "gather" ? "x" : undefined;
    return [
      ...[...inputs].flatMap(([parameter, bindings]) => (parameter === byRow ? [] : bindings)),
      ...blocks.flatMap(wholeUses),
    ];
  });
  return [...uses, ...outputs];
}

/** From the model's names for what is in sight to the graph's. */
interface Sight {
  readonly names: Map<string, string>;
  readonly outer?: Sight;
}

function resolve(sight: Sight | undefined, name: string): string {
  if (!sight) throw new Error(`it uses the value "${name}" before anything makes it`);
  return sight.names.get(name) ?? resolve(sight.outer, name);
}

class Lowering {
  readonly constants = new Map<string, Item>();
  classifier: Classifier | undefined;
  readonly #names = new Names();
  readonly #loader: Constants;

  constructor(
    files: WeightFiles,
    private readonly weights: Weights,
  ) {
    this.#loader = new Constants(files, weights);
  }

  async body(block: Block, outer?: Sight): Promise<Body> {
    const sight: Sight = { names: new Map(), outer };
    const define = (name: string): string => sight.names.set(name, this.#names.fresh(name)).get(name)!;
    const inputs = block.inputs.map(({ name }) => define(name));
    const nodes: Node[] = [];
    const readWhole = new Set(wholeUses(block));
    for (const operation of block.operations) {
      const { type, outputs } = operation;
      if (type === "const") {
        const literal = operation.inputs.get("val")?.[0];
        if (typeof literal !== "object" || outputs.length !== 1) throw new Error("one of its constants has no value");
        this.constants.set(define(outputs[0].name), await this.#loader.load(literal));
        continue;
      }
      const bound = await this.#bind(operation, sight);
      const blocks: Body[] = [];
      for (const inner of operation.blocks) blocks.push(await this.body(inner, sight));
      const dtypes = outputs.map(({ type: { kind, element } }) =>
        kind === "tensor" && element ? dtypeFor(element) : undefined,
      );
      const node = {
        type,
        run: OPS.get(type)!,
        inputs: bound,
        outputs: outputs.map(({ name }) => define(name)),
        dtypes,
        blocks,
      };
      if (type === "classify") this.classifier = this.#classifierOf(node, !outer);
      else if (type.startsWith("constexpr_")) this.#fold(node, operation, !readWhole.has(outputs[0]?.name));
      else nodes.push(node);
    }
    return { inputs, nodes, outputs: block.outputs.map((name) => resolve(sight, name)) };
  }

  async #bind({ inputs }: Operation, sight: Sight): Promise<Record<string, string[]>> {
    const bound: Record<string, string[]> = Object.create(null);
    for (const [parameter, bindings] of inputs) {
      bound[parameter] = [];
      for (const binding of bindings) bound[parameter].push(await this.#nameFor(binding, sight));
    }
    return bound;
  }

  async #nameFor(binding: Binding, sight: Sight): Promise<string> {
    if (typeof binding === "string") return resolve(sight, binding);
    const name = this.#names.fresh("#literal");
    this.constants.set(name, await this.#loader.load(binding));
    return name;
  }

  #constant(name: string): Item {
    const item = this.constants.get(name);
    if (!item) throw new Error(`"${name}" should be a constant`);
    return item;
  }

  /** Expands compressed weights, once, unless their readers can take them as they are. */
  #fold(node: Node, operation: Operation, mayStay: boolean): void {
    const frame = new Frame(this.weights.device, (name) => this.#constant(name));
    const run: Op = (a) => (mayStay && keepQuantized(a)) || node.run(a);
    frame.execute({ node: { ...node, run }, uses: [], releases: [], stores: true });
    for (const name of node.outputs) {
      const item = frame.get(name);
      for (const value of valuesIn(item)) for (const part of new Set([stored(value), value])) this.weights.keep(part);
      this.constants.set(name, item);
    }
    frame.clear();
    for (const [parameter, bindings] of operation.inputs) {
      if (typeof bindings[0] !== "object") continue;
      const [name] = node.inputs[parameter];
      for (const value of valuesIn(this.constants.get(name))) this.weights.drop(value);
      this.constants.delete(name);
    }
  }

  #classifierOf({ inputs, outputs }: Node, isOutermost: boolean): Classifier {
    const [[classes], [source]] = [inputs.classes ?? [], inputs.probabilities ?? []];
    if (!isOutermost || source === undefined || outputs.length === 0) throw new Error("its classify op is malformed");
    const labels = this.#constant(classes);
    const names = labels instanceof Texts ? labels.data : numbersOf(labels);
    if (names.some((label) => typeof label === "number" && !Number.isSafeInteger(label)))
      throw new Error("its classify op has labels past 2^53, which is not supported");
    return {
      labels: names,
      source,
      labelName: outputs[0],
      probabilitiesName: outputs[1],
    };
  }
}

export async function lowerFunction(fn: Block, files: WeightFiles, weights: Weights): Promise<NetworkParts> {
  const lowering = new Lowering(files, weights);
  const body = await lowering.body(fn);
  const { constants, classifier } = lowering;
  const states = body.inputs.filter((_, index) => fn.inputs[index].type.kind === "state");
  const outputs = new Map(fn.outputs.map((name, index) => [name, body.outputs[index]]));
  for (const name of [classifier?.labelName, classifier?.probabilitiesName]) outputs.delete(name!);
  const inputDTypes = fn.inputs.map(({ type }) => type.element && dtypeFor(type.element));
  const graph = { ...body, constants, states, inputDTypes };
  return { graph, outputs, classifier };
}
