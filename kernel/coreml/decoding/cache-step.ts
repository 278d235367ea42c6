// One token's work on a KV cache, as a single launch: put its key and value in the cache, and attend to the part in use.

import { evaluate } from "../../tensor/graph/evaluate.js";
import type { Value } from "../../tensor/graph/value.js";
import { sameShape } from "../../tensor/shape.js";
import { mergesCopies } from "../ops/products.js";
import { boundsIn, type Bounds } from "../ops/slices.js";
import { Args, type Scope } from "../run/args.js";
import type { Node } from "../run/graph.js";
import { attendFew, windowOn, type Window } from "./attend.js";

/** The nodes that update the keys, or the values, and then pick those that attention reads. */
export interface Side {
  readonly write: Node;
  readonly slices: readonly Node[];
  /** The expand_dims, tile and reshape that repeat each head, if there are any. */
  readonly repeat: readonly Node[];
}

const firstBounds = new WeakMap<Node, Bounds>();

/** Only where a slice begins and ends can change between runs. */
function boundsOf(node: Node, scope: Scope): Bounds {
  const a = new Args(node, scope);
  const { stride, fromStart, toEnd, squeezes } = firstBounds.get(node) ?? firstBounds.set(node, boundsIn(a)).get(node)!;
  return { begin: a.numbers("begin"), end: a.numbers("end"), stride, fromStart, toEnd, squeezes };
}

/** Undefined for bounds that are not plain, which the ops themselves then handle. */
function narrow({ base, offset, shape, strides }: Window, { begin, end, stride, fromStart, toEnd, squeezes }: Bounds): Window | undefined {
  if (begin.length !== shape.length) return undefined;
  const part = { base, offset, shape: [] as number[], strides: [] as number[] };
  for (let axis = 0; axis < shape.length; axis++) {
    const first = fromStart[axis] ? 0 : begin[axis];
    const last = squeezes[axis] ? first + 1 : toEnd[axis] ? shape[axis] : end[axis];
    if (!(first >= 0 && first < last && last <= shape[axis]) || (stride[axis] ?? 1) !== 1) return undefined;
    part.offset += first * strides[axis];
    if (squeezes[axis]) continue;
    part.shape.push(last - first);
    part.strides.push(strides[axis]);
  }
  return part;
}

function repeatsHeads([expand, tile, reshape]: readonly Node[], scope: Scope, [batch, heads, rows, columns]: readonly number[]): boolean {
  const counts = new Args(tile, scope).numbers("reps");
  const repeated = [batch, heads, counts[2], rows, columns];
  const isOnHeads = sameShape(new Args(expand, scope).numbers("axes"), [2]) && sameShape(counts, [1, 1, counts[2], 1, 1]);
  return isOnHeads && mergesCopies(repeated, new Args(reshape, scope).numbers("shape"));
}

/** Undefined unless the write is of one whole row of what is read. */
function locate({ write, slices, repeat }: Side, scope: Scope): { cache: Window; fresh: Window; row: number } | undefined {
  const writing = new Args(write, scope);
  const [state, fresh] = [windowOn(writing.tensor("input")), windowOn(writing.tensor("data"))];
  const written = narrow(state, boundsOf(write, scope));
  let cache: Window | undefined = state;
  for (const slice of slices) cache &&= narrow(cache, boundsOf(slice, scope));
  if (!written || cache?.shape.length !== 4 || (repeat.length > 0 && !repeatsHeads(repeat, scope, cache.shape))) return undefined;
  const { shape, strides } = cache;
  const [oneRow, extra] = [shape.with(2, 1), written.shape.length - 4];
  const row = (written.offset - cache.offset) / strides[2];
  const coversRow = extra >= 0 && written.shape.every((length, axis) => length === (oneRow[axis - extra] ?? 1) && (length === 1 || written.strides[axis] === strides[axis - extra]));
  const isFresh = sameShape(fresh.shape, oneRow) && fresh.strides[3] === 1 && fresh.base.dtype === state.base.dtype && evaluate(fresh.base) !== evaluate(state.base);
  return coversRow && isFresh && Number.isInteger(row) && row >= 0 && row < shape[2] ? { cache, fresh, row } : undefined;
}

/** Undefined, with nothing done, unless this is a plain step of one token. */
export function stepCache(attention: Node, keys: Side, values: Side, scope: Scope): Value | undefined {
  const a = new Args(attention, scope);
  const query = a.tensor("query");
  const key = query.shape[2] === 1 ? locate(keys, scope) : undefined;
  const value = key && locate(values, scope);
  if (!key || !value || key.row !== value.row) return undefined;
  return attendFew({
    queries: windowOn(query),
    keys: key.cache,
    values: value.cache,
    mask: a.has("attn_mask") ? windowOn(a.tensor("attn_mask")) : undefined,
    appended: { key: key.fresh, value: value.fresh, row: key.row },
  });
}
