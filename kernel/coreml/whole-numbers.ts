// Finds the whole numbers, such as ids and dates, that a float would change.

import type { FloatDType } from "../graph/dtype.js";
import { converterTo } from "../graph/host/elements.js";
import { isMeantExactly } from "../graph/host/whole-numbers.js";

/** One fraction makes all of the numbers measurements, which may round, unless their type says they are integers. */
export function firstChanged(
  numbers: ArrayLike<number | bigint | boolean>,
  dtype: FloatDType,
  areIntegers: boolean = false,
): number | bigint | undefined {
  const round = converterTo("cast", dtype);
  let changed: number | bigint | undefined;
  for (let index = 0; index < numbers.length; index++) {
    const x = numbers[index];
    if (typeof x === "boolean" || (x >= -256 && x <= 256 && Number.isInteger(x))) continue;
    if (typeof x === "number" && !Number.isSafeInteger(x)) {
      if (Number.isFinite(x)) return undefined;
    } else if (changed === undefined && (round(x) < x || round(x) > x)) {
      if (areIntegers || typeof x === "bigint" || isMeantExactly(x)) changed = x;
    }
  }
  return changed;
}

export function checkWhole(name: string, ...[numbers, dtype, areIntegers]: Parameters<typeof firstChanged>): void {
  const changed = firstChanged(numbers, dtype, areIntegers);
  if (changed === undefined) return;
  throw new RangeError(
    `The model computes "${name}" in ${dtype}, which would change the whole number ${changed} to ` +
      `${converterTo("cast", dtype)(changed)}. If that is meant, round it first, as tensor(data, { dtype: "${dtype}" }) does.`,
  );
}

/** A number if that is exact, and otherwise a bigint. */
export function exactly(whole: bigint): number | bigint {
  return Number.isSafeInteger(Number(whole)) ? Number(whole) : whole;
}
