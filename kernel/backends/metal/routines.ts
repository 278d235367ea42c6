// The one routine is "mpsgraph": a graph that kernel/ops/libraries/mps-graph.ts has written.
import type { Pipeline } from "../../device/backend.js";
import type { Addon, GraphOperand, Handle } from "./addon.js";
import type { MetalMemory } from "./memory.js";
import type { Work } from "./stream.js";

export class GraphPipeline implements Pipeline {
  readonly staticThreadgroupMemoryLength = 0;
  private readonly graph: Handle<"graph">;
  /** The inputs, then the result. */
  private readonly operands: readonly GraphOperand[];

  constructor(addon: Addon, json: string) {
    const nodes = JSON.parse(json) as (GraphOperand & { op: string })[];
    this.graph = addon.newGraph({ nodes });
    this.operands = [...nodes.filter(({ op }) => op === "input"), nodes.at(-1)!];
  }

  work(memories: readonly MetalMemory[]): Work {
    const operands = this.operands.map(({ shape, dtype }, at) => ({ shape, dtype, buffer: memories[at].block.object }));
    const command = { kind: "graph", graph: this.graph, operands } as const;
    return { command, reads: memories.slice(0, -1), writes: memories.slice(-1), replaces: true };
  }
}
