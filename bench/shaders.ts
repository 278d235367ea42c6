// Ten everyday kernels: on cpu beside PoCL, on cuda beside CUDA C++. METALBOOK_KERNELS can narrow them, by a pattern.
import { metal } from "metalbook";
import { type Case, compare, rounded } from "./shaders/measure.js";

function cases(isGpu: boolean): Case[] {
  const [length, side, image, bodies] = isGpu ? [2 ** 26, 2048, 8192, 2 ** 16] : [2 ** 22, 512, 2048, 2 ** 12];
  const line = { inputs: 1, inputLength: length, outputLength: length, threads: [length], threadgroup: [256] };
  const square = (n: number, inputs: number): Omit<Case, "name"> => ({
    inputs,
    inputLength: n * n,
    outputLength: n * n,
    n,
    threads: [n, n],
    threadgroup: [16, 16],
  });
  return [
    { ...line, name: "add", inputs: 2 },
    { ...line, name: "sigmoid", n: length - 100 },
    { ...line, name: "tree_sum", outputLength: length / 256 },
    { ...line, name: "lane_sum", outputLength: length / 256 },
    { ...square(side, 2), name: "naive_matmul" },
    { ...square(side, 2), name: "tiled_matmul" },
    { ...line, name: "histogram", outputLength: 256, n: length, threads: [length / 64] },
    { ...line, name: "scan" },
    { ...square(image, 1), name: "blur" },
    { ...line, name: "n_body", inputLength: 4 * bodies, outputLength: 4 * bodies, n: bodies, threads: [bodies] },
  ].filter(({ name }) => new RegExp(process.env.METALBOOK_KERNELS ?? "").test(name));
}

export async function run(): Promise<void> {
  const { device } = metal;
  const peer = device.backend === "cpu" ? "PoCL" : "CUDA C++";
  const tasks = cases(device.backend !== "cpu");
  const results = await compare(device, peer, tasks);
  console.log(`${device.name}, beside ${peer}`);
  console.table(Object.fromEntries(results.map((result, i) => [tasks[i].name, result])));
  const product = results.reduce((total, { ratio }) => total * ratio, 1);
  console.log(`Geometric mean of the ratios: ${rounded(product ** (1 / results.length))}`);
}
