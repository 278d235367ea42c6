// kernel.debug on 256 threads, with its compile and its picture. A random number in the source keeps it out of the cache.
import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { metal, tensor } from "metalbook";
import { draw } from "#kernel/display/views/draw.js";
import { rounded } from "./shaders/measure.js";

export async function run(): Promise<void> {
  const source = readFileSync(new URL("../../bench/shaders/kernels.metal", import.meta.url), "utf8");
  const library = metal.compile(`static_assert(${randomInt(1, 2 ** 31)});\n${source}`);
  const [out, a, b] = Array.from({ length: 3 }, () => tensor.randn([1024, 1024]).evaluate());
  const square = { threads: [1024, 1024], threadgroup: [16, 16] };
  for (const [name, args, grid] of [
    ["tree_sum", { out, a }, { threads: 256 }],
    ["scan", { out, a }, { threads: 256 }],
    ["naive_matmul", { out, a, b, n: 1024 }, square],
    ["tiled_matmul", { out, a, b, n: 1024 }, square],
    ["n_body", { out, a, n: 65536 }, { threads: 65536 }],
  ] as const) {
    const kernel = library.kernel(name);
    const start = performance.now();
    const debugged = kernel.debug(args, grid);
    draw(debugged);
    const steps = `${debugged.steps.length} steps${debugged.truncated ? ", cut short" : ""}`;
    console.log(`${name}: ${rounded(performance.now() - start)} ms, ${steps}`);
  }
}
