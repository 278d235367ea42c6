// Turns what users pass to an operation into its operands, in such a way that no whole number changes unasked.

import type { Device } from "../device/device.js";
import {
  floatFor,
  isFloat,
  isInexact,
  isInteger,
  isScalar,
  isWideInteger,
  wideFor,
  type DType,
  type Scalar,
} from "../graph/dtype.js";
import { Value } from "../graph/value.js";
import { List, type HostData } from "../graph/host/lists.js";
import { astype, commonDType, toValue, widen, type Elementwise, type Operand } from "../ops/elementwise/apply.js";
import { compareWithList } from "../ops/elementwise/compare.js";
import { difference } from "../ops/elementwise/difference.js";
import { add, mul, pow, reciprocal, rsqrt, sqrt, square, sub } from "../ops/elementwise/elementwise.js";
import { checkedForFloat, WHOLE_LIMITS } from "../ops/elementwise/float-range.js";
import type { PadOptions } from "../ops/shapes/pad.js";
import { checkFloat32Keeps, uploadList, type Remedy } from "../graph/host/upload.js";

export type Given = Value | HostData;

const USE_INTEGERS: Remedy = (keptBy) =>
  `To keep it, work in integers: make tensors with { dtype: "${keptBy}" }, or convert them with astype("${keptBy}"). ` +
  'To round it, pass tensor(numbers, { dtype: "float32" }).';

/** Call before numbers join floats of `dtype`. */
function checkKept(operation: string, list: List, dtype: DType): void {
  if (dtype !== "float64") return checkFloat32Keeps(operation, list, USE_INTEGERS);
  if (!list.hasBigints) return;
  list.forEach((x) => {
    if (typeof x === "bigint" && !(Number.isFinite(Number(x)) && BigInt(Number(x)) === x))
      throw new RangeError(`${operation}: float64 would change ${x}n. Work in integers, or round it with Number().`);
  });
}

function checkBesideFloats(operation: string, scalar: Scalar, dtype: DType): void {
  if (Math.abs(Number(scalar)) >= WHOLE_LIMITS.float32) checkKept(operation, new List(operation, scalar), dtype);
}

/** Whether the two can meet as they are. Nearly all operands can, and this spares them the rest. */
function isSimple({ dtype }: Value, given: Given): given is Operand {
  if (given instanceof Value) return given.dtype === dtype;
  if (typeof given !== "number" || Math.abs(given) > WHOLE_LIMITS.float32) return false;
  return isInexact(dtype) || (Number.isInteger(given) && given >= 0);
}

function areSimple(given: Given[]): given is Operand[] {
  const first = given.find((item) => item instanceof Value);
  return first !== undefined && given.every((item) => isSimple(first, item));
}

/** As in NumPy, whole numbers beside integers are 64-bit integers. Beside float64, numbers keep all their digits. */
function dtypeBeside(list: List, beside: DType): DType {
  if (beside === "float64" && list.isPlain) return beside;
  if (!isInteger(beside) || !(list.isPlain || list.hasBigints)) return list.dtype;
  const dtype = beside === "uint64" ? beside : "int64";
  if (!list.isPlain) return list.elementType === "int64" ? dtype : list.dtype;
  return list.every((x) => Number.isInteger(Number(x)) && Math.abs(Number(x)) < 2 ** 64) ? dtype : list.dtype;
}

function uploadBeside(operation: string, list: List, beside: DType, device: Device): Value {
  const dtype = dtypeBeside(list, beside);
  if (isFloat(dtype)) checkKept(operation, list, dtype);
  return uploadList(operation, list, device, dtype);
}

function sharedDType(operation: string, given: readonly Given[]): DType {
  return commonDType(
    operation,
    given.filter((item) => item instanceof Value),
  );
}

/** The operands of an operation that passes elements on as they are, such as `maximum` or `where`. */
export function operandsFor(operation: string, given: Given[], device: Device): Operand[] {
  if (areSimple(given)) return given;
  const beside = sharedDType(operation, given);
  const operands = given.map((item) =>
    item instanceof Value || isScalar(item) ? item : uploadBeside(operation, new List(operation, item), beside, device),
  );
  return guarded(operation, operands, commonDType(operation, operands));
}

/** The same, where a single number has to be a value too. */
export function valuesFor(operation: string, given: Given[], device: Device): Value[] {
  if (given.every((item) => item instanceof Value) && areSimple(given)) return given;
  const beside = sharedDType(operation, given);
  const values = given.map((item) =>
    item instanceof Value ? item : uploadBeside(operation, new List(operation, item), beside, device),
  );
  return guarded(operation, values, commonDType(operation, values)) as Value[];
}

