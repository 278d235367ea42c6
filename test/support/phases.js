import { SystemCompiler } from "#kernel/backends/cpu/compiler.js";
import { buildKernel } from "#kernel/backends/host/toolchain.js";
import { resolveDevice } from "#kernel/device/metal.js";
import { layOutArguments } from "#kernel/msl/argument-layout.js";
import { likelyForm } from "#kernel/device/arguments.js";
import { PRELUDE } from "./shaders.js";

const compiler = new SystemCompiler();

/** Whether the CPU runs a source's first kernel in phases. */
export function isSplit(source) {
  const library = resolveDevice("cpu").compile(PRELUDE + source).source;
  const kernel = library.shader.signature(library.shader.kernelNames[0]);
  const layout = layOutArguments(kernel, kernel.arguments.map(likelyForm));
  return buildKernel(compiler, { library, kernel, layout, constants: new Map() }).inPhases;
}
