// The elementwise steps after a convolution that the CPU's routine can do as it writes its result.

import type { Epilogue } from "../../graph/epilogue.js";
import { sameShape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { relu6 } from "../elementwise/activations.js";
import type { Elementwise } from "../elementwise/apply.js";
import { add, mul, relu, sub } from "../elementwise/elementwise.js";
import { operandsOf } from "../matmul/product.js";

/**
 * (x + bias − mean) × scale + shift + residual, and then a clamp. The first four have a number for each channel, and all
 * have the convolution's dtype. The sum is rounded to that before the residual, and after it.
 */
export interface Finish {
  readonly bias?: Value;
  /** A batch norm that infers, in float32. */
  readonly norm?: readonly [mean: Value, scale: Value, shift: Value];
  readonly residual?: Value;
  readonly range?: readonly [least: number, most: number];
}

/** Undefined if the epilogue has other steps, or is not all in float32. */
export function finishOf(epilogue: Epilogue): Finish | undefined {
  const { source, result } = epilogue;
  const follows = (value: Value): boolean =>
    value === source || (value.form.kind === "computed" && value.form.operands.some(follows));
  const channelwise = [source.shape[1], ...source.shape.slice(2).map(() => 1)];
  const isPerChannel = ({ shape }: Value): boolean =>
    [channelwise, [1, ...channelwise]].some((each) => sameShape(each, shape));
  const isWhole = ({ shape }: Value): boolean => sameShape(shape, source.shape);

  let rest = result;
  /** Takes off the last step if it is this operation, and gives its other operand. */
  const take = (operation: Elementwise, suits: (other: Value) => boolean): Value | undefined => {
    const operands = operandsOf(epilogue, rest, operation);
    const [own, other] = operation === sub || follows(operands[0] ?? source) ? operands : operands.toReversed();
    if (!other || follows(other) || other.dtype !== "float32" || !suits(other)) return undefined;
    rest = own;
    return other;
  };
  const [[rectified], [capped]] = [relu, relu6].map((each) => operandsOf(epilogue, rest, each));
  const range = (rectified ?? capped) && ([0, capped ? 6 : Infinity] as const);
  rest = rectified ?? capped ?? rest;
  const residual = take(add, isWhole);
  const last = take(add, isPerChannel);
  const scale = last && take(mul, isPerChannel);
  const mean = scale && take(sub, isPerChannel);
  const bias = scale ? take(add, isPerChannel) : last;
  if (rest !== source || source.dtype !== "float32" || (scale && !mean)) return undefined;
  return { bias, norm: mean && [mean, scale!, last!], residual, range };
}
