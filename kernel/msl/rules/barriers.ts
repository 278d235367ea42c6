import { opensMetal, simdFunctions } from "../standard-library.js";
import type { Code } from "../syntax/code.js";

const flag = "(::)?(metal::)?mem_flags::mem_(none|device|threadgroup|texture)";
const flags = new RegExp(`^(${flag}(\\|${flag})*|::metal::__in_lockstep)$`);

/** Whether every barrier and SIMD function is surely in scope, and every barrier's argument surely right. */
export function spellsBarriersPlainly(code: Code): boolean {
  const calls = code.where(code.all, (text) => text === "threadgroup_barrier" || simdFunctions.has(text));
  const isPlain = (at: number): boolean =>
    !code.text(at).endsWith("_barrier") || flags.test(code.words(code.inside(at + 1)).join(""));
  return calls.length === 0 || (opensMetal(code.words(code.all)) && calls.every(isPlain));
}