/** The operands, checked for their conversion to `dtype`. */
function guarded(operation: string, operands: Operand[], dtype: DType): Operand[] {
  if (!isInexact(dtype)) return operands;
  const float = isFloat(dtype) ? dtype : "float32";
  return operands.map((operand) => {
    if (operand instanceof Value) return checkedForFloat(operation, operand, float);
    checkBesideFloats(operation, operand, float);
    return operand;
  });
}

/** New elements for `target`. Whole numbers from JavaScript take its dtype. */
export function updateFor(operation: string, given: Given, target: Value): Operand {
  if (given instanceof Value || isScalar(given)) return guarded(operation, [given], target.dtype)[0];
  const list = new List(operation, given);
  if (isFloat(target.dtype) && !list.isPlain) {
    return updateFor(operation, uploadList(operation, list, target.device, list.dtype), target);
  }
  if (isInexact(target.dtype)) checkKept(operation, list, target.dtype);
  const takesDType = target.dtype === "float64" || list.every((x) => Number.isInteger(Number(x)));
  return uploadList(operation, list, target.device, takesDType ? target.dtype : list.dtype);
}

/** Refuses a value that padding would ignore or change. */
export function checkFiller({ dtype }: Value, { mode, value }: PadOptions): void {
  if (!isScalar(value)) return;
  if ((mode ?? "constant") !== "constant")
    throw new TypeError(`pad: the mode "${mode}" takes no value. Leave one out.`);
  if (isInexact(dtype)) checkBesideFloats("pad", value, dtype);
  else if (!Number.isInteger(Number(value))) {
    throw new TypeError(`pad: ${dtype} cannot hold ${value}. Convert the tensor with astype("float32").`);
  }
}

/** Nonzero numbers are true. */
export function conditionFor(operation: string, given: Given, device: Device): Value {
  return given instanceof Value ? given : uploadList(operation, new List(operation, given), device, "bool");
}

/** Subtracts the whole part as an integer, since the two may be large and close. */
function subtractFraction(value: Value, scalar: number): Value {
  const whole = Math.round(scalar);
  if (whole === 0 || !Number.isFinite(whole) || (whole < 0 && value.dtype === "uint64")) return sub(value, scalar);
  const wide = astype(value, value.dtype === "uint64" ? "uint64" : "int64");
  return sub(difference(wide, toValue("sub", whole, wide.dtype, wide)), scalar - whole);
}

/** As in NumPy and PyTorch, these powers of floats are not found by logarithms. */
const EASY_POWERS = new Map<Given, (value: Value) => Value>([
  [2, square],
  [3, (value) => astype(mul(square(widen(value)), value), value.dtype)],
  [0.5, sqrt],
  [-0.5, rsqrt],
  [-1, reciprocal],
]);

/** For products, quotients and powers, where rounding an operand costs no more than rounding the result does. */
function scale(operation: Elementwise, value: Value, given: Given): Value {
  if (given instanceof Value) return operation(value, given);
  const list = new List(operation.operation, given);
  // An integer's negative power is a fraction.
  const isInverse = operation === pow && !list.every((x) => Number(x) >= 0);
  const base = isInverse ? astype(value, floatFor(value.dtype)) : value;
  if (isScalar(given)) return operation(base, given);
  const dtype = dtypeBeside(list, operation.types === "float" ? floatFor(base.dtype) : base.dtype);
  return operation(base, uploadList(operation.operation, list, value.device, dtype));
}

export function applyBinary(operation: Elementwise, value: Value, given: Given): Value {
  if (operation === pow && isFloat(value.dtype) && EASY_POWERS.has(given)) return EASY_POWERS.get(given)!(value);
  if (isSimple(value, given)) return operation(value, given);
  const { operation: name, types } = operation;
  if (types === "logical") return operation(value, isScalar(given) ? given : conditionFor(name, given, value.device));
  if (types === "compare") {
    if (given instanceof Value || isScalar(given)) return operation(value, given);
    const list = new List(name, given);
    if ((list.isPlain || list.hasBigints) && value.dtype !== "complex64")
      return compareWithList(operation, value, list);
    return operation(value, uploadList(name, list, value.device, list.dtype));
  }
  if (types === "float" || operation === pow || (operation === mul && !(given instanceof Value))) {
    return scale(operation, value, given);
  }
  const isFraction = typeof given === "number" && !Number.isInteger(given);
  if (isFraction && isWideInteger(value.dtype) && (operation === add || operation === sub)) {
    return subtractFraction(value, operation === sub ? given : -given);
  }
  if (types === "same") return operation(...operandsFor(name, [value, given], value.device));
  // Arithmetic is done in float32, even for halves.
  const other =
    given instanceof Value || isScalar(given)
      ? given
      : uploadBeside(name, new List(name, given), value.dtype, value.device);
  const dtype = commonDType(name, [value, other]);
  return operation(...(isInexact(dtype) ? guarded(name, [value, other], wideFor(dtype)) : [value, other]));
}
