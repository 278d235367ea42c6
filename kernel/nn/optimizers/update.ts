// One step of many parameters, as one primitive. Each kind of state is one flat tensor, with a stretch for each parameter.

import { inheritChecks } from "../../graph/checks.js";
import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { DTYPES, isHalf, type DType } from "../../graph/dtype.js";
import { definePrimitive } from "../../graph/primitive.js";
import { contiguousStrides, sizeOf, type Shape } from "../../graph/shape.js";
import { allocate, type Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { inOrder, type Job } from "../../ops/foreach/launch.js";
import { mapEach } from "../../ops/foreach/map.js";
import { restride } from "../../ops/shapes/views.js";
import type { Formula } from "./formulas.js";

/** The float32 copy of a half parameter, in which small steps are not lost. */
export const MASTER = "master";
/** In elements: a GPU's cache line. */
const ALIGNMENT = 32;

export const stateDType = (dtype: DType): DType => (isHalf(dtype) ? "float32" : dtype);

export function stateNames({ moments }: Formula, dtype: DType): readonly string[] {
  return isHalf(dtype) ? [...moments, MASTER] : moments;
}

/** Where each parameter's stretch starts, and then the flat tensor's length. */
export function offsetsOf(parameters: readonly { readonly shape: Shape }[]): number[] {
  const offsets = [0];
  for (const { shape } of parameters) offsets.push(offsets.at(-1)! + Math.ceil(sizeOf(shape) / ALIGNMENT) * ALIGNMENT);
  return offsets;
}

export function stretchOf(flat: Value, offset: number, shape: Shape): Value {
  return restride(flat, shape, (view) => ({ strides: contiguousStrides(shape), offset: view.offset + offset }));
}

/** The copy holds while it rounds to the parameter. Whatever has since replaced the parameter outranks it. */
const EXACT = Object.fromEntries(
  (["float16", "bfloat16"] as const).map((dtype) => [
    dtype,
    defineCode(([own, master]) => `float(${DTYPES[dtype].stored}(${master})) == ${own} ? ${master} : ${own}`),
  ]),
);

interface Params {
  readonly formula: Formula;
  readonly scalarCount: number;
}

interface Parts {
  readonly scalars: readonly Value[];
  readonly state: readonly Value[];
  readonly members: { readonly parameter: Value; readonly gradient: Value; readonly decay: Value }[];
}

function takeApart(inputs: readonly Value[], { formula, scalarCount }: Params): Parts {
  const first = scalarCount + stateNames(formula, inputs.at(-3)!.dtype).length;
  const members: Parts["members"] = [];
  for (let at = first; at < inputs.length; at += 3) {
    members.push({ parameter: inputs[at], gradient: inputs[at + 1], decay: inputs[at + 2] });
  }
  return { scalars: inputs.slice(0, scalarCount), state: inputs.slice(scalarCount, first), members };
}

/**
 * Takes the formula's scalars, the state, and then each parameter with its gradient and its decay. The parameters have
 * one dtype. Gives the new parameters, and then the new state.
 */
export const update = definePrimitive<Params>({
  name: "optimizer",
  shape(inputs, params) {
    const { state, members } = takeApart(inputs, params);
    return [...members.map(({ parameter }) => parameter), ...state].map(({ dtype, shape }) => ({ dtype, shape }));
  },
  gradient: "none",
  implementations: [
    (inputs, params, outlines) => {
      const { scalars, state, members } = takeApart(inputs, params);
      const checks = inheritChecks(inputs);
      const outputs = outlines.map(({ dtype, shape }) => allocate(inputs[0].device, dtype, shape, checks));
      const offsets = offsetsOf(members.map(({ parameter }) => parameter));
      const jobs = members.map(({ parameter: given, gradient: slope, decay }, at): Job => {
        const { dtype, shape } = inOrder(given);
        const moments = state.map((flat) => stretchOf(flat, offsets[at], shape));
        const parameter = isHalf(dtype) ? compute("step", EXACT[dtype], "float32", [given, moments.pop()!]) : given;
        const gradient = astype(inOrder(slope), parameter.dtype);
        const results = params.formula.advance({ parameter, gradient, moments, scalars, decay });
        return {
          // Storing the first rounds it.
          results: isHalf(dtype) ? [...results, results[0]] : results,
          targets: [
            { value: outputs[at], offset: 0 },
            ...outputs.slice(members.length).map((value) => ({ value, offset: offsets[at] })),
          ],
        };
      });
      mapEach(jobs);
      return outputs;
    },
  ],
});
