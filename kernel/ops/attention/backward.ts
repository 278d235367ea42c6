// The primitive that gives the gradients of queries, keys and values. It finds each tile of scores again from the stats.

import { definePrimitive, type Outline, type Specialist } from "../../graph/primitive.js";
import { sameShape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { concat, split } from "../shapes/concat.js";
import { gradientsByShader } from "./backward-shader.js";
import { gradientsOnCpu } from "./cpu.js";
import { gradientsByCudnn } from "./cudnn.js";
import { attentionOf, reorder, specialistOf, storedShape } from "./problem.js";
import type { Attention, AttentionGradient, Kernel, Layout, Scoring } from "./problem.js";
import { unfusedGradients } from "./unfused.js";

interface Params extends Scoring {
  readonly layout: Layout;
}

function problemOf([result, stats, ofResult, ...rest]: readonly Value[], params: Params): AttentionGradient {
  return { ...attentionOf(rest, params), result, stats, ofResult };
}

function outlinesOf({ queries, keys, values }: Attention, layout: Layout): Outline[] {
  const packed = queries.shape.with(1, queries.shape[1] + 2 * keys.shape[1]);
  const shapes = layout === "packed" ? [packed] : [queries.shape, keys.shape, values.shape];
  return shapes.map((shape) => ({ dtype: queries.dtype, shape: storedShape(shape, layout) }));
}

function viewsOf(outputs: readonly Value[], { queries, keys }: Attention, { layout }: Params): Value[] {
  const [heads, keyHeads] = [queries.shape[1], keys.shape[1]];
  const parts = layout === "packed" ? split(outputs[0], [heads, heads + keyHeads], 2) : outputs;
  return parts.map((part) => reorder(part, layout));
}

const fused = (kernel: Kernel<AttentionGradient>): Specialist<Params> => specialistOf(kernel, problemOf, viewsOf);

const differentiate = definePrimitive<Params>({
  name: "attention gradient",
  shape: (inputs, params) => outlinesOf(problemOf(inputs, params), params.layout),
  gradient: "fallback",
  implementations: [
    fused(gradientsOnCpu),
    fused(gradientsByCudnn),
    fused(gradientsByShader),
    (inputs, params, [{ dtype }]) => {
      const problem = problemOf(inputs, params);
      const gradients = unfusedGradients(problem, problem.ofResult, [true, true, true]);
      const parts = gradients.slice(0, 3).map((gradient) => reorder(astype(gradient!, dtype), params.layout));
      return params.layout === "packed" ? [concat(parts, 2)] : parts;
    },
  ],
});

/** Whether the queries, the keys and the values were cut from one value, as from one projection. */
function isPacked({ queries, keys, values }: Attention): boolean {
  const [base, ...others] = [queries, keys, values].map(({ form }) => (form.kind === "view" ? form.base : undefined));
  const fit = sameShape(keys.shape, values.shape) && sameShape(keys.shape, queries.shape.with(1, keys.shape[1]));
  return fit && others.every((other) => other === base) && base?.size === queries.size + 2 * keys.size;
}

/** The gradients are stored as the inputs are, so that the views that led to those are undone with no copy. */
export function fusedGradients(problem: AttentionGradient, ofResult: Layout): Value[] {
  const { queries, keys, values, mask, scale, diagonal } = problem;
  const layout = (ofResult === "positions" || queries.shape[1] === 1) && isPacked(problem) ? "packed" : ofResult;
  const inputs = [problem.result, problem.stats, problem.ofResult, queries, keys, values, ...(mask ? [mask] : [])];
  const params = { scale, diagonal, layout };
  return viewsOf(differentiate(inputs, params), problem, params);
}
