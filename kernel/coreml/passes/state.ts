// Lets a model update its state in place.

import { Value } from "../../graph/value.js";
import { apartFrom, SLICES } from "../ops/slices.js";
import { consumersOf, producersOf, usesOf, writesState, type Body, type Graph, type Node } from "../run/graph.js";
import type { Item } from "../run/items.js";

/** The slice updates that lead from a read of the state to this write, if nothing else touches the state meanwhile. */
function updatesBefore(write: Node, { nodes }: Body, producers: ReadonlyMap<string, Node>): Node[] {
  const [state] = write.inputs.input ?? [];
  const updates: Node[] = [];
  let source = producers.get(write.inputs.data?.[0]);
  for (; source?.type === "slice_update"; source = producers.get(source.inputs.x?.[0])) updates.unshift(source);
  if (source?.type !== "read_state" || source.inputs.input?.[0] !== state || updates.length === 0) return [];
  const between = (first: Node): Node[] => nodes.slice(nodes.indexOf(first) + 1, nodes.indexOf(write));
  const touches = (node: Node): boolean => usesOf(node).includes(state);
  const isUndisturbed =
    !between(updates[0]).some(touches) && !between(source).some((node) => touches(node) && writesState(node));
  return isUndisturbed ? updates : [];
}

/** Reading the whole state, replacing a slice and writing it all back becomes a write of that slice. */
export function writeSlicesInPlace(graph: Graph): Graph {
  const producers = producersOf(graph);
  const replacements = new Map<Node, Node[]>();
  for (const write of graph.nodes.filter(({ type }) => type === "write_state")) {
    const updates = updatesBefore(write, graph, producers);
    if (updates.length === 0 || updates.some((update) => replacements.has(update))) continue;
    const { input } = write.inputs;
    replacements.set(write, []);
    for (const update of updates) {
      const { x: _, update: data, ...bounds } = update.inputs;
      replacements.set(update, [
        { ...write, inputs: { ...bounds, input, data } },
        { ...update, type: "read_state", run: SLICES.read_state, inputs: { input } },
      ]);
    }
  }
  return { ...graph, nodes: graph.nodes.flatMap((node) => replacements.get(node) ?? node) };
}

/** A value that is a view of a state, or is yet to be computed from one, is copied if it outlives a write to that state. */
export function protectFromWrites<T extends Body>(body: T, states: readonly string[]): T {
  const { nodes } = body;
  const writes = [...nodes.keys()].filter((index) => writesState(nodes[index]));
  if (writes.length === 0) return body;
  const [consumers, indices] = [consumersOf(body), new Map(nodes.map((node, index) => [node, index]))];
  const protect = (given: Node, index: number): Node => {
    const node = { ...given, blocks: given.blocks.map((block) => protectFromWrites(block, states)) };
    const lastUse = (name: string): number => {
      const last = consumers.get(name)?.at(-1);
      // A block may read the value after it has written. A plain write looks after its own data.
      return body.outputs.includes(name) ? Infinity : last ? indices.get(last)! + Math.sign(last.blocks.length) : index;
    };
    const end = Math.max(...node.outputs.map(lastUse));
    const crossed = writes.filter((write) => write < end && (write > index || end === Infinity));
    const guarded = [...new Set(crossed.flatMap((write) => nodes[write].inputs.input ?? states))];
    if (guarded.length === 0) return node;
    const run: Node["run"] = (a) => {
      const isolate = (item: Item): Item => (item instanceof Value ? apartFrom(a.tensors("#states"), item) : item);
      const made = node.run(a);
      return Array.isArray(made) ? made.map(isolate) : isolate(made as Item);
    };
    return { ...node, run, inputs: { ...node.inputs, "#states": guarded } };
  };
  return { ...body, nodes: nodes.map(protect) };
}
