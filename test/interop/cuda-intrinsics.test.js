import { expect } from "chai";
import "metalbook";
import { NvrtcCompiler } from "#kernel/backends/cuda/compiler.js";
import { Nvrtc } from "#kernel/backends/cuda/nvrtc.js";
import { tuningFor } from "#kernel/backends/cuda/tuning.js";
import { buildKernel } from "#kernel/backends/host/toolchain.js";
import { resolveDevice } from "#kernel/device/metal.js";
import { allocate, scoped } from "#kernel/graph/value.js";
import { attendPromptByShader } from "#kernel/ops/attention/prompt-shader.js";
import { attendStepByShader } from "#kernel/ops/attention/step-shader.js";
import { onGpu } from "#kernel/ops/matmul/few-rows-gpu.js";
import { Packed, Quantized } from "#kernel/ops/matmul/quantized.js";

/** What `work` would dispatch if the CPU were a GPU with tensor cores. Nothing runs. */
function dispatchesOf(work) {
  const [device, dispatches] = [resolveDevice("cpu"), []];
  const dispatch = ({ source }, bindings, grid) =>
    dispatches.push({ source, tuning: tuningFor(source, bindings, grid) });
  Object.defineProperty(device, "backend", { value: "cuda" });
  Object.assign(device.driver, { dispatch, hasTensorCores: true });
  try {
    scoped(() => work((shape, dtype = "bfloat16") => allocate(device, dtype, shape)));
  } finally {
    Object.defineProperty(device, "backend", { value: "cpu" });
    delete device.driver.dispatch;
    delete device.driver.hasTensorCores;
  }
  return dispatches;
}

// The stand-in compiles these with GCC, and so sees none of their assembly.
describe("the shaders that use NVIDIA's own instructions", () => {
  it("compile with NVRTC, and read early only what no step computes", () => {
    const dispatches = dispatchesOf((blank) => {
      const levels = new Packed(blank([256], "uint8"), 4, "int8", [8, 64]);
      const [norm, cache] = [{ weight: blank([64]), eps: 1 }, blank([1, 1, 4096, 64])];
      onGpu({ x: blank([1, 64], "float32"), layers: [{ weight: blank([8, 64], "float32") }] }, 1);
      onGpu({ x: blank([2, 64], "float16"), norm, layers: [{ weight: new Quantized(levels, blank([8, 2])) }] }, 2);
      const head = blank([1, 1, 1, 64]);
      attendStepByShader([head, head, head, cache, cache, blank([1, 1], "int32")], { scale: 1 });
      attendPromptByShader(head, { keys: cache, values: cache }, 0, { scale: 1 });
    });
    const compiler = new NvrtcCompiler(new Nvrtc(13), 90);
    for (const { source, tuning } of dispatches) buildKernel(compiler, source, tuning);
    const earlyOf = ({ name, kernel, outline }) => [
      name,
      ...outline.earlyInputs.map((at) => kernel.arguments[at].name),
    ];
    expect(dispatches.map(({ source }) => earlyOf(source).join(" "))).to.deep.equal([
      "project weights0",
      "normalize gamma",
      "project_tiles weights0 scales0",
      "attend_step lengths key_cache value_cache",
      "merge_spans lengths",
      "attend_prompt",
    ]);
  });
});
