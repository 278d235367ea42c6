// The parts of a transformer, with PyTorch's names for their parameters. Inputs are […, positions, features].

import { checkFlag, checkOptions } from "../../base/validate.js";
import { zeros } from "../../tensor/create.js";
import { formatShape } from "../../graph/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import { resolveActivation, type Activation } from "../activations.js";
import { attention, linear, type AttentionOptions } from "../functions.js";
import { Dropout, Linear, type LinearOptions } from "./basic.js";
import { checkLayer, uniform } from "./initial.js";
import { Module } from "./module.js";
import { LayerNorm } from "./norms.js";
import { skipPrivateFields } from "./private-fields.js";
import { adapted } from "../lora/adapter.js";

export interface MultiHeadAttentionOptions extends LinearOptions {
  /** Fewer heads of keys and values, each shared by several heads of queries. `heads` by default. */
  readonly keyHeads?: number;
}

export interface AttendOptions extends AttentionOptions {
  /** What the keys and values come from. By default, the input itself. */
  readonly context?: Tensor;
}

/** Attention with several heads, and projections in and out. */
export class MultiHeadAttention extends Module {
  /** The rows for the queries, then the keys, then the values. */
  inProjWeight: Tensor;
  /** The bias for each row of `inProjWeight`, unless it was made without one. */
  inProjBias: Tensor | undefined;
  /** The projection of the heads' results. */
  outProj: Linear;
  /** How many heads of queries. */
  readonly heads: number;
  /** How many heads of keys and values. */
  readonly keyHeads: number;

  constructor(features: number, heads: number, options: MultiHeadAttentionOptions = {}) {
    super();
    const { keyHeads = heads, bias = true } = options;
    const placement = checkLayer("MultiHeadAttention", { features, heads, keyHeads }, options, ["keyHeads", "bias"]);
    if (features % heads !== 0 || heads % keyHeads !== 0) {
      throw new RangeError(
        `MultiHeadAttention: ${features} features must divide into ${heads} heads, and those into ${keyHeads} key heads.`,
      );
    }
    checkFlag("MultiHeadAttention", "bias", bias, true);
    const rows = (features / heads) * (heads + 2 * keyHeads);
    this.inProjWeight = uniform([rows, features], Math.sqrt(6 / (rows + features)), placement);
    this.inProjBias = bias ? zeros(rows, placement) : undefined;
    this.outProj = new Linear(features, features, { ...placement, bias });
    this.outProj.bias &&= zeros(features, placement);
    [this.heads, this.keyHeads] = [heads, keyHeads];
  }

  /** Lets each position of […, positions, features] attend to them all, or to those of `context`. */
  forward(x: Tensor, options: AttendOptions = {}): Tensor {
    checkOptions("MultiHeadAttention", options, ["context", "mask", "causal", "scale", "dropout"]);
    const { context, ...settings } = options;
    const { heads, keyHeads } = this;
    const all = heads + 2 * keyHeads;
    const own = this.#project(x, 0, context ? heads : all);
    const others = context ? this.#project(context, heads, all) : own.slice("...", [heads], null, null);
    const [keys, values] = others.split(2, -3);
    const mixed = attention(own.slice("...", [0, heads], null, null), keys, values, settings);
    return this.outProj.forward(mixed.swapAxes(-3, -2).flatten(-2));
  }

  /** Some of the heads, as […, heads, positions, features]. */
  #project(x: Tensor, first: number, end: number): Tensor {
    const features = this.inProjWeight.shape[1];
    if (x.shape.length < 2 || x.shape.at(-1) !== features) {
      throw new RangeError(`MultiHeadAttention: shape ${formatShape(x.shape)} is not […, positions, ${features}].`);
    }
    const length = features / this.heads;
    const rows = [first * length, end * length] as const;
    const projected = adapted(
      this,
      x,
      linear(x, this.inProjWeight.slice(rows), { bias: this.inProjBias?.slice(rows) }),
      rows,
    );
    return projected.reshape([...x.shape.slice(0, -1), end - first, length]).swapAxes(-3, -2);
  }
}

