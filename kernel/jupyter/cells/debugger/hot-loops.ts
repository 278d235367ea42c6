// In V8 12, a loop that is due for optimization and then gets a breakpoint or a step asks to be optimized at every
// turn, is refused, and never again looks for an interrupt. So no running loop becomes due while a debugger is attached.
import { setFlagsFromString } from "node:v8";
import type { Target } from "./target.js";

const IS_AFFECTED = process.versions.v8.startsWith("12.");

export async function keepLoopsInterruptible(target: Target): Promise<void> {
  if (!IS_AFFECTED) return;
  setFlagsFromString("--no-use-osr");
  // Coverage discards optimized code, so a loop that is already due has its request granted, which clears it.
  await target.post("Profiler.enable");
  await target.post("Profiler.startPreciseCoverage");
  await target.post("Profiler.disable");
}

export function optimizeLoopsAgain(): void {
  if (IS_AFFECTED) setFlagsFromString("--use-osr");
}
