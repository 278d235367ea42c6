// Loaded before a suite, this has NVRTC compile every kernel that the suite builds for the CPU. It needs no GPU.
import "metalbook";
import { NvrtcCompiler } from "#kernel/backends/cuda/compiler.js";
import { Nvrtc } from "#kernel/backends/cuda/nvrtc.js";
import { buildKernel } from "#kernel/backends/host/toolchain.js";
import { resolveDevice } from "#kernel/device/metal.js";
import { styleOf } from "#kernel/graph/shaders/style.js";

const nvrtc = new Nvrtc(13);
const compiler = new NvrtcCompiler(nvrtc, 90);
/** For our shaders in a CPU's style, which no program runs on a GPU. It takes a third of the time. */
const frontEnd = Object.create(compiler, {
  flags: {
    value: (options) => [...compiler.flags(options), ...(nvrtc.version >= 1300 ? ["--fdevice-syntax-only"] : [])],
  },
});
const device = resolveDevice("cpu");
const cpu = Object.getPrototypeOf(device.driver);
const compileForCpu = cpu.compile;
let count = 0;

cpu.compile = function (source) {
  const pipeline = compileForCpu.call(this, source);
  // Only a CPU is given our shaders that use its intrinsics.
  if (source.library.builtIn && source.library.shader.file.text.includes("__cpu_")) return pipeline;
  buildKernel(source.library.builtIn && styleOf(device) === "serial" ? frontEnd : compiler, source);
  count++;
  return pipeline;
};
process.on("exit", () => console.log(`NVRTC compiled ${count} kernels`));
