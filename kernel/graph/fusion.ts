// Decides which elementwise results are stored. The others are computed again inside each shader that needs them.

import { Trace } from "./trace.js";
import { inputsOf, type Value } from "./value.js";

/** More readers than this change no decision. */
const MOST_READERS = 4;

/** For each node, how many shaders would inline it. A node's `step` is its place in `nodes`. */
export function countReaders(nodes: readonly Value[], roots: ReadonlySet<Value>): number[] {
  const readers = nodes.map(() => new Set<object>());
  for (const node of nodes.toReversed()) {
    const { form } = node;
    const isInlined = form.kind === "computed" && !node.isKept && !roots.has(node);
    const shaders = isInlined ? readers[node.step] : [form.kind === "applied" ? form.call : node];
    for (const { step } of inputsOf(form)) {
      for (const shader of shaders) if (readers[step].size < MOST_READERS) readers[step].add(shader);
    }
  }
  return readers.map(({ size }) => size);
}

/** Whether writing a computed value once, and reading it back, moves fewer bytes than reading its operands each time. */
export function isWorthStoring(value: Value, readers: number): boolean {
  if (readers < 2 || value.form.kind !== "computed") return false;
  let bytes = 0;
  for (const { form, byteLength } of new Trace(value).steps) {
    if (form.kind === "stored" || (form.kind === "computed" && form.table)) bytes += byteLength;
    else if (form.kind === "view" && form.base) bytes += Math.min(byteLength, form.base.byteLength);
  }
  return (readers - 1) * bytes >= (readers + 1) * value.byteLength;
}
