// Where a prediction's time goes.

import { inspect } from "node:util";
import type { Device } from "../device/device.js";
import { announceTiming } from "../base/provenance/events.js";
import type { PredictorOptions } from "./predictor.js";
import type { Node } from "./run/graph.js";
import { Profiler } from "../graph/profiler.js";
import { unrepeatable } from "../graph/tracing.js";
import { OUTPUTS } from "./run/prediction.js";

export interface OperationTime {
  /** Of its result. */
  readonly name: string;
  /** The kind of operation, such as "conv". */
  readonly type: string;
  /** Its least time over a few runs, in milliseconds. */
  readonly ms: number;
}

export interface TypeTime {
  /** The kind of operation, such as "conv". */
  readonly type: string;
  /** How many of them ran. */
  readonly count: number;
  /** The sum of their times, in milliseconds. */
  readonly ms: number;
}

const ROUNDS = 3;
const TYPES_SHOWN = 12;

/** The time of each operation of a prediction. */
export class Profile {
  /** The sum of the operations' times. */
  readonly totalMs: number;
  /** The slowest first. */
  readonly byType: readonly TypeTime[];

  /** @internal */
  constructor(
    /** Where it ran. */
    readonly device: Device,
    /** Those that did any work, in the order in which they ran. Each includes the elementwise ops fused into it. */
    readonly operations: readonly OperationTime[],
  ) {
    const types = new Map<string, TypeTime>();
    for (const { type, ms } of operations) {
      const sum = types.get(type);
      types.set(type, { type, count: (sum?.count ?? 0) + 1, ms: (sum?.ms ?? 0) + ms });
    }
    this.byType = [...types.values()].sort((a, b) => b.ms - a.ms);
    this.totalMs = operations.reduce((sum, { ms }) => sum + ms, 0);
  }

  /** The times as text. */
  toString(): string {
    const lines = this.byType.slice(0, TYPES_SHOWN).map(({ type, count, ms }) => {
      const share = `${Math.round((100 * ms) / (this.totalMs || 1))}%`;
      return `${ms.toFixed(3).padStart(10)} ms ${share.padStart(4)}  ${type} × ${count}`;
    });
    return [`Profile: ${this.totalMs.toFixed(3)} ms on ${this.device.backend}`, ...lines].join("\n");
  }

  [inspect.custom](): string {
    return this.toString();
  }
}

type Timed = Pick<Node, "type" | "outputs">;
const RESULTS: Timed = { type: "outputs", outputs: ["outputs"] };

function timeOnce(predict: (options: PredictorOptions) => void): Map<Timed, number> {
  const nodes = new Map([[OUTPUTS, RESULTS]]);
  const times = new Map<Timed, number>();
  const add = (node: Timed, ms: number): void => void times.set(node, (times.get(node) ?? 0) + ms);
  const labelOf = (node: Timed): string => {
    const label = `${node.type} ${nodes.size}`;
    nodes.set(label, node);
    return label;
  };
  /** The stages on the host, each with the count of launches before it. */
  const stages: { node: Timed; ms: number; at: number }[] = [];
  const profiler = new Profiler();
  const timed = (node: Timed, ms: number): void => void stages.push({ node, ms, at: profiler.launchCount });
  const launches = profiler.measure(() => predict({ timed, labelOf }));
  for (let at = 0; at <= launches.length; at++) {
    for (const stage of stages) if (stage.at === at) add(stage.node, stage.ms);
    // The copy of the state, and the uploads of the inputs, have no label.
    const node = nodes.get(launches[at]?.operation ?? "");
    if (node) add(node, launches[at].ms);
  }
  announceTiming();
  return times;
}

/** Keeps each operation's least time over a few runs, since the first also compiles shaders. */
export function measure(device: Device, predict: (options: PredictorOptions) => void): Profile {
  unrepeatable("profiles a Core ML model. Call profile outside it");
  const best = new Map<string, OperationTime>();
  for (let round = 0; round < ROUNDS; round++) {
    let index = 0;
    for (const [{ type, outputs }, ms] of timeOnce(predict)) {
      const key = `${index++} ${type}`;
      best.set(key, { name: outputs[0] ?? type, type, ms: Math.min(ms, best.get(key)?.ms ?? Infinity) });
    }
  }
  return new Profile(device, [...best.values()]);
}
