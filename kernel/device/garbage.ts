// Asks V8 to collect garbage.
import { setFlagsFromString } from "node:v8";
import { runInNewContext, runInThisContext } from "node:vm";

let collector: ((options?: { type: "minor" }) => void) | undefined;

/** How many collections have been asked for. */
export const collections = { all: 0, full: 0 };

export function collectGarbage(everything: boolean): void {
  if (!collector) {
    setFlagsFromString("--expose-gc");
    // V8 would make the objects of weights, which outlive one collection, old from the start.
    setFlagsFromString("--no-allocation-site-pretenuring");
    collector = runInNewContext("gc");
  }
  if (everything) collector!();
  else {
    // With so little to move, waiting for helper threads takes longer than the work.
    setFlagsFromString("--no-parallel-scavenge");
    collector!({ type: "minor" });
    setFlagsFromString("--parallel-scavenge");
  }
  collections.all++;
  if (everything) collections.full++;
}

/** While V8 optimizes a function in the background, its closure's variables cannot be collected. This waits for that. */
export function finishOptimizing(): void {
  setFlagsFromString("--allow-natives-syntax");
  try {
    runInThisContext("%FinalizeOptimization()");
  } catch {
    // A V8 without it only collects those variables later.
  } finally {
    setFlagsFromString("--no-allow-natives-syntax");
  }
}
