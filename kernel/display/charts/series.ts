import { types } from "node:util";
import { isList, quote } from "../../base/validate.js";
import { formatCount, formatNumber } from "../../base/numbers.js";
import { columnValues } from "../../base/tables.js";
import { formatShape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { checkReal, isScalar } from "../../graph/dtype.js";

export type Numbers = Tensor | ArrayLike<number | bigint | boolean | null | undefined>;

/** A whole number keeps its digits, as far as a number holds them. */
export function formatPlotted(x: number, digits: number): string {
  const short = formatNumber(x, digits);
  return Number.isSafeInteger(x) && Number(short) !== x ? String(x) : short;
}

/** At most `count` indices, spread over `length`. */
export function evenly(count: number, length: number): number[] {
  return Array.from({ length: Math.min(count, length) }, (_, i) => Math.floor(i * Math.max(length / count, 1)));
}

export function rangeOf(numbers: ArrayLike<number>): [min: number, max: number] {
  let min = Infinity;
  let max = -Infinity;
  for (let at = 0; at < numbers.length; at++) {
    const x = numbers[at];
    if (x < min && x > -Infinity) min = x;
    if (x > max && x < Infinity) max = x;
  }
  return [min, max];
}

/** Rounding past 2^53 does no harm while it is far below a pixel. */
export function checkResolution(operation: string, [min, max]: readonly [number, number]): void {
  const size = Math.max(-min, max);
  if (size <= Number.MAX_SAFE_INTEGER || max - min >= size / 2 ** 40) return;
  throw new RangeError(
    `${operation}: integers near ${formatNumber(max, 4)} are too close together to tell apart. Subtract the least of them first.`,
  );
}

/** A typed array is not copied, and nothing goes through an iterator, which would put every element on the heap. */
export function numbersOf(operation: string, given: unknown): ArrayLike<number> {
  if (given instanceof Tensor && given.shape.filter((length) => length > 1).length > 1) {
    const advice = "Take a row with t.slice(0) or a column with t.slice(null, 0), and give several by name: { a, b }";
    throw new RangeError(
      `${operation}: a series has one axis, but the shape is ${formatShape(given.shape)}. ${advice}.`,
    );
  }
  if (given instanceof Tensor) checkReal(operation, given.dtype);
  const data = given instanceof Tensor ? given.data() : columnValues(given);
  if (!isList(data)) {
    throw new TypeError(`${operation}: expected an array of numbers or a tensor, but got ${quote(data)}.`);
  }
  if (types.isTypedArray(data) && typeof data[0] === "number") return data as ArrayLike<number>;
  const numbers = new Float64Array(data.length);
  let hasBigInts = false;
  for (let at = 0; at < data.length; at++) {
    const element = data[at];
    const x = element instanceof Tensor && element.size === 1 ? element.item() : (element ?? NaN);
    if (!isScalar(x)) {
      const advice = isList(x) ? " Give several series by name, as in { a, b }, and their places as x." : "";
      throw new TypeError(`${operation}: element ${formatCount(at)} is ${quote(x)}, which is not a number.${advice}`);
    }
    hasBigInts ||= typeof x === "bigint";
    numbers[at] = Number(x);
  }
  if (hasBigInts) checkResolution(operation, rangeOf(numbers));
  return numbers;
}
