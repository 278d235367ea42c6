import type { Value } from "../../graph/value.js";
import { matmul } from "../matmul/matmul.js";
import { sum } from "../reduce/reduce.js";
import { reshape, swapAxes } from "../shapes/views.js";

/** Tiles of 64 × 64 results that fill a large GPU, and the fewest terms that are worth a tile. */
const ENOUGH_TILES = 1024;
const LEAST_DEPTH = 256;

/**
 * A weight's gradient is a small matrix of very long sums, which would leave a GPU idle. From [stack, rows, m] and
 * [stack, rows, n], this gives [stack, m, n] as the sum of the products of chunks of the rows.
 */
export function productOverRows(left: Value, right: Value): Value {
  const [[stack, rows, m], n] = [left.shape, right.shape[2]];
  const tiles = stack * Math.ceil(m / 64) * Math.ceil(n / 64);
  let chunks = Math.max(Math.floor(Math.min(ENOUGH_TILES / tiles, rows / LEAST_DEPTH)), 1);
  while (rows % chunks !== 0) chunks--;
  const [a, b] = [left, right].map((value) => reshape(value, [stack * chunks, rows / chunks, value.shape[2]]));
  const products = matmul(swapAxes(a, 1, 2), b);
  return chunks === 1 ? products : sum(reshape(products, [stack, chunks, m, n]), { axes: [1] });
}
