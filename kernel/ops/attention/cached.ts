// Causal attention that first puts its keys and values in a cache. These primitives write to inputs, which is safe to do
// twice, since each time the same elements go to the same place.

import { asStrided, stored, wholeBase, writeInto } from "../../graph/evaluate.js";
import { DTYPES } from "../../graph/dtype.js";
import { definePrimitive } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import { contiguousStrides } from "../../graph/shape.js";
import { positions, type Value } from "../../graph/value.js";
import { astype, where } from "../elementwise/apply.js";
import { and, ge, lt, sub } from "../elementwise/elementwise.js";
import { rotate } from "../rope/rope.js";
import { slice } from "../shapes/slice.js";
import { band } from "../shapes/triangle.js";
import { reshape, swapAxes } from "../shapes/views.js";
import { attention } from "./attention.js";
import { attendFew, windowOn } from "./few-queries.js";
import { attendPromptByShader } from "./prompt-shader.js";
import { attendStepByShader } from "./step-shader.js";

/** Stored values of [batch, key heads, capacity, features]. Rows that have not been written may hold anything. */
export interface LayerCache {
  readonly keys: Value;
  readonly values: Value;
}

export interface CachedScoring {
  readonly scale: number;
  /** If given, a query sees only this many keys, of which its own is the last. */
  readonly window: number | undefined;
}

/** Queries, keys and values, each [batch, heads, tokens, features] and in the cache's dtype. */
type Heads = readonly [q: Value, k: Value, v: Value];

function store(cache: Value, fresh: Value, start: number): void {
  const strides = contiguousStrides(cache.shape);
  writeInto(cache, { strides, offset: start * strides[2] }, fresh);
}

/** The first `end` tokens, from `first` on. */
const tokensOf = (cache: Value, first: number, end: number): Value => slice(cache, [null, null, [first, end]]);

/** Its result is [batch, tokens, heads, features], as the next layer wants it. */
const extend = definePrimitive<CachedScoring & { readonly start: number }>({
  name: "attention",
  shape: ([{ dtype, shape }, , v]) => [{ dtype, shape: [shape[0], shape[2], shape[1], v.shape[3]] }],
  gradient: "none",
  implementations: [
    ([q, k, v, keys, values], { scale, window = Infinity, start }) => {
      store(keys, k, start);
      store(values, v, start);
      const result = attendPromptByShader(q, { keys, values }, start, { scale, window });
      if (result) return [result];
      const [count, first] = [q.shape[2], Math.max(0, start + 1 - window)];
      const end = start + count;
      const mask = end - first > window ? band(q.device, [count, end - first], start - first, window) : undefined;
      const seen = start === 0 ? [k, v] : [keys, values].map((cache) => tokensOf(cache, first, end));
      return [swapAxes(attention(q, seen[0], seen[1], { mask, causal: "end", scale }), 1, 2)];
    },
  ],
});

/** For tokens that follow the first `start` in every row. */
export function attendAfter(heads: Heads, { keys, values }: LayerCache, start: number, scoring: CachedScoring): Value {
  return swapAxes(extend([...heads, keys, values], { ...scoring, start })[0], 1, 2);
}

function append(cache: Value, fresh: Value, lengths: Value): void {
  const [, heads, capacity, depth] = cache.shape;
  const shader = new Shader(cache.device, "append");
  const { base, offset: start, strides } = asStrided(fresh);
  shader.input("fresh", base);
  shader.input("lengths", stored(lengths));
  shader.output("cache", cache);
  shader.positions({ heads, capacity, depth, start, batch_step: strides[0], head_step: strides[1], step: strides[3] });
  const body = `
    ${shader.index} column = id % p.depth, head = id / p.depth % p.heads, batch = id / p.depth / p.heads;
    ${DTYPES[cache.dtype].stored} element = fresh[p.start + batch * p.batch_step + head * p.head_step + column * p.step];
    cache[((batch * p.heads + head) * p.capacity + lengths[batch]) * p.depth + column] = element;`;
  shader.runThreads(body, fresh.size);
}

export interface StepParams extends CachedScoring {
  /** If given, the last input is the frequencies by which the query and the key have yet to turn. */
  readonly ropeScale: number | undefined;
}

const step = definePrimitive<StepParams>({
  name: "attention",
  shape: ([{ dtype, shape }, , v]) => [{ dtype, shape: shape.with(3, v.shape[3]) }],
  gradient: "none",
  implementations: [
    attendStepByShader,
    ([q, k, v, keys, values, lengths, frequencies], { scale, window, ropeScale }) => {
      const rope = frequencies && { frequencies: stored(frequencies), scale: ropeScale! };
      const result = attendFew({
        queries: windowOn(q),
        keys: windowOn(keys),
        values: windowOn(values),
        mask: undefined,
        scale,
        diagonal: undefined,
        appended: { key: windowOn(k), value: windowOn(v), row: 0 },
        step: { lengths: stored(lengths), window, rope },
      });
      return result && [result];
    },
    ([q, k, v, keys, values, lengths, frequencies], { scale, window, ropeScale }) => {
      const rotation = { offset: 0, scale: ropeScale!, interleaved: false, isInverse: false };
      const [query, key] = [q, k].map((x) => (frequencies ? rotate([x, frequencies, lengths], rotation)[0] : x));
      append(keys, key, lengths);
      append(values, v, lengths);
      const capacity = keys.shape[2];
      const age = sub(reshape(lengths, [-1, 1, 1, 1]), astype(positions(q.device, [capacity, 1], [1, 0]), "int32"));
      const isSeen = and(ge(age, 0), lt(age, window ?? capacity));
      const [seenKeys, seenValues] = [keys, values].map((cache) => where(isSeen, cache, 0));
      return [attention(query, seenKeys, seenValues, { mask: swapAxes(isSeen, 2, 3), scale })];
    },
  ],
});

/** The rope that gives `value`, if it has not run, and is of the kind that a step can do. */
function pendingRope(value: Value, lengths: Value): { x: Value; frequencies: Value; scale: number } | undefined {
  const call = rotate.pending(value);
  if (!call) return undefined;
  const [[x, frequencies, own], { offset, scale, interleaved, isInverse }] = [call.inputs, call.params];
  const isPlain = own && wholeBase(own) === lengths && offset === 0 && !interleaved && !isInverse;
  return isPlain ? { x, frequencies, scale } : undefined;
}

/**
 * For one token in each row. `lengths` is stored int32 [batch, 1], and says how many tokens each row has had. Those
 * numbers are on the device, so every step of a generation has the same commands.
 */
export function attendNext(
  [q, k, v]: Heads,
  { keys, values }: LayerCache,
  lengths: Value,
  scoring: CachedScoring,
): Value {
  const [first, second] = [q, k].map((value) => pendingRope(value, lengths));
  if (!first || first.frequencies !== second?.frequencies || first.scale !== second.scale) {
    return step([q, k, v, keys, values, lengths], { ...scoring, ropeScale: undefined })[0];
  }
  const inputs = [first.x, second.x, v, keys, values, lengths, first.frequencies];
  return step(inputs, { ...scoring, ropeScale: first.scale })[0];
}
