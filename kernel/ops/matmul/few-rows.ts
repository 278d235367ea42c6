// Linear layers on a few rows, as in a decoding step. Their time is that of reading the weights, so those are read once,
// in their own dtype. A launch can cost as much again, so the steps around them share it.

import { isFloat } from "../../graph/dtype.js";
import { wholeBase } from "../../graph/evaluate.js";
import { routineBackend } from "../../graph/routine.js";
import { styleOf } from "../../graph/shaders/style.js";
import { sameShape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { transpose } from "../shapes/views.js";
import { onCpu, suitsCpu } from "./few-rows-cpu.js";
import { onGpu, suitsGpu } from "./few-rows-gpu.js";
import { addedBy, type Method, type Product } from "./product.js";
import type { Layer, Projection } from "./projection.js";
import { Quantized } from "./quantized.js";
import { rounded } from "./rounding.js";

function isPlain({ weight, bias }: Layer, depth: number): boolean {
  const isMatrix = weight.shape.length === 2 && weight.shape[0] > 0 && weight.shape[1] === depth;
  const isOfFloats = weight instanceof Quantized || isFloat(weight.dtype);
  return isMatrix && isOfFloats && (!bias || sameShape(bias.shape, [weight.shape[0]]));
}

/** Whether the rows are few enough for the device, and everything has the plain shape. */
export function suitsFewRows(projection: Projection): boolean {
  const { x, layers, norm, residual } = projection;
  const depth = x.shape.at(-1)!;
  const rows = x.size / depth;
  const fits =
    layers.every((layer) => isPlain(layer, depth)) &&
    (!norm || (norm.weight.size === depth && (norm.bias?.size ?? depth) === depth)) &&
    (!residual ||
      (residual.dtype === x.dtype && sameShape(residual.shape, x.shape.with(-1, layers[0].weight.shape[0]))));
  if (!fits || !isFloat(x.dtype) || !(rows >= 1)) return false;
  if (routineBackend(x.device) === "cpu") return suitsCpu(projection, rows);
  return styleOf(x.device) === "cooperative" && suitsGpu(projection, rows);
}

export function projectFew(projection: Projection): Value[] {
  const { device, size, shape } = projection.x;
  return (routineBackend(device) === "cpu" ? onCpu : onGpu)(projection, size / shape.at(-1)!);
}

/** Beyond these, tiles are faster. A small weight is not worth a shader for its own depth. */
const MOST_ROWS_OF_A_PRODUCT = 4;
const LEAST_WEIGHTS = 2 ** 14;

function asProjection({ a, b, bias, precision }: Product): Projection {
  return { x: astype(a, precision), layers: [{ weight: rounded(transpose(b), precision), bias }] };
}

/** For a product with a weight of [outputs, inputs], as `nn.linear` has it. */
export const ON_FEW_ROWS: Method = {
  suits({ a, b, bias, precision, dtype, batch, transposesLeft, rows }) {
    if (rows > MOST_ROWS_OF_A_PRODUCT || b.size < LEAST_WEIGHTS || batch.length > 0 || transposesLeft) return false;
    const weight = b.form.kind === "view" ? transpose(b) : undefined;
    return (
      dtype === precision &&
      weight !== undefined &&
      !!wholeBase(weight) &&
      suitsFewRows({ x: a, layers: [{ weight, bias }] })
    );
  },
  run: (product) => projectFew(asProjection(product)),
  runWith(product, epilogue) {
    const residual = addedBy(epilogue, epilogue.result);
    const isResidual = residual?.dtype === product.dtype && sameShape(residual.shape, product.shape);
    return isResidual ? projectFew({ ...asProjection(product), residual })[0] : undefined;
  },
};
