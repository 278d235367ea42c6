import { inspect, types } from "node:util";
import { formatCount, formatFaithfully, formatFloat32 } from "../../base/numbers.js";
import { IS_TABLE } from "../../base/symbols.js";
import type { Table } from "../../base/tables.js";
import { escape, FAINT, FONT, note, tag } from "../core/html.js";
import { dataEntries, type Row } from "../core/records.js";
import { table, textTable } from "../core/table.js";

/** Of a longer table, the first and the last half of this are shown. */
export const MOST_ROWS = 40;
const MOST_COLUMNS = 30;
const MOST_CHARACTERS = 120;

/** Any value, on one short line. */
export function briefly(value: unknown): string {
  if (typeof value === "number") return formatFaithfully(value);
  // Inspected inside an array, so that a tensor prints its one-line form.
  const nested = (): string => inspect([value], { depth: 2, breakLength: Infinity, compact: true }).slice(2, -2);
  const text = (typeof value === "string" ? value : nested()).replaceAll("\n", "↵");
  return text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS).toWellFormed()}…` : text;
}

/** The ranges of rows that are shown. */
function endsOf(length: number, most: number): [start: number, end: number][] {
  const first = Math.ceil(most / 2);
  return length <= most
    ? [[0, length]]
    : [
        [0, first],
        [length - most + first, length],
      ];
}

function cellOf(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (value === undefined) return "";
  return types.isDate(value) ? briefly(value).replace("T00:00:00.000Z", "") : briefly(value);
}

/** So that a float32's 0.1 is not written as 0.100000…. */
const listOf = (values: ArrayLike<unknown>): unknown[] =>
  values instanceof Float32Array ? Array.from(values, (x) => Number(formatFloat32(x))) : Array.from(values);

/** It reads only the rows that it shows. */
export function drawTable(
  { names, length, column }: Table,
  mostRows: number = MOST_ROWS,
  mostColumns: number = MOST_COLUMNS,
): Record<string, string> {
  const [ends, keys] = [endsOf(length, mostRows), names.slice(0, mostColumns)];
  const columns = keys.map((key) => ends.flatMap(([start, end]) => listOf(column(key, start, end))));
  const isNumeric = (values: unknown[]): boolean => values.every((value) => /number|bigint/.test(typeof (value ?? 0)));
  const align = `r${columns.map((values) => (isNumeric(values) ? "r" : "l")).join("")}`;

  const headings = ["", ...keys];
  const indices = ends.flatMap(([start, end]) => Array.from({ length: end - start }, (_, at) => start + at));
  const rows = indices.map((index, at) => [String(index), ...columns.map((values) => cellOf(values[at]))]);
  if (ends.length > 1) rows.splice(ends[0][1], 0, Array<string>(headings.length).fill("⋮"));
  const isWhole = ends.length === 1 && keys.length === names.length && length > 0;
  const size = isWhole ? "" : `${formatCount(length)} rows × ${formatCount(names.length)} columns`;
  const cells = rows.map(([index, ...rest]) => [tag("span", FAINT, index), ...rest.map(escape)]);
  return {
    "text/html": tag("div", FONT, table(headings, cells, align) + (size && note(size))),
    "text/plain": `${textTable([headings.map(briefly), ...rows], align)}\n${size}`.trimEnd(),
  };
}

/** An array that is shown unasked keeps Node's plain text, and none of its getters is called. */
export function drawRecords(records: readonly Row[]): Record<string, string> {
  const shown = endsOf(records.length, MOST_ROWS).flatMap((range) => records.slice(...range));
  const entries = new Map(shown.map((row) => [row, new Map(dataEntries(row))]));
  const names = [...new Set(shown.flatMap(Object.keys))];
  if (names.length === 0) return {};
  const column: Table["column"] = (name, start, end) =>
    records.slice(start, end).map((row) => entries.get(row)!.get(name));
  const drawn = drawTable({ names, length: records.length, column });
  return IS_TABLE in records ? drawn : { "text/html": drawn["text/html"] };
}
