// Gives a blank model its weights. Each is put together from blocks of rows, which are converted, transposed or
// quantised one at a time, so that no second copy of a large matrix exists.

import { groupBy } from "../base/group-by.js";
import type { DType, FloatDType } from "../graph/dtype.js";
import { evaluate, writeInto } from "../graph/evaluate.js";
import { type Shape } from "../graph/shape.js";
import { allocate, scoped, type Value } from "../graph/value.js";
import { astype } from "../ops/elementwise/apply.js";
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
  readonly #rows: Rows;

  /** Several fields hold a tied weight. */
  constructor(private readonly fields: readonly Field[]) {
    const [{ name, tensor }] = fields;
    [this.name, this.shape, this.dtype] = [name, tensor.shape, tensor.dtype];
    this.#rows = new Rows(this.shape[0], outlineOf(fields[0]).isTransposed);
  }

  /** What the layer's constructor gave it, such as the ones of a norm. */
  get blank(): Tensor {
    return this.fields[0].tensor;
  }

  /** `rows` makes a block, in any dtype, whose first row is `first`. */
  add(first: number, rows: () => Value): void {
    scoped(() => this.#rows.write(astype(rows(), this.dtype), first));
  }

  finish(): void {
    const tensor = this.#rows.finish();
    for (const field of this.fields) field.put(tensor);
  }
}

export function weightsOf(blank: Blank, dtype: FloatDType): Weight[] {
  return Array.from(
    groupBy(storedFields(blank), ({ tensor }) => tensor),
    ([tensor, fields]) => {
      const typed = fields[0].isParameter && tensor.dtype !== dtype ? tensor.astype(dtype) : tensor;
      for (const field of fields) field.put(typed);
      return new Weight(fields);
    },
  );
}
