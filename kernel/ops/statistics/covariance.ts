import { floatFor } from "../../graph/dtype.js";
import { keep } from "../../graph/evaluate.js";
import { autocastDType } from "../../graph/precision.js";
import { formatShape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype, commonDType, widen } from "../elementwise/apply.js";
import { clip, div, sqrt, sub } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { mean, shiftedToFloat } from "../reduce/reduce.js";
import { concat } from "../shapes/concat.js";
import { diagonal } from "../shapes/diagonal.js";
import { expandDims, reshape, transpose } from "../shapes/views.js";

/** The sums of products of each pair of variables, about their means, and how many observations there are. */
function scatterMatrix(operation: string, tables: readonly Value[], rowVar: boolean): [sums: Value, count: number] {
  // The axis of the observations. Tables stay as they lie, since a product reads either order.
  const axis = rowVar ? 1 : 0;
  const countIn = ({ shape }: Value): number => shape[shape.length === 1 ? 0 : axis];
  if (tables.some((table) => ![1, 2].includes(table.shape.length) || countIn(table) !== countIn(tables[0]))) {
    throw new RangeError(
      `${operation}: expected vectors or matrices with equally long ${rowVar ? "rows" : "columns"}, one for each variable, ` +
        `but got ${tables.map(({ shape }) => formatShape(shape)).join(" and ")}.`,
    );
  }
  const parts = tables.map((table) => {
    const wide = widen(shiftedToFloat(table.shape.length === 1 ? expandDims(table, 1 - axis) : table, [axis]));
    return sub(wide, mean(wide, { axes: [axis], keepDims: true }));
  });
  const centred = keep(parts.length > 1 ? concat(parts, 1 - axis) : parts[0]);
  const [left, right] = rowVar ? [centred, transpose(centred)] : [transpose(centred), centred];
  return [autocastDType.during(undefined, () => matmul(left, right)), countIn(tables[0])];
}

/** As in NumPy, one variable gives a single number. */
function finished(operation: string, matrix: Value, tables: readonly Value[]): Value {
  return astype(matrix.size === 1 ? reshape(matrix, []) : matrix, floatFor(commonDType(operation, tables)));
}

export function cov(tables: readonly Value[], rowVar: boolean, ddof: number): Value {
  const [sums, count] = scatterMatrix("cov", tables, rowVar);
  return finished("cov", div(sums, Math.max(count - ddof, 0)), tables);
}

export function corrcoef(tables: readonly Value[], rowVar: boolean): Value {
  const [sums] = scatterMatrix("corrcoef", tables, rowVar);
  const spreads = sqrt(diagonal("corrcoef", sums, 0, 0, 1));
  return finished("corrcoef", clip(div(div(sums, spreads), expandDims(spreads, 1)), -1, 1), tables);
}
