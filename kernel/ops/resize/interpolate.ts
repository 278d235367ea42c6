// PyTorch's interpolate, one axis at a time. Each new pixel is a weighted sum of a few old ones, which the host works out.

import { floatFor } from "../../graph/dtype.js";
import { remembering } from "../../graph/eager.js";
import { keep, upload } from "../../graph/evaluate.js";
import { fractionsBeside } from "../../graph/host/upload.js";
import { checkShape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { stepListener } from "../../graph/steps.js";
import { astype, widen } from "../elementwise/apply.js";
import { add, mul } from "../elementwise/elementwise.js";
import { gather } from "../indexing/gather.js";
import { sum } from "../reduce/reduce.js";
import { slice } from "../shapes/slice.js";
import { reshape } from "../shapes/views.js";
import { windowsOf } from "./antialias.js";

export type Method = "nearest" | "nearest-exact" | "area" | "bilinear" | "bicubic";

export interface Interpolation {
  /** "bilinear" and "bicubic" stand for their kind, along any number of axes. */
  readonly method: Method;
  readonly alignCorners: boolean;
  readonly antialias: boolean;
}

export interface Stretch {
  readonly length: number;
  /** Old pixels for each new one. */
  readonly scale: number;
}

/** The weights of some old pixels in a row, from `first` on. Past an edge, that is the edge's pixel. */
type Window = (pixel: number) => { readonly first: number; readonly weights: ArrayLike<number> };

/** Keys's cubic, with PyTorch's a = −0.75. */
const cubic = (x: number): number => (x <= 1 ? (1.25 * x - 2.25) * x * x + 1 : -0.75 * (((x - 5) * x + 8) * x - 4));

function windowFor(source: number, { length, scale: given }: Stretch, how: Interpolation): Window {
  const { method, alignCorners, antialias } = how;
  if (method === "nearest" || method === "nearest-exact") {
    // PyTorch finds the pixel in float32, which decides those that fall on a boundary.
    const centre = method === "nearest" ? 0 : 0.5;
    return (pixel) => ({ first: Math.floor(Math.fround((pixel + centre) * Math.fround(given))), weights: [1] });
  }
  if (method === "area") {
    return (pixel) => {
      const first = Math.floor((pixel * source) / length);
      const count = Math.ceil(((pixel + 1) * source) / length) - first;
      return { first, weights: Array(count).fill(1 / count) };
    };
  }
  const scale = alignCorners ? (length > 1 ? (source - 1) / (length - 1) : 0) : given;
  if (antialias) return windowsOf(source, scale, method).at;
  return (pixel) => {
    const position = alignCorners ? pixel * scale : (pixel + 0.5) * scale - 0.5;
    const [below, share] = [Math.floor(position), position - Math.floor(position)];
    return method === "bilinear"
      ? { first: below, weights: [1 - share, share] }
      : { first: below - 1, weights: [1 + share, share, 1 - share, 2 - share].map(cubic) };
  };
}

/** Up to here, the terms are written out in one elementwise shader. */
const MOST_UNROLLED = 4;

function filtered(value: Value, axis: number, length: number, window: Window): Value {
  const windows = Array.from({ length }, (_, pixel) => window(pixel));
  const taps = windows.reduce((most, { weights }) => Math.max(most, weights.length), 0);
  const [places, shares] = [new Uint32Array(taps * length), new Float64Array(taps * length)];
  windows.forEach(({ first, weights }, pixel) => {
    for (let tap = 0; tap < taps; tap++) {
      const place = first + Math.min(tap, weights.length - 1);
      places[tap * length + pixel] = Math.min(Math.max(place, 0), value.shape[axis] - 1);
      shares[tap * length + pixel] = weights[tap] ?? 0;
    }
  });
  const indices = upload(value.device, "uint32", [taps, length], places);
  if (taps === 1) return gather(value, slice(indices, [0]), axis);
  const weights = reshape(fractionsBeside(value, shares), [taps, length, ...value.shape.slice(axis + 1).map(() => 1)]);
  const term = (...tap: number[]): Value => mul(widen(gather(value, slice(indices, tap), axis)), slice(weights, tap));
  if (taps > MOST_UNROLLED) return sum(term(), { axes: [axis] });
  return Array.from({ length: taps }, (_, tap) => term(tap)).reduce((total, each) => add(total, each));
}

/** Whether other runtimes have it as one operation. */
function isCommon({ shape }: Value, stretches: readonly Stretch[], { method, antialias }: Interpolation): boolean {
  if (shape.length !== 4 || stretches.length !== 2 || antialias) return false;
  const factors = stretches.map(({ length }, at) => length / shape[2 + at]);
  const isExact = stretches.every(({ scale }, at) => Math.abs(scale * factors[at] - 1) < 1e-9);
  return isExact && (method === "bilinear" || (method === "nearest" && factors.every(Number.isInteger)));
}

/** Stretches the last axes, which are not empty. */
export function interpolate(image: Value, stretches: readonly Stretch[], how: Interpolation): Value {
  if (stepListener.current && isCommon(image, stretches, how))
    return stepListener.current.note("interpolate", interpolate, image, stretches, how);
  return remembered([image], [stretches, how])[0];
}

const remembered = remembering<readonly [readonly Stretch[], Interpolation]>(([image], [stretches, how]) => [
  keep(stretchAxes(image, stretches, how)),
]);

function stretchAxes(image: Value, stretches: readonly Stretch[], how: Interpolation): Value {
  const first = image.shape.length - stretches.length;
  checkShape("interpolate", [...image.shape.slice(0, first), ...stretches.map(({ length }) => length)]);
  // Picking along the last axis is slowest, so it is done while there are fewest rows.
  const grows = stretches[0].length > image.shape[first];
  const order = grows ? [...stretches.keys()].reverse() : [...stretches.keys()];
  const resized = order.reduce((value, at) => {
    const [axis, stretch] = [first + at, stretches[at]];
    if (stretch.length === value.shape[axis] && stretch.scale === 1) return value;
    return filtered(value, axis, stretch.length, windowFor(value.shape[axis], stretch, how));
  }, image);
  return how.method.startsWith("nearest") ? resized : astype(resized, floatFor(image.dtype));
}
