// Measures a value against its float32 reference. The host does it, so that the sums are float64 and nothing compiles.

import { isFloat } from "../../graph/dtype.js";
import { download } from "../../graph/evaluate.js";
import { decode } from "../../graph/host/elements.js";
import { sameShape, sizeOf } from "../../graph/shape.js";
import { numbersOf } from "../run/args.js";
import { Known, type Numeric } from "../run/items.js";

/** Past this, a float32 stands for an infinity, as in a mask. */
const HUGE = 1e30;
const CHUNK = 1 << 20;

export class Comparison {
  size = 0;
  nans = 0;
  /** Of those, the ones that the reference has too. */
  sharedNans = 0;
  /** Infinities where the reference has an ordinary number. */
  overflows = 0;
  /** Infinities where the reference is huge too. */
  infinities = 0;
  /** Of both kinds. */
  positiveInfinities = 0;
  /** Elements of the reference that are huge, whatever the value has there. */
  huge = 0;
  /** Zeros where the reference has none. */
  underflows = 0;
  /** The reference's greatest ordinary magnitude. */
  largest = 0;
  /** The root mean square of the reference, and of the difference. For integers: 1, and the share that differ. */
  scale = 0;
  difference = 0;
}

/** Always of one type, which keeps the loop over them fast. */
function floatsOf(item: Numeric, start: number, count: number): Float32Array {
  if (item instanceof Known) return Float32Array.from(item.data.slice(start, start + count));
  return decode(download(item, start, count), item.dtype) as Float32Array;
}

function shareDiffering(own: Numeric, reference: Numeric): number {
  if (own === reference) return 0;
  const [xs, ys] = [own, reference].map(numbersOf);
  return xs.filter((x, at) => x !== ys[at]).length / (xs.length || 1);
}

function countOdd(found: Comparison, x: number, y: number): void {
  const isOrdinary = Math.abs(y) < HUGE;
  if (isOrdinary) found.largest = Math.max(found.largest, Math.abs(y));
  else if (!Number.isNaN(y)) found.huge++;
  if (Number.isNaN(x)) {
    found.nans++;
    if (Number.isNaN(y)) found.sharedNans++;
  } else if (!Number.isFinite(x)) {
    found[isOrdinary ? "overflows" : "infinities"]++;
    if (x > 0) found.positiveInfinities++;
  }
}

/** Gives the sums of the reference's squares and of the differences' squares, and how many terms they have. */
function scan(found: Comparison, xs: Float32Array, ys: Float32Array): number[] {
  let [squares, errors, odd, largest, underflows] = [0, 0, 0, 0, 0];
  for (let at = 0; at < xs.length; at++) {
    const x = xs[at];
    const y = ys[at];
    const magnitude = Math.abs(y);
    if (magnitude < HUGE && Math.abs(x) < Infinity) {
      if (magnitude > largest) largest = magnitude;
      if (x === 0 && y !== 0) underflows++;
      squares += y * y;
      errors += (x - y) * (x - y);
    } else {
      odd++;
      countOdd(found, x, y);
    }
  }
  found.largest = Math.max(found.largest, largest);
  found.underflows += underflows;
  return [squares, errors, xs.length - odd];
}

export function compare(own: Numeric, reference: Numeric): Comparison {
  const found = Object.assign(new Comparison(), { size: sizeOf(own.shape) });
  if (!sameShape(own.shape, reference.shape)) return Object.assign(found, { scale: 1, difference: 1 });
  if (!isFloat(own.dtype)) return Object.assign(found, { scale: 1, difference: shareDiffering(own, reference) });
  const sums = [0, 0, 0];
  for (let start = 0; start < found.size; start += CHUNK) {
    const [xs, ys] = [own, reference].map((item) => floatsOf(item, start, Math.min(CHUNK, found.size - start)));
    scan(found, xs, ys).forEach((sum, at) => (sums[at] += sum));
  }
  const [scale, difference] = sums.map((sum) => Math.sqrt(sum / (sums[2] || 1)));
  return Object.assign(found, { scale, difference });
}
