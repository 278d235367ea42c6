import {
  DTYPES,
  floatFor,
  integerRange,
  isFloat,
  isInexact,
  isLong,
  isWideInteger,
  SPECIAL_DTYPES,
  wideFor,
  type DType,
} from "../../graph/dtype.js";
import { defineCode } from "../../graph/code.js";
import { compute, noteUse } from "../../graph/compute.js";
import { remembering } from "../../graph/eager.js";
import { keep } from "../../graph/evaluate.js";
import { differentiable, isTracked, untaped } from "../../graph/tape.js";
import { constant, positions, tidily, type Value } from "../../graph/value.js";
import { reduce, type Reducer } from "./shader.js";
import { contiguousStrides, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { astype, where, widen } from "../elementwise/apply.js";
import { difference } from "../elementwise/difference.js";
import * as math from "../elementwise/elementwise.js";
import { placesOf } from "./places.js";
import { broadcastTo, reshape } from "../shapes/views.js";
import { definePrimitive } from "../../graph/primitive.js";
import { stepListener } from "../../graph/steps.js";

export interface Folding {
  /** Distinct, and not negative. */
  readonly axes: readonly number[];
  readonly keepDims?: boolean;
  /** See `Outcome`. */
  readonly short?: boolean;
  /** For variances: what to take from the count before dividing by it. */
  readonly ddof?: number;
}

export type Reduction = (value: Value, folding: Folding) => Value;

export function reducedShape(shape: Shape, { axes, keepDims }: Folding): Shape {
  return keepDims
    ? shape.map((length, axis) => (axes.includes(axis) ? 1 : length))
    : shape.filter((_, axis) => !axes.includes(axis));
}

export function countOf({ shape }: Value, axes: readonly number[]): number {
  return sizeOf(axes.map((axis) => shape[axis]));
}

/** A result, or its gradient, with the folded axes back in place, so that it broadcasts against the input. */
function unfolded(result: Value, value: Value, { axes }: Folding): Value {
  return reshape(result, reducedShape(value.shape, { axes, keepDims: true }));
}

interface Fold {
  readonly name: string;
  reducer(dtype: DType): Reducer;
  dtype(dtype: DType): DType;
  /** Whether it takes complex numbers. */
  readonly isLinear?: boolean;
  /** The result for no elements, if it is not the reducer's identity. */
  readonly empty?: number;
  readonly gradient: ((gradient: Value, value: Value, folding: Folding, result: Value) => Value) | "none";
}

/** `dtype` is that of the result, if it is not the usual one. */
function defineFold(fold: Fold): (value: Value, folding: Folding, dtype?: DType) => Value {
  const { name, gradient } = fold;
  const primitive = definePrimitive<Folding & { readonly dtype: DType }>({
    name,
    shape: ([value], folding) => [{ dtype: folding.dtype, shape: reducedShape(value.shape, folding) }],
    gradient:
      gradient === "none"
        ? gradient
        : ([given], { inputs, outputs, params }) => [gradient(given!, inputs[0], params, outputs[0])],
    alsoTakes: fold.isLinear ? SPECIAL_DTYPES : ["float64"],
    fuses: true,
    implementations: [
      ([value], { axes, short }, [{ dtype, shape }]) => {
        const reducer = fold.reducer(value.dtype);
        if (value.size === 0) return [constant(value.device, dtype, shape, fold.empty ?? reducer.identity)];
        noteUse(value);
        return [
          reduce(
            value,
            axes.toSorted((a, b) => a - b),
            reducer,
            { dtype, shape, short },
          ),
        ];
      },
    ],
  });
  return (value, { axes, keepDims, short }, dtype = fold.dtype(value.dtype)) =>
    primitive([value], { axes, keepDims, short, dtype })[0];
}

/** Halves add up in float32, and integers in 64 bits. */
export function totalDType(dtype: DType): DType {
  if (isInexact(dtype)) return wideFor(dtype);
  return dtype === "uint64" ? dtype : "int64";
}

export function totalling(dtype: DType, sign: "+" | "*"): Reducer {
  const combine = (a: string, b: string): string =>
    isInexact(dtype) ? `${a} ${sign} ${b}` : `ulong(${a}) ${sign} ulong(${b})`;
  return { dtype: totalDType(dtype), identity: Number(sign === "*"), combine };
}

export function resultOfTotal(dtype: DType): DType {
  return isInexact(dtype) ? dtype : totalDType(dtype);
}

const total = defineFold({
  name: "sum",
  isLinear: true,
  reducer: (dtype) => totalling(dtype, "+"),
  dtype: resultOfTotal,
  gradient: (gradient, value, folding) => broadcastTo(unfolded(gradient, value, folding), value.shape),
});

export const sum: Reduction = total;

const PRODUCT = defineCode(([a, b], dtype) => totalling(dtype, "*").combine(a, b));

/** Rounds only the total to `dtype`. The tape does not see this. */
export function sumOfProducts(a: Value, b: Value, folding: Folding, dtype: DType): Value {
  const wide = totalDType(dtype);
  return total(compute("matmul", PRODUCT, wide, [a, b], wide), folding, dtype);
}

export const prod: Reduction = defineFold({
  name: "prod",
  reducer: (dtype) => totalling(dtype, "*"),
  dtype: resultOfTotal,
  gradient(gradient, value, folding) {
    // The product of the others, without dividing by a zero.
    const kept = { axes: folding.axes, keepDims: true };
    const isZero = math.eq(value, 0);
    const nonzero = where(isZero, 1, widen(value));
    const otherZeros = math.sub(sum(isZero, kept), isZero);
    const others = where(math.gt(otherZeros, 0), 0, math.div(prod(nonzero, kept), nonzero));
    return math.mul(unfolded(gradient, value, folding), others);
  },
});

/** The exact total may overflow, and a float32 one may cancel, so the second tells whether to trust the first. */
function meanOf64Bits(value: Value, folding: Folding): Value {
  const rough = sum(widen(value), folding);
  const exact = where(math.lt(math.abs(rough), 2 ** 62), widen(sum(value, folding)), rough);
  return math.div(exact, countOf(value, folding.axes));
}

const average = defineFold({
  name: "mean",
  isLinear: true,
  reducer: (dtype) => {
    const type = DTYPES[wideFor(dtype)].computed;
    return { ...totalling(dtype, "+"), finish: (whole) => `${type}(${whole}) / ${type}(p.length)` };
  },
  dtype: floatFor,
  empty: NaN,
  gradient: (gradient, value, folding) =>
    broadcastTo(math.div(widen(unfolded(gradient, value, folding)), countOf(value, folding.axes)), value.shape),
});

export const mean: Reduction = (value, folding) =>
  isLong(value.dtype) ? meanOf64Bits(value, folding) : average(value, folding);

/** For work that a shift does not change: large integers less the greatest of them, whose gaps float32 then keeps. */
export function shiftedToFloat(value: Value, axes: readonly number[]): Value {
  if (!isWideInteger(value.dtype) || value.size === 0) return value;
  return difference(value, max(value, { axes, keepDims: true }));
}

function wideVariance(wide: Value, folding: Folding): Value {
  const count = countOf(wide, folding.axes);
  const spread = mean(math.square(math.sub(wide, mean(wide, { ...folding, keepDims: true }))), folding);
  return folding.ddof ? math.mul(spread, count / Math.max(count - folding.ddof, 0)) : spread;
}

/** The root of a sum of squares. Where that is 0 so is its gradient, which would otherwise be 0 / 0. */
function rootOfSquares(squares: Value): Value {
  return differentiable([squares], () => math.sqrt(squares), [
    (gradient, root) => where(math.eq(root, 0), 0, math.div(gradient, math.add(root, root))),
  ]);
}

/** The squares of 64-bit integers would overflow float32 as they add up. */
const SCALE_OF_64_BITS = 2 ** 24;

/** Runs `measure`, whose result grows as this power of its input, in floats. */
function measured(value: Value, dtype: DType, power: number, measure: (wide: Value) => Value): Value {
  if (!isLong(dtype)) return astype(measure(widen(value)), floatFor(dtype));
  return math.mul(measure(math.div(value, SCALE_OF_64_BITS)), SCALE_OF_64_BITS ** power);
}

/** For a reduction of several steps. */
function remembered(reduction: Reduction): Reduction {
  const operation = remembering<Folding>(([value], folding) => [reduction(value, folding)]);
  return (value, folding) => operation([value], folding)[0];
}

export const variance = remembered((value, folding) =>
  measured(shiftedToFloat(value, folding.axes), value.dtype, 2, (wide) => wideVariance(wide, folding)),
);
export const std = remembered((value, folding) =>
  measured(shiftedToFloat(value, folding.axes), value.dtype, 1, (wide) => rootOfSquares(wideVariance(wide, folding))),
);
export const norm = remembered((value, folding) =>
  measured(value, value.dtype, 1, (wide) => rootOfSquares(sum(math.square(wide), folding))),
);

function extreme(greatest: boolean, dtype: DType): Reducer {
  const [least, most] = isFloat(dtype) ? [-Infinity, Infinity] : integerRange(dtype);
  const identity = greatest ? least : most;
  return {
    dtype: isFloat(dtype) ? wideFor(dtype) : dtype === "bool" ? "uint8" : dtype,
    identity: isLong(dtype) ? identity : Number(identity),
    combine: greatest ? math.greater : math.lesser,
    isSlow: isFloat(dtype),
  };
}

function checkNotEmpty(operation: string, value: Value, axes: readonly number[]): void {
  if (countOf(value, axes) === 0) {
    throw new RangeError(`${operation}: there is nothing to choose from in shape ${formatShape(value.shape)}.`);
  }
}

const [greatestOf, leastOf] = [true, false].map((greatest) =>
  defineFold({
    name: greatest ? "max" : "min",
    reducer: (dtype) => extreme(greatest, dtype),
    dtype: (dtype) => dtype,
    // Ties share the gradient equally.
    gradient(gradient, value, folding, best) {
      const wins = math.eq(value, unfolded(best, value, folding));
      const winners = sum(widen(wins), { axes: folding.axes, keepDims: true });
      return math.mul(wins, math.div(unfolded(gradient, value, folding), winners));
    },
  }),
);

function extremeReduction(operation: string, fold: Reduction): Reduction {
  return (value, folding) => {
    checkNotEmpty(operation, value, folding.axes);
    // Computed again in another shader, an element might round otherwise, and no longer equal the result.
    return fold(isTracked(value) ? keep(value) : value, folding);
  };
}

export const max = extremeReduction("max", greatestOf);
export const min = extremeReduction("min", leastOf);

const firstPlace = defineFold({
  name: "argmin",
  reducer: () => ({ ...extreme(false, "uint64"), finish: (place) => `uint(${place})` }),
  dtype: () => "int32",
  gradient: "none",
});

const POSITION_IF_EQUAL = defineCode(([x, wanted, at]) => `${x} == ${wanted} || ${x} != ${x} ? ulong(${at}) : ~0ul`);

/** The first position that holds the extreme, counted row-major over the axes. NaN wins, as in NumPy. */
function positionReduction(operation: string, greatest: boolean): Reduction {
  const position = remembered((value, folding) => {
    const { axes } = folding;
    checkNotEmpty(operation, value, axes);
    const counted = value.shape.map((length, axis) => (axes.includes(axis) ? length : 1));
    const at = positions(value.device, counted, contiguousStrides(counted));
    let places: Value;
    if (DTYPES[value.dtype].bytes < 8) {
      places = placesOf(value, at, greatest ? "greatest first" : "least first, after NaN");
    } else {
      const best = (greatest ? greatestOf : leastOf)(value, { axes, keepDims: true });
      places = compute(operation, POSITION_IF_EQUAL, "uint64", [value, best, at]);
    }
    return firstPlace(places, folding, sizeOf(counted) <= 2 ** 31 ? "int32" : "int64");
  });
  const name = greatest ? "firstGreatest" : "firstLeast";
  return (value, folding) => stepListener.current?.note(name, position, value, folding) ?? position(value, folding);
}

export const argmax = positionReduction("argmax", true);
export const argmin = positionReduction("argmin", false);
export const any: Reduction = (value, folding) => greatestOf(astype(value, "bool"), folding);
export const all: Reduction = (value, folding) => leastOf(astype(value, "bool"), folding);

/** The greatest element along the axes, or 0 where that is not finite: what to take away before `exp`. */
export function shiftForExp(value: Value, axes: readonly number[]): Value {
  return untaped(() =>
    tidily(() => {
      const greatest = greatestOf(widen(value), { axes, keepDims: true });
      return where(math.isFinite(greatest), greatest, 0);
    }),
  );
}

export const logSumExp = remembered((value, folding) => {
  const wide = widen(value);
  const shift = shiftForExp(wide, folding.axes);
  const whole = sum(math.exp(math.sub(wide, shift)), folding);
  return astype(math.add(math.log(whole), reshape(shift, whole.shape)), floatFor(value.dtype));
});
