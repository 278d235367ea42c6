// Which parameters `freeze` has taken out of training. The mark is on the field, so it outlasts the tensor in it.

import { guarded, tracer } from "../../graph/tracing.js";
import type { Field, Trainable } from "./owners.js";

/** For each layer, the names that its own frozen fields have within it. */
const frozen = new WeakMap<Trainable, Set<string>>();
let changes = 0;

export function isFrozen({ layer, localName }: Field): boolean {
  return changes > 0 && frozen.get(layer)?.has(localName) === true;
}

/** Call inside `uninterrupted`. */
export function setFrozen(fields: readonly Field[], freezes: boolean): void {
  changes++;
  for (const { layer, localName } of fields) {
    if (freezes) frozen.set(layer, (frozen.get(layer) ?? new Set<string>()).add(localName));
    else frozen.get(layer)?.delete(localName);
  }
}

/** A compiled function is traced once for each way in which these fields are frozen. */
export function guardFrozen(fields: readonly Field[]): void {
  if (!tracer.current) return;
  let [seen, marks] = [-1, ""];
  guarded(() => {
    if (seen !== changes) [marks, seen] = [fields.map((field) => Number(isFrozen(field))).join(""), changes];
    return marks;
  });
}
