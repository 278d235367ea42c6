// kernel.check on a million threads, its compile included: a random number in the source keeps it out of the cache.
import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { metal } from "metalbook";
import { rounded } from "./shaders/measure.js";

const THREADS = 2 ** 20;

export async function run(): Promise<void> {
  const source = readFileSync(new URL("../../bench/shaders/kernels.metal", import.meta.url), "utf8");
  const library = metal.compile(`static_assert(${randomInt(1, 2 ** 31)});\n${source}`);
  const [out, a, b] = Array.from({ length: 3 }, () => metal.device.buffer(4 * THREADS));
  const line = { threads: THREADS };
  for (const [name, args, grid] of [
    ["add", { out, a, b }, line],
    ["tree_sum", { out, a }, line],
    ["lane_sum", { out, a }, line],
    ["histogram", { out, a, n: THREADS }, line],
    ["scan", { out, a }, line],
    ["blur", { out, a, n: 1024 }, { threads: [1024, 1024] }],
  ] as const) {
    const kernel = library.kernel(name);
    const start = performance.now();
    const { findings } = kernel.check(args, grid);
    console.log(`${name}: ${rounded(performance.now() - start)} ms, ${findings.length} findings`);
  }
}
