// How far a float may be from the answer. Any order of adding is right, but zeros are never right for small numbers.

/** An element is right within `absolute` + `relative` × its answer. */
export interface Tolerance {
  /** By default 0.0001 × the largest that the element's answer is in any trial, and at most 0.001. */
  readonly absolute?: number;
  /** The error that is allowed, as a share of the answer: 0.0001 by default. */
  readonly relative?: number;
}

export const LOOSEST_ABSOLUTE = 1e-3;
export const DEFAULT_RELATIVE = 1e-4;
// What is left where sums in float64 cancel, as a share of their terms.
const ROUNDING = 1e-13;

const largest = (numbers: ArrayLike<number>): number =>
  Array.from(numbers).reduce((most, x) => Math.max(most, Math.abs(x)), 0);

/** The default absolute tolerance of each element, from its answers in several trials, and the inputs of one. */
export function absoluteTolerances(
  answers: readonly ArrayLike<number>[],
  inputs: readonly ArrayLike<number>[],
): number[] {
  const sizes = Array.from(answers[0], (_, i) => largest(answers.map((answer) => answer[i])));
  const [ofOutput, ofInputs] = [largest(sizes), largest(inputs.map(largest))];
  // An answer that is always zero has no size of its own, though a kernel may come by it through a sum.
  const ofZero = ofOutput > ROUNDING * ofInputs ? ofOutput : ofInputs;
  return sizes.map((size) => Math.min(DEFAULT_RELATIVE * (size > ROUNDING * ofZero ? size : ofZero), LOOSEST_ABSOLUTE));
}
