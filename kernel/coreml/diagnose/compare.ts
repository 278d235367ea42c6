// Measures a value against its float32 reference. The host does it, so that the sums are float64 and nothing compiles.

import { isFloat } from "../../graph/dtype.js";
import { download } from "../../graph/evaluate.js";
import { decode } from "../../graph/host/elements.js";
import { sameShape, sizeOf } from "../../graph/shape.js";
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

function elementsOf(item: Numeric, start: number, count: number): ArrayLike<number | bigint> {
  if (item instanceof Known) return Float64Array.from(item.data.slice(start, start + count));
  return decode(download(item, start, count), item.dtype) as ArrayLike<number | bigint>;
}

export function compare(own: Numeric, reference: Numeric): Comparison {
  const [found, size] = [new Comparison(), sizeOf(own.shape)];
  found.size = size;
  if (!sameShape(own.shape, reference.shape)) return Object.assign(found, { scale: 1, difference: 1 });
  let [squares, errors, compared, differing] = [0, 0, 0, 0];
  for (let start = 0; start < size; start += CHUNK) {
    const count = Math.min(CHUNK, size - start);
    const [xs, ys] = [own, reference].map((item) => elementsOf(item, start, count));
    for (let at = 0; at < count; at++) {
      const x = Number(xs[at]);
      const y = Number(ys[at]);
      const isOrdinary = Math.abs(y) < HUGE;
      if (x !== y) differing++;
      if (isOrdinary) found.largest = Math.max(found.largest, Math.abs(y));
      else if (!Number.isNaN(y)) found.huge++;
      if (Number.isNaN(x)) {
        found.nans++;
        if (Number.isNaN(y)) found.sharedNans++;
      } else if (!Number.isFinite(x)) {
        found[isOrdinary ? "overflows" : "infinities"]++;
        if (x > 0) found.positiveInfinities++;
      } else if (isOrdinary) {
        if (x === 0 && y !== 0) found.underflows++;
        squares += y * y;
        errors += (x - y) * (x - y);
        compared++;
      }
    }
  }
  if (!isFloat(own.dtype)) return Object.assign(found, { scale: 1, difference: differing / (size || 1) });
  const [scale, difference] = [squares, errors].map((sum) => Math.sqrt(sum / (compared || 1)));
  return Object.assign(found, { scale, difference });
}
