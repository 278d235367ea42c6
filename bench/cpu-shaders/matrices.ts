// Products by simdgroup_matrix, beside our own matmul. METALBOOK_GGML may name a copy of ggml-metal.metal.
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { metal, tensor, type Buffer as MetalBuffer, type Tensor } from "metalbook";
import { rounded } from "../shaders/measure.js";
import { PRELUDE, inTurns } from "./timing.js";

const N = 1024;

/** Gives work that leaves `inputs` times the transpose of `weights` in `out`. */
type Product = (out: MetalBuffer, inputs: Tensor, weights: Tensor) => () => void;

const TILES = `${PRELUDE}
  kernel void tiles(device float* out, device const float* inputs, device const float* weights, uint2 tile [[threadgroup_position_in_grid]]) {
    simdgroup_float8x8 left[4], right[4], sums[4][4];
    for (int i = 0; i < 16; i++) sums[i / 4][i % 4] = simdgroup_float8x8(0);
    for (uint k = 0; k < ${N}; k += 8) {
      for (int i = 0; i < 4; i++) {
        simdgroup_load(left[i], inputs, ${N}, ulong2(k, 32 * tile.y + 8 * i));
        simdgroup_load(right[i], weights, ${N}, ulong2(k, 32 * tile.x + 8 * i), true);
      }
      for (int i = 0; i < 16; i++) simdgroup_multiply_accumulate(sums[i / 4][i % 4], left[i / 4], right[i % 4], sums[i / 4][i % 4]);
    }
    for (int i = 0; i < 16; i++) simdgroup_store(sums[i / 4][i % 4], out, ${N}, ulong2(32 * tile.x + i % 4 * 8, 32 * tile.y + i / 4 * 8));
  }`;

const tiles: Product = (out, inputs, weights) => {
  const kernel = metal.compile(TILES).kernel("tiles");
  return () => kernel.dispatch({ out, inputs, weights }, { threadgroups: [N / 32, N / 32], threadgroup: 32 });
};

function bytesOf(numbers: Tensor, type: "half" | "float"): MetalBuffer {
  const out = metal.device.buffer(numbers.size * (type === "half" ? 2 : 4));
  const source = `kernel void copy(device ${type}* out, device const float* numbers, uint i [[thread_position_in_grid]]) { out[i] = numbers[i]; }`;
  metal.compile(source).kernel("copy").dispatch({ out, numbers }, { threads: numbers.size });
  return out;
}

function ggml(path: string): Record<string, Product> {
  const library = metal.compile(readFileSync(path, "utf8"), { includePaths: [dirname(path), dirname(dirname(path))] });
  const settings = { bc_inp: false, bc_out: false, ne12: 1, ne13: 1, r2: 1, r3: 1 };
  const constants = Object.fromEntries(Object.entries(settings).map(([name, value]) => [`FC_mul_mm_${name}`, value]));
  const of =
    (bytes: number): Product =>
    (out, inputs, weights) => {
      const kernel = library.kernel(`kernel_mul_mm_f${8 * bytes}_f32`, { constants });
      const strides = { nb01: N * bytes, nb02: 0, nb03: 0, nb10: 4, nb11: 4 * N, nb12: 0, nb13: 0 };
      const args = { ne00: N, ne02: 1, ne12: 1, ne0: N, ne1: N, r2: 1, r3: 1, ...strides };
      const src0 = bytesOf(weights, bytes === 2 ? "half" : "float");
      const grid = { threadgroups: [N / 32, N / 64], threadgroup: 128 };
      const src1 = bytesOf(inputs, "float");
      return () => kernel.dispatch({ args, src0, src1, dst: out, shmem: { bytes: 6144 } }, grid);
    };
  return { "ggml's mul_mm, float16": of(2), "ggml's mul_mm, float32": of(4) };
}

export function matrices(): object {
  // Sixteenths are exact in halves, and their sums in floats.
  const [inputs, weights] = [1, 2].map((seed) => tensor.randint(-16, 16, [N, N], { seed }).div(16).evaluate());
  const own = (): Tensor => inputs.matmul(weights.transpose()).evaluate();
  const path = process.env.METALBOOK_GGML;
  const rows = Object.entries({ "Tiles of 32 × 32": tiles, ...(path ? ggml(path) : {}) }).map(([name, product]) => {
    const out = metal.device.buffer(4 * N * N);
    const [time, ours] = inTurns([product(out, inputs, weights), own]);
    if (
      !tensor(out.read(Float32Array), { shape: [N, N] })
        .eq(own())
        .all()
        .item()
    )
      throw new Error(`${name}: the result is wrong.`);
    const speedOf = (ms: number): number => rounded((2 * N ** 3) / ms / 1e6);
    return [name, { "GFLOP/s": speedOf(time), matmul: speedOf(ours), share: rounded(ours / time) }];
  });
  return Object.fromEntries(rows);
}
