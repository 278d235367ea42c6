import { checkNames } from "../../base/tables.js";
import { checkInteger, checkOptions } from "../../base/validate.js";
import { type TableData, tableOf } from "../charts/table-input.js";
import { drawTable, MOST_ROWS } from "./records.js";

export interface TableOptions {
  /** The columns to show, in order. The first 30 by default. */
  readonly columns?: readonly string[];
  /** How many rows to show, half from each end: 40 by default, and up to 10,000. */
  readonly rows?: number;
}

const OPERATION = "display.table";

export function drawGivenTable(data: TableData, options: TableOptions): Record<string, string> {
  checkOptions(OPERATION, options, ["columns", "rows"]);
  const rows = checkInteger(OPERATION, "rows", options.rows ?? MOST_ROWS, 1, 10_000);
  const table = tableOf(OPERATION, data);
  if (options.columns === undefined) return drawTable(table, rows);
  const names = [options.columns].flat();
  checkNames(OPERATION, table, names);
  return drawTable({ ...table, names }, rows, names.length);
}
