// The discrete Fourier transform along one axis, of any length.

import { definePrimitive, type Primitive } from "../../graph/primitive.js";
import { positions, type Value } from "../../graph/value.js";
import { astype, conj, where, widen } from "../elementwise/apply.js";
import { real } from "../elementwise/complex.js";
import { eq, lt, minimum, mul, or, sub } from "../elementwise/elementwise.js";
import { padWith } from "../shapes/pad.js";
import { along, slice } from "../shapes/slice.js";
import { sizeOf } from "../../graph/shape.js";
import { endingInProduct, LONGEST_DENSE } from "./dense.js";
import { inOneLaunch, suitsOneLaunch } from "./one-launch.js";
import { signalByPairs, spectrumByPairs } from "./real.js";
import { chirp } from "./roots.js";
import { radicesOf, smallFactorsOf, stockham, type Transform } from "./stockham.js";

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

function byRadices(x: Value, transform: Transform, radices: readonly number[]): Value {
  return suitsOneLaunch(x, transform.axis, radices)
    ? inOneLaunch(x, transform, radices, false)
    : stockham(x, transform, radices);
}

/** Bluestein's method: since 2jk = j² + k² − (k − j)², the transform is a convolution, which may have any length. */
function byConvolution(x: Value, { axis, isInverse, scale }: Transform): Value {
  const n = x.shape[axis];
  const length = Math.min(...[1, 3, 5].map((odd) => odd * 2 ** Math.ceil(Math.log2((2 * n - 1) / odd))));
  const transform = (value: Value, isBack: boolean): Value =>
    byRadices(value, { axis, isInverse: isBack, scale: isBack ? scale / length : 1 }, radicesOf(length)!);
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
      return radices && [byRadices(x, transform, radices)];
    },
    ([x], transform) => {
      const radices = smallFactorsOf(x.shape[transform.axis]);
      const rest = x.shape[transform.axis] / sizeOf(radices);
      // Making the matrix must take less time than using it.
      return rest <= LONGEST_DENSE && x.size >= rest * rest ? [endingInProduct(x, transform, radices)] : undefined;
    },
    ([x], transform) => [byConvolution(x, transform)],
  ],
});

export function fft(x: Value, transform: Transform): Value {
  return fourier([widen(x)], transform)[0];
}

/** How many frequencies of a real signal are not the conjugates of others. */
export const halfOf = (n: number): number => Math.floor(n / 2) + 1;

/** Those of half the length, if a real signal can be read as pairs. */
function radicesOfPairs({ shape, size }: Value, axis: number, n: number): number[] | undefined {
  return axis === shape.length - 1 && size > 0 && n > 2 && n % 2 === 0 ? radicesOf(n / 2) : undefined;
}

/** Each frequency of a signal of length `n` times `factor`, but for those that are their own mirror images, and so real. */
function weighted(half: Value, axis: number, n: number, factor: number): Value {
  const k = indicesAlong(half, axis, halfOf(n));
  return where(or(eq(k, 0), eq(k, n / 2)), real(half), mul(half, factor));
}

const lengthOfSignal = ({ shape }: Value, isInverse: boolean): number =>
  isInverse ? 2 * (shape.at(-1)! - 1) : shape.at(-1)!;

/** Between a signal that has `radicesOfPairs` and half of its spectrum. */
const realFourier: Primitive<Transform> = definePrimitive<Transform>({
  name: "fft",
  alsoTakes: ["complex64"],
  shape([x], { isInverse }) {
    const n = lengthOfSignal(x, isInverse);
    return [{ dtype: isInverse ? "float32" : "complex64", shape: x.shape.with(-1, isInverse ? n : halfOf(n)) }];
  },
  gradient([gradient], { inputs: [x], params: { axis, isInverse, scale } }) {
    const n = lengthOfSignal(x, isInverse);
    return [
      isInverse
        ? weighted(rfft(gradient!, axis, scale), axis, n, 2)
        : irfft(weighted(gradient!, axis, n, 0.5), axis, n, scale),
    ];
  },
  implementations: [
    ([x], transform) => {
      const { axis, isInverse, scale } = transform;
      const radices = radicesOf(lengthOfSignal(x, isInverse) / 2)!;
      if (suitsOneLaunch(x, axis, radices)) return [inOneLaunch(x, transform, radices, true)];
      return [(isInverse ? signalByPairs : spectrumByPairs)(x, scale, radices)];
    },
  ],
});

export function rfft(x: Value, axis: number, scale: number): Value {
  const [n, transform] = [x.shape[axis], { axis, isInverse: false, scale }];
  if (radicesOfPairs(x, axis, n)) return realFourier([astype(x, "float32")], transform)[0];
  return resized(fft(x, transform), axis, halfOf(n));
}

/** The real signal of length `n`. */
export function irfft(x: Value, axis: number, n: number, scale: number): Value {
  const [half, transform] = [resized(widen(x), axis, halfOf(n)), { axis, isInverse: true, scale }];
  if (radicesOfPairs(half, axis, n)) return realFourier([astype(half, "complex64")], transform)[0];
  return real(fft(resized(weighted(half, axis, n, 2), axis, n), transform));
}
