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

const schedules = new WeakMap<Body, Step[]>();

export function scheduleOf(body: Body): readonly Step[] {
  let steps = schedules.get(body);
  if (steps) return steps;
  const consumers = consumersOf(body);
  const local = new Set([...body.inputs, ...body.nodes.flatMap((node) => node.outputs)]);
  steps = body.nodes.map((node) => {
    const uses = [...new Set(usesOf(node))];
    const isLastUse = (name: string): boolean =>
      local.has(name) && (consumers.get(name)?.at(-1) ?? node) === node && !body.outputs.includes(name);
    const readers = (name: string): number => new Set(consumers.get(name)?.filter(({ type }) => type !== "shape")).size;
    return {
      node,
      uses,
      releases: [...uses, ...node.outputs].filter(isLastUse),
      stores: node.outputs.some((name) => readers(name) > 1),
    };
  });
  schedules.set(body, steps);
  return steps;
}
