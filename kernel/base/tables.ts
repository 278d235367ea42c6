// Other packages' tables and columns. They are known by their methods, so that none of those packages is a dependency.
import { choices } from "./describe.js";
import { quote } from "./validate.js";

export interface Table {
  readonly names: readonly string[];
  readonly length: number;
  /** A column's values, from row `start` up to row `end`. Only those rows are read. */
  column(name: string, start?: number, end?: number): ArrayLike<unknown>;
}

interface ArqueroTable {
  columnNames(): string[];
  numRows(): number;
  getter(name: string): (row: number) => unknown;
}

interface PolarsSeries {
  readonly name: string;
  readonly length: number;
  slice(start: number, length: number): PolarsSeries;
  toArray(): unknown[];
}

interface PolarsFrame {
  getColumns(): PolarsSeries[];
}

/** What Arquero's `column` gives for a table that came from Arrow. */
type ArrowColumn = Iterable<unknown> & { readonly length: number };

/** Asks with `in` first, because a proxy such as a mock or a remote client answers any key. */
export function hasMethods<Shape>(value: unknown, ...names: (keyof Shape)[]): value is Shape {
  if (typeof value !== "object" || value === null) return false;
  return names.every((name) => name in value && typeof (value as Shape)[name] === "function");
}

const isSeries = (value: unknown): value is PolarsSeries =>
  hasMethods<Record<string, unknown>>(value, "toFrame", "toArray", "nullCount");

/** A DataFrame's `in` knows only its columns and this symbol. */
const isFrame = (value: unknown): value is PolarsFrame =>
  hasMethods<Record<symbol, unknown>>(value, Symbol.for("Jupyter.display")) &&
  value[Symbol.toStringTag] === "DataFrame" &&
  typeof (value as Partial<PolarsFrame>).getColumns === "function";

function ofPolars(columns: readonly PolarsSeries[]): Table {
  const byName = new Map(columns.map((series) => [series.name, series]));
  const length = columns[0]?.length ?? 0;
  return {
    names: [...byName.keys()],
    length,
    column: (name, start = 0, end = length) =>
      byName
        .get(name)!
        .slice(start, end - start)
        .toArray(),
  };
}

/** `getter` follows the table's filter and order, which `column` would not. */
function ofArquero(table: ArqueroTable): Table {
  const length = table.numRows();
  return {
    names: table.columnNames(),
    length,
    column(name, start = 0, end = length) {
      const get = table.getter(name);
      return Array.from({ length: end - start }, (_, row) => get(start + row));
    },
  };
}

/** An Arquero table, or a DataFrame or a Series of nodejs-polars. Undefined for anything else. */
export function foreignTable(value: unknown): Table | undefined {
  if (hasMethods<ArqueroTable>(value, "columnNames", "numRows", "getter")) return ofArquero(value);
  // Not by its height and width, since a column with such a name takes the property's place.
  if (isFrame(value)) return ofPolars(value.getColumns());
  return isSeries(value) ? ofPolars([value]) : undefined;
}

/** The values of a Series or of an Arrow column, with null for a missing one. Any other value is returned as it is. */
export function columnValues(value: unknown): unknown {
  if (isSeries(value)) return value.toArray();
  const isArrow = hasMethods<ArrowColumn & { at: unknown }>(value, Symbol.iterator, "at") && "nullCount" in value;
  // Its own `toArray` may give 0 for a null.
  return isArrow ? Array.from(value) : value;
}

export function checkColumn(operation: string, table: Table, name: unknown): ArrayLike<unknown> {
  if (table.names.includes(name as string)) return table.column(name as string);
  throw new RangeError(
    `${operation}: there is no column ${quote(name)}. ${choices(String(name), table.names, "columns")}`,
  );
}
