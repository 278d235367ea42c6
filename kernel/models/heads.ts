import type { Tensor } from "../tensor/tensor.js";
import type { Config } from "./config.js";

/** The features of each head, where the config's `field` counts the heads. */
export function readHeadSize(config: Config, field: string, width: number): number {
  const heads = config.size(field, 12);
  if (width % heads !== 0) throw config.fault(field, `is ${heads}, which does not divide the width of ${width}`);
  return width / heads;
}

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
