// A short form of test/conformance, for shaders and their resources.
import type { Device } from "../../device/device.js";
import { ShaderError } from "../../msl/shader-error.js";
import { type Checks, expectEach, expectList, kernelOf } from "./check.js";

const mirror = (barrier: string): string => `
kernel void k(device float* data, threadgroup float* staged, constant float& scale,
              uint i [[thread_position_in_grid]], uint lane [[thread_position_in_threadgroup]]) {
  staged[lane] = data[i];
  ${barrier}
  data[i] = staged[63 - lane] * scale;
}`;

function mirrorArguments(device: Device): [{ data: ReturnType<Device["buffer"]> }, { threads: number }] {
  const args = { data: device.buffer(Float32Array.from(Array(256).keys())), staged: { bytes: 256 }, scale: 2 };
  const grid = { threads: 256, threadgroup: 64 };
  return [args, grid];
}

export const SHADER_CHECKS: Checks = {
  "buffers and copies"(device) {
    const [shared, hidden] = [
      device.buffer(Uint8Array.of(1, 2, 3, 4, 5, 6, 7)),
      device.buffer(7, { storage: "private" }),
    ];
    shared.copyTo(hidden, { sourceOffset: 1, destinationOffset: 2, byteLength: 3 });
    hidden.write(Uint8Array.of(9), 6);
    const pages = device.allocate(7);
    hidden.copyTo(device.wrap(pages));
    device.synchronize();
    expectList(new Uint8Array(pages), [0, 0, 2, 3, 4, 0, 9]);
  },

  "compiled and ran a shader with a barrier"(device) {
    // The constant defeats the cache, which would hide a compiler that no longer works.
    const source = `${mirror("threadgroup_barrier(mem_flags::mem_threadgroup);")}\nconstant uint run = ${Date.now() >>> 0}u;`;
    const [args, grid] = mirrorArguments(device);
    kernelOf(device, source).dispatch(args, grid);
    expectEach(args.data.read(Float32Array), 256, (at) => 2 * (at ^ 63));
  },

  "SIMD groups, atomics and function constants"(device) {
    const source = `
      constant uint weight [[function_constant(3)]];
      kernel void k(device atomic_uint* totals, uint i [[thread_position_in_grid]]) {
        uint sum = simd_sum(i);
        if (i % 32 == 0) atomic_fetch_add_explicit(totals + i / 64, weight * sum, memory_order_relaxed);
      }`;
    const totals = device.buffer(8);
    kernelOf(device, source, { constants: { weight: 3 } }).dispatch({ totals }, { threads: 100, threadgroup: 64 });
    expectList(totals.read(Uint32Array), [(3 * 64 * 63) / 2, (3 * 36 * (64 + 99)) / 2]);
  },

  "textures and samplers"(device) {
    const source = `
      kernel void k(texture2d<float> from, texture2d<float, access::write> to, sampler smooth,
                    uint2 at [[thread_position_in_grid]]) {
        to.write(from.sample(smooth, float2(at) + float2(1, 0.5)), at);
      }`;
    const from = device.texture({ width: 2, height: 2, format: "r16Float", data: Float32Array.of(0, 8, 16, 48) });
    const to = device.texture({ width: 2, height: 2, format: "r32Float" });
    const smooth = device.sampler({ filter: "linear", normalizedCoordinates: false });
    kernelOf(device, source).dispatch({ from, to, smooth }, { threads: [2, 2] });
    expectList(to.read(), [4, 8, 32, 48]);
  },

  "queues, events and times"(device) {
    const append = kernelOf(device, "kernel void k(device uint* n, constant uint& digit) { *n = *n * 10 + digit; }");
    const [n, event] = [device.buffer(4), device.sharedEvent()];
    const [later, sooner] = [2, 1].map((digit) => {
      const commands = device.queue().commandBuffer();
      commands.wait(event, digit);
      commands.dispatch(append, { n, digit }, { threads: 1 });
      commands.signal(event, digit + 1);
      commands.commit();
      return commands;
    });
    event.signaledValue = 1;
    if (!(later.gpuTime >= 0 && sooner.gpuTime >= 0)) throw new Error(`a dispatch took ${later.gpuTime} ms`);
    expectList([...n.read(Uint32Array), event.signaledValue], [12, 3]);
  },

  "a mistake's line and column"(device) {
    try {
      kernelOf(device, "kernel void k(device float* out) {\n  *out = nothing;\n}");
    } catch (error) {
      const location = error instanceof ShaderError ? error.diagnostics[0].location : undefined;
      if (location?.line === 4 && location.column === 10) return;
      throw error;
    }
    throw new Error("a shader with a mistake compiled");
  },

  "the checker"(device) {
    const { findings } = kernelOf(device, mirror("")).check(...mirrorArguments(device));
    if (!findings.some(({ kind, line }) => kind === "race" && (line === 6 || line === 8)))
      throw new Error(`it missed a race, and found: ${findings.map(({ message }) => message).join(" ") || "nothing"}`);
  },
};
