// Groups texts of like length, so that little is padding and no batch outgrows the memory.

import type { Device } from "../../device/device.js";
import { isInspecting } from "../../tensor/compile/inspection.js";
import { fromData } from "../../tensor/create.js";
import type { Tensor } from "../../tensor/tensor.js";

type Rows = readonly (readonly number[])[];

/**
 * `most` is the tokens in a batch: a CPU is fastest while they stay in its caches. Starting another batch costs as much
 * as `worthABatch` tokens of padding, and `free` tokens more take no longer.
 */
const LIMITS = {
  cpu: { most: 1024, worthABatch: 48, free: 16, leastUnit: 4 },
  gpu: { most: 16384, worthABatch: 4096, free: 512, leastUnit: 32 },
};
const limitsOf = ({ backend }: Device): typeof LIMITS.cpu => LIMITS[backend === "cpu" ? "cpu" : "gpu"];

/** The places of the rows in each batch, the longest first. */
export function batchesOf(rows: Rows, device: Device): number[][] {
  const { most, worthABatch } = limitsOf(device);
  const batches: number[][] = [];
  let [width, padding] = [0, Infinity];
  for (const index of [...rows.keys()].sort((a, b) => rows[b].length - rows[a].length)) {
    padding += width - rows[index].length;
    if (padding <= worthABatch && (batches.at(-1)!.length + 1) * width <= most) batches.at(-1)!.push(index);
    else [width, padding] = [rows[batches[batches.push([index]) - 1][0]].length, 0];
  }
  return batches;
}

/**
 * The ids and the mask of a batch, no wider than `mostPositions`. Each new shape costs a plan, so a few rows get one of
 * about four widths an octave.
 */
export function padded(rows: Rows, batch: readonly number[], mostPositions: number, device: Device): [Tensor, Tensor] {
  const [{ free, leastUnit }, longest] = [limitsOf(device), rows[batch[0]].length];
  const spare = Math.min(Math.max(longest / 4, leastUnit), free / batch.length);
  // An inspection would show the padding.
  const unit = isInspecting() ? 1 : 2 ** Math.floor(Math.log2(Math.max(spare, 1)));
  const width = Math.min(Math.ceil(longest / unit) * unit, mostPositions);
  const [ids, mask] = [new Int32Array(batch.length * width), new Uint8Array(batch.length * width)];
  batch.forEach((index, at) => {
    ids.set(rows[index], at * width);
    mask.fill(1, at * width, at * width + rows[index].length);
  });
  const shape = [batch.length, width];
  return [fromData(ids, { shape, device }), fromData(mask, { shape, dtype: "bool", device })];
}
