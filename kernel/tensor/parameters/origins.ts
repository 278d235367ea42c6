// What each gradient was taken with respect to, so that an optimizer can find its parameter under any name.

import type { Tensor } from "../tensor.js";
import type { Field } from "./owners.js";
import { TensorMap } from "./tensor-map.js";

export interface Origin {
  /** Where a layer keeps the parameter. */
  readonly homes: readonly Field[];
  /** The tensor itself, if no layer keeps it. */
  readonly tensor: Tensor | undefined;
  /** Whether the loss depends on it. */
  readonly isReached: boolean;
  /** When the gradient was taken, by `tick`. */
  readonly time: number;
}

export const origins = new TensorMap<Origin>();
/** The results of differentiated functions, which are easily passed on in place of their gradients. */
export const losses = new WeakSet<Tensor>();

let clock = 0;

/** Orders gradients and steps. */
export function tick(): number {
  return ++clock;
}

/** Gives `derived`, noted as a gradient of the same parameter as `gradient`. */
export function inheritOrigin(derived: Tensor, gradient: Tensor): Tensor {
  const origin = origins.get(gradient);
  if (origin) origins.set(derived, origin);
  return derived;
}
