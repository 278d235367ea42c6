// Comparisons are exact, even of operands that no one dtype holds. Those are first reduced to their order: a float32
// that is −1, 0 or 1 as the first is less, equal or greater, and NaN if either is NaN.

import { DTYPES, integerRange, isFloat, isWideInteger, wideFor, type DType, type Scalar } from "../../graph/dtype.js";
import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { upload } from "../../graph/evaluate.js";
import { constant, Value } from "../../graph/value.js";
import { converterTo } from "../../graph/host/elements.js";
import type { List } from "../../graph/host/lists.js";
import { sizeOf } from "../../graph/shape.js";
import { isMeantExactly } from "../../graph/host/whole-numbers.js";
import { stepListener } from "../../graph/steps.js";
import { defineElementwise, toValue, type Definition, type Elementwise, type Operand } from "./apply.js";

const orderMsl = (a: string, b: string): string =>
  `(${a} < ${b} ? -1.0f : ${a} > ${b} ? 1.0f : ${a} == ${b} ? 0.0f : NAN)`;

/** Rounding keeps order, so only a tie needs the integer's own digits. `end` is the first float past its range. */
const INTEGER_AND_FLOAT = `
template <typename T, typename F> float order_of_integer(T a, F b, float end) {
  if (F(a) != b) return ${orderMsl("F(a)", "b")};
  return b >= end ? -1.0f : ${orderMsl("a", "T(b)")};
}`;

const WITH_FLOAT = defineCode((names) => `order_of_integer(${names.join(", ")})`, INTEGER_AND_FLOAT);
const WITH_UNSIGNED = defineCode(([a, b]) => `${a} < 0 ? -1.0f : ${orderMsl(`ulong(${a})`, b)}`);
const WITH_NEIGHBOUR = defineCode(
  ([x, near, tie]) => `${x} == ${near} || ${tie} != ${tie} ? ${tie} : ${orderMsl(x, near)}`,
);

/** Undefined unless `a` is an integer that would change on its way to a dtype that it shares with `b`. */
function orderOfValues(operation: string, a: Value, b: Value): Value | undefined {
  if (isWideInteger(a.dtype) && isFloat(b.dtype)) {
    const end = constant(a.device, "float32", [], Number(integerRange(a.dtype)[1] + 1n));
    return compute(operation, WITH_FLOAT, "float32", [a, b, end]);
  }
  const isMixed = DTYPES[a.dtype].kind === "signed" && b.dtype === "uint64";
  return isMixed ? compute(operation, WITH_UNSIGNED, "float32", [a, b]) : undefined;
}

/** An element of a dtype with no other between it and a number, and its order against that number. */
type Neighbour = readonly [near: number | bigint, tie: number];

function neighbourFinder(dtype: DType): (scalar: Scalar) => Neighbour {
  const convert = converterTo("compare", dtype);
  const [least, most] = isFloat(dtype) ? [-Infinity, Infinity] : integerRange(dtype);
  return (scalar) => {
    const x = typeof scalar === "boolean" ? Number(scalar) : scalar;
    if (Number.isNaN(x)) return [convert(0), NaN];
    const near = convert(x < least ? least : x > most ? most : dtype === "bool" ? Math.trunc(Number(x)) : x);
    const tie = near < x ? -1 : near > x ? 1 : 0;
    // A measurement rounds as the tensor's own elements did, so that tensor([0.1]).eq(0.1) holds.
    const rounds = tie !== 0 && isFloat(dtype) && typeof x === "number" && Number.isFinite(near) && !isMeantExactly(x);
    return [near, rounds ? 0 : tie];
  };
}

const NEIGHBOUR_IN = Object.fromEntries(Object.keys(DTYPES).map((dtype) => [dtype, neighbourFinder(dtype as DType)]));

/** Every float dtype holds the whole numbers up to this. */
const ALWAYS_HELD = 256;

export function defineComparison(name: string, sign: string, complexMsl?: Definition["complexMsl"]): Elementwise {
  const plain = defineElementwise(name, {
    types: "compare",
    gradients: "none",
    msl: (a, b) => `${a} ${sign} ${b}`,
    complexMsl,
  });
  const swapped = (a: Operand, b: Operand): Value => plain(b, a);

  const withScalar = (compare: (a: Operand, b: Operand) => Value, value: Value, scalar: Scalar): Value => {
    const isHeld = isFloat(value.dtype) && Math.abs(Number(scalar)) <= ALWAYS_HELD;
    if (isHeld || value.dtype === "complex64") return compare(value, scalar);
    const [near, tie] = NEIGHBOUR_IN[value.dtype](scalar);
    if (tie === 0) return compare(value, near);
    const operands = [value, toValue(name, near, value.dtype, value), toValue(name, tie, "float32", value)];
    return compare(compute(name, WITH_NEIGHBOUR, "float32", operands), 0);
  };

  const apply = (a: Operand, b: Operand): Value => {
    if (stepListener.current)
      return stepListener.current.note("elementwise", (_, pair) => apply(pair[0], pair[1]), name, [a, b]);
    if (!(b instanceof Value)) return withScalar(plain, a as Value, b);
    if (!(a instanceof Value)) return withScalar(swapped, b, a);
    if (a.dtype === b.dtype) return plain(a, b);
    const order = orderOfValues(name, a, b);
    if (order) return plain(order, 0);
    const reversed = orderOfValues(name, b, a);
    return reversed ? plain(0, reversed) : plain(a, b);
  };
  return Object.assign(apply, { operation: name, types: plain.types });
}

export function compareWithList(comparison: Elementwise, value: Value, list: List): Value {
  const { operation } = comparison;
  const dtype = isFloat(value.dtype) ? wideFor(value.dtype) : value.dtype;
  const nears = new DTYPES[dtype].array(sizeOf(list.shape));
  let ties: Float32Array | undefined;
  list.forEach((element, position) => {
    const [near, tie] = NEIGHBOUR_IN[dtype](element);
    nears[position] = near;
    if (tie !== 0) (ties ??= new Float32Array(nears.length))[position] = tie;
  });
  const near = upload(value.device, dtype, list.shape, nears);
  if (!ties) return comparison(value, near);
  const tie = upload(value.device, "float32", list.shape, ties);
  return comparison(compute(operation, WITH_NEIGHBOUR, "float32", [value, near, tie]), 0);
}
