// sentence-transformers' ways to make one vector of a text's hidden states.

import { concat, where } from "../../tensor/combine.js";
import { arange } from "../../tensor/create.js";
import type { Tensor } from "../../tensor/tensor.js";

/** Each broadcasts against [batch, positions, features]. The tokens from `first` up to `end` are `counted`. */
interface Span {
  readonly positions: Tensor;
  readonly first: Tensor;
  readonly end: Tensor;
  readonly counted: Tensor;
}

const sumOf = (hidden: Tensor, chosen: Tensor): Tensor => where(chosen, hidden, 0).sum(1);
const countOf = ({ first, end }: Span): Tensor => end.sub(first).squeeze(1);

const POOLINGS = {
  cls: (hidden, { positions, first }) => sumOf(hidden, positions.eq(first)),
  max: (hidden, { counted }) => where(counted, hidden, -Infinity).max(1),
  mean: (hidden, span) => sumOf(hidden, span.counted).div(countOf(span)),
  mean_sqrt_len_tokens: (hidden, span) => sumOf(hidden, span.counted).div(countOf(span).sqrt()),
  weightedmean: (hidden, { positions, counted }) =>
    sumOf(hidden.mul(positions.add(1)), counted).div(sumOf(positions.add(1), counted)),
  lasttoken: (hidden, { positions, end }) => sumOf(hidden, positions.eq(end.sub(1))),
} satisfies Record<string, (hidden: Tensor, span: Span) => Tensor>;

export type PoolingMode = keyof typeof POOLINGS;
export const POOLING_MODES = Object.keys(POOLINGS) as PoolingMode[];

/** Gives float32 [batch, modes × features]. The padding is on the right, and the first `skipped` tokens do not count. */
export function pool(hidden: Tensor, modes: readonly PoolingMode[], mask: Tensor, skipped: number): Tensor {
  const positions = arange(hidden.shape[1], { dtype: "float32", device: hidden.device }).reshape(1, -1, 1);
  const end = mask.astype("float32").sum(1).reshape(-1, 1, 1);
  const first = end.sub(1).minimum(skipped);
  const span = { positions, first, end, counted: positions.ge(first).and(positions.lt(end)) };
  const vectors = modes.map((mode) => POOLINGS[mode](hidden.astype("float32"), span));
  return vectors.length === 1 ? vectors[0] : concat(vectors, 1);
}
