// Counts every finite element into equal bins.

import { download, stored } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { decode } from "../../graph/host/elements.js";
import { Shader } from "../../graph/shaders/shader.js";
import { DTYPES, wideFor } from "../../graph/dtype.js";

/** Fewer elements take under a millisecond on the host, and are not worth a compile. */
const LEAST_ON_DEVICE = 2 ** 16;
const MOST_PARTIAL_COUNTS = 2 ** 20;

/** The last bin includes `high`. Every finite number must lie from `low` to `high`. */
export function countNumbers(numbers: ArrayLike<number | bigint>, low: number, high: number, bins: number): number[] {
  const counts = Array.from({ length: bins }, () => 0);
  const reach = high / 2 - low / 2;
  for (let index = 0; index < numbers.length; index++) {
    const x = Number(numbers[index]);
    if (Number.isFinite(x)) counts[Math.min(Math.floor(((x / 2 - low / 2) / (reach || 1)) * bins), bins - 1)]++;
  }
  return counts;
}

export function countElements(value: Value, low: number, high: number, bins: number): number[] {
  const { size, device, dtype } = value;
  if (size < LEAST_ON_DEVICE) return countNumbers(decode(download(value), dtype), low, high, bins);

  // Each thread has its own counts, so none waits for another. A CPU thread reads a contiguous run, and a GPU thread a
  // strided one.
  const shader = new Shader(device, "count_bins");
  const threads = Math.min(Math.ceil(size / 1024), shader.serial ? 64 : Math.floor(MOST_PARTIAL_COUNTS / bins));
  const share = Math.ceil(size / threads);
  using partial = device.buffer(threads * bins * 4);
  shader.input("elements", stored(value));
  shader.buffer("partial", "uint", partial);
  shader.positions({ size, threads, share, bins });
  const type = DTYPES[wideFor(dtype)].computed;
  shader.scalar("half_low", type, low / 2);
  shader.scalar("half_range", type, high / 2 - low / 2 || 1);
  const body = `
  device uint* counts = partial + id * p.bins;
  float bins = float(p.bins);
  for (${shader.index} step = 0; step < p.share; step++) {
    ${shader.index} at = ${shader.serial ? "id * p.share + step" : "step * p.threads + id"};
    if (at >= p.size) break;
    ${type} x = ${type}(elements[at]), bin = (x / 2 - p.half_low) / p.half_range * bins;
    if (fabs(x) < INFINITY) counts[clamp(int(bin), 0, int(p.bins) - 1)]++;
  }`;
  shader.runThreads(body, threads, share);

  const counts = Array.from({ length: bins }, () => 0);
  partial.read(Uint32Array).forEach((count, index) => (counts[index % bins] += count));
  return counts;
}
