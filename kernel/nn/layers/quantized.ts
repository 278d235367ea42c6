// What `nn.quantize` turns linear layers and embeddings into. Their weights are buffers, and are not trained.

import { isFloat, promote, type FloatDType } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { productDType } from "../../graph/precision.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { constant, type Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { project } from "../../ops/matmul/project.js";
import { BLOCK, fromParts, inWholeBlocks } from "../../ops/matmul/quantize.js";
import type { Quantized } from "../../ops/matmul/quantized.js";
import { along, slice } from "../../ops/shapes/slice.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import { beside, optional } from "../arguments.js";
import { idsFor } from "../ids.js";
import { adapted } from "../lora/adapter.js";
import { CONVERT, Module } from "./module.js";

export abstract class QuantizedLayer extends Module {
  /** The weight's integers. At four bits, each byte has two. */
  declare levels: Tensor;
  /** One for each 32 weights of a row. */
  declare scales: Tensor;
  /** Of the weight that it stands for. */
  declare dtype: FloatDType;
  /** The length of a row of the weight. */
  declare readonly columns: number;

  /** The weight as floats, expanded anew each time. */
  get weight(): Tensor {
    return Tensor.build(() => rowsOf(this));
  }

  set weight(_: Tensor) {
    throw new TypeError(
      `${this.constructor.name}: its weight cannot be assigned. Change the model before quantising it.`,
    );
  }

  /** @internal */
  override [CONVERT](dtype: FloatDType): void {
    this.dtype = dtype;
  }
}

function matrixOf(layer: QuantizedLayer): Quantized {
  const [levels, scales] = [layer.levels, layer.scales].map((part) => Tensor.valueFor(layer.constructor.name, part));
  const matrix = fromParts({ levels, scales });
  const [rows, depth] = [scales.shape[0], scales.shape[1] * BLOCK];
  const isOfBytes = levels.dtype === "int8" || levels.dtype === "uint8";
  if (isOfBytes && isFloat(scales.dtype) && sameShape(levels.shape, [rows, (depth * matrix.bits) / 8])) return matrix;
  throw new RangeError(
    `${layer.constructor.name}: levels of ${levels.dtype} ${formatShape(levels.shape)} do not go with scales of ` +
      `${scales.dtype} ${formatShape(scales.shape)}. Take both from a layer that was quantised to the same bits.`,
  );
}

function rowsOf(layer: QuantizedLayer, indices?: Value): Value {
  const padded = matrixOf(layer).expand(indices, layer.dtype);
  return slice(padded, along(padded.shape.length - 1, [0, layer.columns]));
}

/** x × weightᵀ + bias. */
export class QuantizedLinear extends QuantizedLayer {
  declare bias: Tensor | undefined;

  get inputs(): number {
    return this.columns;
  }

  get outputs(): number {
    return this.scales.shape[0];
  }

  forward(x: TensorLike): Tensor {
    const output = Tensor.build(() => {
      const weight = matrixOf(this);
      const value = beside("QuantizedLinear", weight.scales, x);
      checkSameDevice("QuantizedLinear", [value, weight.scales]);
      if (value.shape.at(-1) !== this.inputs) {
        throw new RangeError(
          `QuantizedLinear: an input of ${formatShape(value.shape)} does not suit a layer of ${this.inputs} inputs.`,
        );
      }
      const dtype = productDType(promote("QuantizedLinear", value.dtype, this.dtype));
      const bias = optional("QuantizedLinear", value, this.bias);
      return project({ x: inWholeBlocks(astype(value, dtype)), layers: [{ weight, bias }] });
    });
    return adapted(this, x, output);
  }
}

/** A table with a row for each id. */
export class QuantizedEmbedding extends QuantizedLayer {
  forward(ids: TensorLike): Tensor {
    return Tensor.build(() => {
      const outline = constant(this.scales.device, this.dtype, [this.scales.shape[0], this.columns], 0);
      return rowsOf(this, idsFor("Embedding", outline, 0, ids).ids);
    });
  }
}
