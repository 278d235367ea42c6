// Decides, for a body, when each value is stored and when it is let go.

import { consumersOf, usesOf, type Body, type Node } from "./graph.js";

export interface Step {
  readonly node: Node;
  readonly uses: readonly string[];
  /** The values of this body that no later step reads. */
  readonly releases: readonly string[];
  /** Whether to compute the results now. Left lazy, they would be computed again inside each step that reads them. */
  readonly stores: boolean;
}

const GATES = new Set(["sigmoid", "sigmoid_hard"]);

const schedules = new WeakMap<Body, Step[]>();

export function scheduleOf(body: Body): readonly Step[] {
  let steps = schedules.get(body);
  if (steps) return steps;
  const consumers = consumersOf(body);
  const local = new Set([...body.inputs, ...body.nodes.flatMap((node) => node.outputs)]);
  const readersOf = (name: string): Node[] => consumers.get(name)?.filter(({ type }) => type !== "shape") ?? [];
  /** A gate, as in x × sigmoid(x), is computed in the shader of the product. */
  const joined = (reader: Node): Node => {
    const [next, ...others] = GATES.has(reader.type) ? readersOf(reader.outputs[0]) : [];
    return next?.type === "mul" && others.length === 0 ? next : reader;
  };
  steps = body.nodes.map((node) => {
    const uses = [...new Set(usesOf(node))];
    const isLastUse = (name: string): boolean =>
      local.has(name) && (consumers.get(name)?.at(-1) ?? node) === node && !body.outputs.includes(name);
    return {
      node,
      uses,
      releases: [...uses, ...node.outputs].filter(isLastUse),
      stores: node.outputs.some((name) => new Set(readersOf(name).map(joined)).size > 1),
    };
  });
  schedules.set(body, steps);
  return steps;
}
