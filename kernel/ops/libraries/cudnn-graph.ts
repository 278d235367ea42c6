// Describes a graph of operations in the terms of cuDNN's back-end API, for native/host/cuda/cudnn.cc to plan. The
// numbers are those of cudnn_graph.h.

import type { DType } from "../../graph/dtype.js";
import { contiguousStrides, type Shape } from "../../graph/shape.js";
import type { Sliding } from "../conv/sliding.js";

const DATA_TYPES = { float32: 0, float16: 2, int32: 4, bfloat16: 9, bool: 11 };
export type DataType = keyof typeof DATA_TYPES;

const POINTWISE = {
  add: 0,
  mul: 1,
  div: 6,
  sub: 9,
  exp: 13,
  log: 15,
  greaterOrEqual: 303,
  less: 304,
  and: 400,
  index: 501,
  select: 601,
};
const REDUCTIONS = { sum: 0, max: 3 };
const NOTES = { tensorCore: 0, downConvertsInputs: 1, reducedPrecisionReduction: 2, nondeterministic: 4 };
const TYPE = {
  dataType: 1,
  boolean: 2,
  int64: 3,
  float: 4,
  convolutionMode: 7,
  pointwiseMode: 14,
  descriptor: 15,
  reduction: 18,
};
const KIND = {
  pointwise: 0,
  convolution: 1,
  pointwiseOperation: 13,
  tensor: 17,
  matmul: 18,
  matmulOperation: 19,
  reduction: 21,
  reductionOperation: 22,
  reshapeOperation: 31,
};
const TENSOR = {
  alignment: 900,
  dataType: 901,
  dimensions: 902,
  strides: 903,
  id: 906,
  isVirtual: 907,
  isByValue: 908,
};
/** For each, the kind of its operation and the name of its first attribute. */
const CONVOLUTIONS = { forward: [10, 700], inputGradient: [12, 706], weightGradient: [11, 712] };
export type ConvolutionPass = keyof typeof CONVOLUTIONS;
const HEURISTICS = { quick: 0, learned: 1 };
const CROSS_CORRELATION = 1;
export const ALIGNMENT = 16;

type Attribute = readonly [name: number, type: number, ...values: number[]];

/** A tensor in the graph. */
export interface Node {
  readonly index: number;
  readonly shape: Shape;
  readonly strides: readonly number[];
}

export const swapLastTwo = (items: readonly number[]): number[] => [items[0], items[1], items[3], items[2]];

export class CudnnGraph {
  readonly #descriptors: number[][] = [];
  readonly #operations: number[] = [];
  #buffers = 0;
  #scalars = 0;
  /** Of the operands of its products. */
  readonly dataType: DataType;
  /** Releases before this one, such as 91002 for 9.10.2, are not to run it. */
  leastVersion = 0;
  /** Which of cuDNN's models ranks the engines. Neither times them. */
  heuristic: keyof typeof HEURISTICS = "quick";

  constructor(dtype: DType) {
    this.dataType = dtype as DataType;
  }

  /** The buffers come first, in the order in which the routine gets them, and then the scalars. */
  buffer(shape: Shape, strides: readonly number[], dtype: DType): Node {
    return this.#tensor(++this.#buffers, dtype as DataType, shape, strides);
  }

  scalar(): Node {
    return this.#tensor(this.#buffers + ++this.#scalars, "float32", [1, 1, 1, 1], [1, 1, 1, 1], TENSOR.isByValue);
  }

  /** A result that is never stored. */
  virtual(shape: Shape, dataType: DataType = "float32", strides: readonly number[] = contiguousStrides(shape)): Node {
    return this.#tensor(1000 + this.#descriptors.length, dataType, shape, strides, TENSOR.isVirtual);
  }

