// How to write each call that PyTorch or NumPy spells another way, for the errors that those spellings meet.

import { checkOptions, quote } from "../base/validate.js";

const reducing = (name: string): string => `${name}(0), ${name}([0, 1]) or ${name}(null, { keepDims: true })`;
const ofShape = (name: string): string => `tensor.${name}([2, 3], { dtype: "float32" })`;
const each = (names: string, usage: (name: string) => string): Record<string, string> =>
  Object.fromEntries(names.split(" ").map((name) => [name, usage(name)]));

const USAGES: Readonly<Record<string, string>> = {
  ...each("sum prod mean median logSumExp argmax argmin any all", reducing),
  ...each("var std", (name) => `${name}(0), ${name}([0, 1]) or ${name}(null, { ddof: 1, keepDims: true })`),
  ...each("max min", (name) => `${reducing(name)}; for each pair of elements, a.${name}imum(b)`),
  norm: `${reducing("norm")}. Its argument is an axis: norm() is the 2-norm, and abs().sum() the 1-norm`,
  ...each("softmax logSoftmax cumsum cumprod squeeze flip", (name) => `${name}(axis), as in ${name}(0)`),
  ...each("sort argsort", (name) => `${name}(axis, options), as in ${name}(-1, { descending: true })`),
  ...each("concat stack", (name) => `tensor.${name}(parts, axis), as in tensor.${name}([a, b], 0)`),
  ...each("zeros ones rand randn", ofShape),
  ...each("fft ifft rfft irfft", (name) => `tensor.fft.${name}(x, { n: 512, axis: 0, norm: "ortho" })`),
  ...each("fft2 ifft2", (name) => `tensor.fft.${name}(x, { s: [64, 64], axes: [0, 1], norm: "ortho" })`),
  "linalg.norm": "tensor.linalg.norm(x, { ord: 1, axis: 0, keepDims: true })",
  tensor: 'tensor([1, 2, 3], { dtype: "int32" })',
  full: 'tensor.full([2, 3], 7, { dtype: "int32" })',
  eye: 'tensor.eye(3, { dtype: "int32" }); for a rectangle, slice a square one',
  arange: 'tensor.arange(start, stop, step, { dtype: "int32" })',
  linspace: "tensor.linspace(start, stop, count), which includes stop",
  randint: "tensor.randint(low, high, [2, 3], { seed: 1 })",
  topK: "topK(k, axis), as in topK(3, -1); for the least, neg().topK(3)",
  quantile: "quantile(q, axis, options), as in quantile([0.25, 0.75], 0, { keepDims: true })",
  unique: "unique({ axis: 0, returnCounts: true })",
  roll: "roll(shift, axis), as in roll(1, 0) or roll([1, 2], [0, 1])",
  diff: "diff(axis, options), as in diff(-1, { n: 2 })",
  nanToNum: "nanToNum({ nan: 0, posInf: 1, negInf: -1 })",
  einsum: 'tensor.einsum("ij,jk->ik", a, b)',
  bincount: "tensor.bincount(x, { weights, minLength: 10 })",
  histogram: "tensor.histogram(x, { bins: 20, range: [0, 1] })",
  searchSorted: 'tensor.searchSorted(sorted, values, { side: "right" })',
  ...each("cov corrcoef", (name) => `tensor.${name}(x, y) or tensor.${name}(table, { rowVar: false })`),
  ...each("isClose allClose", (name) => `tensor.${name}(a, b, { rtol: 1e-3, atol: 1e-6 })`),
  round: "round(decimals), as in round(2)",
  clip: "clip(least, most), with null for an open side",
  flatten: "flatten(firstAxis, lastAxis), as in flatten(1)",
  transpose: "swapAxes(a, b) to exchange two axes, or transpose([1, 0]) with the order of them all",
  repeat: "repeat(count, axis) to repeat each element, or tile([2, 3]) to repeat the whole, as PyTorch's repeat does",
  split: "split(count, axis) for so many equal parts, or split([2, 5], axis) to cut at those indices",
  pad: 'pad([[1, 1], [2, 2]], { value: 0 }) or pad(1, { mode: "reflect" })',
  gather: "gather(indices, axis); PyTorch's gather is takeAlongAxis(indices, axis)",
  scatter: "scatter(indices, updates, axis, { add: true }); PyTorch's scatter is putAlongAxis",
  takeAlongAxis: "takeAlongAxis(indices, axis)",
  putAlongAxis: "putAlongAxis(indices, updates, axis, { add: true })",
};

/** A sentence to end an error with, or nothing. */
export function usageOf(operation: string): string {
  return Object.hasOwn(USAGES, operation) ? ` Write ${USAGES[operation]}.` : "";
}

/** `checkOptions`, which also shows the call when a bare value stands where the options go. */
export function checkCallOptions(operation: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object") {
    throw new TypeError(
      `${operation}: expected options such as { ${known.join(", ")} }, but got ${quote(options)}.${usageOf(operation)}`,
    );
  }
  checkOptions(operation, options, known);
}
