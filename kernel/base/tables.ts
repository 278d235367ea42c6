// Other packages' tables and columns. They are known by their methods, so that none of those packages is a dependency.
import { choices } from "./describe.js";
import { isList, quote } from "./validate.js";

export interface Table {
  readonly names: readonly string[];
  readonly length: number;
  /** A column's values, from row `start` up to row `end`. Only those rows are read. */
  column(name: string, start?: number, end?: number): ArrayLike<unknown>;
}

/** An Arquero table, or a DataFrame or a Series of nodejs-polars. */
export type ForeignTable =
  | {
      /** The names of an Arquero table's columns. */
      columnNames(): string[];
    }
  | {
      /** A DataFrame's columns. */
      getColumns(): unknown[];
    }
  | {
      /** A Series as a DataFrame. */
      toFrame(): unknown;
    };

interface ArqueroTable {
  columnNames(): string[];
  numRows(): number;
  getter(name: string): (row: number) => unknown;
}

interface PolarsSeries {
  readonly name: string;
  readonly length: number;
  readonly dtype: { readonly variant: string; readonly constructor: { readonly Float64: unknown } };
  slice(start: number, length: number): PolarsSeries;
  cast(dtype: unknown): PolarsSeries;
  dropNulls(): PolarsSeries;
  toArray(): unknown[];
  toTypedArray(): ArrayLike<unknown>;
}

interface PolarsFrame {
  getColumns(): PolarsSeries[];
}

/** What Arquero's `column` gives for a table that came from Arrow. */
type ArrowColumn = Iterable<unknown> & { readonly length: number };

/** What to write to read a CSV file, which is left to the packages for tables. */
export const READ_CSV = 'tensor((await aq.loadCSV(path)).array("column")), with import * as aq from "arquero"';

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

/** Integers keep their type. `toArray` would round an Int64 past 2^53, and refuses decimals. */
function seriesValues(series: PolarsSeries): ArrayLike<unknown> {
  const { variant, constructor: dtypes } = series.dtype;
  if (variant === "Decimal") return series.cast(dtypes.Float64).toArray();
  if (!/^(U?Int(8|16|32|64)|Float(32|64))$/.test(variant)) return series.toArray();
  const present = series.dropNulls().toTypedArray();
  let next = 0;
  return present.length === series.length ? present : series.toArray().map((x) => (x === null ? x : present[next++]));
}

function ofPolars(columns: readonly PolarsSeries[]): Table {
  const byName = new Map(columns.map((series) => [series.name, series]));
  const length = columns[0]?.length ?? 0;
  return {
    names: [...byName.keys()],
    length,
    column: (name, start = 0, end = length) => seriesValues(byName.get(name)!.slice(start, end - start)),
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

/** Undefined for anything but a `ForeignTable`. */
export function foreignTable(value: unknown): Table | undefined {
  if (hasMethods<ArqueroTable>(value, "columnNames", "numRows", "getter")) return ofArquero(value);
  // Not by its height and width, since a column with such a name takes the property's place.
  if (isFrame(value)) return ofPolars(value.getColumns());
  return isSeries(value) ? ofPolars([value]) : undefined;
}

/** The values of a Series or of an Arrow column, with null for a missing one. Any other value is returned as it is. */
export function columnValues(value: unknown): unknown {
  if (typeof value !== "object" || isList(value)) return value;
  if (isSeries(value)) return seriesValues(value);
  const isArrow = hasMethods<ArrowColumn & { at: unknown }>(value, Symbol.iterator, "at") && "nullCount" in value;
  // Its own `toArray` may give 0 for a null.
  return isArrow ? Array.from(value) : value;
}

/** As plain objects. */
export function rowsOf({ names, length, column }: Table): Record<string, unknown>[] {
  const columns = names.map((name) => column(name));
  return Array.from({ length }, (_, row) => Object.fromEntries(names.map((name, at) => [name, columns[at][row]])));
}

export function checkNames(operation: string, table: Table, names: readonly unknown[]): void {
  const at = names.findIndex((name) => !table.names.includes(name as string));
  if (at < 0) return;
  const known = choices(String(names[at]), table.names, "columns");
  throw new RangeError(`${operation}: there is no column ${quote(names[at])}. ${known}`);
}
