// Resizing along the last axes, by the nearest pixel or by a blend of two.

import { upload } from "../../graph/evaluate.js";
import { checkShape, type Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { widen } from "../elementwise/apply.js";
import { add, mul, sub } from "../elementwise/elementwise.js";
import { gather } from "../indexing/gather.js";
import { indicesFromHost } from "../indexing/indices.js";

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

/** Keeps a position that should be whole from rounding down to the pixel before. */
const NUDGE = 1e-9;

/** Gives the last axes these lengths. `nearest` rounds a position to its pixel; without it, pixels are blended. */
export function resize(image: Value, lengths: Shape, grid: Grid, nearest?: (position: number) => number): Value {
  return checkShape("size", lengths).reduce((x, count, index) => {
    const axis = x.shape.length - lengths.length + index;
    const last = x.shape[axis] - 1;
    const points = Array.from({ length: count }, (_, i) => {
      const [share, pixels] = grid(i, count);
      return Math.min(Math.max(share * last + pixels, 0), last);
    });
    const take = (round: (position: number) => number): Value =>
      gather(x, indicesFromHost("resize", x, axis, points.map(round)), axis);
    if (nearest) return take((position) => nearest(position + NUDGE));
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
