// The discrete Fourier transform along one axis, of any length.

import { definePrimitive } from "../../graph/primitive.js";
import { positions, type Value } from "../../graph/value.js";
import { astype, conj, where, widen } from "../elementwise/apply.js";
import { real } from "../elementwise/complex.js";
import { eq, lt, minimum, mul, or, sub } from "../elementwise/elementwise.js";
import { padWith } from "../shapes/pad.js";
import { along, slice } from "../shapes/slice.js";
import { chirp } from "./roots.js";
import { radicesOf, stockham, type Transform } from "./stockham.js";

/** Cuts an axis, or pads it with zeros. */
export function resized(x: Value, axis: number, length: number): Value {
  if (x.shape[axis] === length) return x;
  if (x.shape[axis] > length) return slice(x, along(axis, [0, length]));
  return padWith(
    x,
    x.shape.map((own, at) => [0, at === axis ? length - own : 0]),
    0,
  );
}

/** 0, 1, … `length` − 1, shaped to broadcast along an axis of `x`. */
function indicesAlong(x: Value, axis: number, length: number): Value {
  const ones = x.shape.map(() => 1);
  return positions(x.device, ones.with(axis, length), ones);
}

/** Bluestein's method: since 2jk = j² + k² − (k − j)², the transform is a convolution, which may have any length. */
function byConvolution(x: Value, { axis, isInverse, scale }: Transform): Value {
  const n = x.shape[axis];
  const length = 2 ** Math.ceil(Math.log2(2 * n - 1));
  const transform = (value: Value, isBack: boolean): Value =>
    stockham(value, { axis, isInverse: isBack, scale: isBack ? scale / length : 1 }, radicesOf(length)!);
  const wave = (k: Value): Value => (isInverse ? conj(chirp(k, n)) : chirp(k, n));
  const [factors, at] = [wave(indicesAlong(x, axis, n)), indicesAlong(x, axis, length)];
  const distance = minimum(at, sub(length, at));
  const filter = transform(where(lt(distance, n), conj(wave(distance)), 0), false);
  const signal = transform(resized(mul(x, factors), axis, length), false);
  return mul(resized(transform(mul(signal, filter), true), axis, n), factors);
}

const fourier = definePrimitive<Transform>({
  name: "fft",
  alsoTakes: ["complex64"],
  shape: ([{ shape }]) => [{ dtype: "complex64", shape }],
  gradient: ([gradient], { params }) => [fft(gradient!, { ...params, isInverse: !params.isInverse })],
  implementations: [
    ([x], { axis, scale }) => (x.size === 0 || x.shape[axis] === 1 ? [astype(mul(x, scale), "complex64")] : undefined),
    ([x], transform) => {
      const radices = radicesOf(x.shape[transform.axis]);
      return radices && [stockham(x, transform, radices)];
    },
    ([x], transform) => [byConvolution(x, transform)],
  ],
});

export function fft(x: Value, transform: Transform): Value {
  return fourier([widen(x)], transform)[0];
}

/** How many frequencies of a real signal are not the conjugates of others. */
export const halfOf = (n: number): number => Math.floor(n / 2) + 1;

export function rfft(x: Value, axis: number, scale: number): Value {
  return resized(fft(x, { axis, isInverse: false, scale }), axis, halfOf(x.shape[axis]));
}

/** The real signal of length `n`. A frequency counts twice, unless it is its own mirror image. */
export function irfft(x: Value, axis: number, n: number, scale: number): Value {
  const k = indicesAlong(x, axis, halfOf(n));
  const half = resized(widen(x), axis, halfOf(n));
  const weighted = where(or(eq(k, 0), eq(k, n / 2)), real(half), mul(half, 2));
  return real(fft(resized(weighted, axis, n), { axis, isInverse: true, scale }));
}
