// Where a function's time and memory go.

import { inspect } from "node:util";
import { announceTiming } from "../base/provenance/events.js";
import { quote } from "../base/validate.js";
import { collectGarbage } from "../device/garbage.js";
import { byteCount } from "../base/describe.js";
import type { Device } from "../device/device.js";
import { metal } from "../device/metal.js";
import { recorder } from "../graph/commands.js";
import { Profiler, type Launch } from "../graph/profiler.js";
import { openGraph } from "../graph/value.js";
import { groupBy } from "../base/group-by.js";
import { evaluateAll } from "./tree.js";

export interface OperationProfile {
  /** Of a primitive, of a user's kernel, or of the elementwise operations that one shader did. */
  readonly name: string;
  /** On the device. */
  readonly ms: number;
  /** How many times it ran. */
  readonly launches: number;
  /** The most that was in use as it ran. */
  readonly peakBytes: number;
}

const OPERATIONS_SHOWN = 12;

/** The time, launches and memory of each operation of a piece of work. */
export class TensorProfile {
  /** The sum of the operations' times. */
  readonly totalMs: number;
  /** How many launches there were in all. */
  readonly launches: number;
  /** The most device memory that was in use, beyond what had been before the call. */
  readonly peakBytes: number;
  /** The slowest first. */
  readonly operations: readonly OperationProfile[];

  /** @internal */
  constructor(
    /** Where it ran. */
    readonly device: Device,
    /** Every launch, in order. */
    readonly timeline: readonly Launch[],
    /** From the call until the device was done, with its JavaScript and any compiles. */
    readonly elapsedMs: number,
  ) {
    const summary = (name: string, launches: readonly Launch[]): OperationProfile => ({
      name,
      ms: launches.reduce((sum, { ms }) => sum + ms, 0),
      launches: launches.length,
      peakBytes: launches.reduce((most, { bytes }) => Math.max(most, bytes), 0),
    });
    const groups = groupBy(timeline, ({ name }) => name);
    this.operations = Array.from(groups, (group) => summary(...group)).sort((a, b) => b.ms - a.ms);
    ({ ms: this.totalMs, launches: this.launches, peakBytes: this.peakBytes } = summary("", timeline));
  }

  /** The times as text. */
  toString(): string {
    const lines = this.operations.slice(0, OPERATIONS_SHOWN).map(({ name, launches, ms }) => {
      const share = `${Math.round((100 * ms) / (this.totalMs || 1))}%`;
      return `${ms.toFixed(3).padStart(10)} ms ${share.padStart(4)}  ${name} × ${launches}`;
    });
    const whole = `${this.totalMs.toFixed(3).padStart(10)} ms in all: ${this.launches} launches, and a peak of ${byteCount(this.peakBytes)}`;
    return [`Profile: ${this.totalMs.toFixed(3)} ms on ${this.device.backend}`, ...lines, whole].join("\n");
  }

  [inspect.custom](): string {
    return this.toString();
  }
}

/** Calls `work` once, computes the tensors that it returns, and gives the time, launches and memory of each operation. */
export function profile(work: () => unknown): TensorProfile {
  if (typeof work !== "function") {
    throw new TypeError(
      `profile: expected a function, as in tensor.profile(() => step(x, y)), but got ${quote(work)}.`,
    );
  }
  if (recorder.current || openGraph.current) {
    throw new Error(
      "profile: it cannot run inside a gradient, a compiled function or another profile. Profile the outer call.",
    );
  }
  // Earlier garbage, if it were freed meanwhile, would hide what the function takes.
  collectGarbage(true);
  const [profiler, start] = [new Profiler(), performance.now()];
  const launches = profiler.measure(() => {
    const result = work();
    if (result instanceof Promise)
      throw new TypeError("profile: the function is async, but a profile ends at its first await.");
    evaluateAll(result);
  });
  announceTiming();
  return new TensorProfile(profiler.devices[0] ?? metal.device, launches, performance.now() - start);
}
