// Runs a graph as ordinary tensor code, which the open tapes see, so that a gradient can pass through it.

import type { Device } from "../../device/device.js";
import { copyOf } from "../../graph/evaluate.js";
import { unrecorded } from "../../graph/graph.js";
import { autocastDType } from "../../graph/precision.js";
import type { Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { inFloat32 } from "../passes/float32.js";
import { Frame } from "./frame.js";
import type { Body, Graph, Op } from "./graph.js";
import { toValue, type Item, type Numeric } from "./items.js";

function withOps<T extends Body>(body: T, ops: ReadonlyMap<string, Op>): T {
  const nodes = body.nodes.map((node) => ({
    ...node,
    run: ops.get(node.type) ?? node.run,
    blocks: node.blocks.map((block) => withOps(block, ops)),
  }));
  return { ...body, nodes };
}

/**
 * It computes in float32, since gradients are often too small for float16. The states are left as they are. The
 * results belong to the current scope.
 */
export function runTaped(graph: Graph, device: Device, inputs: ReadonlyMap<string, Numeric>): Map<string, Value> {
  const wide = inFloat32(graph);
  // The backward pass needs each version of a state, so a write makes another.
  const states = new Frame(device, (name) => graph.constants.get(name)!);
  const ops = new Map<string, Op>([
    ["read_state", ({ node }) => states.get(node.inputs.input[0])],
    ["write_state", (a) => (states.set(a.node.inputs.input[0], a.item("data")), [])],
  ]);
  const given = wide.inputs.map((name, at): Item => {
    const input = inputs.get(name);
    if (!input) throw new TypeError(`The model needs an array as "${name}".`);
    const value = toValue(input, device);
    if (graph.states.includes(name))
      states.set(
        name,
        unrecorded(() => copyOf(value)),
      );
    return astype(value, wide.inputDTypes[at] ?? value.dtype);
  });
  try {
    const results = autocastDType.during(undefined, () => states.runBlock(withOps(wide, ops), given));
    return new Map(results.map((item, at) => [graph.outputs[at], toValue(item, device)]));
  } finally {
    states.clear();
  }
}
