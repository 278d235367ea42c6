// Gives a blank model its weights. Each is put together from blocks of rows, which are converted, transposed or
// quantised one at a time, so that no second copy of a large matrix exists.

import { groupBy } from "../base/group-by.js";
import type { DType, FloatDType } from "../graph/dtype.js";
import { evaluate, writeInto } from "../graph/evaluate.js";
import { type Shape } from "../graph/shape.js";
import { allocate, scoped, type Value } from "../graph/value.js";
import { quantizable, type Target, type WeightFormat } from "../nn/quantize.js";
import { astype } from "../ops/elementwise/apply.js";
import { mul } from "../ops/elementwise/elementwise.js";
import { random, type Seed } from "../ops/random/random.js";
import { BLOCK, quantizeRows, type QuantizedParts } from "../ops/matmul/quantize.js";
import { transpose } from "../ops/shapes/views.js";
import type { Field } from "../tensor/parameters/owners.js";
import { Tensor } from "../tensor/tensor.js";
import type { Blank } from "./build.js";
import { storedFields } from "./matching.js";
import { outlineOf } from "./origin.js";

/** A tensor that is written a block at a time, in order, along its first axis or a matrix's second. */
class Assembly {
  #whole: Value | undefined;
  #written = 0;

  constructor(private readonly axis: 0 | 1) {}

  /** `length` is that of the whole, along the axis. */
  append(block: Value, length: number): void {
    const whole = (this.#whole ??= allocate(block.device, block.dtype, block.shape.with(this.axis, length)).retain());
    if (this.axis === 1) writeInto(whole, { strides: [length, 1], offset: this.#written }, block);
    else evaluate(block).copyTo(evaluate(whole), { destinationOffset: this.#written * (whole.byteLength / length) });
    this.#written += block.shape[this.axis];
  }

  finish(view: (whole: Value) => Value = (whole) => whole): Tensor {
    const tensor = Tensor.build(() => view(this.#whole!));
    this.#whole!.release();
    return tensor;
  }
}

/** One of a model's tensors. Add all of its rows, in order, and then finish it. */
export class Weight {
  readonly name: string;
  readonly shape: Shape;
  readonly dtype: DType;
  /** Each block but the last has a multiple of this many rows. */
  readonly granule: number;
  /** A matrix of [inputs, outputs] lies in memory as [outputs, inputs]. */
  readonly #isTransposed: boolean;
  readonly #parts: Record<"floats" | keyof QuantizedParts, Assembly>;

  /** Several fields hold a tied weight. */
  constructor(
    private readonly fields: readonly Field[],
    private readonly target: Target | undefined,
  ) {
    const [{ name, tensor }] = fields;
    [this.name, this.shape, this.dtype] = [name, tensor.shape, tensor.dtype];
    this.#isTransposed = outlineOf(fields[0]).isTransposed;
    this.granule = this.#isTransposed ? BLOCK : 1;
    const [floats, levels, scales] = Array.from({ length: 3 }, () => new Assembly(this.#isTransposed ? 1 : 0));
    this.#parts = { floats, levels, scales };
  }

  /** `rows` makes a block, in any dtype. */
  add(rows: () => Value): void {
    scoped(() => {
      const [length] = this.shape;
      const block = this.#isTransposed ? transpose(rows()) : rows();
      if (!this.target) return this.#parts.floats.append(astype(block, this.dtype), length);
      const { levels, scales } = quantizeRows(block, this.target.bits);
      const scalesLength = Math.ceil(length / this.granule);
      const levelsToScale = this.#isTransposed ? levels.shape[1] / scales.shape[1] : 1;
      this.#parts.scales.append(scales, scalesLength);
      this.#parts.levels.append(levels, scalesLength * levelsToScale);
    });
  }

  /** Takes the place of `add` and `finish`. A vector keeps what its layer gave it: zeros for a bias, and ones for a norm. */
  draw(deviation: number, seed?: Seed): void {
    const [{ tensor }] = this.fields;
    this.add(() =>
      this.shape.length > 1
        ? mul(random("randn", tensor.device, "float32", this.shape, seed), deviation)
        : Tensor.valueFor("draw", tensor),
    );
    this.finish();
  }

  /** Gives the tensor, unless it is quantised. */
  finish(): Tensor | undefined {
    const { floats, levels, scales } = this.#parts;
    if (this.target) return void this.target.replace({ levels: levels.finish(), scales: scales.finish() });
    const tensor = floats.finish(this.#isTransposed ? transpose : undefined);
    for (const field of this.fields) field.put(tensor);
    return tensor;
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
