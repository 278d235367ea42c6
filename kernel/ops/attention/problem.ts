// What every implementation of attention is given, and how its results are stored.

import { inheritChecks } from "../../graph/checks.js";
import type { DType } from "../../graph/dtype.js";
import type { Specialist } from "../../graph/primitive.js";
import type { Shape } from "../../graph/shape.js";
import { allocate, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { swapAxes } from "../shapes/views.js";

export const MAX_HEAD_LENGTH = 256;
export const FEW_QUERIES = 4;

export interface Scoring {
  readonly scale: number;
  /** If given, a query sees only the keys whose index is at most its own plus this. */
  readonly diagonal: number | undefined;
}

/** Each is [batch, heads, rows, columns]. Several heads of queries may share each head of keys and values. */
export interface Attention extends Scoring {
  readonly queries: Value;
  readonly keys: Value;
  readonly values: Value;
  /** True to allow a pair, or a float to add to its score. */
  readonly mask: Value | undefined;
}

export interface AttentionGradient extends Attention {
  readonly result: Value;
  /** See `statsShape`. */
  readonly stats: Value;
  readonly ofResult: Value;
}

export function attentionOf([queries, keys, values, mask]: readonly Value[], { scale, diagonal }: Scoring): Attention {
  return { queries, keys, values, mask, scale, diagonal };
}

/**
 * The stats are float32: for each query, the log-sum-exp of its scores, or 0 if it sees no key. A float mask can make
 * the greatest score so large that adding to it changes nothing. With one, that score and the rest are kept apart.
 */
export function statsShape({ queries, mask }: Attention): Shape {
  return queries.shape.with(3, mask && mask.dtype !== "bool" ? 2 : 1);
}

/** Whether the fused kernels take it. */
export function isFusable({ queries, keys, values }: Attention): boolean {
  const isEmpty = queries.size === 0 || keys.size === 0 || values.size === 0;
  return !isEmpty && Math.max(queries.shape[3], values.shape[3]) <= MAX_HEAD_LENGTH;
}

/**
 * The order in memory. "positions" is [batch, rows, heads, columns], as a projection leaves it. "packed" is the same
 * for one value that holds the heads of queries, then of keys, then of values.
 */
export type Layout = "heads" | "positions" | "packed";

/** From [batch, heads, rows, columns] to the stored order, and back. */
export const reorder = (value: Value, layout: Layout): Value => (layout === "heads" ? value : swapAxes(value, 1, 2));

export function storedShape(shape: Shape, layout: Layout): Shape {
  return layout === "heads" ? shape : [shape[0], shape[2], shape[1], shape[3]];
}

/**
 * Fills a primitive's outputs, or gives false if the problem does not suit it. `newOutputs` allocates them, if need be
 * in another dtype, and gives views of them as [batch, heads, rows, columns].
 */
export type Kernel<Problem> = (problem: Problem, newOutputs: (dtype?: DType) => readonly Value[]) => boolean;

export function specialistOf<Problem extends Attention, Params>(
  kernel: Kernel<Problem>,
  problemOf: (inputs: readonly Value[], params: Params) => Problem,
  viewsOf: (outputs: readonly Value[], problem: Problem, params: Params) => readonly Value[],
): Specialist<Params> {
  return (inputs, params, outlines) => {
    const problem = problemOf(inputs, params);
    let outputs: readonly Value[] = [];
    const newOutputs = (wanted?: DType): readonly Value[] => {
      const checks = inheritChecks(inputs);
      outputs = outlines.map(({ dtype, shape }) => allocate(inputs[0].device, wanted ?? dtype, shape, checks));
      return viewsOf(outputs, problem, params);
    };
    if (!isFusable(problem) || !kernel(problem, newOutputs)) return undefined;
    return outputs.map((output, at) => astype(output, outlines[at].dtype));
  };
}
