import type { Observations } from "./fingerprint/format.js";

/** The tolerance of a check, and the differences that it has allowed, which are reported at the end. */
export class Comparison {
  /** The largest change that was within the tolerance. 0 if every value was the same, bit for bit. */
  largestChange = 0;
  changedTimings = 0;
  /** False for a cell that can have read no clock, in which a duration is a result like any other. */
  ignoresTimings = true;
  /** Whether something in the current cell could be compared only in part. */
  isPartial = false;
  /** The current cell's code, and what the kernel saw of it. */
  code = "";
  logs: Observations["logs"] = [];
  temporary: Observations["temporary"] = [];

  /** `folder` is where the new run took place. */
  constructor(
    readonly tolerance: number,
    readonly folder: string = "",
  ) {}

  /** `change` is relative to the value's magnitude. */
  allows(change: number): boolean {
    if (!(change <= this.tolerance)) return false;
    this.largestChange = Math.max(this.largestChange, change);
    return true;
  }
}

/** `scale` is what a change to a value near zero is measured against. */
export function changeBetween(was: number, now: number, scale: number): number {
  if (Object.is(was, now)) return 0;
  if (was === now) return Number.MIN_VALUE;
  const change = Math.abs(now - was) / (Math.abs(was) + scale);
  return Number.isNaN(change) ? Infinity : change;
}

export function formatChange(change: number): string {
  return change.toExponential(1);
}
