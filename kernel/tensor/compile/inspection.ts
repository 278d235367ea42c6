// Whether `nn.inspect` is watching. A replay runs no layer's JavaScript, so none may run then.

import { AsyncVariable } from "../../base/async-variable.js";
import type { Trainable } from "../parameters/owners.js";

/** One call of a layer's `forward`. */
export interface LayerCall {
  readonly layer: Trainable;
  readonly inputs: readonly unknown[];
}

/** What is seen of a call: its output, or the weights of attention within it. */
export type Site = "output" | "pattern";

export interface Inspector {
  /** What will be done with the site's value, if anything. */
  interestIn(layer: Trainable, site: Site): "keep" | "edit" | undefined;
  /** Gives the value to go on with. */
  visit(call: LayerCall, site: Site, value: unknown): unknown;
}

export const inspector = new AsyncVariable<Inspector>();

export function isInspecting(): boolean {
  return inspector.current !== undefined;
}
