// Users' numbers, in nested arrays and typed arrays, read where they lie so that no copy fills JavaScript's heap.

import { types } from "node:util";
import { isBindable } from "../../device/bindable.js";
import { columnValues, type ForeignTable, foreignTable } from "../../base/tables.js";
import { isKeyed, isList, quote } from "../../base/validate.js";
import { isScalar, type DType, type Scalar, type TypedArray } from "../dtype.js";
import { checkShape, formatShape, MAX_RANK, type Shape } from "../shape.js";
import { keepHiddenClass } from "../../base/hidden-classes.js";

export type HostData = Scalar | TypedArray | ForeignTable | readonly HostData[];

/** An innermost array. */
export type Row = TypedArray | readonly Scalar[];

/** JavaScript's own numbers are float64. */
const ELEMENT_TYPES: Readonly<Record<string, DType>> = {
  number: "float64",
  bigint: "int64",
  boolean: "bool",
  Float64Array: "float64",
  Float32Array: "float32",
  Float16Array: "float32",
  Int8Array: "int8",
  Int16Array: "int16",
  Int32Array: "int32",
  BigInt64Array: "int64",
  Uint8Array: "uint8",
  Uint8ClampedArray: "uint8",
  Uint16Array: "uint16",
  Uint32Array: "uint32",
  BigUint64Array: "uint64",
};

export class List {
  readonly shape: Shape;
  /** What the elements are, unless they are of several types. */
  readonly elementType: DType | undefined;
  readonly hasBigints: boolean;
  readonly #data: unknown;

  /** Refuses anything but numbers in rows of equal lengths. */
  constructor(operation: string, given: unknown) {
    const data = withoutTables(operation, given);
    const lengths: number[] = [];
    for (let item = data; isList(item) && lengths.length <= MAX_RANK; item = item[0]) lengths.push(item.length);
    this.shape = checkShape(operation, lengths);
    const found = elementTypesOf(operation, data, this.shape);
    this.elementType = found.length > 1 ? undefined : (found[0] ?? "float64");
    this.hasBigints = found.includes("int64") || found.includes("uint64");
    this.#data = data;
  }

  /** Whether the numbers bring no dtype of their own. */
  get isPlain(): boolean {
    return this.elementType === undefined || this.elementType === "float64";
  }

  /** The dtype that the numbers have when none is asked for. */
  get dtype(): DType {
    if (!this.isPlain) return this.elementType as DType;
    // Whoever writes a bigint means it to stay exact.
    return this.hasBigints && this.every((x) => Number.isInteger(Number(x))) ? "int64" : "float32";
  }

  /** The data, if it has one axis. */
  get onlyRow(): Row | undefined {
    return this.shape.length === 1 ? (this.#data as Row) : undefined;
  }

  forEachRow(visit: (row: Row) => void): void {
    const descend = (item: unknown, depth: number): void => {
      if (depth === 1) visit(item as Row);
      else for (const inner of item as unknown[]) descend(inner, depth - 1);
    };
    if (this.shape.length === 0) visit([this.#data as Scalar]);
    else descend(this.#data, this.shape.length);
  }

  forEach(visit: (element: Scalar, position: number) => void): void {
    let position = 0;
    this.forEachRow((row) => {
      for (let index = 0; index < row.length; index++) visit(row[index], position++);
    });
  }

  every(test: (element: Scalar) => boolean): boolean {
    let holds = true;
    this.forEach((element) => (holds &&= test(element)));
    return holds;
  }
}

/** Another package's column as a list, its table as [rows, columns], and a list of its columns as their rows. */
function withoutTables(operation: string, given: unknown): unknown {
  if (Array.isArray(given)) return columnValues(given[0]) === given[0] ? given : given.map(columnValues);
  if (isList(given) || isScalar(given)) return given;
  const column = columnValues(given);
  const table = column === given ? foreignTable(given) : undefined;
  if (!table) return column;
  const columns = table.names.map((name) => {
    const values = table.column(name);
    elementTypesOf(`${operation}: in the column ${name}`, values, [table.length]);
    return values;
  });
  return Array.from({ length: table.length }, (_, row) => columns.map((values) => values[row]));
}

/** What to write for the kinds of value that a table's column has and a tensor has not. */
function adviceFor(item: unknown): string {
  if (item === null || item === undefined)
    return " Fill what is missing, as with Array.from(values, (x) => x ?? NaN), or drop it.";
  if (types.isDate(item)) return ' Write tensor(Array.from(dates, Number), { dtype: "int64" }) for milliseconds.';
  if (typeof item !== "string") return "";
  return Number.isNaN(Number(item))
    ? " Number the names first: const names = [...new Set(values)], then Array.from(values, (x) => names.indexOf(x))."
    : " Write Array.from(values, Number).";
}

function elementTypesOf(operation: string, data: unknown, shape: Shape): DType[] {
  const found: DType[] = [];
  const path: number[] = [];
  let last = "";
  const note = (name: string): void => {
    if (name !== last && !found.includes(ELEMENT_TYPES[name])) found.push(ELEMENT_TYPES[name]);
    last = name;
  };
  const visit = (item: unknown, axis: number): void => {
    if (axis === shape.length && isScalar(item)) note(typeof item);
    else if (Array.isArray(item) && item.length === shape[axis]) {
      for (path[axis] = 0; path[axis] < item.length; path[axis]++) visit(item[path[axis]], axis + 1);
    } else if (axis === shape.length - 1 && types.isTypedArray(item) && item.length === shape[axis]) {
      note(item[Symbol.toStringTag]);
    } else {
      const place = axis === 0 ? "the data" : `the item at ${formatShape(path.slice(0, axis))}`;
      if (axis > 0 && isBindable(item)) {
        throw new TypeError(`${operation}: ${place} is a tensor. Join tensors with tensor.stack([a, b]).`);
      }
      if (isKeyed(item) && "re" in item) {
        throw new TypeError(`${operation}: ${place} is a complex number. Write tensor.complex(real, imag).`);
      }
      const wanted = axis === shape.length ? "a number" : `an array of ${shape[axis]}, like the first`;
      const advice = axis > 0 && axis === shape.length ? adviceFor(item) : "";
      throw new TypeError(
        `${operation}: ${place} should be ${axis ? wanted : "numbers"}, but is ${quote(item)}.${advice}`,
      );
    }
  };
  visit(data, 0);
  return found;
}

keepHiddenClass(new List("", []));
