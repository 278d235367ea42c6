// tensor.fft: Fourier transforms, as NumPy defines them.

import { checkChoice, checkInteger, checkNumber, quote } from "../base/validate.js";
import { checkDType, checkReal, checkTaken, isFloat } from "../graph/dtype.js";
import { checkAxes, checkAxis, formatShape, type Axes } from "../graph/shape.js";
import { checkCallOptions } from "../graph/usage.js";
import type { Value } from "../graph/value.js";
import * as ops from "../ops/fft/fft.js";
import { roll } from "../ops/shapes/shift.js";
import { fromData, type CreateOptions } from "./create.js";
import { adviseOnNamespace, STFT } from "./habits.js";
import { Tensor, type TensorLike } from "./tensor.js";

/** Which direction is divided by the length: the inverse (the default), the forward, or each by its root. */
export type FftNorm = "backward" | "forward" | "ortho";

export interface FftOptions {
  /**
   * The length of the transform. The input is cut, or padded with zeros, to suit it. By default the axis's length, m,
   * or 2(m − 1) for `irfft`.
   */
  readonly n?: number;
  /** The axis to transform: the last by default. */
  readonly axis?: number;
  /**
   * Which direction is divided by the length: "backward" (the default), "forward", or with "ortho" each by its root.
   */
  readonly norm?: FftNorm;
}

export interface Fft2Options {
  /** The length along each of the two axes. By default, the input's. */
  readonly s?: readonly [number, number];
  /** The axes to transform: the last two by default. */
  readonly axes?: readonly [number, number];
  /**
   * Which direction is divided by the length: "backward" (the default), "forward", or with "ortho" each by its root.
   */
  readonly norm?: FftNorm;
}

/** Bluestein's method squares an index, and needs up to four times the length. */
const LONGEST = 2 ** 29;

type Name = "fft" | "ifft" | "rfft" | "irfft" | "fft2" | "ifft2";

function alongAxis(name: Name, x: Value, options: FftOptions): Value {
  checkTaken(name, x.dtype, ["complex64"]);
  if (name === "rfft") checkReal(name, x.dtype);
  const axis = checkAxis(name, options.axis ?? -1, x.shape);
  const usual = name === "irfft" ? 2 * (x.shape[axis] - 1) : x.shape[axis];
  if (usual < 1 && options.n === undefined) {
    throw new RangeError(`${name}: axis ${axis} of shape ${formatShape(x.shape)} is too short to transform.`);
  }
  const n = checkInteger(name, "the length", options.n ?? usual, 1, LONGEST);
  const norm = checkChoice(name, "norm", options.norm ?? "backward", ["backward", "forward", "ortho"]);
  const isInverse = name.startsWith("i");
  const scale = norm === "ortho" ? n ** -0.5 : isInverse === (norm === "backward") ? 1 / n : 1;
  if (name === "irfft") return ops.irfft(x, axis, n, scale);
  const signal = ops.resized(x, axis, n);
  return name === "rfft" ? ops.rfft(signal, axis, scale) : ops.fft(signal, { axis, isInverse, scale });
}

const ofOneAxis =
  (name: Name) =>
  (x: TensorLike, options: FftOptions = {}): Tensor => {
    checkCallOptions(name, options, ["n", "axis", "norm"]);
    return Tensor.build(() => alongAxis(name, Tensor.anyValueFor(name, x), options));
  };

const ofTwoAxes =
  (name: Name) =>
  (x: TensorLike, options: Fft2Options = {}): Tensor => {
    checkCallOptions(name, options, ["s", "axes", "norm"]);
    const { s, axes = [-2, -1], norm } = options;
    for (const [option, pair] of Object.entries({ s, axes })) {
      if (pair !== undefined && !(Array.isArray(pair) && pair.length === 2))
        throw new TypeError(`${name}: ${option} must be two numbers, but is ${quote(pair)}.`);
    }
    return Tensor.build(() => {
      const value = Tensor.anyValueFor(name, x);
      checkAxes(name, axes, value.shape);
      return axes.reduceRight((done, axis, at) => alongAxis(name, done, { n: s?.[at], axis, norm }), value);
    });
  };

const frequencies =
  (name: "fftfreq" | "rfftfreq") =>
  (n: number, spacing: number = 1, options: CreateOptions = {}): Tensor => {
    checkInteger(name, "n", n, 1, LONGEST);
    checkNumber(name, "spacing", spacing, "a number other than 0", (x) => x !== 0);
    checkCallOptions(name, options, ["dtype", "device"]);
    const dtype = checkDType(name, options.dtype ?? "float32");
    if (!isFloat(dtype)) throw new TypeError(`${name}: dtype must be a float, but is ${dtype}.`);
    const cycles = (k: number): number => (name === "fftfreq" && 2 * k >= n ? k - n : k);
    const numbers = new Float64Array(name === "fftfreq" ? n : ops.halfOf(n)).map((_, k) => cycles(k) / (n * spacing));
    return fromData(numbers, { ...options, dtype });
  };

const shifting =
  (name: string, direction: 1 | -1) =>
  (x: TensorLike, axis?: Axes): Tensor =>
    Tensor.build(() => {
      const value = Tensor.anyValueFor(name, x);
      const axes = checkAxes(name, axis, value.shape);
      const shifts = axes.map((each) => direction * Math.floor(value.shape[each] / 2));
      return roll(value, shifts, axes);
    });

/** Fourier transforms, as NumPy defines them. */
export const fft = {
  /** The discrete Fourier transform along an axis, as complex64. */
  fft: ofOneAxis("fft"),
  /** The inverse of `fft`. */
  ifft: ofOneAxis("ifft"),
  /** The transform of a real signal, without the negative frequencies: ⌊n / 2⌋ + 1 numbers. */
  rfft: ofOneAxis("rfft"),
  /** The inverse of `rfft`, as float32. A signal of odd length needs `{ n }`. */
  irfft: ofOneAxis("irfft"),
  /** The transform along two axes. */
  fft2: ofTwoAxes("fft2"),
  /** The inverse of `fft2`. */
  ifft2: ofTwoAxes("ifft2"),
  /** The frequency of each element of an `fft` of `n` samples that are `spacing` apart. */
  fftfreq: frequencies("fftfreq"),
  /** The frequency of each element of an `rfft` of `n` samples that are `spacing` apart. */
  rfftfreq: frequencies("rfftfreq"),
  /** Moves the zero frequency to the middle of an axis, several, or all. */
  fftshift: shifting("fftshift", 1),
  /** The inverse of `fftshift`. */
  ifftshift: shifting("ifftshift", -1),
};

adviseOnNamespace("tensor.fft", fft, {
  stft: STFT,
  rfft2: "fft(rfft(x), { axis: -2 })",
  irfft2: "irfft(ifft(x, { axis: -2 }))",
  fftn: "fft(x, { axis }) for each axis in turn",
  ifftn: "ifft(x, { axis }) for each axis in turn",
});
