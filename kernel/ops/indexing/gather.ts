// Reading and writing by index. The indices are in range: see indices.ts.

import { isInexact, SPECIAL_DTYPES, wideFor } from "../../graph/dtype.js";
import { defineCode, type Code } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { asTable, stored } from "../../graph/evaluate.js";
import { isTaping, tapeOutputs, untaped, type ManyRule } from "../../graph/tape.js";
import { bounded, constant, positions, type Value } from "../../graph/value.js";
import { edit, isSmallPart, setApart, type Editor } from "../shapes/edits.js";
import { isCrowded, scatterCopy, scatterInto, type Combination } from "./scatter-shader.js";
import { checkShape, type Shape } from "../../graph/shape.js";
import { astype, where, type Operand } from "../elementwise/apply.js";
import { add, eq } from "../elementwise/elementwise.js";
import { max } from "../reduce/reduce.js";
import { replacementFor } from "../shapes/slice.js";
import { broadcastTo, reshape } from "../shapes/views.js";
import { definePrimitive } from "../../graph/primitive.js";
import { styleOf } from "../../graph/shaders/style.js";
import { stepListener } from "../../graph/steps.js";
import { sumRows } from "./sum-rows.js";

export const addressOf = ([start, index, stride]: string[]): string => `${start} + ${index} * ${stride}`;
const LOOK_UP: Code = { ...defineCode((names) => `${names[3]}[${addressOf(names)}]`), onlyMoves: true };

/** Lazy, like any elementwise operation. `spread` lays the value's strides over `shape`, with 0 for `axis`. */
export function lookUp(
  value: Value,
  indices: Value,
  axis: number,
  shape: Shape,
  spread: (of: number[]) => number[],
): Value {
  const { base, strides, offset } = asTable(value);
  const starts = positions(value.device, shape, spread(strides.with(axis, 0)), offset);
  const stride = constant(value.device, starts.dtype, [], strides[axis]);
  return bounded(compute("gather", LOOK_UP, value.dtype, [starts, indices, stride], starts.dtype, base), value.bounds);
}

/** NumPy's take: the axis is replaced by the axes of `indices`. */
export function gather(value: Value, indices: Value, axis: number): Value {
  if (stepListener.current) return stepListener.current.note("gather", gather, value, indices, axis);
  const shape = checkShape("gather", value.shape.toSpliced(axis, 1, ...indices.shape));
  const forward = (): Value => {
    const aligned = reshape(indices, [...indices.shape, ...value.shape.slice(axis + 1).map(() => 1)]);
    return lookUp(value, aligned, axis, shape, (strides) => strides.toSpliced(axis, 1, ...indices.shape.map(() => 0)));
  };
  return lookedUp(value, indices, forward, (gradient, earlier) =>
    earlier
      ? scatter(earlier, indices, gradient, axis, "add")
      : gatherGradient([gradient, indices], { shape: value.shape, axis })[0],
  );
}

/** `backward` may be given the gradient that the value has so far, to add to. A few rows then need no array of their own. */
export function lookedUp(
  value: Value,
  indices: Value,
  forward: () => Value,
  backward: (gradient: Value, earlier: Value | undefined) => Value,
): Value {
  const result = setApart(untaped(forward), value);
  if (!isTaping() || !isInexact(result.dtype)) return result;
  // Sums of halves are kept in float32.
  const addsInPlace = isSmallPart(result.size, value) && wideFor(value.dtype) === value.dtype;
  const rule: ManyRule = ([gradient], _, takeEarlier) => [
    backward(gradient!, addsInPlace ? takeEarlier(0) : undefined),
  ];
  return tapeOutputs([result], [value, indices], rule, (input) => input === 0)[0];
}

/** A much longer table is mostly zeros, which are quicker cleared than searched for. */
const MOST_ROWS_PER_INDEX = 16;

