import type { Untyped } from "../../base/untyped.js";
import { checkFlag, checkInteger, quote } from "../../base/validate.js";
import { gather } from "../../ops/indexing/gather.js";
import { sizeOf } from "../../graph/shape.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import { checkFraction } from "../arguments.js";
import {
  conv1d,
  conv2d,
  convTranspose2d,
  CONV_OPTIONS,
  type ConvOptions,
  type ConvTransposeOptions,
} from "../convolution.js";
import { dropout, linear } from "../functions.js";
import { refuseAssignments } from "../habits.js";
import { idsFor } from "../ids.js";
import { perAxis, type PerAxis } from "../../ops/conv/sliding.js";
import { checkTraining } from "./calls.js";
import { checkLayer, normal, uniform, type Placement } from "./initial.js";
import { Module } from "./module.js";
import { skipPrivateFields } from "./private-fields.js";
import { isTracked } from "../../graph/tape.js";
import { where } from "../../ops/elementwise/apply.js";
import { eq } from "../../ops/elementwise/elementwise.js";
import { detach, expandDims, transpose } from "../../ops/shapes/views.js";
import { adapted } from "../lora/adapter.js";
import { keep } from "../../graph/evaluate.js";

export interface LinearOptions extends Placement {
  /** Whether to add a learnt bias. True by default. */
  readonly bias?: boolean;
}

/** A fully connected layer: x × weightᵀ + bias, from `inputs` features to `outputs`. */
export class Linear extends Module {
  /** [outputs, inputs]. */
  weight: Tensor;
  /** [outputs], unless it was made without one. */
  bias: Tensor | undefined;

  constructor(inputs: number, outputs: number, options: LinearOptions = {}) {
    super();
    const placement = checkLayer("Linear", { inputs, outputs }, options, ["bias"]);
    this.weight = uniform([outputs, inputs], inputs ** -0.5, placement);
    this.bias = checkFlag("Linear", "bias", options.bias, true)
      ? uniform([outputs], inputs ** -0.5, placement)
      : undefined;
  }

  /** From […, inputs] to […, outputs]. */
  forward(x: TensorLike): Tensor {
    return adapted(this, x, linear(x, this.weight, { bias: this.bias }));
  }
}

/**
 * x × weight + bias: a `Linear` whose weight is [inputs, outputs], as in GPT-2. The loader makes the weight a view of
 * [outputs, inputs] in memory, which a product with few rows reads fastest.
 */
export class TransposedLinear extends Module {
  weight: Tensor;
  bias: Tensor | undefined;

  constructor(inputs: number, outputs: number) {
    super();
    const placement = checkLayer("TransposedLinear", { inputs, outputs }, {}, []);
    this.weight = uniform([inputs, outputs], inputs ** -0.5, placement);
    this.bias = uniform([outputs], inputs ** -0.5, placement);
  }

  forward(x: TensorLike): Tensor {
    using weight = this.weight.transpose();
    return adapted(this, x, linear(x, weight, { bias: this.bias }));
  }

  /** Makes the weight such a view again. Training, converting or reading it leaves its elements in their own order. */
  arrange(): void {
    const weight = Tensor.valueFor("TransposedLinear", this.weight);
    if (weight.form.kind === "view") return;
    using arranged = Tensor.build(() => transpose(keep(transpose(weight))));
    Tensor.overwrite(this.weight, arranged);
  }
}

export type ConvLayerOptions = Omit<ConvOptions, "bias"> & LinearOptions;

abstract class Convolution extends Module {
  /** [filters, channels / groups, …size]; transposed, [channels, filters / groups, …size]. */
  weight: Tensor;
  /** [filters], unless it was made without one. */
  bias: Tensor | undefined;
  readonly #settings: ConvTransposeOptions;

  constructor(
    rank: number,
    transposed: boolean,
    channels: number,
    filters: number,
    size: PerAxis,
    options: ConvLayerOptions,
  ) {
    super();
    const { name } = new.target;
    const placement = checkLayer(name, { channels, filters }, options, [
      ...CONV_OPTIONS,
      ...(transposed ? ["outputPadding"] : []),
    ]);
    const { bias, dtype: _, device: __, ...settings } = options;
    const groups = checkInteger(name, "groups", options.groups ?? 1, 1, 2 ** 31);
    if (channels % groups !== 0 || filters % groups !== 0) {
      throw new RangeError(`${name}: ${channels} channels and ${filters} filters do not divide into ${groups} groups.`);
    }
    const [outer, inner] = transposed ? [channels, filters] : [filters, channels];
    const each = [inner / groups, ...perAxis(name, "size", size, rank, 1)];
    this.weight = uniform([outer, ...each], sizeOf(each) ** -0.5, placement);
    this.bias = checkFlag(name, "bias", bias, true) ? uniform([filters], sizeOf(each) ** -0.5, placement) : undefined;
    this.#settings = settings;
  }

