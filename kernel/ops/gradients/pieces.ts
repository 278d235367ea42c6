// The gradients of a value's slices wait as pieces, which are then written side by side into one array.

import { inheritChecks } from "../../graph/checks.js";
import { copyOf, writeInto } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import { isTaping, tapeView } from "../../graph/tape.js";
import { allocate, constant, type Value } from "../../graph/value.js";
import type { Part } from "../../graph/windows.js";
import { add } from "../elementwise/elementwise.js";
import { reshape, restride } from "../shapes/views.js";
import { SPECIAL_DTYPES } from "../../graph/dtype.js";

export interface Piece {
  readonly gradient: Value;
  /** Among the row-major elements of the whole. */
  readonly part: Part;
}

function partOf(whole: Value, part: Part): Value {
  const flat = reshape(whole, [whole.size]);
  const result = restride(flat, part.shape, ({ strides: [step], offset }) => ({
    strides: part.strides.map((stride) => stride * step),
    offset: offset + part.offset * step,
  }));
  return tapeView(result, flat, () => part);
}

const covers = (parts: readonly Value[], shape: Shape): boolean =>
  parts.reduce((size, part) => size + part.size, 0) === sizeOf(shape);

/** The parts do not overlap. What they leave out is zero. */
const place = definePrimitive<{ readonly shape: Shape; readonly parts: readonly Part[] }>({
  name: "slice gradient",
  alsoTakes: SPECIAL_DTYPES,
  shape: ([{ dtype }], { shape }) => [{ dtype, shape }],
  gradient: ([gradient], { params, wanted }) =>
    params.parts.map((part, at) => (wanted[at] ? partOf(gradient!, part) : undefined)),
  fuses: true,
  implementations: [
    (values, { shape, parts }) => {
      const [{ device, dtype }, checks] = [values[0], inheritChecks(values)];
      const whole = covers(values, shape)
        ? allocate(device, dtype, shape, checks)
        : copyOf(constant(device, dtype, shape, 0), checks);
      values.forEach((value, at) => writeInto(whole, parts[at], value));
      return [whole];
    },
  ],
});

/** The least and greatest remainder that a part's positions have, divided by `period`, if they do not wrap around. */
function spanOf({ shape, strides, offset }: Part, period: number): [least: number, most: number] | undefined {
  let [least, most] = [offset % period, offset % period];
  shape.forEach((length, axis) => {
    const reach = strides[axis] % period === 0 ? 0 : strides[axis] * (length - 1);
    if (reach < 0) least += reach;
    else most += reach;
  });
  return least >= 0 && most < period ? [least, most] : undefined;
}

/** Groups, in each of which no two pieces have a remainder in common. */
function separated(pieces: readonly Piece[], period: number): Piece[][] | undefined {
  const spans = pieces.map(({ part }) => spanOf(part, period));
  if (!spans.every((span) => span !== undefined)) return undefined;
  const groups: { end: number; readonly pieces: Piece[] }[] = [];
  for (const at of [...spans.keys()].sort((a, b) => spans[a][0] - spans[b][0])) {
    const [least, most] = spans[at];
    let group = groups.find(({ end }) => end < least);
    if (!group) groups.push((group = { end: most, pieces: [] }));
    group.end = most;
    group.pieces.push(pieces[at]);
  }
  return groups.map((group) => group.pieces);
}

/** The value that a piece is a view of, if it lies there as it is to lie in the whole. */
function homeOf({ gradient: { form }, part }: Piece): Value | undefined {
  if (form.kind !== "view" || form.offset !== part.offset) return undefined;
  return part.shape.every((length, axis) => length === 1 || form.strides[axis] === part.strides[axis])
    ? form.base
    : undefined;
}

function placed(group: readonly Piece[], shape: Shape): Value {
  const [gradients, home] = [group.map(({ gradient }) => gradient), homeOf(group[0])];
  // Attention stores the gradients of a projection's parts side by side. An outer tape knows only of the parts.
  const isInPlace = home?.size === sizeOf(shape) && group.every((piece) => homeOf(piece) === home) && !isTaping();
  if (isInPlace && covers(gradients, shape)) return reshape(home, shape);
  return place(gradients, { shape, parts: group.map(({ part }) => part) })[0];
}

/** The sum of the pieces, each in its part of an array of zeros. */
export function assemble(pieces: readonly Piece[], shape: Shape): Value {
  const periods = new Set(pieces[0].part.strides.map(Math.abs).filter((stride) => stride > 1));
  const groups = [Infinity, ...periods]
    .flatMap((period) => [separated(pieces, period)].filter((found) => found !== undefined))
    .reduce((fewest, found) => (found.length < fewest.length ? found : fewest));
  return groups.slice(1).reduce((total, group) => add(total, placed(group, shape)), placed(groups[0], shape));
}
