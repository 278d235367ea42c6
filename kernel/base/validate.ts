// Checks of what users pass to the public API.
import { inspect, types } from "node:util";
import { bind } from "./bind-symbol.js";
import { choices, describe } from "./describe.js";

/** A user's value, short enough to quote in an error. */
export function quote(value: unknown): string {
  return inspect(value, { depth: 1, maxArrayLength: 8, maxStringLength: 80, breakLength: Infinity, compact: true });
}

/** Refuses a misspelt option, which would otherwise be ignored and give a wrong result. */
export function checkOptions(operation: string, options: unknown, known: readonly string[]): void {
  if (!isKeyed(options)) {
    throw new TypeError(`${operation}: expected options such as { ${known.join(", ")} }, but got ${quote(options)}.`);
  }
  for (const name in options) {
    if (!known.includes(name)) {
      throw new TypeError(`${operation}: there is no option "${name}". The options are ${known.join(", ")}.`);
    }
  }
}

export function checkFlag(operation: string, name: string, value: unknown, usual: boolean = false): boolean {
  if (value === undefined || typeof value === "boolean") return value ?? usual;
  throw new TypeError(`${operation}: ${name} must be true or false, but is ${quote(value)}.`);
}

export function checkInteger(operation: string, name: string, value: unknown, least: number, most: number): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
  throw new RangeError(`${operation}: ${name} must be an integer from ${least} to ${most}, but is ${quote(value)}.`);
}

export function checkChoice<const T extends string>(
  operation: string,
  name: string,
  value: unknown,
  choices: readonly T[],
): T {
  if (choices.includes(value as T)) return value as T;
  throw new RangeError(`${operation}: ${name} must be "${choices.join('" or "')}", but is ${quote(value)}.`);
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

export function wholeNumber(what: string, value: unknown, least = 0): number {
  if (typeof value !== "number") throw new TypeError(`${what} must be a number, not ${describe(value)}.`);
  if (!Number.isSafeInteger(value) || value < least) {
    throw new RangeError(`${what} must be a whole number, at least ${least}, not ${value}.`);
  }
  return value;
}

export function oneOf<T extends string>(what: string, value: unknown, allowed: readonly T[]): T {
  if (allowed.includes(value as T)) return value as T;
  throw new TypeError(`${what} cannot be ${describe(value)}. ${choices(String(value), allowed)}`);
}

export function trueOrFalse(what: string, value: unknown): boolean {
  if (typeof value === "boolean") return value;
  throw new TypeError(`${what} must be true or false, not ${describe(value)}.`);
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

/** A misspelt option would otherwise be ignored. */
export function knownKeys(what: string, noun: string, object: unknown, names: readonly string[]): void {
  if (!isKeyed(object)) {
    throw new TypeError(
      `${what} takes its ${noun}s in an object such as { ${names.join(", ")} }, not ${describe(object)}.`,
    );
  }
  for (const key in object) {
    if (!names.includes(key)) throw new TypeError(`${what} has no ${noun} "${key}". ${choices(key, names)}`);
  }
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
    const hint = Array.isArray(data) ? " An array has no element type: use new Float32Array(array) or the like." : "";
    throw new TypeError(`${what} needs a typed array or an ArrayBuffer, not ${describe(data)}.${hint}`);
  }
  return ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
}
