// Turns a table, and options that name its columns, into a plot's series and options.

import { groupBy } from "../../base/group-by.js";
import { checkNames, columnValues, foreignTable, type Table } from "../../base/tables.js";
import { checkInteger } from "../../base/validate.js";
import { isPlainObject } from "../core/records.js";
import { MOST_SERIES } from "./plot-columns.js";
import { OPERATION, type PlotData, type PlotOptions } from "./plot-options.js";
import { tableOf } from "./table-input.js";

/** Undefined if the data is series already. An object of series is a table once `y` names one of them. */
export function tableToPlot(data: unknown, { y, by }: PlotOptions): Table | undefined {
  const isTable = Array.isArray(data) ? isPlainObject(data[0]) : foreignTable(data) && columnValues(data) === data;
  return isTable || y !== undefined || by !== undefined ? tableOf(OPERATION, data) : undefined;
}

export function plotOfTable(table: Table, { y, by, ...options }: PlotOptions): [PlotData, PlotOptions] {
  // It has no columns to name, as when no run has been made yet.
  if (table.length === 0) return [[], { title: options.title, width: options.width, height: options.height }];
  const columns = new Map<string, ArrayLike<unknown>>();
  const columnOf = (name: string): ArrayLike<unknown> => {
    checkNames(OPERATION, table, [name]);
    return columns.get(name) ?? columns.set(name, table.column(name)).get(name)!;
  };
  const heights = [y ?? []].flat();
  if (heights.length === 0) {
    const example = `{ x: "${table.names[0]}", y: "${table.names.at(-1)}" }`;
    throw new TypeError(`${OPERATION}: a table needs the names of the columns to plot, as in ${example}.`);
  }
  const rows = Array.from({ length: table.length }, (_, row) => row);
  const keys = by === undefined ? undefined : columnOf(by);
  const groups = keys ? [...groupBy(rows, (row) => String(keys[row]))] : [["", rows] as const];
  checkInteger(OPERATION, "the number of series", groups.length * heights.length, 1, MOST_SERIES);
  const series = heights.flatMap((height) =>
    groups.map(([key, rows]) => {
      const parts = [(heights.length > 1 || !keys) && height, keys && `${by} ${key}`];
      return { name: parts.filter(Boolean).join(", "), height, rows };
    }),
  );
  const pick = (name: string, rows: readonly number[]): unknown[] => {
    const column = columnOf(name);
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
