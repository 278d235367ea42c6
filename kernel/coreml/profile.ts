// Where a prediction's time goes.

import { inspect } from "node:util";
import type { Mark } from "../device/backend.js";
import type { Device } from "../device/device.js";
import { announceTiming } from "../base/provenance/events.js";
import type { PredictorOptions } from "./predictor.js";
import type { Node } from "./run/graph.js";
import type { Buffer } from "../device/buffer.js";
import { recorder, type Command } from "../graph/commands.js";
import { Relay } from "../graph/relay.js";
import { OUTPUTS } from "./run/prediction.js";

export interface OperationTime {
  /** Of its result. */
  readonly name: string;
  readonly type: string;
  readonly ms: number;
}

export interface TypeTime {
  readonly type: string;
  readonly count: number;
  readonly ms: number;
}

const ROUNDS = 3;
const TYPES_SHOWN = 12;

export class Profile {
  /** The sum of the operations' times. */
  readonly totalMs: number;
  /** The slowest first. */
  readonly byType: readonly TypeTime[];

  /** @internal */
  constructor(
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

function timeOnce({ driver }: Device, predict: (options: PredictorOptions) => void): Map<Timed, number> {
  const spans: { node: Timed; start: Mark; end: Mark }[] = [];
  const [times, nodes] = [new Map<Timed, number>(), [] as Node[]];
  const note = (node: Timed, ms: number): void => void times.set(node, (times.get(node) ?? 0) + ms);
  class Timer extends Relay {
    override note(command: Command, buffers: readonly Buffer[]): void {
      const [node, start] = [this.operation === OUTPUTS ? RESULTS : nodes[Number(this.operation)], driver.mark()];
      super.note(command, buffers);
      if (!node) return;
      note(node, 0);
      spans.push({ node, start, end: driver.mark() });
    }
  }
  recorder.during(new Timer(), () => predict({ timed: note, labelOf: (node) => String(nodes.push(node) - 1) }));
  driver.wait();
  announceTiming();
  for (const { node, start, end } of spans) note(node, end.time! - start.time!);
  return times;
}

/** Keeps each operation's least time over a few runs, since the first also compiles shaders. */
export function measure(device: Device, predict: (options: PredictorOptions) => void): Profile {
  const best = new Map<string, OperationTime>();
  for (let round = 0; round < ROUNDS; round++) {
    let index = 0;
    for (const [{ type, outputs }, ms] of timeOnce(device, predict)) {
      const key = `${index++} ${type}`;
      best.set(key, { name: outputs[0] ?? type, type, ms: Math.min(ms, best.get(key)?.ms ?? Infinity) });
    }
  }
  return new Profile(device, [...best.values()]);
}
