import { inspect } from "node:util";

export type FloatDType = "float64" | "float32" | "float16" | "bfloat16";
export type DType = FloatDType | `${"int" | "uint"}${8 | 16 | 32 | 64}` | "bool" | "complex64";

export type Scalar = number | bigint | boolean;

export interface Complex {
  /** The real part. */
  readonly re: number;
  /** The imaginary part. */
  readonly im: number;
}

export type TypedArray =
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint8ClampedArray
  | Uint16Array
  | Uint32Array
  | BigUint64Array;

type StorageArray =
  | Float32ArrayConstructor
  | Float64ArrayConstructor
  | Int8ArrayConstructor
  | Int16ArrayConstructor
  | Int32ArrayConstructor
  | BigInt64ArrayConstructor
  | Uint8ArrayConstructor
  | Uint16ArrayConstructor
  | Uint32ArrayConstructor
  | BigUint64ArrayConstructor;

interface Traits {
  readonly id: number;
  readonly kind: "float" | "signed" | "unsigned" | "bool" | "complex";
  readonly bytes: number;
  /** Holds the bits as the device does. A complex number takes two places. */
  readonly array: StorageArray;
  /** The MSL type in memory. */
  readonly stored: string;
  /** The MSL type in arithmetic. */
  readonly computed: string;
}

let count = 0;

function traits(kind: Traits["kind"], array: StorageArray, stored: string, computed: string = stored): Traits {
  return { id: count++, kind, bytes: array.BYTES_PER_ELEMENT * (kind === "complex" ? 2 : 1), array, stored, computed };
}

export const DTYPES: Readonly<Record<DType, Traits>> = {
  float32: traits("float", Float32Array, "float"),
  float16: traits("float", Uint16Array, "half", "float"),
  bfloat16: traits("float", Uint16Array, "bfloat", "float"),
  int8: traits("signed", Int8Array, "char"),
  int16: traits("signed", Int16Array, "short"),
  int32: traits("signed", Int32Array, "int"),
  int64: traits("signed", BigInt64Array, "long"),
  uint8: traits("unsigned", Uint8Array, "uchar"),
  uint16: traits("unsigned", Uint16Array, "ushort"),
  uint32: traits("unsigned", Uint32Array, "uint"),
  uint64: traits("unsigned", BigUint64Array, "ulong"),
  bool: traits("bool", Uint8Array, "uchar", "bool"),
  float64: traits("float", Float64Array, "double"),
  complex64: traits("complex", Float32Array, "float2"),
};

export function checkDType(operation: string, dtype: unknown): DType {
  if (typeof dtype === "string" && Object.hasOwn(DTYPES, dtype)) return dtype as DType;
  throw new TypeError(`${operation}: ${inspect(dtype)} is not a dtype. Use one of ${Object.keys(DTYPES).join(", ")}.`);
}

/** The dtypes that an operation takes only if it says so. Any other would round them, or misread their bits. */
export const SPECIAL_DTYPES = ["float64", "complex64"] as const;
export type SpecialDType = (typeof SPECIAL_DTYPES)[number];

/** Refuses a special dtype, unless it is among those `taken`. */
export function checkTaken(operation: string, dtype: DType, taken?: readonly SpecialDType[]): void {
  if ((dtype !== "float64" && dtype !== "complex64") || taken?.includes(dtype)) return;
  throw new TypeError(
    dtype === "float64"
      ? `${operation} does not take float64. Convert the tensor with astype("float32").`
      : `${operation} does not take complex numbers. Use real(), imag() or abs().`,
  );
}

export function checkReal(operation: string, dtype: DType): void {
  if (dtype === "complex64") checkTaken(operation, dtype);
}

export function checkOnDevice(dtype: DType, { backend }: { readonly backend: string }): void {
  if (dtype !== "float64" || backend !== "metal") return;
  throw new TypeError('Metal has no float64. Use the cpu, with to("cpu") or { device: "cpu" }, or use float32.');
}

export function isFloat(dtype: DType): dtype is FloatDType {
  return DTYPES[dtype].kind === "float";
}

/** Whether it can have a gradient. */
export function isInexact(dtype: DType): boolean {
  return isFloat(dtype) || dtype === "complex64";
}

export function isHalf(dtype: DType): dtype is "float16" | "bfloat16" {
  return dtype === "float16" || dtype === "bfloat16";
}

export function isInteger(dtype: DType): boolean {
  return !isInexact(dtype) && dtype !== "bool";
}

export function isLong(dtype: DType): dtype is "int64" | "uint64" {
  return dtype === "int64" || dtype === "uint64";
}

/** Whether it has integers that float32 does not hold. */
export function isWideInteger(dtype: DType): boolean {
  return isInteger(dtype) && DTYPES[dtype].bytes >= 4;
}

export function isScalar(value: unknown): value is Scalar {
  return typeof value === "number" || typeof value === "bigint" || typeof value === "boolean";
}

/** The dtype of a result that has fractions, such as a quotient or a mean. */
export function floatFor(dtype: DType): DType {
  return isInexact(dtype) ? dtype : "float32";
}

/** The dtype in which fractions are worked out, before any rounding to a half. */
export function wideFor(dtype: DType): "float32" | SpecialDType {
  return dtype === "float64" || dtype === "complex64" ? dtype : "float32";
}

/** The least and greatest values of an integer dtype, or of bool. */
export function integerRange(dtype: DType): [bigint, bigint] {
  const { kind, bytes } = DTYPES[dtype];
  const count = kind === "bool" ? 2n : 1n << BigInt(bytes * 8);
  return kind === "signed" ? [-count / 2n, count / 2n - 1n] : [0n, count - 1n];
}

/** The dtype in which two dtypes meet: NumPy's rules, but an integer never widens a float. */
export function promote(operation: string, a: DType, b: DType): DType {
  if (a === b || b === "bool") return a;
  if (a === "bool") return b;
  if (a === "float64" || b === "float64") {
    if (a !== "complex64" && b !== "complex64") return "float64";
    throw new TypeError(`${operation}: no dtype holds both ${a} and ${b}. Round the float64 with astype("float32").`);
  }
  if (a === "complex64" || b === "complex64") return "complex64";
  if (isFloat(a)) return isFloat(b) ? "float32" : a;
  if (isFloat(b)) return b;
  if (DTYPES[a].kind === DTYPES[b].kind) return DTYPES[a].bytes > DTYPES[b].bytes ? a : b;
  const [signed, unsigned] = DTYPES[a].kind === "signed" ? [a, b] : [b, a];
  if (unsigned === "uint64") {
    throw new TypeError(`${operation}: no dtype holds both ${a} and ${b}. Convert one with astype().`);
  }
  return `int${8 * Math.max(DTYPES[signed].bytes, 2 * DTYPES[unsigned].bytes)}` as DType;
}
