// Makes one node of a layer's two writes to its KV cache and the attention that follows them.

import { cacheStep, type Side } from "../decoding/cache-step.js";
import { consumersOf, producersOf, usesOf, type Graph, type Node } from "../run/graph.js";
import { Known } from "../run/items.js";

const READ = /^read_state( slice_by_index)*( expand_dims tile reshape)?$/;

/** Run it last: other passes cannot see into the nodes that it makes. */
export function mergeCacheSteps(graph: Graph): Graph {
  const { nodes } = graph;
  const [consumers, producers] = [consumersOf(graph), producersOf(graph)];
  const indices = new Map(nodes.map((node, index) => [node, index]));

  /** The nodes from a write of the state up to this input of attention. */
  const sideOf = (attention: Node, parameter: string): (Side & { all: Node[]; state: string }) | undefined => {
    const chain: Node[] = [];
    for (
      let name = attention.inputs[parameter]?.[0];
      consumers.get(name)?.length === 1 && !graph.outputs.includes(name) && producers.has(name);
    ) {
      chain.unshift(producers.get(name)!);
      name = chain[0].inputs.x?.[0];
    }
    const isRead = READ.test(chain.map(({ type }) => type).join(" "));
    const state = chain[0]?.inputs.input?.[0];
    const write = consumers.get(state)?.findLast((node) => indices.get(node)! < indices.get(chain[0])!);
    if (!isRead || write?.type !== "write_state" || !write.inputs.begin) return undefined;
    const slices = chain.filter(({ type }) => type === "slice_by_index");
    return { write, slices, repeat: chain.slice(1 + slices.length), all: [write, ...chain], state };
  };

  const isPlainJoin = (node: Node | undefined): boolean => {
    const interleaves = graph.constants.get(node?.inputs.interleave?.[0] ?? "");
    return (
      node?.type === "concat" &&
      (!node.inputs.interleave || (interleaves instanceof Known && interleaves.data[0] === 0))
    );
  };

  const replacements = new Map<Node, Node[]>();
  for (const attention of nodes.filter(({ type }) => type === "scaled_dot_product_attention")) {
    const [keys, values] = ["key", "value"].map((parameter) => sideOf(attention, parameter));
    if (!keys || !values || keys.state === values.state || keys.repeat.length !== values.repeat.length) continue;
    const own = [...keys.all, ...values.all, attention];
    // The lists of bounds that only this layer uses need not be made, but for the fallback.
    const joins = new Map(
      own
        .flatMap(({ inputs }) => [...(inputs.begin ?? []), ...(inputs.end ?? [])])
        .filter(
          (name) =>
            isPlainJoin(producers.get(name)) &&
            !graph.outputs.includes(name) &&
            consumers.get(name)!.every((node) => own.includes(node)),
        )
        .map((name) => [name, producers.get(name)!]),
    );
    const group = [...own, ...joins.values()].sort((a, b) => indices.get(a)! - indices.get(b)!);
    const others = nodes
      .slice(Math.min(indices.get(keys.write)!, indices.get(values.write)!), indices.get(attention))
      .filter((node) => !group.includes(node));
    // The writes move to where the attention is, past nothing that could tell.
    const touchesState = (node: Node): boolean =>
      node.type === "write_state" || node.type === "read_state" || node.blocks.length > 0;
    const partsOf = (name: string): readonly string[] => joins.get(name)?.inputs.values ?? [name];
    const step = cacheStep(attention, [keys, values], { constants: graph.constants, partsOf });
    if (!step || others.some(touchesState)) continue;
    const block = { inputs: [], nodes: group, outputs: attention.outputs };
    const run: Node["run"] = ({ scope }) => step(scope) ?? scope.runBlock(block, []);
    for (const node of group) replacements.set(node, []);
    replacements.set(attention, [
      { ...attention, run, hasWrites: true, inputs: { all: usesOf({ ...attention, inputs: {}, blocks: [block] }) } },
    ]);
  }
  return { ...graph, nodes: nodes.flatMap((node) => replacements.get(node) ?? node) };
}