export interface FeedForwardOptions extends LinearOptions {
  /** What goes between the linear layers, by name or as a function: "relu" by default. */
  readonly activation?: Activation;
  /** The probability of dropping an element while training. 0 by default. */
  readonly dropout?: number;
}

/** Two linear layers with an activation between them. `hidden` is four times `features` by default. */
export class FeedForward extends Module {
  /** From the features to the hidden width. */
  linear1: Linear;
  /** From the hidden width back to the features. */
  linear2: Linear;
  /** What drops elements while training. */
  readonly dropout: Dropout;
  readonly #activate: (x: Tensor) => Tensor;

  constructor(features: number, hidden: number = 4 * features, options: FeedForwardOptions = {}) {
    super();
    const placement = checkLayer(new.target.name, { features, hidden }, options, ["activation", "dropout", "bias"]);
    this.linear1 = new Linear(features, hidden, { ...placement, bias: options.bias });
    this.linear2 = new Linear(hidden, features, { ...placement, bias: options.bias });
    this.dropout = new Dropout(options.dropout ?? 0);
    this.#activate = resolveActivation(new.target.name, options.activation ?? "relu");
  }

  /** From […, features] to the same shape. */
  forward(x: Tensor): Tensor {
    return this.linear2.forward(this.dropout.forward(this.#activate(this.linear1.forward(x))));
  }
}

export interface TransformerEncoderLayerOptions extends FeedForwardOptions, MultiHeadAttentionOptions {
  /** The width of the feed-forward part. Four times `features` by default. */
  readonly hidden?: number;
  /** Normalise before each part, instead of after adding it. False by default. */
  readonly normFirst?: boolean;
  /** Of the layer norms: 1e-5 by default. */
  readonly eps?: number;
}

/** Self-attention, then a feed-forward part, each with a shortcut and a layer norm. */
export class TransformerEncoderLayer extends FeedForward {
  /** The attention. */
  selfAttn: MultiHeadAttention;
  /** The attention's layer norm. */
  norm1: LayerNorm;
  /** The feed-forward part's layer norm. */
  norm2: LayerNorm;
  /** Whether it normalises before each part, instead of after adding it. */
  readonly normFirst: boolean;

  constructor(features: number, heads: number, options: TransformerEncoderLayerOptions = {}) {
    const known = ["hidden", "activation", "dropout", "normFirst", "eps", "keyHeads", "bias"];
    const placement = checkLayer("TransformerEncoderLayer", { features, heads }, options, known);
    const { hidden, activation, dropout, normFirst, eps, keyHeads, bias } = options;
    super(features, hidden, { ...placement, activation, dropout, bias });
    this.selfAttn = new MultiHeadAttention(features, heads, { ...placement, keyHeads, bias });
    this.norm1 = new LayerNorm(features, { ...placement, eps, bias });
    this.norm2 = new LayerNorm(features, { ...placement, eps, bias });
    this.normFirst = checkFlag("TransformerEncoderLayer", "normFirst", normFirst, false);
  }

  /** From […, positions, features] to the same shape. */
  override forward(x: Tensor, options: AttentionOptions = {}): Tensor {
    const withShortcut = (input: Tensor, norm: LayerNorm, part: (input: Tensor) => Tensor): Tensor => {
      const total = input.add(this.dropout.forward(part(this.normFirst ? norm.forward(input) : input)));
      return this.normFirst ? total : norm.forward(total);
    };
    const attended = withShortcut(x, this.norm1, (input) => this.selfAttn.forward(input, options));
    return withShortcut(attended, this.norm2, (input) => super.forward(input));
  }
}

skipPrivateFields(MultiHeadAttention);
skipPrivateFields(FeedForward);
