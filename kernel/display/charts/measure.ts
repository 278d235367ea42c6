// A tensor's statistics for a picture. The device works in float32, which cannot tell large neighbouring integers
// apart.

import { isInteger } from "../../graph/dtype.js";
import type { Value } from "../../graph/value.js";
import { type Extent, merge, pool, type Pooled, type Statistics } from "../../tensor/statistics.js";
import { Tensor } from "../../tensor/tensor.js";
import { countElements } from "./bins.js";

export interface Measures {
  readonly value: Value;
  readonly pooled: Pooled;
  readonly whole: Statistics;
  /** Counts the elements into equal bins, from the least to the greatest. */
  count(bins: number): number[];
}

function measureAsFloats(tensor: Tensor, grid: Extent): Measures {
  const valueOf = (): Value => Tensor.anyValueFor("display", tensor);
  const pooled = pool(valueOf(), grid);
  const whole = merge(pooled.cells);
  return { value: valueOf(), pooled, whole, count: (bins) => countElements(valueOf(), whole.min, whole.max, bins) };
}

/**
 * The tensor must not be empty. Large integers are measured as offsets from their minimum, which keeps them distinct.
 * Complex numbers are measured by their magnitudes.
 */
export function measure(tensor: Tensor, grid: Extent = [8, 32, 32]): Measures {
  if (tensor.dtype === "complex64")
    return { ...measure(tensor.abs(), grid), value: Tensor.anyValueFor("display", tensor) };
  const rough = measureAsFloats(tensor, grid);
  const { min, max } = rough.whole;
  if (!isInteger(tensor.dtype) || Math.max(-min, max) < 2 ** 24 || max - min >= 2 ** 62) return rough;

  const wide = tensor.dtype === "uint64" ? tensor : tensor.astype("int64");
  const [least, greatest] = [tensor.min(), tensor.max()].map((end) => end.astype(wide.dtype));
  const { pooled, whole, count } = measureAsFloats(wide.sub(least).astype("float32"), grid);
  const origin = Number(least.item());
  const moved = (part: Statistics): Statistics => ({
    ...part,
    min: origin + part.min,
    max: origin + part.max,
    mean: origin + part.mean,
  });
  return {
    value: rough.value,
    pooled: { ...pooled, cells: pooled.cells.map(moved) },
    whole: { ...moved(whole), max: Number(greatest.item()) },
    count,
  };
}
