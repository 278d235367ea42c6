// Loaded before a suite, this has NVRTC compile every kernel that the suite builds for the CPU. It needs no GPU.
import "metalbook";
import { NvrtcCompiler } from "#kernel/backends/cuda/compiler.js";
import { Nvrtc } from "#kernel/backends/cuda/nvrtc.js";
import { buildKernel } from "#kernel/backends/host/toolchain.js";
import { resolveDevice } from "#kernel/device/metal.js";

const compiler = new NvrtcCompiler(new Nvrtc(13), 90);
const cpu = Object.getPrototypeOf(resolveDevice("cpu").driver);
const compileForCpu = cpu.compile;
let count = 0;

cpu.compile = function (source) {
  const pipeline = compileForCpu.call(this, source);
  buildKernel(compiler, source);
  count++;
  return pipeline;
};
process.on("exit", () => console.log(`NVRTC compiled ${count} kernels`));
