// A low-rank adapter, which a linear layer adds to its output. It is in the layer's own fields, so that it is trained,
// saved and moved with the layer, and no other parameter's name changes.

import { guarded } from "../../graph/tracing.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import { dropout, linear } from "../functions.js";
import { Module } from "../layers/module.js";

/** One of an adapter's two matrices. It is not a `Linear`, so that it is never adapted or quantised itself. */
export class LoraMatrix extends Module {
  constructor(public weight: Tensor) {
    super();
  }

  forward(x: Tensor): Tensor {
    return linear(x, this.weight);
  }
}

export interface Adapter {
  /** [rank, inputs]. */
  readonly a: LoraMatrix;
  /** [outputs, rank]. */
  readonly b: LoraMatrix;
  readonly rank: number;
  readonly alpha: number;
  readonly dropout: number;
}

const adapters = new WeakMap<Module, Adapter>();

export function adapterOf(layer: Module): Adapter | undefined {
  return adapters.get(layer);
}

/** Call inside `uninterrupted`. The fields have PEFT's names. */
export function setAdapter(layer: Module, adapter: Adapter | undefined): void {
  if (adapter) {
    adapters.set(layer, adapter);
    Object.assign(layer, { lora_A: adapter.a, lora_B: adapter.b });
  } else {
    adapters.delete(layer);
    for (const field of ["lora_A", "lora_B"]) Reflect.deleteProperty(layer, field);
  }
}

/** A compiled function keeps this closure, so it is made where it can capture no tensor. */
const liveAdapterOf = (layer: Module): Adapter | undefined => guarded(() => adapters.get(layer));

/** What a linear layer gives for `x`, if its own weight gives `output`. That may be only a `range` of its outputs. */
export function adapted(layer: Module, x: TensorLike, output: Tensor, range?: readonly [number, number]): Tensor {
  const adapter = liveAdapterOf(layer);
  if (!adapter) return output;
  const { a, b, rank, alpha } = adapter;
  const input = dropout(
    Tensor.build(() => Tensor.valueFor("lora", x, output.device)),
    layer.training ? adapter.dropout : 0,
  );
  // The scale goes where there are fewest numbers.
  const change = b.forward(a.forward(input).mul(alpha / rank));
  return output.add(range ? change.slice("...", range) : change).astype(output.dtype);
}