const gatherGradient = definePrimitive<{ readonly shape: Shape; readonly axis: number }>({
  name: "gather gradient",
  alsoTakes: SPECIAL_DTYPES,
  shape: ([updates], { shape }) => [{ dtype: wideFor(updates.dtype), shape }],
  gradient: ([gradient], { inputs: [, indices], params: { axis } }) => [gather(gradient!, indices, axis)],
  implementations: [
    ([updates, indices], { shape, axis }, [{ dtype }]) => {
      const suits = styleOf(updates.device) === "cooperative" && shape[axis] <= MOST_ROWS_PER_INDEX * indices.size;
      return suits && dtype === "float32" && updates.size > 0 ? [sumRows(shape, indices, updates, axis)] : undefined;
    },
    ([updates, indices], { shape, axis }, [{ dtype }]) => [
      scatterCopy(constant(updates.device, dtype, shape, 0), { indices, updates, axis, how: "add" }),
    ],
  ],
});

/** The inverse of `gather`. Where an index repeats, "replace" keeps the last update, and "add" adds them in order. */
export function scatter(
  value: Value,
  indices: Value,
  given: Operand,
  axis: number,
  how: Combination,
  operation = "scatter",
): Value {
  const shape = checkShape(operation, value.shape.toSpliced(axis, 1, ...indices.shape));
  const updates = broadcastTo(replacementFor(operation, value, given), shape, operation);
  return edit(ROWS, value, updates, { axis, how }, [indices]);
}

export interface Scattering {
  readonly axis: number;
  readonly how: Combination;
}

const ROWS: Editor<Scattering> = {
  copy: (value, updates, scattering, [indices]) => scatterPrimitive([value, updates, indices], scattering)[0],
  read: (value, { axis }, [indices]) => gather(value, indices, axis),
  write: (target, updates, { axis, how }, [indices], old) =>
    scatterInto(target, { indices, updates, axis, how: old ? how : "replace" }, old),
};

/** Whether no later one of a list of indices into `length` positions is the same. */
function isLastOfItsKind(indices: Value, length: number): Value {
  const { device, size } = indices;
  const order = astype(positions(device, [size], [1]), "uint32");
  // A few are compared in pairs, which takes no array of the axis's length.
  const last =
    size > 0 && size * size <= length
      ? max(where(eq(reshape(indices, [size, 1]), indices), order, 0), { axes: [1] })
      : gather(scatter(constant(device, "uint32", [length], 0), indices, order, 0, "replace"), indices, 0);
  return eq(last, order);
}

const scatterPrimitive = definePrimitive<Scattering>({
  name: "scatter",
  alsoTakes: SPECIAL_DTYPES,
  shape: ([value]) => [value],
  gradient([given], { inputs: [value, , indices], params: { axis, how }, wanted }) {
    const gradient = given!;
    const ofUpdates = (): Value => {
      const taken = gather(gradient, indices, axis);
      if (how !== "replace" || indices.size === 1) return taken;
      // An update that a later one replaced had no effect.
      const survived = isLastOfItsKind(reshape(indices, [indices.size]), value.shape[axis]);
      return where(reshape(survived, [...indices.shape, ...value.shape.slice(axis + 1).map(() => 1)]), taken, 0);
    };
    const ofValue = (): Value => (how === "add" ? gradient : scatter(gradient, indices, 0, axis, how));
    // The rows first, so that nothing needs this version of the whole after its update.
    const rows = wanted[1] ? ofUpdates() : undefined;
    return [wanted[0] ? ofValue() : undefined, rows];
  },
  implementations: [
    ([value, updates, indices], { axis, how }) =>
      isCrowded(value, axis, indices.size, how) && updates.size > 0
        ? [stored(astype(add(value, sumRows(value.shape, indices, updates, axis)), value.dtype))]
        : undefined,
    ([value, updates, indices], { axis, how }) => {
      // With a few rows read beforehand, a plan need not copy the rest.
      const readsRows = how === "add" && value.form.kind !== "constant" && isSmallPart(updates.size, value);
      return [scatterCopy(value, { indices, updates, axis, how }, readsRows ? gather(value, indices, axis) : value)];
    },
  ],
});
