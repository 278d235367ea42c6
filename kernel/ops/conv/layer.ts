// A convolution of a model that infers, with the steps after it. On a CPU they are one launch, whose result lies with its
// channels last.

import { storedInLayout } from "../../graph/channels-last.js";
import { routineBackend } from "../../graph/routine.js";
import { sameShape, sizeOf } from "../../graph/shape.js";
import { isTaping } from "../../graph/tape.js";
import type { Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { add, clip } from "../elementwise/elementwise.js";
import { widenOnCpu } from "../elementwise/widen-halves.js";
import { project } from "../matmul/project.js";
import { Quantized } from "../matmul/quantized.js";
import { expandDims, moveAxis, reshape, squeeze } from "../shapes/views.js";
import { conv, type ConvSettings } from "./conv.js";
import { convolveChannelsLast } from "./cpu-channels-last.js";
import type { Finish } from "./epilogue.js";
import { asOneRow, isNarrow } from "./routines.js";
import { resolveSliding, type Convolution } from "./sliding.js";

export interface ConvLayer extends ConvSettings, Omit<Finish, "norm"> {
  readonly x: Value;
  /** Levels are [filters, channels], for a kernel of one tap. */
  readonly weight: Value | Quantized;
}

/** So few pixels take as long as reading the weights does, as in a decoder's step. */
const FEW_PIXELS = 8;

function finished(result: Value, { residual, range }: ConvLayer): Value {
  const sum = residual ? add(result, residual) : result;
  return range ? clip(sum, ...range) : sum;
}

function asLinear(layer: ConvLayer): Value {
  const { x, weight, bias } = layer;
  const pixels = reshape(storedInLayout(x, true), [x.shape[0], ...x.shape.slice(2), x.shape[1]]);
  const matrix = weight instanceof Quantized ? weight : reshape(weight, weight.shape.slice(0, 2));
  return finished(moveAxis(project({ x: pixels, layers: [{ weight: matrix, bias }] }), x.shape.length - 1, 1), layer);
}

function inOneLaunch({ x, bias, residual, range }: ConvLayer, weight: Value, geometry: Convolution): Value | undefined {
  const [filters, rank] = [weight.shape[0], geometry.kernel.length];
  const fits =
    (x.dtype === "float16" || x.dtype === "float32") &&
    [weight, bias, residual].every((each) => !each || each.dtype === x.dtype) &&
    (!bias || bias.size === filters);
  if (!fits || rank > 2 || isNarrow(filters / geometry.groups, weight.shape, geometry)) return undefined;
  if (rank === 2) return convolveChannelsLast(x, weight, geometry, false, { bias, residual, range });
  // A view of a lazy value would store it with its channels first.
  const asRow = (value: Value): Value => moveAxis(reshape(storedInLayout(value, true), pixelsOf(value)), 3, 1);
  const pixelsOf = ({ shape: [images, channels, length] }: Value): number[] => [images, 1, length, channels];
  const finish = { bias, residual: residual && asRow(residual), range };
  const result = convolveChannelsLast(asRow(x), expandDims(weight, 2), asOneRow(geometry), false, finish);
  return result && squeeze(result, [2]);
}

/** Rounds to the dtype of `x` after the bias, and after the residual. */
export function convolveLayer(layer: ConvLayer): Value {
  const { x, weight, bias, groups = 1 } = layer;
  const ones = x.shape.slice(2).map(() => 1);
  const shape = weight instanceof Quantized ? [...weight.shape, ...ones] : weight.shape;
  const dense = (): Value => (weight instanceof Quantized ? reshape(weight.expand(), shape) : weight);
  const isPlain =
    shape.length === x.shape.length && shape[1] * groups === x.shape[1] && shape[0] % groups === 0 && x.size > 0;
  if (isPlain && sizeOf(shape) > 0 && !isTaping()) {
    const geometry = { ...resolveSliding("conv", x.shape.slice(2), shape.slice(2), layer), groups };
    // The routine reads a residual as it writes, so one that broadcasts is added afterwards.
    if (layer.residual && !sameShape(layer.residual.shape, [x.shape[0], shape[0], ...geometry.output]))
      return finished(convolveLayer({ ...layer, residual: undefined, range: undefined }), layer);
    const isPointwise =
      sizeOf([groups, ...geometry.kernel, ...geometry.stride]) === 1 && sameShape(geometry.input, geometry.output);
    if (isPointwise && (weight instanceof Quantized || x.size / shape[1] <= FEW_PIXELS)) return asLinear(layer);
    const isOnCpu = routineBackend(x.device) === "cpu" && sizeOf(geometry.output) > 0;
    const result = isOnCpu && inOneLaunch(layer, dense(), geometry);
    if (result) return result;
  }
  const sums = conv("conv", widenOnCpu(x), widenOnCpu(dense()), layer);
  return finished(astype(bias ? add(widen(sums), reshape(bias, [bias.size, ...ones])) : sums, x.dtype), layer);
}
