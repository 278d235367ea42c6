// Writes and reads JavaScript values in Metal's memory layout.
import type { DataType, ScalarType, SequenceType } from "../msl/reflect/types.js";
import { describe } from "../base/describe.js";
import { decodeHalf, encodeHalf } from "./half.js";
import { bytesOf, checkOptions, isBytes, isList } from "../base/validate.js";

/** The value of a scalar, checked against its type. `what` names it in errors. */
export function scalarValue(what: string, type: ScalarType, value: unknown): number | bigint {
  if (type.dtype === "bool") {
    if (typeof value === "boolean" || value === 0 || value === 1) return Number(value);
    throw new TypeError(`${what} is a bool, and cannot take ${describe(value)}.`);
  }
  if (typeof value !== "number" && typeof value !== "bigint") {
    throw new TypeError(`${what} (${type.name}) needs a number, not ${describe(value)}.`);
  }
  if (type.dtype.includes("float")) return Number(value);
  const signed = type.dtype.startsWith("int");
  const limit = 2 ** (type.size * 8 - Number(signed));
  const lowest = signed ? -limit : 0;
  if ((typeof value === "bigint" || Number.isInteger(value)) && value >= lowest && value < limit) {
    return type.size === 8 ? BigInt(value) : Number(value);
  }
  throw new RangeError(
    `${what} (${type.name}) needs a whole number from ${BigInt(lowest)} to ${BigInt(limit) - 1n}, not ${value}.`,
  );
}

function packScalar(what: string, type: ScalarType, value: unknown, view: DataView, offset: number): void {
  const number = scalarValue(what, type, value);
  if (typeof number === "bigint") view.setBigUint64(offset, number, true);
  else if (type.dtype === "float32") view.setFloat32(offset, number, true);
  else if (type.size === 4) view.setUint32(offset, number, true);
  else if (type.size === 1) view.setUint8(offset, number);
  else
    view.setUint16(
      offset,
      type.dtype === "float16" || type.dtype === "bfloat16" ? encodeHalf(number, type.dtype) : number,
      true,
    );
}

/** The parts of a vector, a matrix or an array. A matrix takes its columns, or all its numbers column by column. */
export function elementsOf(what: string, type: SequenceType, value: unknown): ArrayLike<unknown> {
  if (isList(value) && value.length === type.length) return value;
  const rows = type.kind === "matrix" ? (type.element as SequenceType).length : 0;
  if (rows > 0 && isList(value) && value.length === type.length * rows) {
    return Array.from({ length: type.length }, (_, column) =>
      Array.from(value).slice(column * rows, (column + 1) * rows),
    );
  }
  if (type.kind === "vector" && !isList(value) && typeof value === "object" && value !== null && "x" in value) {
    const names = Array.from("xyzw".slice(0, type.length));
    checkOptions(what, value, names, "component");
    return names.map((name) => (value as Record<string, unknown>)[name]);
  }
  const given = isList(value) ? `${value.length} values` : describe(value);
  throw new TypeError(
    `${what} (${type.name}) needs an array of ${type.length} ${rows > 0 ? "columns" : "values"}, not ${given}.`,
  );
}

export function pack(what: string, type: DataType, value: unknown, view: DataView, offset: number): void {
  if (type.kind === "scalar") return packScalar(what, type, value, view, offset);
  if (type.kind !== "struct") {
    const elements = elementsOf(what, type, value);
    for (let i = 0; i < type.length; i++)
      pack(`${what}[${i}]`, type.element, elements[i], view, offset + i * type.element.size);
    return;
  }
  if (isBytes(value)) {
    const bytes = bytesOf(what, value);
    if (bytes.length !== type.size)
      throw new RangeError(`${what} (${type.name}) has ${type.size} bytes, not ${bytes.length}.`);
    return new Uint8Array(view.buffer, view.byteOffset + offset).set(bytes);
  }
  checkOptions(
    `${what} (${type.name})`,
    value,
    type.fields.map(({ name }) => name),
    "field",
  );
  for (const field of type.fields) {
    const part = (value as Record<string, unknown>)[field.name];
    if (part === undefined)
      throw new TypeError(`${what} (${type.name}) is missing its field "${field.name}" (${field.type.name}).`);
    pack(`${what}.${field.name}`, field.type, part, view, offset + field.offset);
  }
}

/** How many numbers it holds, which leaves out its padding. */
export function scalarCount(type: DataType): number {
  if (type.kind === "struct") return type.fields.reduce((sum, field) => sum + scalarCount(field.type), 0);
  return type.kind === "scalar" ? 1 : type.length * scalarCount(type.element);
}

/** Vectors and matrices may also come as one flat list of their numbers, and scalars in rows. */
function listOf(what: string, type: DataType, value: unknown): ArrayLike<unknown> {
  if (!isList(value)) return [value];
  if (type.kind === "scalar") return Array.isArray(value) && Array.isArray(value[0]) ? value.flat() : value;
  if (type.kind === "struct" || typeof value[0] === "object") return value;
  const [numbers, each] = [Array.from(value), scalarCount(type)];
  if (numbers.length % each !== 0)
    throw new TypeError(`${what} needs ${each} numbers for each ${type.name}, but has ${numbers.length} in all.`);
  return Array.from({ length: numbers.length / each }, (_, i) => numbers.slice(i * each, (i + 1) * each));
}

/** One element, or an array of them. An ArrayBuffer, or a typed array for structs, is taken to be laid out already. */
export function packElements(what: string, type: DataType, value: unknown): Uint8Array<ArrayBuffer> {
  if (isBytes(value) && (type.kind === "struct" || !isList(value))) {
    const bytes = bytesOf(what, value).slice();
    if (bytes.length % type.size === 0) return bytes;
    throw new RangeError(`${what} needs ${type.size} bytes for each ${type.name}, but has ${bytes.length} in all.`);
  }
  const elements = listOf(what, type, value);
  const view = new DataView(new ArrayBuffer(elements.length * type.size));
  for (let i = 0; i < elements.length; i++)
    pack(isList(value) ? `${what}[${i}]` : what, type, elements[i], view, i * type.size);
  return new Uint8Array(view.buffer);
}

function unpackScalar({ dtype, size }: ScalarType, view: DataView, offset: number): number | bigint | boolean {
  if (dtype === "bool") return view.getUint8(offset) !== 0;
  if (dtype === "float32") return view.getFloat32(offset, true);
  if (dtype === "float16" || dtype === "bfloat16") return decodeHalf(view.getUint16(offset, true), dtype);
  if (size === 8) return dtype === "int64" ? view.getBigInt64(offset, true) : view.getBigUint64(offset, true);
  const bits =
    size === 4 ? view.getUint32(offset, true) : size === 2 ? view.getUint16(offset, true) : view.getUint8(offset);
  const spare = 32 - 8 * size;
  return dtype.startsWith("int") ? (bits << spare) >> spare : bits;
}

export function unpack(type: DataType, view: DataView, offset: number): unknown {
  if (type.kind === "scalar") return unpackScalar(type, view, offset);
  if (type.kind === "struct")
    return Object.fromEntries(
      type.fields.map((field) => [field.name, unpack(field.type, view, offset + field.offset)]),
    );
  return Array.from({ length: type.length }, (_, i) => unpack(type.element, view, offset + i * type.element.size));
}
