import { inspect } from "node:util";
import { formatCount, formatFaithfully } from "../../base/numbers.js";
import { escape, FAINT, FONT, note, tag } from "../core/html.js";
import { dataEntries, type Row } from "../core/records.js";
import { table } from "../core/table.js";

/** Of a longer array, the first and the last half of this are shown. */
const MOST_ROWS = 40;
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

export function drawRecords(records: readonly Row[]): Record<string, string> {
  const count = Math.min(records.length, MOST_ROWS);
  const indices = Array.from({ length: count }, (_, i) => (i < MOST_ROWS / 2 ? i : records.length - count + i));
  const shown = indices.map((index) => new Map(dataEntries(records[index])));
  const allKeys = [...new Set(shown.flatMap((row) => [...row.keys()]))];
  if (allKeys.length === 0) return {};
  const keys = allKeys.slice(0, MOST_COLUMNS);
  const isNumeric = (key: string): boolean => shown.every((row) => /number|bigint/.test(typeof (row.get(key) ?? 0)));
  const align = `r${keys.map((key) => (isNumeric(key) ? "r" : "l")).join("")}`;

  const headings = ["", ...keys];
  const rows = shown.map((row, i) => [
    String(indices[i]),
    ...keys.map((key) => (row.has(key) ? briefly(row.get(key)) : "")),
  ]);
  if (count < records.length) rows.splice(MOST_ROWS / 2, 0, Array<string>(headings.length).fill("⋮"));
  const isWhole = count === records.length && keys.length === allKeys.length;
  const size = isWhole ? "" : `${formatCount(records.length)} rows × ${formatCount(allKeys.length)} columns`;
  const cells = rows.map(([index, ...rest]) => [tag("span", FAINT, index), ...rest.map(escape)]);
  return { "text/html": tag("div", FONT, table(headings, cells, align) + (size && note(size))) };
}
