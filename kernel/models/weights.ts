// Gives a blank model its weights. Each is put together from blocks of rows, which are converted, transposed or
// quantised one at a time, so that no second copy of a large matrix exists.

import { groupBy } from "../base/group-by.js";
import type { DType, FloatDType } from "../graph/dtype.js";
import { evaluate, writeInto } from "../graph/evaluate.js";
import { type Shape } from "../graph/shape.js";
import { allocate, scoped, type Value } from "../graph/value.js";
import { quantizable, type Target, type WeightFormat } from "../nn/quantize.js";
import { astype } from "../ops/elementwise/apply.js";
import { quantizeRows, type QuantizedParts } from "../ops/matmul/quantize.js";
import { transpose } from "../ops/shapes/views.js";
import type { Field } from "../tensor/parameters/owners.js";
import { Tensor } from "../tensor/tensor.js";
import type { Blank } from "./build.js";
import { storedFields } from "./matching.js";
import { outlineOf } from "./origin.js";

/** A tensor that is written a block of rows at a time. */
class Rows {
  #whole: Value | undefined;

  /** With `isTransposed`, the tensor is a view of memory in which each row is a column. */
  constructor(
    private readonly count: number,
    private readonly isTransposed: boolean = false,
  ) {}

  write(block: Value, first: number): void {
    const shape = block.shape.with(0, this.count);
    const inMemory = this.isTransposed ? shape.toReversed() : shape;
    this.#whole ??= allocate(block.device, block.dtype, inMemory).retain();
    if (this.isTransposed) writeInto(this.#whole, { strides: [this.count, 1], offset: first }, transpose(block));
    else {
      const rowBytes = block.byteLength / block.shape[0];
      evaluate(block).copyTo(evaluate(this.#whole), { destinationOffset: first * rowBytes });
    }
  }

  finish(): Tensor {
    const whole = this.#whole!;
    const tensor = Tensor.build(() => (this.isTransposed ? transpose(whole) : whole));
    whole.release();
    return tensor;
  }
}

/** One of a model's tensors. Add all of its rows, and then finish it. */
export class Weight {
  readonly name: string;
  readonly shape: Shape;
  readonly dtype: DType;
  readonly #floats: Rows;
  readonly #parts: QuantizedParts<Rows>;

  /** Several fields hold a tied weight. */
  constructor(
    private readonly fields: readonly Field[],
    private readonly target: Target | undefined,
  ) {
    const [{ name, tensor }] = fields;
    [this.name, this.shape, this.dtype] = [name, tensor.shape, tensor.dtype];
    const { isTransposed } = outlineOf(fields[0]);
    const outputs = this.shape[isTransposed ? 1 : 0];
    this.#floats = new Rows(this.shape[0], isTransposed);
    this.#parts = { levels: new Rows(outputs), scales: new Rows(outputs) };
  }

  /** What the layer's constructor gave it, such as the ones of a norm. */
  get blank(): Tensor {
    return this.fields[0].tensor;
  }

  /** `rows` makes a block, in any dtype, whose first row is `first`. */
  add(first: number, rows: () => Value): void {
    const { target } = this;
    scoped(() => {
      if (!target) this.#floats.write(astype(rows(), this.dtype), first);
      // Each of its outputs needs every row of the file.
      else if (target.isTransposed) this.#floats.write(rows(), first);
      else this.#quantize(rows(), first, target);
    });
  }

  /** Gives the tensor, unless it is quantised. */
  finish(): Tensor | undefined {
    const { target } = this;
    if (!target) {
      const tensor = this.#floats.finish();
      for (const field of this.fields) field.put(tensor);
      return tensor;
    }
    if (target.isTransposed) {
      using floats = this.#floats.finish();
      scoped(() => this.#quantize(transpose(Tensor.valueFor("quantize", floats)), 0, target));
    }
    target.replace({ levels: this.#parts.levels.finish(), scales: this.#parts.scales.finish() });
    return undefined;
  }

  #quantize(rows: Value, first: number, { bits }: Target): void {
    const { levels, scales } = quantizeRows(rows, bits);
    this.#parts.levels.write(levels, first);
    this.#parts.scales.write(scales, first);
  }
}

export function weightsOf(blank: Blank, dtype: FloatDType, format: WeightFormat | undefined): Weight[] {
  const groups = [...groupBy(storedFields(blank), ({ tensor }) => tensor).values()];
  for (const fields of groups) {
    const [{ tensor, isParameter }] = fields;
    const typed = isParameter ? tensor.astype(dtype) : tensor;
    for (const field of fields) field.put(typed);
  }
  const targets = new Map((format ? quantizable(blank.model, format) : []).map((target) => [target.weight, target]));
  return groups.map((fields) => new Weight(fields, targets.get(fields[0].tensor)));
}
