// Decides which elementwise results are stored. The others are computed again inside each shader that needs them.

import { storeAsItLies } from "./channels-last.js";
import { CONVERT } from "./code.js";
import { isHalf, type DType } from "./dtype.js";
import { wholeBase } from "./evaluate.js";
import { isStillShared, MOST_SHARED } from "./shaders/fuse.js";
import { styleOf } from "./shaders/style.js";
import { inputsInOnePass, type Value } from "./value.js";

/** More readers than this change no decision. */
const MOST_READERS = 2;

export interface Readers {
  readonly node: Value;
  /** The shaders that would inline a node, or load it. */
  readonly shaders: Set<object>;
  /** Whether one of them can only load it. */
  needsMemory: boolean;
  /** The nodes that it is an input of. */
  readonly users: Set<Value>;
  /** The narrowest dtype that serves them all. */
  dtype: DType | undefined;
  /** A half that some of them convert it to. */
  half?: DType;
}

/** For each node. A node's `step` is its place in `nodes`. */
export function findReaders(nodes: readonly Value[], roots: ReadonlySet<Value>): Readers[] {
  const all = nodes.map((node): Readers => ({
    node,
    shaders: new Set(),
    users: new Set(),
    needsMemory: false,
    dtype: undefined,
  }));
  const inputsOf = inputsInOnePass();
  for (const node of nodes.toReversed()) {
    const [{ form }, own] = [node, all[node.step]];
    const isStored = node.isKept || roots.has(node);
    own.needsMemory ||= isStored;
    if (roots.has(node)) own.dtype = node.dtype;
    const isShader = form.kind === "computed" ? own.needsMemory : isStored && !wholeBase(node);
    const shaders = form.kind === "applied" ? [form.call] : isShader || roots.has(node) ? [node] : own.shaders;
    for (const [at, input] of inputsOf(form).entries()) {
      const readers = all[input.step];
      for (const shader of shaders) if (readers.shaders.size < MOST_READERS) readers.shaders.add(shader);
      if (readers.users.size < MOST_READERS) readers.users.add(node);
      let dtype = input.dtype;
      if (form.kind === "applied") {
        const { operation, params } = form.call;
        readers.needsMemory ||= !operation.fuses;
        dtype = operation.readsAs?.(at, params) ?? dtype;
      } else if (form.kind === "computed") {
        readers.needsMemory ||= input === form.table;
        if (form.code === CONVERT && isHalf(node.dtype)) dtype = readers.half = node.dtype;
      } else {
        const isStretched = node.size > input.size && input.size > 1;
        readers.needsMemory ||= isStretched || (own.needsMemory && !isShader);
        dtype = own.dtype ?? dtype;
      }
      readers.dtype = (readers.dtype ?? dtype) === dtype ? dtype : input.dtype;
    }
  }
  return all;
}

/** What inlining a computed value takes: the bytes that it reads, and how many shared values it would have to store. */
function costOf(root: Value): { bytes: number; shared: number; isCostly: boolean } {
  const cost = { bytes: 0, shared: 0, isCostly: false };
  const visit = (value: Value, isCounted: boolean, seen: Set<Value>): void => {
    if (seen.has(value)) return;
    seen.add(value);
    const { form, byteLength } = value;
    const isLoaded = form.kind === "stored" || isStillShared(value);
    if (isCounted && isLoaded) cost.bytes += byteLength;
    if (isCounted && form.kind === "view" && form.base) cost.bytes += Math.min(byteLength, form.base.byteLength);
    if (form.kind !== "computed") return;
    if (value.isShared) cost.shared++;
    else cost.isCostly ||= isCounted && (form.code.isCostly === true || form.table !== undefined);
    for (const operand of form.operands) visit(operand, isCounted && !value.isShared, seen);
  };
  visit(root, true, new Set());
  return cost;
}

/** Operands this much larger than the result cost more to read again, and to keep, than the result does to store. */
const MOST_REREAD = 1.25;

/**
 * Has a computed value stored if several shaders read it, and computing it again is not cheap. On a GPU its first
 * reader stores it, which saves a pass. A CPU would gain little from that, and have more shaders to compile.
 */
export function storeIfWorthwhile(value: Value, { shaders, users, needsMemory }: Readers): void {
  if (shaders.size < 2 || value.form.kind !== "computed" || value.isShared) return;
  // A sole user that is no larger is the better place to stop. So is one that a condition chooses for.
  const [user] = users;
  if (
    !needsMemory &&
    users.size === 1 &&
    user.form.kind === "computed" &&
    (user.byteLength <= value.byteLength || value.dtype === "bool")
  )
    return;
  const { bytes, shared, isCostly } = costOf(value);
  if (!needsMemory && !isCostly && bytes <= MOST_REREAD * value.byteLength) return;
  const isByReader = styleOf(value.device) === "cooperative" && value.size > 1 && shared < MOST_SHARED;
  if (isByReader) value.isShared = true;
  else storeAsItLies(value);
}
