import { checkFlag } from "../../base/validate.js";
import { checkReal, isInteger } from "../../graph/dtype.js";
import { keep } from "../../graph/evaluate.js";
import { checkAxis, sizeOf } from "../../graph/shape.js";
import { checkCallOptions } from "../../graph/usage.js";
import { constant, positions, tidily, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { add, and, ne, not, isNaN, sub } from "../elementwise/elementwise.js";
import { gather, scatter } from "../indexing/gather.js";
import { checkShapeMayVary, marked } from "../indexing/mask.js";
import { cumsum } from "../reduce/cumulative.js";
import { any } from "../reduce/reduce.js";
import { padWith } from "../shapes/pad.js";
import { diff, neighbours } from "../shapes/shift.js";
import { slice } from "../shapes/slice.js";
import { moveAxis, reshape } from "../shapes/views.js";
import { bincount } from "../statistics/bincount.js";
import { extremesOf } from "../statistics/histogram.js";
import { argsort } from "./sort.js";

export interface UniqueOptions {
  /** Compare whole entries along this axis, such as rows. By default, single elements. */
  readonly axis?: number;
  /** Also give `indices`: where each value first occurs. False by default. */
  readonly returnIndex?: boolean;
  /** Also give `inverse`: each element's place among the values. False by default. */
  readonly returnInverse?: boolean;
  /** Also give `counts`: how often each value occurs. False by default. */
  readonly returnCounts?: boolean;
}

const FLAGS = ["returnIndex", "returnInverse", "returnCounts"] as const;

/** The order of a dictionary: stable sorts by each column, from the last to the first. */
function orderOfRows(rows: Value): Value {
  const [count, width] = rows.shape;
  if (width === 0) return astype(positions(rows.device, [count], [1]), "int32");
  let order = argsort(slice(rows, [null, -1]), 0, false);
  for (let column = width - 2; column >= 0; column--) {
    const before = order;
    order = tidily(() => keep(gather(before, argsort(gather(slice(rows, [null, column]), before, 0), 0, false), 0)));
  }
  return order;
}

/** Counting takes an array of their range, which may be this much larger than they are. */
const MOST_SPREAD = 4;

/** The distinct ones among integers of a narrow range, and their counts, with no sort. */
function byCounting(value: Value): Record<string, Value> | undefined {
  if (!isInteger(value.dtype) || value.shape.length > 1 || value.size === 0) return undefined;
  const [least, most] = extremesOf(value);
  if (![least, most].every(Number.isSafeInteger) || most - least >= Math.min(MOST_SPREAD * value.size, 2 ** 31))
    return undefined;
  const counts = bincount(astype(sub(astype(value, "int64"), least), "uint32"), most - least + 1, undefined);
  const present = marked(astype(counts, "bool"));
  return { values: astype(add(astype(present, "int64"), least), value.dtype), counts: gather(counts, present, 0) };
}

/** Gives `values`, in order, and whatever else the options ask for. */
export function unique(given: Value, options: UniqueOptions): Record<string, Value> {
  checkCallOptions("unique", options, ["axis", ...FLAGS]);
  checkReal("unique", given.dtype);
  const [wantsIndex, wantsInverse, wantsCounts] = FLAGS.map((name) => checkFlag("unique", name, options[name]));
  const isFlat = options.axis === undefined || options.axis === null;
  const [value, axis] = isFlat
    ? [reshape(given, [given.size]), 0]
    : [given, checkAxis("unique", options.axis, given.shape)];
  checkShapeMayVary("unique");
  const counted = wantsIndex || wantsInverse ? undefined : byCounting(value);
  if (counted) return wantsCounts ? counted : { values: counted.values };
  const count = value.shape[axis];
  const rows = reshape(moveAxis(keep(value), axis, 0), [count, sizeOf(value.shape.toSpliced(axis, 1))]);
  const order = orderOfRows(rows);
  const [later, earlier] = neighbours(gather(rows, order, 0), 0);
  // As in NumPy, NaNs count as one value, but rows that hold them all differ.
  const differs = value.shape.length === 1 ? and(ne(later, earlier), not(isNaN(earlier))) : ne(later, earlier);
  const changes = rows.shape[1] === 1 ? reshape(differs, [later.size]) : any(differs, { axes: [1] });
  const isFirst = padWith(changes, [[Math.min(count, 1), 0]], true);
  const starts = marked(isFirst);
  const indices = gather(order, starts, 0);
  const found: Record<string, Value> = { values: gather(value, indices, axis) };
  if (wantsIndex) found.indices = indices;
  if (wantsInverse) {
    const ranks = astype(sub(cumsum(isFirst, 0), 1), "int32");
    const inverse = scatter(constant(value.device, "int32", [count], 0), order, ranks, 0, "distinct");
    found.inverse = isFlat ? reshape(inverse, given.shape) : inverse;
  }
  if (wantsCounts) found.counts = astype(diff(padWith(starts, [[0, 1]], count), 0, 1), "int64");
  return found;
}
