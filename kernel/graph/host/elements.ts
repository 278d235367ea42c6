// Converts between JavaScript's numbers and arrays, and the bits that a device stores.

import { DTYPES, integerRange, isHalf, isInexact, isLong } from "../dtype.js";
import type { Complex, DType, Scalar, TypedArray } from "../dtype.js";
import { decodeHalf, encodeHalf } from "../../device/half.js";
import { List } from "./lists.js";
import { sizeOf, type Shape } from "../shape.js";

export interface FlatData {
  readonly elements: TypedArray | Scalar[];
  readonly shape: Shape;
  /** The dtype that the data has when none is asked for. */
  readonly dtype: DType;
}

/** The numbers in one typed array, unchanged if they are of one type. Booleans become 0 and 1. */
export function flatten(operation: string, data: unknown): FlatData {
  const list = new List(operation, data);
  const { shape, dtype } = list;
  if (ArrayBuffer.isView(data)) return { elements: data as TypedArray, shape, dtype };
  const isNumbers = list.isPlain && dtype === "float32";
  const elements = new (isNumbers ? Float64Array : DTYPES[dtype].array)(sizeOf(shape));
  const convert = isNumbers ? Number : converterTo(operation, dtype);
  list.forEach((element, position) => (elements[position] = convert(element)));
  return { elements, shape, dtype };
}

/** Rounds numbers as `dtype` holds them. An integer that does not fit is an error, never another integer. */
export function converterTo(operation: string, dtype: DType): (scalar: Scalar) => number | bigint {
  if (dtype === "bool") return (scalar) => (Number(scalar) === 0 ? 0 : 1);
  if (isHalf(dtype)) return (scalar) => decodeHalf(encodeHalf(Number(scalar), dtype), dtype);
  if (dtype === "float64") return Number;
  if (isInexact(dtype)) return (scalar) => Math.fround(Number(scalar));
  const wide = DTYPES[dtype].bytes === 8;
  const [least, most] = wide ? integerRange(dtype) : integerRange(dtype).map(Number);
  return (scalar) => {
    const whole = typeof scalar === "bigint" ? scalar : Math.trunc(Number(scalar));
    if (!(whole >= least && whole <= most)) {
      throw new RangeError(
        `${operation}: ${scalar} does not fit in ${dtype}, which holds ${least} to ${most}. ` +
          `Use the dtype "${dtypeHolding(whole)}".`,
      );
    }
    return wide ? BigInt(whole) : Number(whole);
  };
}

function dtypeHolding(whole: number | bigint): DType {
  const holds = (dtype: DType): boolean => whole >= integerRange(dtype)[0] && whole <= integerRange(dtype)[1];
  return (["int32", "int64", "uint64"] as const).find(holds) ?? "float32";
}

/** Gives a number's bits, as an element of the dtype's typed array. */
export function encoderTo(operation: string, dtype: DType): (scalar: Scalar) => number | bigint {
  return isHalf(dtype) ? (scalar) => encodeHalf(Number(scalar), dtype) : converterTo(operation, dtype);
}

/** The elements as a device stores them. May be the same array. */
export function encode(operation: string, { elements, dtype: natural }: FlatData, dtype: DType): TypedArray {
  const { array } = DTYPES[dtype];
  if (natural === dtype && elements instanceof array) return elements as TypedArray;
  const convert = encoderTo(operation, dtype);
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

/** Whether any of a dtype's decoded values is past 2^53, where a number would change it. */
export function needsBigints(values: TypedArray, dtype: DType): boolean {
  return isLong(dtype) && (values as BigInt64Array).some((x) => !Number.isSafeInteger(Number(x)));
}

/** Reads booleans for bool, and 64-bit integers as numbers unless that would change one of them. */
export function scalarReader(values: TypedArray, dtype: DType): (position: number) => Scalar | Complex {
  if (dtype === "complex64") return (at) => ({ re: values[2 * at] as number, im: values[2 * at + 1] as number });
  if (dtype === "bool") return (position) => values[position] !== 0;
  if (!isLong(dtype) || needsBigints(values, dtype)) return (position) => values[position];
  return (position) => Number(values[position]);
}
