// Chooses the weights of a network to quantise, and turns their layers into quantised ones.

import { groupBy } from "../base/group-by.js";
import { uninterrupted } from "../base/interrupts.js";
import { checkChoice, checkOptions, quote } from "../base/validate.js";
import { unrepeatable } from "../graph/tracing.js";
import { scoped } from "../graph/value.js";
import { quantizeRows, type Bits, type QuantizedParts } from "../ops/matmul/quantize.js";
import { transpose } from "../ops/shapes/views.js";
import type { Field } from "../tensor/parameters/owners.js";
import { Tensor } from "../tensor/tensor.js";
import { Embedding, Linear, TransposedLinear } from "./layers/basic.js";
import { ALL_FIELDS, Module } from "./layers/module.js";
import { matching, type Pattern } from "./layers/patterns.js";
import { QuantizedEmbedding, QuantizedLinear } from "./layers/quantized.js";
import { forgetSearches } from "./layers/search.js";

export const WEIGHT_FORMATS = ["int8", "int4"] as const;
export type WeightFormat = (typeof WEIGHT_FORMATS)[number];

/** A table of no more ids, such as one of positions, saves little and is sensitive. */
const SMALL_TABLE = 2048;

/** One weight, in all the layers that share it. */
export interface Target {
  readonly weight: Tensor;
  /** The dotted paths of its fields. */
  readonly names: readonly string[];
  readonly bits: Bits;
  /** Whether the weight is [inputs, outputs]. Its parts never are. */
  readonly isTransposed: boolean;
  /** The layers change in place, so whatever refers to them still does. */
  replace(parts: QuantizedParts<Tensor>): void;
}

/** A subclass may do anything with its weight. */
const isIn = ({ layer }: Field, { prototype }: { prototype: object }): boolean =>
  Object.getPrototypeOf(layer) === prototype && !Object.hasOwn(layer, "forward");

const isLookup = (field: Field): boolean => isIn(field, Embedding);
const isTransposed = (field: Field): boolean => isIn(field, TransposedLinear);
const isWeight = (field: Field): boolean =>
  field.localName === "weight" && (isLookup(field) || isTransposed(field) || isIn(field, Linear));

function replace(fields: readonly Field[], { levels, scales }: QuantizedParts<Tensor>): void {
  uninterrupted(() => {
    for (const field of fields) {
      const { layer, tensor } = field;
      const columns = tensor.shape[isTransposed(field) ? 0 : 1];
      const { prototype } = isLookup(field) ? QuantizedEmbedding : QuantizedLinear;
      Reflect.deleteProperty(layer, "weight");
      Object.setPrototypeOf(layer, prototype);
      Object.assign(layer, { levels, scales, dtype: tensor.dtype, columns, buffers: ["levels", "scales"] });
    }
    forgetSearches();
  });
}

/** A vocabulary's table and its head always get eight bits, since four there cost more than in all other layers. */
export function quantizable(model: Module, format: WeightFormat, pattern?: Pattern): Target[] {
  const all = model[ALL_FIELDS]("quantize");
  const weights = all.filter(isWeight);
  const isLarge = (field: Field): boolean => !isLookup(field) || field.tensor.shape[0] > SMALL_TABLE;
  const wanted = new Set(pattern === undefined ? weights.filter(isLarge) : matching("quantize", weights, pattern));
  const tables = weights
    .filter(isLookup)
    .filter(isLarge)
    .map(({ tensor }) => String(tensor.shape));
  return [...groupBy(all, ({ tensor }) => tensor)]
    .filter(([, fields]) => fields.some((field) => wanted.has(field)))
    .filter(([, fields]) => fields.every((field) => isWeight(field) && isTransposed(field) === isTransposed(fields[0])))
    .map(([weight, fields]) => ({
      weight,
      names: fields.map(({ name }) => name),
      bits: format === "int8" || fields.some(isLookup) || tables.includes(String(weight.shape)) ? 8 : 4,
      isTransposed: isTransposed(fields[0]),
      replace: (parts) => replace(fields, parts),
    }));
}

export interface QuantizeOptions {
  /** What each weight is stored as: "int8" by default. */
  readonly weights?: WeightFormat;
  /** The layers to quantise, as for `freeze`. By default, every `Linear`, and every `Embedding` but small ones. */
  readonly targets?: Pattern;
}

function partsOf({ weight, bits, isTransposed: flips }: Target): QuantizedParts<Tensor> {
  return scoped(() => {
    const value = Tensor.valueFor("quantize", weight);
    const { levels, scales } = quantizeRows(flips ? transpose(value) : value, bits);
    return { levels: Tensor.build(() => levels), scales: Tensor.build(() => scales) };
  });
}

/** Rounds the weights of a network's linear layers and embeddings to 8 or 4 bits, in place, and gives the network. */
export function quantize<Model extends Module>(model: Model, options: QuantizeOptions = {}): Model {
  if (!(model instanceof Module)) throw new TypeError(`quantize: expected an nn.Module, but got ${quote(model)}.`);
  checkOptions("quantize", options, ["weights", "targets"]);
  unrepeatable("calls nn.quantize(). Call it outside the function");
  const format = checkChoice("quantize", "weights", options.weights ?? "int8", WEIGHT_FORMATS);
  const targets = quantizable(model, format, options.targets);
  if (targets.length === 0) {
    throw new RangeError(
      `quantize: ${model.constructor.name} has no weight to quantise. That takes an nn.Linear or a large ` +
        "nn.Embedding that is still in floats, is no subclass, and shares its weight only with such layers.",
    );
  }
  const parts = targets.map(partsOf);
  uninterrupted(() => targets.forEach((target, at) => target.replace(parts[at])));
  return model;
}
