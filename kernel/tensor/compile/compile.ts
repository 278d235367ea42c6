import { quote } from "../../base/validate.js";
import { recorder } from "../../graph/commands.js";
import { isTaping } from "../../graph/tape.js";
import { tracer } from "../../graph/tracing.js";
import { openGraph } from "../../graph/value.js";
import { Arguments } from "./arguments.js";
import { firstCall } from "./first-call.js";
import { isInspecting } from "./inspection.js";
import { replay, type Script } from "./replay.js";
import { reclaimBetweenSteps } from "../../device/allocations.js";

interface Variant {
  readonly key: readonly unknown[];
  readonly script: Script;
}

const MAX_VARIANTS = 64;
/** For the same arguments. Each may keep a model alive that the program has since replaced. */
const MAX_ALIKE = 4;
/** A first call or two may fill a cache, which later ones leave alone. */
const MAX_OBSTACLES = 3;
/** After so many traces with no replay between them, tracing only costs. */
const MAX_TRACES_IN_A_ROW = 32;
const EVER_NEW = "meets new shapes, numbers or lists in each call. Pass what changes as tensors, of a few shapes";

/**
 * Gives a function with the same results, whose JavaScript runs again only for new shapes, dtypes or other arguments.
 * Layers, optimizers and the random stream stay live. It may not read a tensor's numbers.
 */
export function compile<Args extends unknown[], Result>(f: (...args: Args) => Result): (...args: Args) => Result {
  if (typeof f !== "function") throw new TypeError(`compile: expected a function, but got ${quote(f)}.`);
  /** The latest first. */
  let variants: Variant[] = [];
  let [obstacles, tracesInARow, hasRetraced, hasGivenUp] = [0, 0, false, false];

  function trace(call: (...args: unknown[]) => unknown, given: Arguments): unknown {
    const { result, script, obstacle, isAmbiguous } = firstCall(call, given);
    // By the next call, the tensor that the program holds is no longer also the layer's.
    if (isAmbiguous && !hasRetraced) hasRetraced = true;
    else if (script) {
      let alike = 1;
      const kept = variants.filter(({ key }) => !given.matches(key) || ++alike <= MAX_ALIKE);
      variants = [{ key: given.key, script }, ...kept.slice(0, MAX_VARIANTS - 1)];
    }
    obstacles = obstacle ? obstacles + 1 : 0;
    if (script) tracesInARow++;
    hasGivenUp = obstacles >= MAX_OBSTACLES || tracesInARow >= MAX_TRACES_IN_A_ROW;
    if (hasGivenUp) console.warn(`compile: the function now runs plainly, because it ${obstacle ?? EVER_NEW}.`);
    return result;
  }

  return function compiled(this: unknown, ...args: Args): Result {
    // `batches.map(step)` also passes an index and the array.
    if (args.length === 3 && f.length === 1 && Array.isArray(args[2])) args.length = 1;
    // Within a gradient or another trace, the work is part of that.
    if (isTaping() || openGraph.current || tracer.current || isInspecting()) return f.apply(this, args);
    const given = new Arguments(this, args);
    for (const variant of variants) {
      const outcome = given.matches(variant.key) ? replay(variant.script, given.slots) : "stale";
      if (outcome === "stale") continue;
      if (outcome === "rare") return f.apply(this, args);
      if (variant !== variants[0]) variants = [variant, ...variants.filter((other) => other !== variant)];
      tracesInARow = 0;
      // Now, while the device has work.
      reclaimBetweenSteps();
      return outcome.result as Result;
    }
    if (hasGivenUp || recorder.current) return f.apply(this, args);
    return trace((...list) => f.apply(this, list as Args), given) as Result;
  };
}
