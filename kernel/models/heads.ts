import type { Tensor } from "../tensor/tensor.js";

/** From [batch, positions, heads × size] to [batch, heads, positions, size]. */
export function splitHeads(x: Tensor, size: number): Tensor {
  const [batch, positions, width] = x.shape;
  return x.reshape(batch, positions, width / size, size).swapAxes(1, 2);
}

/** Undoes `splitHeads`. */
export function mergeHeads(x: Tensor): Tensor {
  const [batch, heads, positions, size] = x.shape;
  return x.swapAxes(1, 2).reshape(batch, positions, heads * size);
}
