import { defineCode } from "../code.js";
import { compute } from "../compute.js";
import { Trace } from "../trace.js";
import type { Value } from "../value.js";
import { Fused } from "./fuse.js";
import type { Shader } from "./shader.js";

const FIRST = defineCode(([first]) => first);

/** Inlines values of one shape, which share their loads, and gives the variable that holds each one's element. */
export function fuseTogether(shader: Shader, values: readonly Value[]): { fused: Fused; variables: string[] } {
  const root = values.length === 1 ? values[0] : compute("fuse", FIRST, values[0].dtype, values);
  const fused = new Fused(shader, new Trace(root));
  return { fused, variables: values.map(({ step }) => `v${step}`) };
}
