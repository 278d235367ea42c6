// A matrix product as its implementations see it.

import type { DType } from "../../graph/dtype.js";
import type { Epilogue } from "../../graph/epilogue.js";
import type { Outline } from "../../graph/primitive.js";
import { sameShape, sizeOf, type Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype, operandsIn, widen, type Elementwise } from "../elementwise/apply.js";
import { add } from "../elementwise/elementwise.js";
import { sum } from "../reduce/reduce.js";
import { broadcastTo, reshape, swapAxes } from "../shapes/views.js";
import { rounded } from "./rounding.js";

/** a × b + bias, rounded to `dtype`, which is `precision` or float32. */
export interface Product extends Outline {
  readonly a: Value;
  readonly b: Value;
  /** One for each column. */
  readonly bias: Value | undefined;
  /** What `a` and `b` are rounded to first. */
  readonly precision: DType;
  /** What their leading axes broadcast to. If it is empty, those axes count as more rows. */
  readonly batch: Shape;
  /** Whether `a` is to be transposed, once it is a matrix. */
  readonly transposesLeft: boolean;
  /** Whether there is a second result: the sum of each row of the left matrix, as float32. It never goes with a bias. */
  readonly hasSums: boolean;
  readonly rows: number;
  readonly depth: number;
  readonly columns: number;
}

/** One way to compute products. */
export interface Method {
  /** It queues nothing. */
  suits(product: Product): boolean;
  run(product: Product): readonly Value[];
  /** Gives the epilogue's result, unless it cannot do that work. */
  runWith?(product: Product, epilogue: Epilogue): Value | undefined;
}

export function outlinesOf({ dtype, shape, hasSums, rows }: Product): Outline[] {
  return [{ dtype, shape }, ...(hasSums ? [{ dtype: "float32", shape: [rows] } as const] : [])];
}

export const multiplicationsOf = ({ shape, depth }: Product): number => sizeOf(shape) * depth;

/** With a vector on one side no element is used twice, so tiles gain nothing over a fused reduction. */
export function isVectorProduct(product: Product): boolean {
  return (product.rows === 1 || product.columns === 1) && multiplicationsOf(product) < 2 ** 31;
}

/** The operands as […, rows, depth] and […, depth, columns], each in its precision unless it `staysAsItIs`. */
export function matricesOf(product: Product, staysAsItIs: (operand: Value) => boolean = () => false): Value[] {
  const { batch, transposesLeft, rows, depth, columns, precision } = product;
  const [a, b] = [product.a, product.b].map((operand) =>
    staysAsItIs(operand) ? operand : rounded(operand, precision),
  );
  if (batch.length > 0 || (a.shape.length === 2 && !transposesLeft)) return [a, b];
  const left = transposesLeft ? swapAxes(reshape(a, [depth, rows]), 0, 1) : reshape(a, [rows, depth]);
  return [left, reshape(b, [depth, columns])];
}

/** The operands as [count, rows, depth] and [count, depth, columns]. */
export function stacksOf(product: Product): Value[] {
  const { batch } = product;
  return matricesOf(product).map((matrices) => {
    const lengths = matrices.shape.slice(-2);
    return reshape(broadcastTo(matrices, [...batch, ...lengths], "matmul"), [sizeOf(batch), ...lengths]);
  });
}

/** The results, from a bare product, by separate operations. */
export function completed(product: Product, bare: Value): Value[] {
  const { bias, dtype, shape, hasSums } = product;
  const shaped = reshape(bare, shape);
  const result = astype(bias ? add(widen(shaped), bias) : shaped, dtype);
  return hasSums ? [result, sum(widen(matricesOf(product)[0]), { axes: [1] })] : [result];
}

/** The operands of `value`, if it is that operation in the dtype of the epilogue's source. */
export function operandsOf({ source }: Epilogue, value: Value, operation: Elementwise): readonly Value[] {
  return value.dtype === source.dtype ? operandsIn(value, operation) : [];
}

/** What `value` adds to the epilogue's source, if it is such a sum. */
export function addedBy(epilogue: Epilogue, value: Value): Value | undefined {
  const terms = operandsOf(epilogue, value, add);
  return terms.includes(epilogue.source) ? terms.find((term) => term !== epilogue.source) : undefined;
}

/** The product that gives `value`, if that only adds a bias to the epilogue's source, and would be rounded alike. */
export function withBiasOf(product: Product, epilogue: Epilogue, value: Value): Product | undefined {
  if (value === epilogue.source) return product;
  const bias = addedBy(epilogue, value);
  const isBias = bias && !product.bias && product.dtype === "float32" && sameShape(bias.shape, [product.columns]);
  return isBias ? { ...product, bias } : undefined;
}
