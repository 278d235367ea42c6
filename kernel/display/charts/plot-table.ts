// Turns a table, and options that name its columns, into a plot's series and options.

import { groupBy } from "../../base/group-by.js";
import { checkNames, columnValues, foreignTable, type Table } from "../../base/tables.js";
import { checkInteger, isList } from "../../base/validate.js";
import { Tensor } from "../../tensor/tensor.js";
import { isPlainObject } from "../core/records.js";
import { MOST_SERIES } from "./plot-columns.js";
import { OPERATION, type PlotData, type PlotOptions } from "./plot-options.js";
import { tableOf } from "./table-input.js";

/** Undefined if the data is series already. An object of series is a table once `y` names one of them. */
export function tableToPlot(data: unknown, { y, by }: PlotOptions): Table | undefined {
  const isTable = Array.isArray(data) ? isPlainObject(data[0]) : foreignTable(data) && columnValues(data) === data;
  return isTable || y !== undefined || by !== undefined ? tableOf(OPERATION, data) : undefined;
}

/** A cell that holds a whole series, such as a run's losses. */
const isCurve = (cell: unknown): boolean => isList(cell) || (cell instanceof Tensor && cell.size > 1);

interface Series {
  readonly name: string;
  /** Its values in a column. */
  readonly pick: (name: string) => unknown;
  readonly height: string;
}

export function plotOfTable(table: Table, { y, by, ...options }: PlotOptions): [PlotData, PlotOptions] {
  // It has no columns to name, as when no run has been made yet.
  if (table.length === 0) return [[], { title: options.title, width: options.width, height: options.height }];
  const columns = new Map<string, ArrayLike<unknown>>();
  const columnOf = (name: string): ArrayLike<unknown> => {
    if (columns.has(name)) return columns.get(name)!;
    checkNames(OPERATION, table, [name]);
    return columns.set(name, table.column(name)).get(name)!;
  };
  const heights = [y ?? []].flat();
  if (heights.length === 0) {
    const example = `{ x: "${table.names[0]}", y: "${table.names.at(-1)}" }`;
    throw new TypeError(`${OPERATION}: a table needs the names of the columns to plot, as in ${example}.`);
  }
  const rows = Array.from({ length: table.length }, (_, row) => row);
  const splits = [by ?? []].flat();
  const keyOf = (row: number): string => splits.map((name) => `${name} ${String(columnOf(name)[row])}`).join(", ");
  const groups = [...groupBy(rows, keyOf)];
  const series = heights.flatMap((height): Series[] => {
    const column = columnOf(height);
    const title = (heights.length > 1 || splits.length === 0) && height;
    const nameOf = (...parts: (string | false)[]): string => [title, ...parts].filter(Boolean).join(", ");
    if (!rows.some((row) => isCurve(column[row])))
      return groups.map(([key, rows]) => ({
        name: nameOf(key),
        height,
        pick: (name) => rows.map((row) => columnOf(name)[row]),
      }));
    return groups.flatMap(([key, rows]) =>
      // A run that failed has recorded no curve.
      rows
        .filter((row) => column[row] !== undefined && column[row] !== null)
        .map((row) => ({
          name: nameOf(key, rows.length > 1 && `row ${row}`),
          height,
          pick: (name) => columnOf(name)[row],
        })),
    );
  });
  checkInteger(OPERATION, "the number of series", series.length, 1, MOST_SERIES);
  const each = (make: (one: Series) => unknown): never =>
    Object.fromEntries(series.map((one) => [one.name, make(one)])) as never;
  const named = <Given>(given: Given | string): Given =>
    typeof given === "string" ? each(({ pick }) => pick(given)) : given;
  const { x, labels, error, band } = options;
  const hasNamedEdges = isPlainObject(band) && typeof band.lower === "string";
  const edgesOf = ({ pick }: Series): object =>
    Object.fromEntries(Object.entries(band!).map(([edge, name]) => [edge, pick(name)]));
  return [
    each(({ height, pick }) => pick(height)),
    {
      xLabel: typeof x === "string" ? x : undefined,
      yLabel: heights.length === 1 ? heights[0] : undefined,
      ...options,
      x: named(x),
      labels: named(labels),
      error: named(error),
      band: hasNamedEdges ? each(edgesOf) : band,
    },
  ];
}
