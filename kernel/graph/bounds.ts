// What the host knows of a value's elements without reading them, which can make a check of indices needless.

import { DTYPES, integerRange, isInteger, type DType, type TypedArray } from "./dtype.js";

/** Every element is a whole number within these. They need not be reached. */
export interface Bounds {
  readonly least: number;
  readonly most: number;
}

/** Looking through more would slow an upload by more than its checks could cost. */
const MOST_SCANNED = 2 ** 22;

function heldBy(dtype: DType): Bounds | undefined {
  if (!isInteger(dtype)) return dtype === "float32" ? { least: -(2 ** 24), most: 2 ** 24 } : undefined;
  const [least, most] = integerRange(dtype).map(Number);
  return { least: Math.max(least, -Number.MAX_SAFE_INTEGER), most: Math.min(most, Number.MAX_SAFE_INTEGER) };
}

const HELD = Object.fromEntries(Object.keys(DTYPES).map((dtype) => [dtype, heldBy(dtype as DType)]));

export function isWithin(bounds: Bounds | undefined, limits: Bounds | undefined): boolean {
  return bounds !== undefined && limits !== undefined && bounds.least >= limits.least && bounds.most <= limits.most;
}

/** The bounds, unless the dtype would round or wrap some number within them. */
export function boundsIn(dtype: DType, bounds: Bounds | undefined): Bounds | undefined {
  return bounds && isWithin(bounds, HELD[dtype]) ? bounds : undefined;
}

export const NO_ELEMENTS: Bounds = { least: Infinity, most: -Infinity };

/** Widens `bounds` to hold some more of the elements of an array that is being uploaded. */
export function boundsWith(
  bounds: Bounds | undefined,
  elements: TypedArray,
  { dtype, size }: { readonly dtype: DType; readonly size: number },
): Bounds | undefined {
  if (!bounds || size > MOST_SCANNED || !HELD[dtype]) return undefined;
  let { least, most } = bounds;
  for (let at = 0; at < elements.length; at++) {
    const element = Number(elements[at]);
    if (!Number.isInteger(element)) return undefined;
    if (element < least) least = element;
    if (element > most) most = element;
  }
  return { least, most };
}

/** Of an operation's result, from those of its operands. */
export type BoundsRule = (a: Bounds, b: Bounds) => Bounds;

export const OF_SUM: BoundsRule = (a, b) => ({ least: a.least + b.least, most: a.most + b.most });
export const OF_DIFFERENCE: BoundsRule = (a, b) => ({ least: a.least - b.most, most: a.most - b.least });
export const OF_PRODUCT: BoundsRule = (a, b) => {
  const corners = [a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most];
  return { least: Math.min(...corners), most: Math.max(...corners) };
};
