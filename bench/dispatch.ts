// What a user's add shader costs: at full size, at the smallest size, and from new source to its result.
import { randomInt } from "node:crypto";
import { type Device, metal } from "metalbook";
import { type Case, compare, median, rounded } from "./shaders/measure.js";

function add(length: number): Case {
  return { name: "add", inputs: 2, inputLength: length, outputLength: length, threads: [length], threadgroup: [256] };
}

const NEW_SHADERS = {
  elementwise: "out[i] = tanh(out[i]) + SALT;",
  reduction: `threadgroup float partial[256];
    partial[i] = out[i] + SALT;
    for (uint s = 128; s > 0; s /= 2) {
      threadgroup_barrier(mem_flags::mem_threadgroup);
      if (i < s) partial[i] += partial[i + s];
    }
    if (i == 0) out[0] = partial[0];`,
};

/** A random number in the source keeps it out of the cache. */
function sourceToResult(device: Device, body: string): number {
  const start = performance.now();
  const source = `#include <metal_stdlib>
    using namespace metal;
    kernel void fresh(device float* out, uint i [[thread_position_in_grid]]) { ${body} }`;
  const out = device.buffer(1024);
  const fresh = device.compile(source, { defines: { SALT: randomInt(2 ** 31) } }).kernel("fresh");
  fresh.dispatch({ out }, { threads: 256 });
  out.read(Float32Array);
  return performance.now() - start;
}

export async function run(): Promise<void> {
  const { device } = metal;
  const [peer, power] = device.backend === "cpu" ? (["NumPy", 24] as const) : (["PyTorch", 28] as const);
  const [large, tiny] = await compare(device, peer, [add(2 ** power), add(256)]);
  console.log(`${device.name}, beside ${peer}`);
  console.table({ [`add, 2^${power} floats`]: large, "add, 256 floats, queued": tiny });
  for (const [name, body] of Object.entries(NEW_SHADERS)) {
    const times = Array.from({ length: 7 }, () => sourceToResult(device, body));
    console.log(`A new ${name} shader, from source to result: ${rounded(median(times))} ms`);
  }
}
