// Resizing along the last axes, by the nearest pixel or by a blend of two.

import { keepAsItLies, staysChannelsLast } from "../../graph/channels-last.js";
import { upload } from "../../graph/evaluate.js";
import { styleOf } from "../../graph/shaders/style.js";
import { checkShape, type Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { widen } from "../elementwise/apply.js";
import { add, mul, sub } from "../elementwise/elementwise.js";
import { gather } from "../indexing/gather.js";
import { indicesFromHost } from "../indexing/indices.js";
import { moveAxis, repeat } from "../shapes/views.js";

/** Where sample `i` of `count` lies, as a share of the span from the first pixel to the last, plus some pixels. */
export type Grid = (i: number, count: number) => [share: number, pixels: number];

const strict: Grid = (i, count) => [count > 1 ? i / (count - 1) : 0, 0];

export const GRIDS = {
  default: (i, count) => [i / count, i / count],
  strict_align_corners: strict,
  align_corners: (i, count) => (count > 1 ? strict(i, count) : [0.5, 0]),
  offset_corners: (i, count) => [(i + 0.5) / count, 0],
  unalign_corners: (i, count) => [(i + 0.5) / count, (i + 0.5) / count - 0.5],
} satisfies Record<string, Grid>;

type Rounding = (position: number) => number;

/** Keeps a position that should be whole from rounding down to the pixel before. */
const NUDGE = 1e-9;

/** Gives the last axes these lengths. `nearest` rounds a position to its pixel; without it, pixels are blended. */
export function resize(image: Value, lengths: Shape, grid: Grid, nearest?: Rounding): Value {
  const rank = image.shape.length;
  const along = (x: Value, first: number): Value => resizeFrom(x, first, checkShape("size", lengths), grid, nearest);
  if (lengths.length !== rank - 2 || !staysChannelsLast(image)) return along(image, rank - lengths.length);
  return moveAxis(along(moveAxis(keepAsItLies(image), 1, -1), 1), rank - 1, 1);
}

function resizeFrom(image: Value, first: number, lengths: Shape, grid: Grid, nearest?: Rounding): Value {
  return lengths.reduce((x, count, index) => {
    const axis = first + index;
    const last = x.shape[axis] - 1;
    const points = Array.from({ length: count }, (_, i) => {
      const [share, pixels] = grid(i, count);
      return Math.min(Math.max(share * last + pixels, 0), last);
    });
    const take = (round: Rounding): Value => gather(x, indicesFromHost("resize", x, axis, points.map(round)), axis);
    if (nearest) {
      const pixelAt: Rounding = (position) => nearest(position + NUDGE);
      const copies = count / x.shape[axis];
      // A CPU copies whole rows far sooner than it looks up their elements.
      const repeats = axis < x.shape.length - 1 && points.every((at, i) => pixelAt(at) === Math.floor(i / copies));
      return repeats && Number.isInteger(copies) && copies > 0 && styleOf(x.device) === "serial" && !x.graph
        ? repeat(x, copies, axis)
        : take(pixelAt);
    }
    const shares = upload(
      x.device,
      "float32",
      [count, ...x.shape.slice(axis + 1).map(() => 1)],
      Float32Array.from(points, (position) => position % 1),
    );
    return blend(take(Math.floor), take(Math.ceil), shares);
  }, image);
}

export function blend(low: Value, high: Value, share: Value): Value {
  return add(widen(low), mul(sub(widen(high), low), share));
}
