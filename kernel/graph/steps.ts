// Lets an exporter hear of each operation as it was asked for. The graph itself forgets that: a reshape, a slice and a
// transposition all leave the same kind of view, and a product depends on what suits the device.

import { DynamicVariable } from "../base/dynamic-variable.js";

export interface StepListener {
  /** Calls `operation`, and hears of nothing that it is made of. */
  note<Args extends unknown[], Result>(name: string, operation: (...args: Args) => Result, ...args: Args): Result;
}

export const stepListener = new DynamicVariable<StepListener | undefined>(undefined);
