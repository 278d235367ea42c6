// Tests for plain data. They load at start-up, so that showing a plain value loads no drawing code.
import { types } from "node:util";
import { IS_TABLE } from "../../base/symbols.js";

export type Row = Readonly<Record<string, unknown>>;

export function isPlainObject(value: unknown): value is Row {
  if (typeof value !== "object" || value === null || types.isProxy(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Two or more plain objects, or one in an array that is marked as a table. */
export function isRecords(value: unknown): value is Row[] {
  if (!Array.isArray(value) || value.length < (IS_TABLE in value ? 1 : 2)) return false;
  return value.findIndex((row) => !isPlainObject(row)) < 0;
}

/** An object's own entries. Showing a value must not call its getters. */
export function dataEntries(object: object): [string, unknown][] {
  return Object.keys(object).map((key) => {
    const { value, get } = Object.getOwnPropertyDescriptor(object, key)!;
    return [key, get ? "[Getter]" : value];
  });
}

/** Undefined for anything but an array or a plain object of at most that many. */
export function entriesUpTo(most: number, value: unknown): [string, unknown][] | undefined {
  const count = Array.isArray(value) ? value.length : isPlainObject(value) ? Object.keys(value).length : Infinity;
  return count <= most ? dataEntries(value as object) : undefined;
}
