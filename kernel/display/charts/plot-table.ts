// Turns a table, and options that name its columns, into a plot's series and options.

import { groupBy } from "../../base/group-by.js";
import { describe } from "../../base/describe.js";
import { checkColumn, columnValues, foreignTable, type Table } from "../../base/tables.js";
import { checkInteger, isList } from "../../base/validate.js";
import { Tensor } from "../../tensor/tensor.js";
import { isPlainObject, type Row } from "../core/records.js";
import { numbersOf } from "./series.js";
import { MOST_SERIES } from "./plot-columns.js";
import { OPERATION, type PlotData, type PlotOptions } from "./plot-options.js";

/** Undefined if the data is series already. An object of series is a table once `y` names one of them. */
export function tableToPlot(data: unknown, { y, by }: PlotOptions): Table | undefined {
  if (Array.isArray(data) && isPlainObject(data[0])) {
    const names = new Set<string>();
    for (const row of data) for (const name in row) names.add(name);
    return { names: [...names], length: data.length, column: (name) => data.map((row) => row?.[name]) };
  }
  const isNamed = y !== undefined || by !== undefined;
  if (isNamed && isPlainObject(data)) return ofColumns(data);
  const table = columnValues(data) === data ? foreignTable(data) : undefined;
  if (table || !isNamed) return table;
  throw new TypeError(`${OPERATION}: y and by name a table's columns, but the data is ${describe(data)}.`);
}

function ofColumns(record: Row): Table {
  const columns = new Map(
    Object.entries(record).map(([name, given]) => {
      const column = given instanceof Tensor ? numbersOf(`${OPERATION}: ${name}`, given) : columnValues(given);
      if (!isList(column)) throw new TypeError(`${OPERATION}: the column ${name} is ${describe(given)}, not an array.`);
      return [name, column];
    }),
  );
  const lengths = new Set(Array.from(columns.values(), ({ length }) => length));
  if (lengths.size > 1) throw new RangeError(`${OPERATION}: the columns have ${[...lengths].join(" and ")} values.`);
  return { names: [...columns.keys()], length: [...lengths][0] ?? 0, column: (name) => columns.get(name)! };
}

export function plotOfTable(table: Table, { y, by, ...options }: PlotOptions): [PlotData, PlotOptions] {
  const heights = [y ?? []].flat();
  if (heights.length === 0) {
    const example = `{ x: "${table.names[0]}", y: "${table.names.at(-1)}" }`;
    throw new TypeError(`${OPERATION}: a table needs the names of the columns to plot, as in ${example}.`);
  }
  const rows = Array.from({ length: table.length }, (_, row) => row);
  const keys = by === undefined ? undefined : checkColumn(OPERATION, table, by);
  const groups = keys ? [...groupBy(rows, (row) => String(keys[row]))] : [["", rows] as const];
  checkInteger(OPERATION, "the number of series", groups.length * heights.length, 1, MOST_SERIES);
  const series = heights.flatMap((height) =>
    groups.map(([key, rows]) => {
      const parts = [(heights.length > 1 || !keys) && height, keys && `${by} ${key}`];
      return { name: parts.filter(Boolean).join(", "), height, rows };
    }),
  );
  const columns = new Map<string, ArrayLike<unknown>>();
  const pick = (name: string, rows: readonly number[]): unknown[] => {
    const column = columns.get(name) ?? checkColumn(OPERATION, table, name);
    columns.set(name, column);
    return rows.map((row) => column[row]);
  };
  const each = (make: (one: (typeof series)[number]) => unknown): never =>
    Object.fromEntries(series.map((one) => [one.name, make(one)])) as never;
  const named = <Given>(given: Given | string): Given =>
    typeof given === "string" ? each(({ rows }) => pick(given, rows)) : given;
  const { x, labels, error, band } = options;
  const hasNamedEdges = isPlainObject(band) && typeof band.lower === "string";
  const edgesOf = (rows: readonly number[]): object =>
    Object.fromEntries(Object.entries(band!).map(([edge, name]) => [edge, pick(name, rows)]));
  return [
    each(({ height, rows }) => pick(height, rows)),
    {
      xLabel: typeof x === "string" ? x : undefined,
      yLabel: heights.length === 1 ? heights[0] : undefined,
      ...options,
      x: named(x),
      labels: named(labels),
      error: named(error),
      band: hasNamedEdges ? each(({ rows }) => edgesOf(rows)) : band,
    },
  ];
}
