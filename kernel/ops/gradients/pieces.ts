// The gradients of a value's slices wait as pieces, which are then written side by side into one array.

import { inheritChecks } from "../../graph/checks.js";
import { copyOf, isContiguous, keep, writeInto } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { contiguousStrides, sizeOf, type Shape } from "../../graph/shape.js";
import { isTaping } from "../../graph/tape.js";
import { allocate, constant, type Value } from "../../graph/value.js";
import { periodsOf, spanOf, type Part } from "../../graph/windows.js";
import { add } from "../elementwise/elementwise.js";
import { isSmallPart, wasEdited } from "../shapes/edits.js";
import { partOf, replacePart } from "../shapes/slice.js";
import { reshape } from "../shapes/views.js";
import { SPECIAL_DTYPES } from "../../graph/dtype.js";

export interface Piece {
  readonly gradient: Value;
  /** Among the row-major elements of the whole. */
  readonly part: Part;
}

/** Up to this many groups, a piece tries to join each. */
const MOST_TRIES = 8;
/** How many arrays of the whole's size are added up, before small groups are added where they lie. */
const MOST_ARRAYS = 4;

const sizeOfAll = (parts: readonly Value[]): number => parts.reduce((size, part) => size + part.size, 0);
const covers = (parts: readonly Value[], shape: Shape): boolean => sizeOfAll(parts) === sizeOf(shape);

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

/** Groups, in each of which no two pieces have a remainder in common. */
function separated(pieces: readonly Piece[], period: number): Piece[][] | undefined {
  const spans = pieces.map(({ part }) => spanOf(part, period));
  if (!spans.every((span) => span !== undefined)) return undefined;
  const groups: { end: number; readonly pieces: Piece[] }[] = [];
  let turn = 0;
  for (const at of [...spans.keys()].sort((a, b) => spans[a][0] - spans[b][0])) {
    const [least, most] = spans[at];
    let group = groups.length <= MOST_TRIES ? groups.find(({ end }) => end < least) : undefined;
    // Among many, the one that has waited longest is the likeliest to have ended.
    if (groups.length > MOST_TRIES && groups[turn % groups.length].end < least) group = groups[turn++ % groups.length];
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

function addInPlace(total: Value, { gradient, part }: Piece): Value {
  return replacePart(total, part, keep(add(partOf(total, part), gradient)));
}

/** The gradient of a value that `concat` extended is the start of the longer one's, which can be updated in its place. */
function grownFrom({ form, shape, size }: Value): Value | undefined {
  // An outer tape knows only of the view.
  if (form.kind !== "view" || !form.base || form.offset !== 0 || isTaping()) return undefined;
  const { base, strides } = form;
  return isContiguous(shape, strides) && (wasEdited(base) || isSmallPart(base.size - size, base)) ? base : undefined;
}

/** The sum of the pieces, each in its part of an array of zeros, and of any `dense` gradient. */
export function assemble(pieces: readonly Piece[], shape: Shape, dense: Value | undefined): Value {
  const isSmall = (group: readonly Piece[], whole: Value): boolean =>
    isSmallPart(sizeOfAll(group.map(({ gradient }) => gradient)), whole);
  const longer = dense && grownFrom(dense);
  if (longer && isSmall(pieces, longer)) {
    return partOf(pieces.reduce(addInPlace, longer), { shape, strides: contiguousStrides(shape), offset: 0 });
  }
  if (dense && wasEdited(dense) && isSmall(pieces, dense)) return pieces.reduce(addInPlace, dense);
  const groups = periodsOf(pieces[0].part)
    .flatMap((period) => [separated(pieces, period)].filter((found) => found !== undefined))
    .reduce((fewest, found) => (found.length < fewest.length ? found : fewest));
  let total = placed(groups[0], shape);
  for (const group of groups.slice(1)) {
    const isInPlace = groups.length > MOST_ARRAYS && isSmall(group, total);
    total = isInPlace ? group.reduce(addInPlace, total) : add(total, placed(group, shape));
  }
  return dense ? add(dense, total) : total;
}
