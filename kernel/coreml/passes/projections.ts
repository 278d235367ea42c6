// Merges a linear layer with the norm before it and the residual sum after it.

import { consumersOf, dtypesOf, producersOf, readOnceIn, type Graph, type Node } from "../run/graph.js";
import { Known } from "../run/items.js";

/** With `repeatsNorms`, a norm that several layers read goes into each. */
export function mergeProjections(graph: Graph, repeatsNorms: boolean): Graph {
  const [consumers, producers, isReadOnce] = [consumersOf(graph), producersOf(graph), readOnceIn(graph)];
  /** The node that makes an input of `reader`, if it is of this type and dtype, and nothing else needs its result. */
  const soleSource = (reader: Node, parameter: string, type: string): Node | undefined => {
    const [name] = reader.inputs[parameter] ?? [];
    const source = producers.get(name);
    return source?.type === type && isReadOnce(name) && source.dtypes[0] === reader.dtypes[0] ? source : undefined;
  };
  const dtypes = dtypesOf(graph);
  const normBefore = (linear: Node): Node | undefined => {
    const [name] = linear.inputs.x ?? [];
    const norm = producers.get(name);
    const isLinearOn = ({ type, inputs }: Node): boolean => type === "linear" && inputs.x?.[0] === name;
    const readers = consumers.get(name) ?? [];
    const isPrivate =
      (readers.length === 1 || (repeatsNorms && readers.every(isLinearOn))) && !graph.outputs.includes(name);
    return isPrivate && norm?.dtypes[0] === linear.dtypes[0] ? norm : undefined;
  };
  const withNorm = (linear: Node): Node => {
    const norm = normBefore(linear);
    const { x, axes, gamma, beta, epsilon } = norm?.inputs ?? {};
    const [over, scales, weight] = [axes, gamma, linear.inputs.weight].map((names) => graph.constants.get(names?.[0]));
    if (!(over instanceof Known && over.data.join() === "-1" && gamma && epsilon)) return linear;
    const inputs = { ...linear.inputs, x, gamma, epsilon };
    if (norm!.type === "layer_norm" && beta) return { ...linear, inputs: { ...inputs, beta } };
    const fits = scales && weight && "shape" in scales && "shape" in weight && scales.shape[0] === weight.shape[1];
    return norm!.type === "rms_norm" && fits && dtypes.get(x[0]) === linear.dtypes[0] ? { ...linear, inputs } : linear;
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
