import type { ArgumentParameter } from "./reflect/parameters.js";
import { alignUp } from "./reflect/types.js";
import type { KernelSignature } from "./shader.js";

/**
 * How an argument is passed, which a compiled kernel is specialized for: a reference as a "value" or in a "buffer",
 * a texture by the name of its pixel format. Other parameters have just one way.
 */
export type ArgumentForm = string;

export interface Placement {
  readonly parameter: ArgumentParameter;
  readonly form: ArgumentForm;
  /** Its place among the buffers, or -1. */
  readonly slot: number;
  /** Its place among the constants, or -1. */
  readonly offset: number;
}

/** Where a dispatch's arguments go: some in buffers, and the rest in one block of constants. */
export interface ArgumentLayout {
  readonly placements: readonly Placement[];
  /** The buffer that a kernel which logs writes to, or -1. */
  readonly logSlot: number;
  readonly bufferCount: number;
  readonly constantBytes: number;
}

const samplerBytes = 20;
const gridBytes = 64;
const bufferArgumentBytes = 16;
const widestAlignment = 32;

/** A threadgroup parameter's constant is its offset in threadgroup memory; a texture's is its three extents. */
function constantOf(parameter: ArgumentParameter, form: ArgumentForm): { size: number; alignment: number } | undefined {
  if (parameter.kind === "buffer") return form === "value" ? parameter.data : undefined;
  return { size: { threadgroup: 4, texture: 12, sampler: samplerBytes }[parameter.kind], alignment: 4 };
}

export function layOutArguments(kernel: KernelSignature, forms: readonly ArgumentForm[]): ArgumentLayout {
  let bufferCount = 0;
  let constantBytes = 0;
  const placements = kernel.arguments.map((parameter, i) => {
    const constant = constantOf(parameter, forms[i]);
    const offset = constant ? alignUp(constantBytes, constant.alignment) : -1;
    if (constant) constantBytes = offset + constant.size;
    return { parameter, form: forms[i], slot: !constant || parameter.kind === "texture" ? bufferCount++ : -1, offset };
  });
  const logSlot = kernel.uses.has("os_log") || kernel.uses.has("os_log_default") ? bufferCount++ : -1;
  return { placements, logSlot, bufferCount, constantBytes };
}

/** Where the constants start in the block that a translated kernel receives (native/metal_stdlib/runtime/abi.h). */
export function constantsOffset(bufferCount: number): number {
  return alignUp(gridBytes + bufferArgumentBytes * bufferCount, widestAlignment);
}
