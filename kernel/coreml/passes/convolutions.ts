// Merges a convolution with the residual sum and the ReLU or clip after it.

import { dtypesOf, readOnceIn, type Graph, type Node } from "../run/graph.js";
import { Known } from "../run/items.js";

/** Leaves the ops that it replaces to be pruned. */
export function mergeConvolutions(graph: Graph): Graph {
  const [isReadOnce, dtypes, constants] = [readOnceIn(graph), dtypesOf(graph), new Map(graph.constants)];
  const convolutions = new Map<string, Node>();
  /** The convolution that only this input of `reader` needs, and that has no clamp yet. */
  const sourceOf = (reader: Node, parameter: string): Node | undefined => {
    const [name] = reader.inputs[parameter] ?? [];
    const source = convolutions.get(name);
    return source && isReadOnce(name) && !source.inputs.range && source.dtypes[0] === reader.dtypes[0]
      ? source
      : undefined;
  };
  const rangeOf = ({ type, inputs }: Node): number[] | undefined => {
    if (type === "relu" || type === "relu6") return [0, type === "relu" ? Infinity : 6];
    const bounds = type === "clip" ? [inputs.alpha, inputs.beta].map((names) => constants.get(names?.[0])) : [];
    const [least, most] = bounds.map((item) => (item instanceof Known && item.shape.length === 0 ? item.data[0] : NaN));
    return least <= most ? [least, most] : undefined;
  };
  const merge = (node: Node): Node => {
    const extended = (source: Node, inputs: Node["inputs"]): Node => ({
      ...source,
      inputs: { ...source.inputs, ...inputs },
      outputs: node.outputs,
    });
    const [range, clamped] = [rangeOf(node), sourceOf(node, "x")];
    if (range && clamped) {
      const name = `#range of ${node.outputs[0]}`;
      constants.set(name, new Known("float32", [2], range));
      return extended(clamped, { range: [name] });
    }
    for (const [own, other] of node.type === "add" ? ["xy", "yx"] : []) {
      const [source, residual] = [sourceOf(node, own), node.inputs[other]];
      if (source && !source.inputs.residual && residual && dtypes.get(residual[0]) === node.dtypes[0])
        return extended(source, { residual });
    }
    return node;
  };
  const nodes = graph.nodes.map((given) => {
    const node = merge(given);
    if (node.type === "conv" && node.dtypes[0]) convolutions.set(node.outputs[0], node);
    return node;
  });
  return { ...graph, nodes, constants };
}
