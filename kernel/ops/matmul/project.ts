// The primitive of projections. In a graph that has no gradient, it takes in the norm before it, the layers beside it,
// and the gate or the residual after it.

import { wholeBase } from "../../graph/evaluate.js";
import { productDType } from "../../graph/precision.js";
import { definePrimitive, type Application } from "../../graph/primitive.js";
import { isTaping } from "../../graph/tape.js";
import { openGraph, type Value } from "../../graph/value.js";
import { silu } from "../elementwise/activations.js";
import { operandsIn } from "../elementwise/apply.js";
import { mul } from "../elementwise/elementwise.js";
import { pendingNorm } from "../norm/norm.js";
import { transpose } from "../shapes/views.js";
import { projectFew, suitsFewRows } from "./few-rows.js";
import { inSteps } from "./many-rows.js";
import { matmul } from "./matmul.js";
import { addedBy } from "./product.js";
import { MAX_LAYERS, type Layer, type Projection } from "./projection.js";
import { Quantized, type Format } from "./quantized.js";
import { remembering } from "../../graph/eager.js";
import { stepListener } from "../../graph/steps.js";

/** A value's place among the primitive's inputs. */
type Place = number | undefined;

interface LayerParams {
  readonly places: readonly [table: Place, scales: Place, offsets: Place, bias: Place];
  readonly outputs: number;
  readonly format: Format | undefined;
}

interface Params {
  readonly places: readonly [gamma: Place, beta: Place, residual: Place];
  readonly eps: number | undefined;
  readonly layers: readonly LayerParams[];
  readonly isGated: boolean;
}

function takeApart({ x, norm, layers, isGated = false, residual }: Projection): [Value[], Params] {
  const inputs = [x];
  const place = (value: Value | undefined): Place => value && inputs.push(value) - 1;
  const ofLayer = ({ weight, bias }: Layer): LayerParams => {
    const [table, scales, offsets] = weight instanceof Quantized ? weight.tables : [weight];
    return {
      places: [place(table), place(scales), place(offsets), place(bias)],
      outputs: weight.shape[0],
      format: weight instanceof Quantized ? weight.format : undefined,
    };
  };
  const places = [place(norm?.weight), place(norm?.bias), place(residual)] as const;
  return [inputs, { places, eps: norm?.eps, layers: layers.map(ofLayer), isGated }];
}

function putTogether({ inputs, params }: Application<Params>): Projection {
  const at = (place: Place): Value | undefined => (place === undefined ? undefined : inputs[place]);
  const layers = params.layers.map(({ places, format }): Layer => {
    const [table, scales, offsets, bias] = places.map(at);
    return { weight: format ? Quantized.of(format, [table, scales, offsets]) : table!, bias };
  });
  const [gamma, beta, residual] = params.places.map(at);
  const norm = gamma && { weight: gamma, bias: beta, eps: params.eps! };
  return { x: inputs[0], norm, layers, isGated: params.isGated, residual };
}

/** Everything about a layer but its elements and its count of outputs. */
function formatOf({ weight, bias }: Layer): string {
  if (!(weight instanceof Quantized)) return `${weight.dtype} ${bias?.dtype}`;
  const { bits, levels, scales, offsets, roundsInputs } = weight;
  return `${bits} ${roundsInputs} ${levels.dtype} ${scales.dtype} ${scales.shape[1]} ${offsets?.dtype} ${bias?.dtype}`;
}

/** One projection with the layers of all, if they can share a launch. */
function joined(projections: readonly Projection[]): Projection | undefined {
  const [{ x, norm, layers: own }] = projections;
  const layers = projections.flatMap((each) => each.layers);
  const areAlike = projections.every(
    (each) =>
      each.x === x &&
      each.norm?.weight === norm?.weight &&
      each.norm?.bias === norm?.bias &&
      each.norm?.eps === norm?.eps &&
      each.layers.length === 1 &&
      formatOf(each.layers[0]) === formatOf(own[0]) &&
      !each.residual,
  );
  return areAlike && layers.length <= MAX_LAYERS && suitsFewRows({ x, norm, layers }) ? { x, norm, layers } : undefined;
}

const fewRows = definePrimitive<Params>({
  name: "project",
  shape: ([x], { layers: [first] }) => [{ dtype: x.dtype, shape: x.shape.with(-1, first.outputs) }],
  gradient: "fallback",
  fuses: true,
  implementations: [
    (inputs, params) => projectFew(putTogether({ inputs, params })),
    (inputs, params) => inSteps(putTogether({ inputs, params })),
  ],
  withEpilogue(inputs, params, epilogue) {
    const [projection, residual] = [putTogether({ inputs, params }), addedBy(epilogue, epilogue.result)];
    if (!residual || projection.residual || projection.isGated) return undefined;
    return suitsFewRows({ ...projection, residual }) ? projectFew({ ...projection, residual })[0] : undefined;
  },
  together(calls) {
    const projection = joined(calls.map(putTogether));
    return projection && projectFew(projection);
  },
});

const isFusing = (): boolean => openGraph.current !== undefined && !isTaping();

/** silu(first) × second as one projection, if `value` is that of two which have not run. */
function asGated(value: Value): Projection | undefined {
  const factors = operandsIn(value, mul);
  const gate = factors.findIndex((factor) => operandsIn(factor, silu).length > 0);
  const calls = gate < 0 ? [] : [operandsIn(factors[gate], silu)[0], factors[1 - gate]].map(fewRows.pending);
  const both = calls[0] && calls[1] && joined([putTogether(calls[0]), putTogether(calls[1])]);
  const isSquare = both?.layers[0].weight.shape[0] === both?.layers[1].weight.shape[0];
  return both && isSquare ? { ...both, isGated: true } : undefined;
}

/** What it takes in is left unused in the graph, and so is computed only if something else reads it. */
function withWhatCameBefore(projection: Projection): Projection {
  const gated = asGated(projection.x);
  if (gated && suitsFewRows(gated)) return { ...projection, x: fewRows(...takeApart(gated))[0] };
  const before = projection.norm ? undefined : pendingNorm(projection.x);
  return before && suitsFewRows({ ...projection, ...before }) ? { ...projection, ...before } : projection;
}

/** For a projection of one layer. */
export function project(projection: Projection): Value {
  if (stepListener.current) return stepListener.current.note("projection", project, projection);
  if (!suitsFewRows(projection)) return inSteps(projection)[0];
  return fewRows(...takeApart(isFusing() ? withWhatCameBefore(projection) : projection))[0];
}

/** x × weightᵀ + bias, in the precision of products. */
export function linear(x: Value, weight: Value, bias: Value | undefined): Value {
  if (stepListener.current) return stepListener.current.note("linear", linear, x, weight, bias);
  if (isFusing() && weight.dtype === x.dtype && productDType(x.dtype) === x.dtype && wholeBase(weight)) {
    const projection = { x, layers: [{ weight, bias }] };
    if (weight.device === x.device && suitsFewRows(projection)) return project(projection);
  }
  return unfusedLinear(bias ? [x, weight, bias] : [x, weight], undefined)[0];
}

const unfusedLinear = remembering(([x, weight, bias]) => [matmul(x, transpose(weight), bias)]);
