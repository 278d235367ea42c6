// What a language model's graph says of its inputs, where their names do not.

import { allNodes, consumersOf, producersOf, usesOf, type Graph, type Node } from "../run/graph.js";

/** The ops and layers that make something else of a mask. */
const TRANSFORMS =
  /^(sub|mul|real_div|divide|equal|not_?equal|less|greater|logical|select|where|activation|matmul|batchedMatmul|linear|cumsum|reduce)/i;

const isAdd = ({ type }: Node): boolean => type === "add" || type === "addBroadcastable";

export class Wiring {
  readonly #nodes: readonly Node[];
  readonly #consumers: ReadonlyMap<string, readonly Node[]>;
  readonly #producers: ReadonlyMap<string, Node>;

  constructor(graph: Graph) {
    this.#nodes = allNodes(graph);
    const flat = { ...graph, nodes: this.#nodes.map((node) => ({ ...node, blocks: [] })) };
    [this.#consumers, this.#producers] = [consumersOf(flat), producersOf(flat)];
  }

  /** How far a mask's own numbers get: into attention's scores, into some sum, nowhere, or only into something else. */
  useOf(mask: string): "scores" | "sum" | "unread" | "transformed" {
    const [names, reached] = [new Set([mask]), new Set<Node>()];
    let isTransformed = false;
    for (const name of names) {
      for (const node of this.#consumers.get(name) ?? []) {
        if (/^(shape|getShape)$/.test(node.type)) continue;
        if (TRANSFORMS.test(node.type) || node.dtypes[0] === "bool") isTransformed = true;
        else if (node.inputs.attn_mask?.[0] === name) return "scores";
        else if (node.type.startsWith("softmax")) return [...reached].some(isAdd) ? "scores" : "transformed";
        else for (const output of (reached.add(node), node.outputs)) names.add(output);
      }
    }
    return [...reached].some(isAdd) ? "sum" : isTransformed ? "transformed" : "unread";
  }

  /** Whether each write of state goes to a place that these inputs choose, and so leaves what earlier tokens wrote. */
  writesWhereTold(inputs: readonly string[]): boolean {
    const isPlaced = this.#placedBy(inputs);
    return this.#nodes
      .filter(({ type }) => type === "write_state")
      .every((write) => {
        let source = this.#producers.get(write.inputs.data?.[0]);
        while (source?.type === "cast") source = this.#producers.get(source.inputs.x?.[0]);
        return source !== undefined && /^(slice_update|scatter)/.test(source.type) && isPlaced(source);
      });
  }

  /** Whether it takes any part of what it makes of the tokens from a place that these inputs choose. */
  readsWhereTold(ids: string, inputs: readonly string[]): boolean {
    const [ofTokens, isPlaced] = [this.#derivedFrom([ids]), this.#placedBy(inputs)];
    return this.#nodes.some(
      (node) => /^(gather|slice)/.test(node.type) && ofTokens.has(node.inputs.x?.[0]) && isPlaced(node),
    );
  }

  #placedBy(inputs: readonly string[]): (node: Node) => boolean {
    const derived = this.#derivedFrom(inputs);
    // A layer has its places in "y".
    return ({ inputs: { begin, indices, y } }) => derived.has((begin ?? indices ?? y)?.[0]);
  }

  #derivedFrom(inputs: readonly string[]): Set<string> {
    const derived = new Set(inputs);
    for (const node of this.#nodes)
      if (usesOf(node).some((name) => derived.has(name))) for (const name of node.outputs) derived.add(name);
    return derived;
  }
}

const wirings = new WeakMap<Graph, Wiring>();

export function wiringOf(graph: Graph | undefined): Wiring | undefined {
  if (graph && !wirings.has(graph)) wirings.set(graph, new Wiring(graph));
  return graph && wirings.get(graph);
}
