// The modules that sentence-transformers puts after an encoder.

import { Linear } from "../../nn/layers/basic.js";
import { Module } from "../../nn/layers/module.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { ActivationFunction } from "../activations.js";
import { pool, type PoolingMode } from "./pooling.js";

export const unitLength = (vectors: Tensor): Tensor => vectors.div(vectors.norm(-1, { keepDims: true }).maximum(1e-12));

export class Dense extends Module {
  readonly linear: Linear;

  constructor(
    inputs: number,
    readonly outputs: number,
    bias: boolean,
    readonly activation: ActivationFunction,
    /** Of its weights, within the model's folder. */
    readonly file: string,
  ) {
    super();
    this.linear = new Linear(inputs, outputs, { bias });
  }

  forward(x: Tensor): Tensor {
    return this.activation(this.linear.forward(x));
  }
}

/** As it starts, it is what sentence-transformers gives a plain encoder: the mean of the tokens. */
export class SentenceHead extends Module {
  modes: readonly PoolingMode[] = ["mean"];
  /** Whether the pooling counts a prompt's tokens. */
  includesPrompt = true;
  /** What follows the pooling, but for a last Normalize. */
  readonly steps: (Dense | typeof unitLength)[] = [];
  normalizes = false;
  /** Keeps only so many of the first features. */
  truncation: number | undefined = undefined;

  /** The length of a vector, before any truncation, for hidden states of this width. */
  widthFrom(features: number): number {
    return this.steps.findLast((step) => step instanceof Dense)?.outputs ?? this.modes.length * features;
  }

  /** `normalizes` overrules the model. */
  forward(hidden: Tensor, mask: Tensor, promptLength: number, normalizes?: boolean): Tensor {
    let x = pool(hidden, this.modes, mask, this.includesPrompt ? 0 : promptLength);
    for (const step of this.steps) x = step instanceof Dense ? step.forward(x) : step(x);
    if (normalizes === undefined && this.normalizes) x = unitLength(x);
    if (this.truncation) x = x.slice(null, [0, this.truncation]);
    return normalizes ? unitLength(x) : x;
  }
}
