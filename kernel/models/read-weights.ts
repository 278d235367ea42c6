// Streams a checkpoint's tensors into a model's weights.

import { groupBy } from "../base/group-by.js";
import type { Device } from "../device/device.js";
import { isFloat, type DType, type FloatDType } from "../graph/dtype.js";
import { evaluate } from "../graph/evaluate.js";
import { allocate } from "../graph/value.js";
import { byteLengthOf } from "../io/entry.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Entry } from "./checkpoint.js";
import type { Weight } from "./weights.js";

/** A block is a small share of the checkpoint, within these bounds. */
const BLOCK = { share: 1 / 512, leastBytes: 1 << 20, mostBytes: 32 << 20 };

const bytesOf = (entries: readonly Entry[]): number => entries.reduce((sum, entry) => sum + byteLengthOf(entry), 0);
const rowBytesOf = (entry: Entry): number => byteLengthOf(entry) / entry.shape[0];

/** The float dtype that most of the checkpoint has. Some keep their norms in float32. */
export function mainDType(entries: Iterable<Entry>): FloatDType {
  const groups = [...groupBy([...entries], ({ dtype }) => dtype as DType)].filter(([dtype]) => isFloat(dtype));
  return groups.sort(([, a], [, b]) => bytesOf(b) - bytesOf(a))[0][0] as FloatDType;
}

function overflows(tensor: Tensor | undefined): boolean {
  if (!tensor) return false;
  using sizes = tensor.abs();
  using largest = sizes.max();
  return largest.item() === Infinity;
}

export async function readWeights(
  weights: readonly Weight[],
  entries: ReadonlyMap<string, Entry>,
  device: Device,
  signal: AbortSignal,
): Promise<void> {
  const all = [...new Set(entries.values())];
  const blockBytes = Math.min(Math.max(bytesOf(all) * BLOCK.share, BLOCK.leastBytes), BLOCK.mostBytes);
  const granuleBytesOf = ({ name, granule }: Weight): number => granule * rowBytesOf(entries.get(name)!);
  const staging = Buffer.allocUnsafeSlow(Math.max(Math.ceil(blockBytes), ...weights.map(granuleBytesOf)));
  for (const [shard, inShard] of groupBy(weights, ({ name }) => entries.get(name)!.shard)) {
    await shard.read(async (source) => {
      for (const weight of inShard) {
        const entry = entries.get(weight.name)!;
        const [rowBytes, [rows]] = [rowBytesOf(entry), entry.shape];
        const step = Math.floor(staging.length / granuleBytesOf(weight)) * weight.granule;
        for (let first = 0; first < rows; first += step) {
          const count = Math.min(step, rows - first);
          const bytes = await source.readInto(
            staging.subarray(0, count * rowBytes),
            entry.byteOffset + first * rowBytes,
          );
          signal.throwIfAborted();
          weight.add(() => {
            const block = allocate(device, entry.dtype as DType, entry.shape.with(0, count));
            evaluate(block).write(bytes);
            return block;
          });
        }
        const tensor = weight.finish();
        if (weight.dtype === "float16" && entry.dtype !== "float16" && overflows(tensor)) {
          throw source.fault(`${entry.name} has a number that is too large for float16. Use bfloat16 or float32`);
        }
      }
    });
  }
}
