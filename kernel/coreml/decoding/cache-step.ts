// One token's work on a KV cache, as a single launch: put its key and value in the cache, and attend to the part in use.

import { evaluate } from "../../tensor/graph/evaluate.js";
import type { Value } from "../../tensor/graph/value.js";
import { sameShape } from "../../tensor/shape.js";
import { mergesCopies } from "../ops/products.js";
import { boundsIn, type Bounds } from "../ops/slices.js";
import { Args, numbersOf, type Scope } from "../run/args.js";
import type { Node } from "../run/graph.js";
import { toValue, type Item } from "../run/items.js";
import { attendFew, windowOn, type Window } from "./attend.js";

/** The nodes that update the keys, or the values, and then pick those that attention reads. */
export interface Side {
  readonly write: Node;
  readonly slices: readonly Node[];
  /** The expand_dims, tile and reshape that repeat each head, if there are any. */
  readonly repeat: readonly Node[];
}

/** Undefined for bounds that are not plain, which the ops themselves then handle. */
function narrow({ base, offset, shape, strides }: Window, cut: Cut, scope: Scope): Window | undefined {
  const { stride, fromStart, toEnd, squeezes } = cut.bounds;
  const begin = cut.begin === undefined ? cut.bounds.begin : numbersOf(scope.get(cut.begin));
  const end = cut.end === undefined ? cut.bounds.end : numbersOf(scope.get(cut.end));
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

function repeatsHeads(
  [expand, tile, reshape]: readonly Node[],
  scope: Scope,
  [batch, heads, rows, columns]: readonly number[],
): boolean {
  const counts = new Args(tile, scope).numbers("reps");
  const repeated = [batch, heads, counts[2], rows, columns];
  const isOnHeads =
    sameShape(new Args(expand, scope).numbers("axes"), [2]) && sameShape(counts, [1, 1, counts[2], 1, 1]);
  return isOnHeads && mergesCopies(repeated, new Args(reshape, scope).numbers("shape"));
}

/** Where a slice begins and ends, each by name unless it is a constant. Its other bounds always are. */
interface Cut {
  readonly bounds: Bounds;
  readonly begin: string | undefined;
  readonly end: string | undefined;
}

function cutOf(node: Node, scope: Scope, constants: ReadonlyMap<string, Item>): Cut {
  const [begin, end] = [node.inputs.begin[0], node.inputs.end[0]].map((name) =>
    constants.has(name) ? undefined : name,
  );
  return { bounds: boundsIn(new Args(node, scope)), begin, end };
}

/** Undefined unless the write is of one whole row of what is read. */
function locate(
  { write, repeat }: Side,
  [writing, ...reading]: readonly Cut[],
  scope: Scope,
): { cache: Window; fresh: Window; row: number } | undefined {
  const state = windowOn(toValue(scope.get(write.inputs.input[0]), scope.device));
  const fresh = windowOn(toValue(scope.get(write.inputs.data[0]), scope.device));
  const written = narrow(state, writing, scope);
  let cache: Window | undefined = state;
  for (const cut of reading) cache &&= narrow(cache, cut, scope);
  if (!written || cache?.shape.length !== 4 || (repeat.length > 0 && !repeatsHeads(repeat, scope, cache.shape)))
    return undefined;
  const { shape, strides } = cache;
  const [oneRow, extra] = [shape.with(2, 1), written.shape.length - 4];
  const row = (written.offset - cache.offset) / strides[2];
  const coversRow =
    extra >= 0 &&
    written.shape.every(
      (length, axis) =>
        length === (oneRow[axis - extra] ?? 1) && (length === 1 || written.strides[axis] === strides[axis - extra]),
    );
  const isFresh =
    sameShape(fresh.shape, oneRow) &&
    fresh.strides[3] === 1 &&
    fresh.base.dtype === state.base.dtype &&
    evaluate(fresh.base) !== evaluate(state.base);
  return coversRow && isFresh && Number.isInteger(row) && row >= 0 && row < shape[2]
    ? { cache, fresh, row }
    : undefined;
}

/** The function that it gives does nothing, and gives undefined, unless the step is a plain one of one token. */
export function cacheStep(
  attention: Node,
  sides: readonly [keys: Side, values: Side],
  constants: ReadonlyMap<string, Item>,
): (scope: Scope) => Value | undefined {
  let cuts: Cut[][] | undefined;
  return (scope) => {
    cuts ??= sides.map(({ write, slices }) => [write, ...slices].map((node) => cutOf(node, scope, constants)));
    const a = new Args(attention, scope);
    const query = a.tensor("query");
    const key = query.shape[2] === 1 ? locate(sides[0], cuts[0], scope) : undefined;
    const value = key && locate(sides[1], cuts[1], scope);
    if (!key || !value || key.row !== value.row) return undefined;
    return attendFew({
      queries: windowOn(query),
      keys: key.cache,
      values: value.cache,
      mask: a.has("attn_mask") ? windowOn(a.tensor("attn_mask")) : undefined,
      appended: { key: key.fresh, value: value.fresh, row: key.row },
    });
  };
}
