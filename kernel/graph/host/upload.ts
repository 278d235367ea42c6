// Copies users' numbers to a device.

import type { Device } from "../../device/device.js";
import { DTYPES, type DType, type TypedArray } from "../dtype.js";
import { upload, writeBits } from "../evaluate.js";
import { allocate, type Value } from "../value.js";
import { encoderTo } from "./elements.js";
import type { List, Row } from "./lists.js";
import { NumberScan } from "./whole-numbers.js";
import { CONVERT } from "../code.js";
import { compute } from "../compute.js";

/** Elements go over in runs of this many, so the host never holds a second copy of them all. */
const RUN = 2 ** 18;

/** What to do about a whole number that float32 would change, given the dtype that keeps it. */
export type Remedy = (keptBy: DType) => string;

export const ASK_FOR_DTYPE: Remedy = (keptBy) =>
  `Make the tensor with { dtype: "${keptBy}" } to keep it, or with { dtype: "float32" } to round it.`;

/** Refuses numbers that float32 would change, unless they are measurements: see whole-numbers.ts. */
export function checkFloat32Keeps(operation: string, list: List, remedy: Remedy): void {
  if (!list.isPlain && !list.hasBigints) return;
  const refuse = (problem: string, advice: string): never => {
    throw new RangeError(`${operation}: ${problem}. ${advice}`);
  };
  if (list.hasBigints) {
    list.forEach((x) => {
      if (typeof x !== "bigint") return;
      const near = Math.fround(Number(x));
      if (!Number.isFinite(near) || BigInt(near) !== x) refuse(`float32 would change ${x}n`, remedy("int64"));
    });
  }
  const scan = new NumberScan();
  list.forEachRow((row) => scan.add(list.elementType === "float64" ? (row as number[]) : asNumbers(row)));
  const { loss } = scan;
  if (!loss) return;
  refuse(
    loss.problem,
    (loss.keptBy ? "" : "No integer dtype holds NaN or Infinity: replace those. ") + remedy(loss.keptBy ?? "int64"),
  );
}

function asNumbers(row: Row): Float64Array {
  return new Float64Array(row.length).map((_, index) => Number(row[index]));
}

/** The dtype of numbers for which none was asked. */
export function defaultDType(operation: string, list: List): DType {
  const { dtype } = list;
  if (dtype === "float32") checkFloat32Keeps(operation, list, ASK_FOR_DTYPE);
  return dtype;
}

export function uploadList(operation: string, list: List, device: Device, dtype: DType): Value {
  if (dtype === "complex64")
    return compute(operation, CONVERT, dtype, [uploadList(operation, list, device, "float32")], dtype);
  const value = allocate(device, dtype, list.shape);
  const { array } = DTYPES[dtype];
  const { elementType, hasBigints, onlyRow } = list;
  if (elementType === dtype && onlyRow instanceof array) {
    writeBits(value, onlyRow as TypedArray, 0);
    return value;
  }
  // A typed array's own `set` is much faster, but it wraps an integer that does not fit, and knows no halves.
  const isCopied = dtype === "float32" ? !hasBigints : elementType === dtype;
  const encode = encoderTo(operation, dtype);
  const run = new array(Math.min(value.size, RUN));
  let [written, filled] = [0, 0];
  list.forEachRow((row) => {
    for (let from = 0; from < row.length;) {
      const count = Math.min(row.length - from, run.length - filled);
      if (isCopied && ArrayBuffer.isView(row)) {
        (run as Float32Array).set(
          (count === row.length ? row : row.subarray(from, from + count)) as Float32Array,
          filled,
        );
      } else {
        for (let index = 0; index < count; index++) run[filled + index] = encode(row[from + index]);
      }
      from += count;
      filled += count;
      if (filled < run.length && written + filled < value.size) continue;
      writeBits(value, filled < run.length ? run.subarray(0, filled) : run, written);
      written += filled;
      filled = 0;
    }
  });
  return value;
}

/** A vector of numbers for use beside `value`, in `wideFor` its dtype. */
export function fractionsBeside({ device, dtype }: Value, numbers: ArrayLike<number>): Value {
  return dtype === "float64"
    ? upload(device, dtype, [numbers.length], new Float64Array(numbers))
    : upload(device, "float32", [numbers.length], new Float32Array(numbers));
}
