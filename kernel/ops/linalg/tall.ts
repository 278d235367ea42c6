// Reduces a tall matrix to a square one. Blocks of its rows are factorised side by side, and then their stacked
// triangles are. That keeps the cores busy, and each block in a cache. Only the shape decides the blocks.

import type { Value } from "../../graph/value.js";
import { padWith } from "../shapes/pad.js";
import { slice } from "../shapes/slice.js";
import { reshape } from "../shapes/views.js";
import { batchOf, lengthsOf, product } from "./matrices.js";
import type { Blame } from "./routines.js";
import { reflected } from "./triangular.js";

const LEAST_BLOCK_ROWS = 512;
/** Each level then has at most a fifth of the work of the one before. */
const LEAST_ASPECT = 5;

export interface Compressed {
  /** The matrix is Q × this, where the columns of Q are orthonormal. */
  readonly square: Value;
  /** Multiplies a square matrix by Q, if that was wanted. */
  expand(matrix: Value): Value;
}

/** Of matrices that are not wide. It has no gradient. */
export function compressed(a: Value, blame: Blame, wantsQ: boolean): Compressed {
  const [batch, [rows, columns]] = [batchOf(a), lengthsOf(a)];
  if (rows === columns) return { square: a, expand: (matrix) => matrix };
  const blocks = 2 ** Math.floor(Math.log2(rows / Math.max(LEAST_ASPECT * columns, LEAST_BLOCK_ROWS)));
  if (blocks < 2) {
    const [q, r] = reflected(a, blame, wantsQ);
    return { square: r, expand: (matrix) => product(q, matrix) };
  }
  const height = Math.ceil(rows / blocks);
  const padded = padWith(a, [...batch.map(() => [0, 0] as const), [0, blocks * height - rows], [0, 0]], 0);
  const [q, r] = reflected(reshape(padded, [...batch, blocks, height, columns]), blame, wantsQ);
  const { square, expand } = compressed(reshape(r, [...batch, blocks * columns, columns]), blame, wantsQ);
  return {
    square,
    expand: (matrix) =>
      slice(reshape(product(q, reshape(expand(matrix), r.shape)), padded.shape), ["...", [0, rows], null]),
  };
}
