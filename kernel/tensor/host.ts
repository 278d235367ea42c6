// Converts between JavaScript's numbers and arrays, and the bits that a device stores.

import { types } from "node:util";
import { quote } from "./arguments.js";
import { DTYPES, integerRange, isFloat, isHalf, isScalar } from "./dtype.js";
import type { DType, Scalar, TypedArray } from "./dtype.js";
import { decodeHalf, encodeHalf } from "../device/half.js";
import { isList } from "../device/validate.js";
import { checkShape, formatShape, MAX_RANK, sizeOf, type Shape } from "./shape.js";

export type HostData = Scalar | TypedArray | readonly HostData[];
export type Nested = Scalar | Nested[];

export interface FlatData {
  readonly elements: TypedArray | Scalar[];
  readonly shape: Shape;
  /** The dtype that the data has when none is asked for. */
  readonly dtype: DType;
}

function naturalDType(sample: unknown): DType {
  if (sample instanceof Uint8ClampedArray) return "uint8";
  if (typeof sample === "boolean") return "bool";
  if (typeof sample === "bigint") return "int64";
  const dtypes = Object.keys(DTYPES) as DType[];
  return dtypes.find((dtype) => !isHalf(dtype) && sample instanceof DTYPES[dtype].array) ?? "float32";
}

export function flatten(operation: string, data: unknown): FlatData {
  if (types.isTypedArray(data)) {
    return { elements: data as TypedArray, shape: [data.length], dtype: naturalDType(data) };
  }
  const lengths: number[] = [];
  for (let item = data; isList(item) && lengths.length <= MAX_RANK; item = item[0]) lengths.push(item.length);
  const shape = checkShape(operation, lengths);

  const elements: Scalar[] = [];
  const found = new Set<DType>();
  const path: number[] = [];
  let lastType = "";
  const visit = (item: unknown, axis: number, typed: boolean): void => {
    if (axis === shape.length && isScalar(item)) {
      if (!typed && typeof item !== lastType) {
        lastType = typeof item;
        found.add(naturalDType(item));
      }
      elements.push(item);
    } else if (isList(item) && item.length === shape[axis]) {
      const isTyped = !Array.isArray(item);
      if (isTyped) found.add(naturalDType(item));
      for (path[axis] = 0; path[axis] < item.length; path[axis]++) visit(item[path[axis]], axis + 1, isTyped);
    } else {
      const place = axis === 0 ? "the data" : `the item at ${formatShape(path.slice(0, axis))}`;
      const wanted = axis === shape.length ? "a number" : `an array of ${shape[axis]}, like the first`;
      throw new TypeError(`${operation}: ${place} should be ${axis ? wanted : "numbers"}, but is ${quote(item)}.`);
    }
  };
  visit(data, 0, false);
  // Whoever writes a bigint means it to stay exact.
  const mixed = found.has("int64") && elements.every((x) => Number.isInteger(Number(x))) ? "int64" : "float32";
  return { elements, shape, dtype: found.size === 1 ? [...found][0] : mixed };
}

/** Rounds numbers as `dtype` holds them. An integer that does not fit is an error, never another integer. */
export function converterTo(operation: string, dtype: DType): (scalar: Scalar) => number | bigint {
  if (dtype === "bool") return (scalar) => (Number(scalar) === 0 ? 0 : 1);
  if (isHalf(dtype)) return (scalar) => decodeHalf(encodeHalf(Number(scalar), dtype), dtype);
  if (isFloat(dtype)) return (scalar) => Math.fround(Number(scalar));
  const wide = DTYPES[dtype].bytes === 8;
  const [least, most] = wide ? integerRange(dtype) : integerRange(dtype).map(Number);
  return (scalar) => {
    const whole = typeof scalar === "bigint" ? scalar : Math.trunc(Number(scalar));
    if (!(whole >= least && whole <= most)) {
      throw new RangeError(`${operation}: ${scalar} does not fit in ${dtype}, which holds ${least} to ${most}.`);
    }
    return wide ? BigInt(whole) : Number(whole);
  };
}

/** The elements as a device stores them. May be the same array. */
export function encode(operation: string, { elements, dtype: natural }: FlatData, dtype: DType): TypedArray {
  const { array } = DTYPES[dtype];
  if (natural === dtype && elements instanceof array) return elements as TypedArray;
  const convert = isHalf(dtype) ? (x: Scalar) => encodeHalf(Number(x), dtype) : converterTo(operation, dtype);
  const bits = new array(elements.length);
  for (let index = 0; index < bits.length; index++) bits[index] = convert(elements[index]);
  return bits;
}

/** Widens 16-bit floats, for which JavaScript has no array. */
export function decode(bits: TypedArray, dtype: DType): TypedArray {
  if (!isHalf(dtype)) return bits;
  const values = new Float32Array(bits.length);
  for (let index = 0; index < bits.length; index++) values[index] = decodeHalf(bits[index] as number, dtype);
  return values;
}

/** Booleans for bool; 64-bit integers become numbers unless that would change one of them. */
export function toScalars(values: TypedArray, dtype: DType): ArrayLike<Scalar> {
  if (dtype === "bool") return Array.from(values as Uint8Array, Boolean);
  if (DTYPES[dtype].bytes < 8) return values;
  const numbers = Array.from(values as BigInt64Array, Number);
  return numbers.every(Number.isSafeInteger) ? numbers : values;
}

export function nest(scalars: ArrayLike<Scalar>, shape: Shape, start: number = 0): Nested {
  if (shape.length === 0) return scalars[start];
  const inner = shape.slice(1);
  const step = sizeOf(inner);
  const items: Nested[] = [];
  for (let index = 0; index < shape[0]; index++) items.push(nest(scalars, inner, start + index * step));
  return items;
}
