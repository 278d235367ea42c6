import { types } from "node:util";
import { isBindable } from "./bindable.js";
import { choices, describe } from "./describe.js";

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
  const isOpaque = Symbol.iterator in value || isBindable(value) || isBytes(value);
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
