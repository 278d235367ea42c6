// One token's work on a KV cache, as a single launch: put its key and value in the cache, and attend to the part in use.

import { evaluate } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { sameShape } from "../../graph/shape.js";
import { attendFew, windowOn, type Window } from "../../ops/attention/few-queries.js";
import { mergesCopies } from "../ops/products.js";
import { Args, numbersOf, type Scope } from "../run/args.js";
import type { Node } from "../run/graph.js";
import { Known, toValue, type Item } from "../run/items.js";

/** The nodes that update the keys, or the values, and then pick those that attention reads. */
export interface Side {
  readonly write: Node;
  readonly slices: readonly Node[];
  /** The expand_dims, tile and reshape that repeat each head, if there are any. */
  readonly repeat: readonly Node[];
}

/** A list of numbers, in parts that are each constant or the name of a value. */
type Parts = readonly (readonly number[] | string)[];

/** A slice's bounds, with all that is constant looked up once. */
interface Cut {
  readonly begin: Parts;
  readonly end: Parts;
  readonly fromStart: readonly number[];
  readonly toEnd: readonly number[];
  readonly squeezes: readonly number[];
}

export interface Context {
  readonly constants: ReadonlyMap<string, Item>;
  /** The values that a list of bounds is joined from, or else the list itself. */
  partsOf(name: string): readonly string[];
}

/** Undefined if it has a stride, or if more than its two ends can change. */
function cutOf({ inputs }: Node, { constants, partsOf }: Context): Cut | undefined {
  const known = (name: string): readonly number[] | undefined => {
    const item = constants.get(name);
    return item instanceof Known ? item.data : undefined;
  };
  const [stride, fromStart, toEnd, squeezes] = ["stride", "begin_mask", "end_mask", "squeeze_mask"].map((name) =>
    inputs[name] ? known(inputs[name][0]) : [],
  );
  if (!stride?.every((step) => step === 1) || !fromStart || !toEnd || !squeezes || !inputs.begin || !inputs.end)
    return undefined;
  const [begin, end] = [inputs.begin, inputs.end].map(([name]) => partsOf(name).map((part) => known(part) ?? part));
  return { begin, end, fromStart, toEnd, squeezes };
}

function join(parts: Parts, scope: Scope): readonly number[] {
  const numbers: number[] = [];
  for (const part of parts)
    for (const number of typeof part === "string" ? numbersOf(scope.get(part)) : part) numbers.push(number);
  return numbers;
}

/** Undefined for bounds that are not plain, which the ops themselves then handle. */
function narrow({ base, offset, shape, strides }: Window, cut: Cut, scope: Scope): Window | undefined {
  const [begin, end] = [join(cut.begin, scope), join(cut.end, scope)];
  if (begin.length !== shape.length) return undefined;
  const part = { base, offset, shape: [] as number[], strides: [] as number[] };
  for (let axis = 0; axis < shape.length; axis++) {
    const first = cut.fromStart[axis] ? 0 : begin[axis];
    const last = cut.squeezes[axis] ? first + 1 : cut.toEnd[axis] ? shape[axis] : end[axis];
    if (!(first >= 0 && first < last && last <= shape[axis])) return undefined;
    part.offset += first * strides[axis];
    if (cut.squeezes[axis]) continue;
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

interface Located {
  readonly cache: Window;
  readonly fresh: Window;
  readonly row: number;
}

/** Whether `written` is one row, across all heads, of `cache`. It may have more axes of length 1 in front. */
function isRowOf(written: Window, { shape, strides }: Window): boolean {
  const extra = written.shape.length - 4;
  for (let axis = 0; axis < written.shape.length; axis++) {
    const length = axis < extra || axis === extra + 2 ? 1 : shape[axis - extra];
    if (written.shape[axis] !== length || (length > 1 && written.strides[axis] !== strides[axis - extra])) return false;
  }
  return extra >= 0;
}

/** The function that it gives finds the row that is written, in what is read. */
function locator(
  { write, slices, repeat }: Side,
  context: Context,
): ((scope: Scope) => Located | undefined) | undefined {
  const cuts = [write, ...slices].map((node) => cutOf(node, context));
  if (!cuts.every((cut) => cut !== undefined)) return undefined;
  const [writing, ...reading] = cuts;
  const [[stateName], [dataName]] = [write.inputs.input, write.inputs.data];
  const isFixed = ({ begin, end }: Cut): boolean => [...begin, ...end].every((part) => typeof part !== "string");
  const fixed = reading.splice(
    0,
    Math.max(
      reading.findIndex((cut) => !isFixed(cut)),
      0,
    ),
  );
  const narrowed = (whole: Window | undefined, by: readonly Cut[], scope: Scope): Window | undefined =>
    by.reduce((window, cut) => window && narrow(window, cut, scope), whole);
  let whole: Window | undefined;
  let layer: Window | undefined;
  return (scope) => {
    const state = scope.get(stateName) as Value;
    if (whole?.base !== state) [whole, layer] = [windowOn(state), narrowed(windowOn(state), fixed, scope)];
    const [written, cache] = [narrow(whole, writing, scope), narrowed(layer, reading, scope)];
    if (!written || cache?.shape.length !== 4 || !isRowOf(written, cache)) return undefined;
    if (repeat.length > 0 && !repeatsHeads(repeat, scope, cache.shape)) return undefined;
    const fresh = windowOn(toValue(scope.get(dataName), scope.device));
    const row = (written.offset - cache.offset) / cache.strides[2];
    const isFresh =
      fresh.shape.length === 4 && fresh.shape.every((length, axis) => length === (axis === 2 ? 1 : cache.shape[axis]));
    const isApart =
      fresh.strides[3] === 1 && fresh.base.dtype === state.dtype && evaluate(fresh.base) !== evaluate(state);
    return isFresh && isApart && Number.isInteger(row) && row >= 0 && row < cache.shape[2]
      ? { cache, fresh, row }
      : undefined;
  };
}

/** The function that it gives does nothing, and gives undefined, unless the step is a plain one of one token. */
export function cacheStep(
  attention: Node,
  sides: readonly [keys: Side, values: Side],
  context: Context,
): ((scope: Scope) => Value | undefined) | undefined {
  const [locateKey, locateValue] = sides.map((side) => locator(side, context));
  if (!locateKey || !locateValue) return undefined;
  return (scope) => {
    const a = new Args(attention, scope);
    const query = a.tensor("query");
    const key = query.shape[2] === 1 ? locateKey(scope) : undefined;
    const value = key && locateValue(scope);
    if (!key || !value || key.row !== value.row) return undefined;
    return attendFew({
      queries: windowOn(query),
      keys: key.cache,
      values: value.cache,
      mask: a.has("attn_mask") ? windowOn(a.tensor("attn_mask")) : undefined,
      scale: 1 / Math.sqrt(query.shape[3]),
      diagonal: undefined,
      appended: { key: key.fresh, value: value.fresh, row: key.row },
    });
  };
}
