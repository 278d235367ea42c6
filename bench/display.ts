// What it costs to draw a very large tensor, beside one pass over it.
import { metal, tensor } from "metalbook";
import { withPicture } from "#kernel/display/core/paint.js";
import { portable } from "#kernel/display/core/portable.js";
import { draw } from "#kernel/display/views/draw.js";
import { plainDataOf } from "#kernel/notebook/fingerprint/plain-data.js";
import { metadataFor } from "#kernel/notebook/fingerprint/metadata.js";
import { median, rounded } from "./shaders/measure.js";

const SHAPES = [[100_000_000], [10_000, 10_000], [100, 1000, 1000]];

function milliseconds(work: () => unknown): number {
  const times = Array.from({ length: 6 }, () => {
    const start = performance.now();
    work();
    return performance.now() - start;
  });
  // The first run compiles.
  return rounded(median(times.slice(1)));
}

export async function run(): Promise<void> {
  using numbers = tensor.randn([100_000_000], { seed: 1 }).evaluate();
  const sum = milliseconds(() => numbers.sum().item());
  console.log(`${metal.device.name}: summing 100 million float32s takes ${sum} ms`);
  const rows = [];
  for (const shape of SHAPES) {
    using shaped = numbers.reshape(shape);
    const output = (): Record<string, unknown> => ({
      data: portable(draw(shaped)!),
      metadata: metadataFor(shaped, plainDataOf),
    });
    const kB = rounded(Buffer.byteLength(JSON.stringify(await withPicture(output()))) / 1000);
    rows.push({ shape: shape.join(" × "), ms: milliseconds(output), kB });
  }
  console.table(rows);
}
