import { parseArgs } from "node:util";
import type { Device } from "../device/device.js";
import { missingDevices } from "../device/metal.js";
import { metal } from "../index.js";

const THREADS = 256;
const GROUP = 64;

// Uses threadgroup memory and a barrier, which is what a broken driver or compiler gets wrong first.
const SOURCE = `
#include <metal_stdlib>
using namespace metal;
kernel void mirror(device const float* in, device float* out, constant float& scale,
                   uint i [[thread_position_in_grid]], uint lane [[thread_position_in_threadgroup]]) {
  threadgroup float staged[${GROUP}];
  staged[lane] = in[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  out[i] = staged[${GROUP - 1} - lane] * scale;
}`;

function selfTest(device: Device): void {
  const numbers = Float32Array.from({ length: THREADS }, (_, index) => index);
  const out = device.buffer(numbers.byteLength);
  // The constant defeats the cache, which would hide a compiler that no longer works.
  const mirror = device.compile(`${SOURCE}\nconstant uint run = ${Date.now() >>> 0}u;`).kernel("mirror");
  mirror.dispatch({ in: device.buffer(numbers), out, scale: 2 }, { threads: THREADS, threadgroup: GROUP });
  const results = out.read(Float32Array);
  const wrong = results.findIndex((result, index) => result !== 2 * (index ^ (GROUP - 1)));
  if (wrong >= 0) throw new Error(`element ${wrong} of the result is wrong: ${results[wrong]}`);
}

function report(label: string, verdict: string, detail: string): void {
  console.log(`${label.padEnd(8)} ${verdict.padEnd(7)} ${detail.replaceAll("\n", `\n${" ".repeat(17)}`)}`);
}

function attempt(label: string, work: () => string): boolean {
  try {
    report(label, "ok", work());
    return true;
  } catch (error) {
    report(label, "FAILED", (error as Error).message);
    return false;
  }
}

/** `metalbook doctor` */
export function run(args: string[]): number {
  parseArgs({ args });
  console.log(`Node ${process.version} on ${process.platform} ${process.arch}\n`);
  const results = metal.devices().map((device) =>
    attempt(device.backend, () => {
      const started = performance.now();
      selfTest(device);
      return `${device.name}: compiled and ran a shader in ${Math.round(performance.now() - started)} ms`;
    }),
  );
  for (const { backend, reason } of missingDevices()) report(backend, "absent", reason);
  results.push(attempt("default", () => metal.device.backend));
  return results.every(Boolean) ? 0 : 1;
}
