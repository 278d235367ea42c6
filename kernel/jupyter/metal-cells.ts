// What `%%metal` cells need of the library. It loads the devices, and none of the layers that are built on them.
import "../backends/index.js";
import type { Origin } from "../device/device.js";
import type { Kernel } from "../device/kernel.js";
import { metal } from "../device/metal.js";
import { declareKernels } from "../device/shader-cells.js";

/** The lines that nearly every shader starts with. A `%%metal` cell may leave them out. */
const SHADER_OPENING = ["#include <metal_stdlib>", "using namespace metal;"];

const isVariableName = (name: string): boolean => /^[\p{ID_Start}_$][\p{ID_Continue}$]*$/u.test(name);

/** The kernels of a `%%metal` cell, by the names of the variables that will hold them. */
export function compileCell(text: string, { name, firstLine }: Origin): Record<string, Kernel> {
  const opening = /^\s*#\s*include\s*<metal_stdlib>/m.test(text) ? [] : SHADER_OPENING;
  const [source, origin] = [[...opening, text].join("\n"), { name, firstLine: firstLine - opening.length }];
  return declareKernels(source, origin, () => {
    const library = metal.device.compileFrom(origin, source, {}, false);
    return Object.fromEntries(
      library.functionNames.filter(isVariableName).map((name) => [name, library.unbuilt(name)]),
    );
  });
}
