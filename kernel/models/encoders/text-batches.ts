// Groups texts of like length, so that little is padding and no batch outgrows the memory.

import type { Device } from "../../device/device.js";
import { fromData } from "../../tensor/create.js";
import type { Tensor } from "../../tensor/tensor.js";

type Rows = readonly (readonly number[])[];

/**
 * `most` is the tokens in a batch: a CPU is fastest while they stay in its caches. Starting another batch costs as much
 * as `worthABatch` tokens of padding.
 */
const LIMITS = { cpu: { most: 1024, worthABatch: 48 }, gpu: { most: 16384, worthABatch: 4096 } };

/** The places of the rows in each batch, the longest first. */
export function batchesOf(rows: Rows, device: Device): number[][] {
  const { most, worthABatch } = LIMITS[device.backend === "cpu" ? "cpu" : "gpu"];
  const batches: number[][] = [];
  let [width, padding] = [0, Infinity];
  for (const index of [...rows.keys()].sort((a, b) => rows[b].length - rows[a].length)) {
    padding += width - rows[index].length;
    if (padding <= worthABatch && (batches.at(-1)!.length + 1) * width <= most) batches.at(-1)!.push(index);
    else [width, padding] = [rows[batches[batches.push([index]) - 1][0]].length, 0];
  }
  return batches;
}

export interface Padded {
  readonly ids: Tensor;
  /** Undefined if nothing is padding. */
  readonly mask: Tensor | undefined;
  readonly lengths: readonly number[];
}

export function padded(rows: Rows, batch: readonly number[], device: Device): Padded {
  const lengths = batch.map((index) => rows[index].length);
  const shape = [batch.length, lengths[0]];
  const [ids, mask] = [new Int32Array(shape[0] * shape[1]), new Uint8Array(shape[0] * shape[1])];
  batch.forEach((index, at) => {
    ids.set(rows[index], at * shape[1]);
    mask.fill(1, at * shape[1], at * shape[1] + lengths[at]);
  });
  return {
    ids: fromData(ids, { shape, device }),
    mask: lengths.at(-1) === lengths[0] ? undefined : fromData(mask, { shape, dtype: "bool", device }),
    lengths,
  };
}
