// Checks of what users pass to the public API.
import { inspect, types } from "node:util";
import { bind } from "./symbols.js";
import { choices, describe, suggestion } from "./describe.js";

/** A user's value, short enough to quote in an error. */
export function quote(value: unknown): string {
  return inspect(value, { depth: 1, maxArrayLength: 8, maxStringLength: 80, breakLength: Infinity, compact: true });
}

const plural = (noun: string): string => (noun.endsWith("s") ? noun : `${noun}s`);

/** Refuses a misspelt key, which would otherwise be ignored and give a wrong result. `noun` says what the keys are. */
export function checkOptions(
  operation: string,
  options: unknown,
  known: readonly string[],
  noun: string = "option",
): void {
  if (!isKeyed(options)) {
    const expected = `${plural(noun)} such as { ${known.join(", ")} }`;
    throw new TypeError(`${operation}: expected ${expected}, but got ${quote(options)}.`);
  }
  for (const name in options) {
    if (!known.includes(name))
      throw new TypeError(`${operation}: there is no ${noun} "${name}". ${choices(name, known, plural(noun))}`);
  }
}

export function checkFlag(operation: string, name: string, value: unknown, usual: boolean = false): boolean {
  if (value === undefined || typeof value === "boolean") return value ?? usual;
  throw new TypeError(`${operation}: ${name} must be true or false, but is ${quote(value)}.`);
}

export function checkInteger(
  operation: string,
  name: string,
  value: unknown,
  least: number = 0,
  most: number = Number.MAX_SAFE_INTEGER,
): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
  const isOpen = most === Number.MAX_SAFE_INTEGER && !(typeof value === "number" && value > most);
  const range = isOpen ? `a whole number, at least ${least}` : `an integer from ${least} to ${most}`;
  throw new RangeError(`${operation}: ${name} must be ${range}, but is ${quote(value)}.`);
}

export function checkChoice<const T extends string>(
  operation: string,
  name: string,
  value: unknown,
  allowed: readonly T[],
): T {
  if (allowed.includes(value as T)) return value as T;
  throw new RangeError(
    `${operation}: ${name} must be "${allowed.join('" or "')}", but is ${quote(value)}.${suggestion(value, allowed)}`,
  );
}

/** `rule` says in words what `isValid` asks of a finite number. */
export function checkNumber(
  operation: string,
  name: string,
  value: unknown,
  rule: string = "finite",
  isValid: (x: number) => boolean = () => true,
): number {
  if (typeof value === "number" && Number.isFinite(value) && isValid(value)) return value;
  throw new RangeError(`${operation}: ${name} must be ${rule}, but is ${quote(value)}.`);
}

/** Whether it keeps what it holds under keys, unlike a list, a Map, a Date or a promise that was not awaited. */
export function isKeyed(value: unknown): value is Readonly<Record<string, unknown>> {
  if (typeof value !== "object" || value === null) return false;
  if (value.constructor === Object) return true;
  const isOpaque = Symbol.iterator in value || bind in value || isBytes(value);
  return (
    !isOpaque && !types.isPromise(value) && !types.isDate(value) && !types.isRegExp(value) && !(value instanceof URL)
  );
}

export type Bytes = ArrayBufferView | ArrayBufferLike;

export function isBytes(value: unknown): value is Bytes {
  return ArrayBuffer.isView(value) || value instanceof ArrayBuffer || value instanceof SharedArrayBuffer;
}

export function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || types.isTypedArray(value);
}

export function bytesOf(what: string, data: unknown): Uint8Array {
  if (!isBytes(data)) {
    const hint = Array.isArray(data)
      ? " An array has no element type: use new Float32Array(array) or the like, or for structs kernel.type(name).pack(array)."
      : "";
    throw new TypeError(`${what} needs a typed array or an ArrayBuffer, not ${describe(data)}.${hint}`);
  }
  return ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
}
