// Rewrites a graph to do less work for the same outputs.

import type { Device } from "../../device/device.js";
import { styleOf } from "../../graph/shaders/style.js";
import { shareHeads } from "../ops/products.js";
import { readOnceIn, usesOf, writesState, type Graph, type Node } from "../run/graph.js";
import { Known, Texts } from "../run/items.js";
import { mergeAttention } from "./attention.js";
import { mergeCacheSteps } from "./cache-steps.js";
import { mergeConvolutions } from "./convolutions.js";
import { mergeRmsNorms } from "./norms.js";
import { mergeProjections } from "./projections.js";
import { mergeRotations } from "./rotations.js";
import { protectFromWrites, writeSlicesInPlace } from "./state.js";

export function prune(graph: Graph): Graph {
  const needed = new Set(graph.outputs);
  const kept = graph.nodes.toReversed().filter((node) => {
    const isNeeded = writesState(node) || node.outputs.some((name) => needed.has(name));
    if (isNeeded) for (const name of usesOf(node)) needed.add(name);
    return isNeeded;
  });
  return { ...graph, nodes: kept.reverse() };
}

/** The ops with which a decoder works out the same position again in each layer. */
const POSITION_OPS = new Set([
  "shape",
  "gather",
  "cast",
  "add",
  "sub",
  "expand_dims",
  "concat",
  "squeeze",
  "slice_by_index",
]);

function mergeRepeats(graph: Graph): Graph {
  if (graph.states.length === 0 || graph.nodes.some(({ blocks }) => blocks.length > 0)) return graph;
  const [renamed, seen] = [new Map<string, string>(), new Map<string, Node>()];
  const identityOf = (name: string): unknown => {
    const item = graph.constants.get(name);
    return item instanceof Known
      ? [item.dtype, item.shape, item.data.join()]
      : item instanceof Texts
        ? item.data
        : name;
  };
  const nodes = graph.nodes.flatMap((given) => {
    const entries = Object.entries(given.inputs).map(
      ([parameter, names]) => [parameter, names.map((name) => renamed.get(name) ?? name)] as const,
    );
    const node = { ...given, inputs: Object.fromEntries(entries) };
    if (!POSITION_OPS.has(node.type) || node.outputs.length !== 1) return node;
    const key = JSON.stringify([
      node.type,
      node.dtypes,
      entries.map(([parameter, names]) => [parameter, names.map(identityOf)]).sort(),
    ]);
    const first = seen.get(key);
    if (!first) seen.set(key, node);
    if (!first || graph.outputs.includes(node.outputs[0])) return node;
    renamed.set(node.outputs[0], first.outputs[0]);
    return [];
  });
  return { ...graph, nodes };
}

/** Keys and values that both repeat their heads for attention are left as they are. */
function shareRepeatedHeads(graph: Graph): Graph {
  const isReadOnce = readOnceIn(graph);
  const reshapes = new Map(graph.nodes.filter(({ type }) => type === "reshape").map((node) => [node.outputs[0], node]));
  const shared = graph.nodes.flatMap(({ type, inputs }) => {
    const pair = type === "scaled_dot_product_attention" ? [inputs.key?.[0], inputs.value?.[0]] : [];
    return pair.every((name) => reshapes.has(name) && isReadOnce(name)) ? pair : [];
  });
  return {
    ...graph,
    nodes: graph.nodes.map((node) => (shared.includes(node.outputs[0]) ? { ...node, run: shareHeads } : node)),
  };
}

export function optimize(graph: Graph, device: Device): Graph {
  const isGpu = styleOf(device) === "cooperative";
  // For one token on a GPU, a launch costs more than the norm that it would save.
  const repeatsNorms = graph.states.length > 0 && isGpu;
  const passes = [
    mergeRepeats,
    writeSlicesInPlace,
    mergeRmsNorms,
    // A CPU cannot vectorise the gather, and its launches cost little.
    ...(isGpu ? [mergeRotations] : []),
    prune,
    (each: Graph) => mergeProjections(each, repeatsNorms),
    mergeAttention,
    mergeConvolutions,
    prune,
    shareRepeatedHeads,
  ];
  return mergeCacheSteps(
    protectFromWrites(
      passes.reduce((result, pass) => pass(result), graph),
      graph.states,
    ),
  );
}
