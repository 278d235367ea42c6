// An access is *repeatable* if the grid and the arguments that are passed by value decide whether it happens, and
// where. Once a dispatch has made it in bounds, so will every other with the same grid, values and buffer sizes.
import type { ArgumentLayout } from "../argument-layout.js";
import type { Access, Flows } from "./flows.js";
import { type Value, areKnownBut, valuesOf } from "./values.js";

/** Those that are repeatable even if the `varying` values change. */
export function repeatableAmong<T extends Access>(
  accesses: readonly T[],
  flows: Flows,
  layout: ArgumentLayout,
  varying: readonly Value[] = [],
): T[] {
  return flows.untainted(accesses, {
    isKnownValue: areKnownBut(flows.program.code, layout, varying),
    followsBranches: true,
  });
}

/** The values that these repeatable accesses depend on. A seed or a time is seldom among them. */
export function steeringValues(accesses: readonly Access[], flows: Flows, layout: ArgumentLayout): Value[] {
  const varying: Value[] = [];
  return valuesOf(layout).filter((value) => {
    const steers = repeatableAmong(accesses, flows, layout, [...varying, value]).length < accesses.length;
    if (!steers) varying.push(value);
    return steers;
  });
}
