// Sorting is stable: ties keep their order, whichever way the rest goes.

import { checkReal, DTYPES, type DType } from "../../graph/dtype.js";
import { styleOf } from "../../graph/shaders/style.js";
import { untaped } from "../../graph/tape.js";
import { constant, positions, type Value } from "../../graph/value.js";
import { selectGreatest } from "./select.js";
import { bytesOf, sortRows } from "./sort-rows.js";
import { formatShape } from "../../graph/shape.js";
import { astype } from "../elementwise/apply.js";
import { takeAlongAxis } from "../indexing/along-axis.js";
import { placesOf, type Ranking } from "../reduce/places.js";
import { along, slice } from "../shapes/slice.js";
import { reshape, swapAxes } from "../shapes/views.js";
import { definePrimitive } from "../../graph/primitive.js";

export interface Ranked {
  readonly values: Value;
  readonly indices: Value;
}

/** A row this short is quicker to sort than to select from. */
const SHORT_ROW = { serial: 64, cooperative: 512 };

/** The bytes of a place in which the keys of a dtype can differ. */
function keyBytes(dtype: DType): number[] {
  const bits = dtype === "bfloat16" ? 16 : dtype === "float16" ? 24 : 32;
  return bytesOf(64 - bits, bits);
}

/** The index in each place's low half, along the last axis. */
function sortedIndices(places: Value, bytes: readonly number[]): Value {
  return astype(reshape(sortRows(places, places.shape.at(-1)!, bytes), places.shape), "int32");
}

function orderOfRows(rows: Value, ranking: Ranking): Value {
  const last = rows.shape.length - 1;
  const columns = positions(rows.device, rows.shape, rows.shape.map(() => 0).with(last, 1));
  const order = sortedIndices(placesOf(rows, columns, ranking), keyBytes(rows.dtype));
  if (DTYPES[rows.dtype].bytes < 8) return order;
  const byHighHalf = sortedIndices(
    placesOf(takeAlongAxis(rows, order, last), columns, ranking, true),
    keyBytes(rows.dtype),
  );
  return takeAlongAxis(order, byHighHalf, last);
}

/** Runs `order` with the axis last. */
function alongLast(operation: string, value: Value, axis: number, order: (rows: Value) => Value): Value {
  checkReal(operation, value.dtype);
  if (value.shape[axis] >= 2 ** 31) {
    throw new RangeError(`${operation}: axis ${axis} of shape ${formatShape(value.shape)} is past the limit of 2^31.`);
  }
  return untaped(() => swapAxes(order(swapAxes(value, axis, -1)), axis, -1));
}

const argsortRows = definePrimitive<Ranking>({
  name: "argsort",
  alsoTakes: ["float64"],
  shape: ([{ shape }]) => [{ dtype: "int32", shape }],
  gradient: "none",
  implementations: [([rows], ranking) => [orderOfRows(rows, ranking)]],
});

const greatestOfRows = definePrimitive<number>({
  name: "topK",
  alsoTakes: ["float64"],
  shape: ([{ shape }], k) => [{ dtype: "int32", shape: shape.with(-1, k) }],
  gradient: "none",
  implementations: [
    ([rows], k, [{ dtype, shape }]) =>
      k === 0 || rows.size === 0 ? [constant(rows.device, dtype, shape, 0)] : undefined,
    ([rows], k) => {
      const length = rows.shape.at(-1)!;
      if (DTYPES[rows.dtype].bytes === 8 || k === length || length <= SHORT_ROW[styleOf(rows.device)]) return undefined;
      const { places, sorted } = selectGreatest(rows, k);
      return [
        sorted
          ? astype(places, "int32")
          : sortedIndices(places, [...bytesOf(0, Math.log2(length)), ...keyBytes(rows.dtype)]),
      ];
    },
    ([rows], k) => [slice(orderOfRows(rows, "greatest first"), along(rows.shape.length - 1, [0, k]))],
  ],
});

export function argsort(value: Value, axis: number, descending: boolean): Value {
  return alongLast(
    "sort",
    value,
    axis,
    (rows) => argsortRows([rows], descending ? "greatest first" : "least first")[0],
  );
}

export function sort(value: Value, axis: number, descending: boolean): Value {
  return takeAlongAxis(value, argsort(value, axis, descending), axis, "distinct");
}

/** The k greatest along an axis, greatest first. */
export function topK(value: Value, k: number, axis: number): Ranked {
  const indices = alongLast("topK", value, axis, (rows) => greatestOfRows([rows], k)[0]);
  return { values: takeAlongAxis(value, indices, axis, "distinct"), indices };
}
