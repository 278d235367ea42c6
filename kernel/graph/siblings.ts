// Finds the calls of a primitive that could run as one, such as the projections to queries, keys and values.

import { groupBy } from "../base/group-by.js";
import type { Call, Value } from "./value.js";

/** For each call that has any, itself and its siblings in order. They share their first input, and have only stored others. */
export function findSiblings(nodes: readonly Value[]): Map<Call, readonly Call[]> {
  const calls = nodes.flatMap(({ form }) => (form.kind === "applied" && form.call.operation.together ? form.call : []));
  const ready = calls.filter(({ inputs }) => inputs.every(({ form }, at) => at === 0 || form.kind === "stored"));
  const groups = [...groupBy(ready, ({ inputs }) => inputs[0]).values()]
    .flatMap((readers) => [...groupBy(readers, ({ operation }) => operation).values()])
    .filter((group) => group.length > 1);
  return new Map(groups.flatMap((group) => group.map((call) => [call, group] as const)));
}
