// The constants of a program, in the types that its file holds.

import type { TypedArray } from "../../graph/dtype.js";
import { download } from "../../graph/evaluate.js";
import { formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { scoped, type Value } from "../../graph/value.js";
import { astype, where, widen } from "../../ops/elementwise/apply.js";
import { abs, clip, div, gt, round } from "../../ops/elementwise/elementwise.js";
import { isInf } from "../../ops/elementwise/non-finite.js";
import { fromParts, quantizeRows } from "../../ops/matmul/quantize.js";
import { Quantized } from "../../ops/matmul/quantized.js";
import { any, max } from "../../ops/reduce/reduce.js";
import { reshape } from "../../ops/shapes/views.js";
import type { ElementType } from "../format/program.js";

export type Float = "float16" | "float32";
/** The types that Core ML computes in. */
export type Element = Float | "int32" | "bool";
export type WeightFormat = "int8" | "int4";

export const GREATEST_HALF = 65504;
/** coremltools leaves smaller weights as they are. */
const LEAST_QUANTIZED = 2048;
const BLOCK = 32;

/** Elements that are computed only when they are written, so that one weight at a time is in memory. */
export interface Weight {
  /** Uses with the same source, shape and `role` share one constant. */
  readonly source: Value;
  readonly role: string;
  /** Whether the `weights` option applies to it. */
  readonly isLayers: boolean;
  make(): Value | Quantized;
}

export interface Elements {
  readonly element: ElementType;
  readonly shape: Shape;
  readonly bytes: Uint8Array;
}

export const bytesOf = ({ buffer, byteOffset, byteLength }: TypedArray): Buffer =>
  Buffer.from(buffer, byteOffset, byteLength);

function arrayOf(value: Value, element: Element | "int8", shape: Shape): Elements {
  return { element, shape, bytes: bytesOf(download(astype(value, element))) };
}

const HALF_INFINITIES = [0x7c00, 0xfc00];

/** A layer's weight that rounds to infinity would spoil every result. */
function checkedForOverflow(array: Elements, source: Value): Elements {
  const { buffer, byteOffset, byteLength } = array.bytes;
  const halves = array.element === "float16" ? new Uint16Array(buffer, byteOffset, byteLength / 2) : undefined;
  if (!HALF_INFINITIES.some((bits) => halves?.includes(bits))) return array;
  // A table of masks has infinities of its own.
  if (download(any(isInf(source), { axes: [...source.shape.keys()] }))[0]) return array;
  throw new RangeError(
    `coreml.export: a weight of ${formatShape(array.shape)} has numbers past ${GREATEST_HALF}, which float16 cannot hold. Write { precision: "float32" }.`,
  );
}

/** Symmetric levels, with a scale for each output channel. */
function byChannel(weight: Value, element: Element): [Elements, Elements] {
  const { shape } = weight;
  const rows = reshape(weight, [shape[0], -1]);
  const fitted = astype(div(widen(max(abs(rows), { axes: [1], keepDims: true })), 127), element);
  const scales = where(gt(fitted, 0), fitted, 1);
  const levels = clip(round(div(widen(rows), scales)), -127, 127);
  return [arrayOf(levels, "int8", shape), arrayOf(scales, element, shape.map(() => 1).with(0, shape[0]))];
}

function byBlock({ bits, bytes, scales }: Quantized, element: Element, shape: Shape): [Elements, Elements] {
  const levels: Elements = { element: bits === 4 ? "int4" : "int8", shape, bytes: bytesOf(download(bytes)) };
  return [levels, arrayOf(scales, element, shape.with(1, scales.shape[1]))];
}

/** Gives its elements, or else its levels and their scales. */
export function arraysOf(weight: Weight, element: Element, shape: Shape, format?: WeightFormat): Elements[] {
  return scoped(() => {
    const made = weight.make();
    if (made instanceof Quantized && made.roundsInputs && (!format || format === `int${made.bits}`))
      return byBlock(made, element, shape);
    const value = made instanceof Quantized ? made.expand() : made;
    const isFloat = element.startsWith("float");
    if (!weight.isLayers || !isFloat) return [arrayOf(value, element, shape)];
    if (!format || shape.length < 2 || sizeOf(shape) < LEAST_QUANTIZED)
      return [checkedForOverflow(arrayOf(value, element, shape), value)];
    // Four bits are too coarse for a whole channel.
    if (format === "int8" || shape[1] % BLOCK !== 0 || sizeOf(shape.slice(2)) > 1) return byChannel(value, element);
    return byBlock(fromParts(quantizeRows(reshape(value, shape.slice(0, 2)), 4)), element, shape);
  });
}
