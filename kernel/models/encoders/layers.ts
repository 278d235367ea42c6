// The layers that BERT and ViT share, with their checkpoints' names.

import { attention } from "../../nn/functions.js";
import { Linear } from "../../nn/layers/basic.js";
import { Module } from "../../nn/layers/module.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { ActivationFunction } from "../activations.js";
import type { Config } from "../config.js";
import { mergeHeads, readHeadSize, splitHeads } from "../heads.js";

/** Attention up to its last projection, which is another layer's. */
export class SelfAttention extends Module {
  readonly query: Linear;
  readonly key: Linear;
  readonly value: Linear;
  readonly headSize: number;
  readonly dropout: number;

  constructor(config: Config, width: number, { dropout, bias }: { dropout: number; bias: boolean }) {
    super();
    [this.query, this.key, this.value] = Array.from({ length: 3 }, () => new Linear(width, width, { bias }));
    this.headSize = readHeadSize(config, "num_attention_heads", width);
    this.dropout = dropout;
  }

  forward(x: Tensor, mask?: Tensor): Tensor {
    const [q, k, v] = [this.query, this.key, this.value].map((layer) => splitHeads(layer.forward(x), this.headSize));
    return mergeHeads(attention(q, k, v, { mask, dropout: this.training ? this.dropout : 0 }));
  }
}

export class ActivatedLinear extends Module {
  readonly dense: Linear;

  constructor(
    inputs: number,
    outputs: number,
    readonly activation: ActivationFunction,
  ) {
    super();
    this.dense = new Linear(inputs, outputs);
  }

  forward(x: Tensor): Tensor {
    return this.activation(this.dense.forward(x));
  }
}

/** Sums up a sequence by its first token. */
export class Pooler extends ActivatedLinear {
  override forward(hidden: Tensor): Tensor {
    return super.forward(hidden.slice("...", 0, null));
  }
}

type Layer = Module & { forward(x: Tensor, mask?: Tensor): Tensor };

export class LayerStack extends Module {
  readonly layer: Layer[];

  constructor(count: number, makeLayer: () => Layer) {
    super();
    this.layer = Array.from({ length: count }, makeLayer);
  }

  forward(x: Tensor, mask?: Tensor): Tensor {
    return this.layer.reduce((hidden, layer) => layer.forward(hidden, mask), x);
  }
}
