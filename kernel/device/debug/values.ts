// The types of recorded values, as native/metal_stdlib/runtime/recorded.h describes them, and their bytes' meaning.
import { decodeHalf } from "../half.js";

/** Undefined stands for what was never given a value. A pointer is a text such as "a + 12". */
export type Scalar = number | bigint | boolean | string | undefined;

/** Vectors, matrices and arrays are arrays, and structs are objects. */
export type ShaderValue = Scalar | readonly ShaderValue[] | { readonly [field: string]: ShaderValue };

export interface ValueType {
  /** Bool, int, uint, float, half, bfloat, pointer, vector, array or struct. */
  readonly kind: "b" | "i" | "u" | "f" | "h" | "g" | "p" | "v" | "a" | "s";
  readonly size: number;
  /** Of elements; for a pointer, the size of what it points to. */
  readonly count: number;
  /** Undefined if it has no value to show, as a texture has none. */
  readonly element: ValueType | undefined;
  readonly fields: Part[];
}

export interface Part {
  /** A field's name, or the way to a scalar, such as `.position.x` or `[3]`. */
  readonly path: string;
  readonly offset: number;
  readonly type: ValueType;
}

/** Gives the text for a pointer to elements of this size. */
export type PointerNamer = (address: number, elementSize: number) => string;

// What the host fills a variable with as it is declared. In an integer of 8 or 16 bits it could well be data.
const [unsetHalf, unsetWord] = [0x7fa5, 0x7fa57fa5];

/** By number. Zero is no type. */
export function parseTypes(text: string): (ValueType | undefined)[] {
  const types: (ValueType | undefined)[] = [undefined];
  for (const line of text.split("\n").slice(0, -1)) {
    const [kind, ...words] = line.split(" ");
    const [first, second, third] = words.map(Number);
    const type = types[third];
    if (kind !== ".")
      types.push({ kind: kind as ValueType["kind"], size: first, count: second, element: type, fields: [] });
    else if (type) types[first]!.fields.push({ path: words[3], offset: second, type });
  }
  return types;
}

export function arrayOf(element: ValueType, count: number): ValueType {
  return { kind: "a", size: count * element.size, count, element, fields: [] };
}

export const isScalar = ({ kind }: ValueType): boolean => kind !== "v" && kind !== "a" && kind !== "s";

/** Its fields, components or elements. */
export function partsOf({ kind, count, element, fields }: ValueType): Part[] {
  if (kind === "s") return fields.map((field) => ({ ...field, path: `.${field.path}` }));
  return Array.from({ length: element ? count : 0 }, (_, i) => ({
    path: kind === "v" && count <= 4 ? `.${"xyzw"[i]}` : `[${i}]`,
    offset: i * element!.size,
    type: element!,
  }));
}

const scalarLists = new WeakMap<ValueType, Part[]>();

export function scalarsOf(type: ValueType): Part[] {
  if (!scalarLists.has(type)) {
    const within = (outer: Part): Part[] =>
      scalarsOf(outer.type).map((each) => ({
        ...each,
        path: outer.path + each.path,
        offset: outer.offset + each.offset,
      }));
    scalarLists.set(type, isScalar(type) ? [{ path: "", offset: 0, type }] : partsOf(type).flatMap(within));
  }
  return scalarLists.get(type)!;
}

function readInteger(view: DataView, at: number, size: number, isSigned: boolean): number | bigint {
  if (size === 1) return isSigned ? view.getInt8(at) : view.getUint8(at);
  if (size === 2) return isSigned ? view.getInt16(at, true) : view.getUint16(at, true);
  if (size === 4) return isSigned ? view.getInt32(at, true) : view.getUint32(at, true);
  const long = isSigned ? view.getBigInt64(at, true) : view.getBigUint64(at, true);
  return Number.isSafeInteger(Number(long)) ? Number(long) : long;
}

export function readScalar({ kind, size, count }: ValueType, view: DataView, at: number, name: PointerNamer): Scalar {
  if (size >= 4 && view.getUint32(at, true) === unsetWord) return undefined;
  if (kind === "f") return view.getFloat32(at, true);
  if (kind === "i" || kind === "u") return readInteger(view, at, size, kind === "i");
  if (kind === "b") return view.getUint8(at) > 1 ? undefined : view.getUint8(at) === 1;
  if (kind === "p") return name(Number(view.getBigUint64(at, true)), count);
  const bits = view.getUint16(at, true);
  return bits === unsetHalf ? undefined : decodeHalf(bits, kind === "h" ? "float16" : "bfloat16");
}

/** Arithmetic turns the pattern for no value, which is a signalling NaN, into a quiet one with the same payload. */
export const comesOfUnset = ({ kind }: ValueType, view: DataView, at: number): boolean =>
  kind === "f" && (view.getUint32(at, true) & 0x3fffff) === (unsetWord & 0x3fffff);

export function readValue(type: ValueType, view: DataView, at: number, name: PointerNamer): ShaderValue {
  if (isScalar(type)) return readScalar(type, view, at, name);
  const read = (part: Part): ShaderValue => readValue(part.type, view, at + part.offset, name);
  return type.kind === "s"
    ? Object.fromEntries(type.fields.map((field) => [field.path, read(field)]))
    : partsOf(type).map(read);
}
