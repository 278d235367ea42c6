// Learning rates as functions of the step.

import { strict } from "../../base/strict.js";
import { checkInteger, checkNumber, checkOptions } from "../../base/validate.js";
import { checkNotNegative } from "../arguments.js";

/** The learning rate, given how many steps have been taken. It must depend on nothing else. */
export type Schedule = (step: number) => number;

export interface WarmupOptions {
  /** The highest rate. */
  readonly peak: number;
  /** For this many steps the rate rises in a line from 0. None by default. */
  readonly warmup?: number;
}

export interface DecayOptions extends WarmupOptions {
  /** The step at which the rate reaches `end`, the warmup included. */
  readonly steps: number;
  /** The rate from then on. 0 by default. */
  readonly end?: number;
}

export interface StepScheduleOptions extends WarmupOptions {
  /** What the rate is multiplied by. */
  readonly factor: number;
  /** How many steps apart, counted from the end of the warmup. 1 by default. */
  readonly every?: number;
}

/** `after` checks its own options, and gives the rate by the steps since the warmup. */
function withWarmup(
  operation: string,
  options: WarmupOptions,
  others: readonly string[],
  after: (peak: number, warmup: number) => Schedule,
): Schedule {
  checkOptions(operation, options, ["peak", "warmup", ...others]);
  const peak = checkNotNegative(operation, "peak", options.peak);
  const warmup = checkInteger(operation, "warmup", options.warmup ?? 0);
  const later = after(peak, warmup);
  return strict(operation, (step: number) =>
    checkNotNegative(operation, "the step", step) < warmup ? (peak * step) / warmup : later(step - warmup),
  );
}

/** `shape` falls from 1 to 0 as its argument rises from 0 to 1. */
function decaying(operation: string, options: DecayOptions, shape: (progress: number) => number): Schedule {
  return withWarmup(operation, options, ["steps", "end"], (peak, warmup) => {
    const length = checkInteger(operation, "steps, which includes the warmup,", options.steps, warmup + 1) - warmup;
    const end = checkNumber(
      operation,
      "end",
      options.end ?? 0,
      `from 0 to the peak, ${peak}`,
      (x) => x >= 0 && x <= peak,
    );
    return (step) => end + (peak - end) * shape(Math.min(step / length, 1));
  });
}

/** Warms up to `peak`, and then falls along half a cosine. */
export function cosineSchedule(options: DecayOptions): Schedule {
  return decaying("cosineSchedule", options, (progress) => (1 + Math.cos(Math.PI * progress)) / 2);
}

/** Warms up to `peak`, and then falls in a line. */
export function linearSchedule(options: DecayOptions): Schedule {
  return decaying("linearSchedule", options, (progress) => 1 - progress);
}

/** Warms up to `peak`, and stays there. */
export function constantSchedule(options: WarmupOptions): Schedule {
  return withWarmup("constantSchedule", options, [], (peak) => () => peak);
}

/** Warms up to `peak`, and then falls as the inverse square root of the step. */
export function inverseSqrtSchedule(options: Required<WarmupOptions>): Schedule {
  return withWarmup("inverseSqrtSchedule", options, [], (peak, warmup) => {
    checkInteger("inverseSqrtSchedule", "warmup", options.warmup, 1);
    return (step) => peak * Math.sqrt(warmup / (step + warmup));
  });
}

/** Warms up to `peak`, and then shrinks by a factor every so many steps. */
export function stepSchedule(options: StepScheduleOptions): Schedule {
  return withWarmup("stepSchedule", options, ["factor", "every"], (peak) => {
    const factor = checkNumber("stepSchedule", "factor", options.factor, "in (0, 1]", (x) => x > 0 && x <= 1);
    const every = checkInteger("stepSchedule", "every", options.every ?? 1, 1);
    return (step) => peak * factor ** Math.floor(step / every);
  });
}
