import type { Value } from "../../graph/value.js";
import { matmul } from "../matmul/matmul.js";
import { reshape, swapAxes } from "../shapes/views.js";

/** Tiles of 64 × 64 results that fill a large GPU, and the fewest terms that are worth a tile. */
const ENOUGH_TILES = 1024;
const LEAST_DEPTH = 256;

/**
 * A weight's gradient is a small matrix of very long sums, which would leave a GPU idle. From [stack, rows, m] and
 * [stack, rows, n], this gives [stack, chunks, m, n], whose chunks the caller adds.
 */
export function productsOfChunks(left: Value, right: Value): Value {
  const [[stack, rows, m], n] = [left.shape, right.shape[2]];
  const tiles = stack * Math.ceil(m / 64) * Math.ceil(n / 64);
  let chunks = Math.max(Math.floor(Math.min(ENOUGH_TILES / tiles, rows / LEAST_DEPTH)), 1);
  while (rows % chunks !== 0) chunks--;
  const [a, b] = [left, right].map((value) => reshape(value, [stack * chunks, rows / chunks, value.shape[2]]));
  return reshape(matmul(swapAxes(a, 1, 2), b), [stack, chunks, m, n]);
}
