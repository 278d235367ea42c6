// Makes a graph compute in float32. Its weights stay as they are stored, and each op widens those that it reads.

import type { DType } from "../../graph/dtype.js";
import { Value } from "../../graph/value.js";
import { widen } from "../../ops/elementwise/apply.js";
import type { Description, Feature } from "../format/description.js";
import { Args } from "../run/args.js";
import type { Body, Graph, Node, Op } from "../run/graph.js";
import { Known, type Item } from "../run/items.js";

const isNarrow = (dtype: Feature["dtype"]): boolean => dtype === "float16" || dtype === "bfloat16";
const wideFor = (dtype: DType | undefined): DType | undefined => (isNarrow(dtype) ? "float32" : dtype);

export function widened(item: Item): Item {
  if (item instanceof Value) return isNarrow(item.dtype) ? widen(item) : item;
  if (!(item instanceof Known) || !isNarrow(item.dtype)) return item;
  const known = new Known("float32", item.shape, item.data);
  known.resident = item.resident && widen(item.resident);
  return known;
}

/** The op, with each value that it reads converted first. */
export function converting(run: Op, convert: (item: Item, name: string) => Item): Op {
  return ({ node, scope }) => {
    const get = (name: string): Item => convert(scope.get(name), name);
    return run(new Args(node, { device: scope.device, runBlock: scope.runBlock.bind(scope), get }));
  };
}

function bodyInFloat32<T extends Body>(body: T): T {
  const nodes = body.nodes.map((node): Node => {
    const narrows = node.type === "cast" && isNarrow(node.dtypes[0]);
    const run = converting(narrows ? (a) => a.numeric("x") : node.run, widened);
    return { ...node, run, dtypes: node.dtypes.map(wideFor), blocks: node.blocks.map(bodyInFloat32) };
  });
  return { ...body, nodes };
}

/** It has the same nodes, in the same order. It must be given float32 states, since it would write to copies of others. */
export function inFloat32(graph: Graph): Graph {
  return { ...bodyInFloat32(graph), inputDTypes: graph.inputDTypes.map(wideFor) };
}

export function describedInFloat32(description: Description): Description {
  const [inputs, outputs, states] = [description.inputs, description.outputs, description.states].map((features) =>
    features.map((each): Feature =>
      each.type !== "image" && isNarrow(each.dtype) ? { ...each, dtype: "float32" } : each,
    ),
  );
  return { ...description, inputs, outputs, states };
}
