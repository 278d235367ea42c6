// sentence-transformers' ways to make one vector of a text's hidden states.

import { concat, where } from "../../tensor/combine.js";
import { fromData } from "../../tensor/create.js";
import type { Tensor } from "../../tensor/tensor.js";

/** A token's share in its text's vector, where the tokens from `first` up to `end` count. */
type Share = (position: number, first: number, end: number) => number;

const SHARES = {
  cls: (position, first) => Number(position === first),
  max: () => 1,
  mean: (_, first, end) => 1 / (end - first),
  mean_sqrt_len_tokens: (_, first, end) => (end - first) ** -0.5,
  weightedmean: (position, first, end) => (2 * (position + 1)) / ((end - first) * (first + end + 1)),
  lasttoken: (position, _, end) => Number(position === end - 1),
} satisfies Record<string, Share>;

export type PoolingMode = keyof typeof SHARES;
export const POOLING_MODES = Object.keys(SHARES) as PoolingMode[];

/** From [batch, positions, features] to float32 [batch, modes × features]. The first `skipped` tokens do not count. */
export function pool(
  hidden: Tensor,
  modes: readonly PoolingMode[],
  lengths: readonly number[],
  skipped: number,
): Tensor {
  const [batch, positions] = hidden.shape;
  const wide = hidden.astype("float32");
  const vectors = modes.map((mode) => {
    const numbers = new Float32Array(batch * positions);
    lengths.forEach((end, row) => {
      const first = Math.min(skipped, end - 1);
      for (let at = first; at < end; at++) numbers[row * positions + at] = (SHARES[mode] as Share)(at, first, end);
    });
    const shares = fromData(numbers, { shape: [batch, positions, 1], device: hidden.device });
    return mode === "max" ? where(shares.gt(0), wide, -Infinity).max(1) : wide.mul(shares).sum(1);
  });
  return vectors.length === 1 ? vectors[0] : concat(vectors, 1);
}
