// The forms in which a table can be given.

import { describe } from "../../base/describe.js";
import { columnValues, type ForeignTable, foreignTable, type Table } from "../../base/tables.js";
import { isKeyed, isList } from "../../base/validate.js";
import { formatShape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { isPlainObject, type Row } from "../core/records.js";

/** An array of objects, an object of columns, an Arquero table or a polars DataFrame. */
export type TableData = readonly object[] | Readonly<Record<string, Tensor | ArrayLike<unknown>>> | ForeignTable;

function ofRows(operation: string, rows: readonly unknown[]): Table {
  const names = new Set<string>();
  for (const [at, row] of rows.entries()) {
    if (!isKeyed(row))
      throw new TypeError(`${operation}: row ${at} is ${describe(row)}, not an object such as { a: 1 }.`);
    for (const name of Object.keys(row)) names.add(name);
  }
  const cell = (row: unknown, name: string): unknown =>
    Object.hasOwn(row as Row, name) ? (row as Row)[name] : undefined;
  return {
    names: [...names],
    length: rows.length,
    column: (name, start, end) => rows.slice(start, end).map((row) => cell(row, name)),
  };
}

function ofColumns(operation: string, record: Row): Table {
  const columns = new Map(
    Object.entries(record).map(([name, given]) => {
      const isTensor = given instanceof Tensor;
      const column = isTensor && given.shape.length === 1 ? given.data() : columnValues(given);
      if (isList(column)) return [name, column as unknown[]];
      const what = isTensor ? `a tensor of ${formatShape(given.shape)}` : describe(given);
      throw new TypeError(`${operation}: the column ${name} is ${what}, not an array or a vector.`);
    }),
  );
  const lengths = [...new Set(Array.from(columns.values(), ({ length }) => length))];
  if (lengths.length > 1) throw new RangeError(`${operation}: the columns have ${lengths.join(" and ")} values.`);
  return {
    names: [...columns.keys()],
    length: lengths[0] ?? 0,
    column: (name, start, end) => columns.get(name)!.slice(start, end),
  };
}

export function tableOf(operation: string, data: unknown): Table {
  if (Array.isArray(data)) return ofRows(operation, data);
  const table = isPlainObject(data) ? ofColumns(operation, data) : foreignTable(data);
  if (table) return table;
  throw new TypeError(`${operation}: a table is an array of objects or an object of columns, not ${describe(data)}.`);
}