  pointwise(
    name: keyof typeof POINTWISE,
    operands: readonly Node[],
    into: DataType | Node = "float32",
    axis?: number,
  ): Node {
    const result = typeof into === "string" ? this.virtual(operands[0].shape, into) : into;
    const settings = this.#describe(KIND.pointwise, [
      [0, TYPE.pointwiseMode, POINTWISE[name]],
      [1, TYPE.dataType, DATA_TYPES[into === "bool" ? "bool" : "float32"]],
      ...(axis === undefined ? [] : [[9, TYPE.int64, axis] as const]),
    ]);
    const ports = operands.map(({ index }, port): Attribute => [[751, 752, 758][port], TYPE.descriptor, index]);
    this.#operate(KIND.pointwiseOperation, [
      [750, TYPE.descriptor, settings],
      ...ports,
      [753, TYPE.descriptor, result.index],
    ]);
    return result;
  }

  /** Down to the shape of the result: by default, along the last axis. */
  reduce(name: keyof typeof REDUCTIONS, operand: Node, result: Node = this.virtual(operand.shape.with(-1, 1))): Node {
    const settings = this.#describe(KIND.reduction, [
      [1600, TYPE.reduction, REDUCTIONS[name]],
      [1601, TYPE.dataType, DATA_TYPES.float32],
    ]);
    this.#operate(KIND.reductionOperation, links(1610, operand.index, result.index, settings));
    return result;
  }

  /** Swaps the last two of four axes, and gives the result the graph's own type. */
  transpose({ index, shape, strides }: Node): Node {
    const result = this.virtual(swapLastTwo(shape), this.dataType, swapLastTwo(strides));
    this.#operate(KIND.reshapeOperation, links(2200, index, result.index));
    return result;
  }

  /** `lengths` gives, for each of the batch, how many rows, columns or terms are real, where not all are. */
  matmul(a: Node, b: Node, result: Node, lengths: readonly (Node | undefined)[] = []): Node {
    const settings = this.#describe(KIND.matmul, [[1500, TYPE.dataType, DATA_TYPES.float32]]);
    this.#operate(KIND.matmulOperation, [
      ...links(1520, a.index, b.index, result.index, settings),
      ...lengths.flatMap((node, at) => (node ? links(1525 + at, node.index) : [])),
    ]);
    return result;
  }

  /** The pass writes one of the three, or its gradient, from the other two. */
  convolve(
    pass: ConvolutionPass,
    input: Node,
    weight: Node,
    result: Node,
    { stride, dilation, padding }: Sliding,
  ): void {
    const settings = this.#describe(KIND.convolution, [
      [100, TYPE.dataType, DATA_TYPES.float32],
      [101, TYPE.convolutionMode, CROSS_CORRELATION],
      [106, TYPE.int64, stride.length],
      [102, TYPE.int64, ...dilation],
      [103, TYPE.int64, ...stride],
      [104, TYPE.int64, ...padding.map(([, after]) => after)],
      [105, TYPE.int64, ...padding.map(([before]) => before)],
    ]);
    const [kind, first] = CONVOLUTIONS[pass];
    this.#operate(kind, [
      [first, TYPE.float, 1],
      [first + 1, TYPE.float, 0],
      ...links(first + 2, settings, weight.index, input.index, result.index),
    ]);
  }

  toString(): string {
    // Tensor cores would cut float32 to TF32.
    const { tensorCore, ...inexact } = NOTES;
    const refused = [...Object.values(inexact), ...(this.dataType === "float32" ? [tensorCore] : [])];
    const counted = (items: readonly (number | number[])[]): string => `${items.length} ${items.flat().join(" ")}`;
    const lists = [refused, this.#descriptors, this.#operations].map(counted);
    return [this.leastVersion, HEURISTICS[this.heuristic], this.#buffers, this.#scalars, ...lists].join(" ");
  }

  #tensor(id: number, dataType: DataType, shape: Shape, strides: readonly number[], flag?: number): Node {
    const index = this.#describe(KIND.tensor, [
      [TENSOR.dataType, TYPE.dataType, DATA_TYPES[dataType]],
      [TENSOR.dimensions, TYPE.int64, ...shape],
      [TENSOR.strides, TYPE.int64, ...strides],
      [TENSOR.id, TYPE.int64, id],
      [TENSOR.alignment, TYPE.int64, ALIGNMENT],
      ...(flag ? [[flag, TYPE.boolean, 1] as const] : []),
    ]);
    return { index, shape, strides };
  }

  #describe(kind: number, attributes: readonly Attribute[]): number {
    const fields = attributes.flatMap(([name, type, ...values]) => [name, type, values.length, ...values]);
    return this.#descriptors.push([kind, attributes.length, ...fields]) - 1;
  }

  #operate(kind: number, attributes: readonly Attribute[]): void {
    this.#operations.push(this.#describe(kind, attributes));
  }
}

/** Attributes with consecutive names, each of which holds one descriptor. */
function links(firstName: number, ...descriptors: number[]): Attribute[] {
  return descriptors.map((index, position) => [firstName + position, TYPE.descriptor, index]);
}
