// Merges a linear layer with the layer norm before it and the residual sum after it.

import { consumersOf, producersOf, type Graph, type Node } from "../run/graph.js";
import { Known } from "../run/items.js";

export function mergeProjections(graph: Graph): Graph {
  const [consumers, producers] = [consumersOf(graph), producersOf(graph)];
  /** The node that makes an input of `reader`, if it is of this type and dtype, and nothing else needs its result. */
  const soleSource = (reader: Node, parameter: string, type: string): Node | undefined => {
    const [name] = reader.inputs[parameter] ?? [];
    const source = producers.get(name);
    const isPrivate = consumers.get(name)?.length === 1 && !graph.outputs.includes(name);
    return source?.type === type && isPrivate && source.dtypes[0] === reader.dtypes[0] ? source : undefined;
  };
  const withNorm = (linear: Node): Node => {
    const { x, axes, gamma, beta, epsilon } = soleSource(linear, "x", "layer_norm")?.inputs ?? {};
    const over = graph.constants.get(axes?.[0]);
    if (!(over instanceof Known && over.data.join() === "-1" && gamma && beta && epsilon)) return linear;
    return { ...linear, inputs: { ...linear.inputs, x, gamma, beta, epsilon } };
  };
  const merge = (node: Node): Node => {
    if (node.type === "linear") return withNorm(node);
    for (const [own, other] of node.type === "add" ? ["xy", "yx"] : []) {
      const source = soleSource(node, own, "linear");
      const linear = source && withNorm(source);
      if (linear && node.inputs[other])
        return { ...linear, inputs: { ...linear.inputs, residual: node.inputs[other] }, outputs: node.outputs };
    }
    return node;
  };
  return { ...graph, nodes: graph.nodes.map(merge) };
}
