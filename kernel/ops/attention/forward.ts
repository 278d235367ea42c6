// The primitive of attention. Its fused kernels never store the scores.

import { definePrimitive, type Specialist } from "../../graph/primitive.js";
import { checkShape, sizeOf } from "../../graph/shape.js";
import { isTracked } from "../../graph/tape.js";
import { constant, type Value } from "../../graph/value.js";
import { stepListener } from "../../graph/steps.js";
import { attendByMps } from "../libraries/mps.js";
import { fusedGradients } from "./backward.js";
import { attendOnCpu } from "./cpu.js";
import { attendByCudnn } from "./cudnn.js";
import { attendFew, windowOn } from "./few-queries.js";
import { attendByShader } from "./forward-shader.js";
import { attentionOf, FEW_QUERIES, isFusable, reorder, specialistOf, statsShape, storedShape } from "./problem.js";
import type { Attention, Kernel, Layout, Scoring } from "./problem.js";
import { attendUnfused, unfusedGradients } from "./unfused.js";

interface Params extends Scoring {
  readonly layout: Layout;
  /** Whether there is a second output, for the fused backward pass. */
  readonly keepsStats: boolean;
}

/** For an implementation that gives no stats. */
function resultOnly(attend: (attention: Attention) => Value | undefined): Specialist<Params> {
  return (inputs, params) => {
    const result = params.keepsStats ? undefined : attend(attentionOf(inputs, params));
    return result && [reorder(result, params.layout)];
  };
}

const fused = (kernel: Kernel<Attention>): Specialist<Params> =>
  specialistOf(kernel, attentionOf, ([result, ...stats], _, { layout }: Params) => [reorder(result, layout), ...stats]);

/** Where their own kernels do not suit, a few queries do better unfused than in tiles. Their scores are small. */
function attendIfFew(attention: Attention): Value | undefined {
  const { queries, keys, values, mask, scale, diagonal } = attention;
  if (queries.shape[2] > FEW_QUERIES || !isFusable(attention)) return undefined;
  const [q, k, v] = [queries, keys, values].map(windowOn);
  const few = { queries: q, keys: k, values: v, mask: mask && windowOn(mask), scale, diagonal };
  return attendFew(few) ?? attendUnfused(attention);
}

const attend = definePrimitive<Params>({
  name: "attention",
  shape(inputs, params) {
    const [{ dtype, shape }, , values] = inputs;
    const result = {
      dtype,
      shape: storedShape(checkShape("attention", shape.with(3, values.shape[3])), params.layout),
    };
    return params.keepsStats
      ? [result, { dtype: "float32", shape: statsShape(attentionOf(inputs, params)) }]
      : [result];
  },
  gradient([gradient], { inputs, outputs: [result, stats], params, wanted }) {
    if (!gradient || gradient.size === 0) return [];
    const [attention, ofResult] = [attentionOf(inputs, params), reorder(gradient, params.layout)];
    if (!stats) return unfusedGradients(attention, ofResult, wanted);
    return fusedGradients({ ...attention, result: reorder(result, params.layout), stats, ofResult }, params.layout);
  },
  implementations: [
    ([queries, keys], _, [{ dtype, shape }]) =>
      sizeOf(shape) === 0 || keys.shape[2] === 0 ? [constant(queries.device, dtype, shape, 0)] : undefined,
    resultOnly(attendIfFew),
    fused(attendOnCpu),
    fused(attendByCudnn),
    resultOnly(attendByMps),
    fused(attendByShader),
    (inputs, params) => [reorder(attendUnfused(attentionOf(inputs, params)), params.layout)],
  ],
});

function hasPositionsFirst({ form, shape }: Value): boolean {
  return form.kind === "view" && shape[1] > 1 && form.strides[2] > form.strides[1] && form.strides[1] > 0;
}

/**
 * Of queries, keys, values and perhaps a mask, as `Attention` has them. Heads that were cut from a projection give a
 * result in the same order, so that joining them again copies nothing.
 */
export function attendHeads(inputs: readonly Value[], scoring: Scoring): Value {
  if (stepListener.current) return stepListener.current.note("attendHeads", attendHeads, inputs, scoring);
  const attention = attentionOf(inputs, scoring);
  const { queries, keys, values, mask } = attention;
  const operands = [queries, keys, values];
  // A mask's gradient is as large as the scores, so fusing would save nothing.
  const keepsStats = operands.some(isTracked) && !(mask && isTracked(mask)) && isFusable(attention);
  const layout = operands.some(hasPositionsFirst) ? "positions" : "heads";
  return reorder(attend(inputs, { ...scoring, layout, keepsStats })[0], layout);
}
