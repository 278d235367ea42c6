// What the Jupyter kernel needs of the library beyond its public names.
import * as cpu from "./backends/cpu/backend.js";
import * as cuda from "./backends/cuda/backend.js";
import * as apple from "./backends/metal/backend.js";
import type { Origin } from "./device/device.js";
import type { Kernel } from "./device/kernel.js";
import { knownDevices, metal, provideBackends } from "./device/metal.js";
import { declareKernels } from "./device/shader-cells.js";
import { Shader } from "./msl/shader.js";

export { standardLibraryNames } from "./msl/standard-library.js";

provideBackends({
  cpu: cpu.findDevices,
  cuda: cuda.findDevices,
  metal: apple.findDevices,
});

const isVariableName = (name: string): boolean => /^[\p{ID_Start}_$][\p{ID_Continue}$]*$/u.test(name);

/** The kernels of a `%%metal` cell, by the names of the variables that will hold them. */
export function compileCell(source: string, origin: Origin): Record<string, Kernel> {
  return declareKernels(source, origin, () => {
    const library = metal.device.compileFrom(origin, source, {}, false);
    return Object.fromEntries(
      library.functionNames.filter(isVariableName).map((name) => [name, library.unbuilt(name)]),
    );
  });
}

/** The same names without running a compiler; none for a source that cannot be read. */
export function kernelNames(text: string): string[] {
  try {
    return new Shader({ name: "", text, firstLine: 1, folder: process.cwd() }).kernelNames.filter(isVariableName);
  } catch {
    return [];
  }
}

/** Waits for every device, so that a shader's fault fails the cell that queued it. */
export function finishQueuedWork(): void {
  for (const device of knownDevices()) device.finish();
}

export function cancelQueuedWork(): void {
  for (const device of knownDevices()) device.cancel();
}

Object.assign(globalThis, { [Symbol.for("metalbook.runtime")]: { finishQueuedWork, cancelQueuedWork } });