  protected get options(): ConvTransposeOptions {
    return { ...this.#settings, bias: this.bias };
  }
}

/**
 * A convolution of sequences, from `channels` to `filters`, over windows of `size`: `conv1d` with its own weight and
 * bias.
 */
export class Conv1d extends Convolution {
  constructor(channels: number, filters: number, size: PerAxis, options: ConvLayerOptions = {}) {
    super(1, false, channels, filters, size, options);
  }

  /** From [batch, channels, length] to [batch, filters, new length]. */
  forward(x: TensorLike): Tensor {
    return conv1d(x, this.weight, this.options);
  }
}

/**
 * A convolution of images, from `channels` to `filters`, over windows of `size`: `conv2d` with its own weight and bias.
 */
export class Conv2d extends Convolution {
  constructor(channels: number, filters: number, size: PerAxis, options: ConvLayerOptions = {}) {
    super(2, false, channels, filters, size, options);
  }

  /** From [batch, channels, height, width] to [batch, filters, new height, new width]. */
  forward(x: TensorLike): Tensor {
    return conv2d(x, this.weight, this.options);
  }
}

/** A transposed convolution, which can enlarge images: `convTranspose2d` with its own weight and bias. */
export class ConvTranspose2d extends Convolution {
  constructor(
    channels: number,
    filters: number,
    size: PerAxis,
    options: ConvLayerOptions & {
      /** Extra length at the end of each axis, less than the stride or the dilation. 0 by default. */
      readonly outputPadding?: PerAxis;
    } = {},
  ) {
    super(2, true, channels, filters, size, options);
  }

  /** From [batch, channels, height, width] to [batch, filters, new height, new width]. */
  forward(x: TensorLike): Tensor {
    return convTranspose2d(x, this.weight, this.options);
  }
}

export interface EmbeddingOptions extends Placement {
  /** This id's row starts as zeros, and a lookup gives it no gradient. By default there is none. */
  readonly paddingId?: number;
}

/** A learnt table, with a row of `features` numbers for each of `ids` ids. */
export class Embedding extends Module {
  /** [ids, features]. */
  weight: Tensor;
  /** The id whose row gets no gradient, if there is one. */
  readonly paddingId: number | undefined;

  constructor(ids: number, features: number, options: EmbeddingOptions = {}) {
    super();
    const placement = checkLayer("Embedding", { ids, features }, options, ["paddingId"]);
    const { paddingId } = options;
    this.paddingId =
      paddingId === undefined ? undefined : checkInteger("Embedding", "paddingId", paddingId, 0, ids - 1);
    this.weight = normal([ids, features], placement, this.paddingId);
  }

  /** The row of each id, as […, features]. */
  forward(ids: TensorLike): Tensor {
    return Tensor.build(() => {
      const table = Tensor.valueFor("Embedding", this.weight);
      const indices = idsFor("Embedding", table, 0, ids).ids;
      const rows = gather(table, indices, 0);
      if (this.paddingId === undefined || !isTracked(table)) return rows;
      return where(expandDims(eq(indices, this.paddingId), indices.shape.length), detach(rows), rows);
    });
  }
}

/** While training, zeroes each element with this probability, and scales the others to keep the mean. */
export class Dropout extends Module {
  constructor(
    /** The chance of dropping each element. */
    readonly probability: number = 0.5,
  ) {
    super();
    checkFraction("Dropout", "the probability", probability);
  }

  /** Drops elements while training, and gives `x` itself otherwise. */
  forward(x: Tensor): Tensor {
    if (!this.training) return x;
    if (this.probability > 0) checkTraining(this);
    return dropout(x, this.probability);
  }
}

type SequentialStep = Module | ((x: Tensor) => Tensor);

/** Runs layers and functions one after another. Each is a field, named by its position. */
export class Sequential extends Module {
  /** Which layer or function is where, only a run can tell. */
  [position: number]: Untyped;
  /** How many layers and functions it has. */
  readonly length: number;

  constructor(...steps: (SequentialStep | readonly SequentialStep[])[]) {
    super();
    const all = steps.flat();
    const odd = all.findIndex((step) => !(step instanceof Module) && typeof step !== "function");
    if (odd >= 0) throw new TypeError(`Sequential: expected layers and functions, but got ${quote(all[odd])}.`);
    Object.assign(this, all);
    this.length = all.length;
  }

  /** Passes `x` through each step in turn. */
  forward(x: TensorLike): Tensor {
    return Array.from(this).reduce((result, step) => (step instanceof Module ? step.forward(result) : step(result)), x);
  }
}

skipPrivateFields(Convolution);
refuseAssignments([Conv1d, Conv2d, ConvTranspose2d], (name) =>
  [...CONV_OPTIONS, "outputPadding"].includes(name) ? "Its options are fixed when it is made." : undefined,
);
refuseAssignments([Dropout], (name) => (name === "p" ? "Set its probability." : undefined));
