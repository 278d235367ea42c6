// One layer and direction of an LSTM or a GRU over a whole sequence, as a primitive.

import { promote, type DType } from "../../graph/dtype.js";
import { productDType } from "../../graph/precision.js";
import { definePrimitive, type Outline } from "../../graph/primitive.js";
import { routineBackend } from "../../graph/routine.js";
import { isTracked, tapes } from "../../graph/tape.js";
import { constant, type Value } from "../../graph/value.js";
import { stepListener } from "../../graph/steps.js";
import { astype, widen } from "../elementwise/apply.js";
import { add } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { linear } from "../matmul/project.js";
import { concat } from "../shapes/concat.js";
import { slice } from "../shapes/slice.js";
import { expandDims, reshape, swapAxes, transpose } from "../shapes/views.js";
import { FORMULAS } from "./formulas.js";
import { sweepOnCpu } from "./sweep-cpu.js";
import { sweepByShader } from "./sweep-shader.js";
import type { Formula, Sweep } from "./sweep.js";

export type Kind = keyof typeof FORMULAS;

/** By PyTorch's names, and with its order of gates. */
export interface Weights {
  readonly weight_ih: Value;
  readonly weight_hh: Value;
  readonly bias_ih?: Value;
  readonly bias_hh?: Value;
}

interface Params {
  readonly kind: Kind;
  readonly isReversed: boolean;
  readonly precision: DType;
  readonly pass: "forward" | "training" | "backward";
}

const formulaOf = ({ kind, pass }: Params): Formula => FORMULAS[kind][pass];

function outlinesOf(params: Params, { shape: [steps, batch] }: Value, weight: Value): Outline[] {
  const parts = Object.values(formulaOf(params).writes);
  return parts.map((count) => ({ dtype: "float32", shape: [steps, batch, count * weight.shape[1]] }));
}

function run(params: Params, rest: Omit<Sweep, "formula" | "precision" | "isReversed">): Value[] {
  const sweep = { ...rest, ...params, formula: formulaOf(params) };
  return Object.values((routineBackend(rest.weight.device) === "cpu" ? sweepOnCpu : sweepByShader)(sweep));
}

const isZero = ({ form }: Value): boolean => form.kind === "constant" && form.scalar === 0;

const backward = definePrimitive<Params>({
  name: "recurrent gradient",
  shape: ([slopes, weight], params) => outlinesOf(params, slopes, weight),
  gradient: () => {
    throw new Error("A recurrent layer's fused gradient has no gradient of its own.");
  },
  implementations: [
    ([slopes, weight, ofOutputs, firstState], params) =>
      run(params, {
        weight: expandDims(weight, 0),
        reads: { slopes, of_outputs: ofOutputs },
        firstLeft: undefined,
        firstState,
        steps: slopes.shape[0],
      }),
  ],
});

/** Its last input is an LSTM's first cell, or a GRU's hidden bias. An LSTM's second output is its last cell. */
const forward = definePrimitive<Params>({
  name: "recurrent",
  shape([given, weight, h], params) {
    const outlines = outlinesOf(params, given, weight);
    return params.kind === "LSTM" ? outlines.with(1, { dtype: "float32", shape: h.shape }) : outlines;
  },
  gradient([ofOutputs, ofCell], { inputs: [, weight, h], outputs, params, wanted }) {
    const { kind, isReversed, precision } = params;
    const [all, slopes] = [outputs[0], outputs.at(-1)!];
    const zeros = ({ device, shape }: Value): Value => constant(device, "float32", shape, 0);
    const inputs = [slopes, weight, ofOutputs ?? zeros(all), ofCell ?? zeros(h)];
    const found = backward(inputs, { ...params, pass: "backward", isReversed: !isReversed });
    const [ofGiven, ofSums, carried] = [found[0], found.at(-2)!, found.at(-1)!];

    const product = (a: Value, b: Value): Value => matmul(astype(a, precision), astype(b, precision));
    const atFirst = (value: Value): Value => slice(value, [isReversed ? -1 : 0]);
    const ofWeight = (): Value => {
      const first = expandDims(widen(h), 0);
      const earlier = concat(isReversed ? [slice(all, [[1, null]]), first] : [first, slice(all, [[0, -1]])], 0);
      const [left, right] = [ofSums, earlier].map((each) => reshape(each, [-1, each.shape[2]]));
      return product(transpose(left), right);
    };
    const ofH = (): Value => {
      const through = product(atFirst(ofSums), weight);
      return kind === "LSTM" ? through : add(through, atFirst(carried));
    };
    const ofLast = (): Value => (kind === "LSTM" ? atFirst(carried) : ofSums);
    return [(): Value => ofGiven, ofWeight, ofH, ofLast].map((gradient, at) => (wanted[at] ? gradient() : undefined));
  },
  implementations: [
    ([given, weight, h, last], params) => {
      const isLstm = params.kind === "LSTM";
      const results = run(params, {
        weight: swapAxes(reshape(weight, [-1, h.shape[1], h.shape[1]]), 1, 2),
        reads: isLstm ? { given } : { given, bias: last },
        firstLeft: isZero(h) ? undefined : h,
        firstState: isLstm ? last : h,
        steps: given.shape[0],
      });
      return isLstm ? results.with(1, slice(results[1], [params.isReversed ? 0 : -1])) : results;
    },
  ],
});

/** One step would not repay laying out the weight, and a gradient of a gradient needs separate operations. */
export function suitsWholeSequence({ shape: [steps, batch] }: Value): boolean {
  return steps > 1 && batch > 0 && tapes.current.length <= 1;
}

/** Gives every step's output, and then each part of the final state, in float32. */
export function runWholeSequence(
  kind: Kind,
  weights: Weights,
  sequence: Value,
  memory: readonly Value[],
  isReversed: boolean,
): Value[] {
  if (stepListener.current)
    return stepListener.current.note(kind, runWholeSequence, kind, weights, sequence, memory, isReversed);
  const [{ weight_ih, weight_hh, bias_ih, bias_hh }, [h, c]] = [weights, memory];
  const isLstm = kind === "LSTM";
  const dtype = promote(kind, sequence.dtype, weight_hh.dtype);
  const bias = isLstm && bias_ih && bias_hh ? add(widen(bias_ih), bias_hh) : bias_ih;
  const given = linear(astype(sequence, dtype), weight_ih, bias);
  const last = isLstm ? c : (bias_hh ?? constant(h.device, "float32", [weight_hh.shape[0]], 0));
  const inputs = [given, weight_hh, h, last];
  const pass = inputs.some(isTracked) ? "training" : "forward";
  const [outputs, cell] = forward(inputs, { kind, isReversed, precision: productDType(dtype), pass });
  return [outputs, slice(outputs, [isReversed ? 0 : -1]), ...(isLstm ? [cell] : [])];
}
