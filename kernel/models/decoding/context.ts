// What a decoder's attention layers are given. It hides whether there is padding, or a cache.

import { quote } from "../../base/validate.js";
import { positions as countAlong, type Value } from "../../graph/value.js";
import { attention } from "../../nn/functions.js";
import { isInspecting } from "../../nn/inspect/index.js";
import { attendAfter, attendNext, type LayerCache } from "../../ops/attention/cached.js";
import { astype, where } from "../../ops/elementwise/apply.js";
import { and, ge, le, lt, sub } from "../../ops/elementwise/elementwise.js";
import { slice } from "../../ops/shapes/slice.js";
import { band } from "../../ops/shapes/triangle.js";
import { reshape } from "../../ops/shapes/views.js";
import { arange } from "../../tensor/create.js";
import { Tensor } from "../../tensor/tensor.js";
import type { KVCache } from "./kv-cache.js";

export interface AttendOptions {
  /** 1 / √(the length of a key) by default. */
  readonly scale?: number;
  /** A token sees only this many, of which it is the last. */
  readonly window?: number;
  /** The probability of dropping an attention weight. */
  readonly dropout?: number;
}

export interface Context {
  /** Each token's place in its text: int32 [batch or 1, positions]. */
  readonly positions: Tensor;
  /** The length of the whole prompt, if these tokens are a part of one. */
  readonly promptLength?: number;
  /** Causal attention, for [batch, heads, positions, features]. */
  attend(q: Tensor, k: Tensor, v: Tensor, options?: AttendOptions): Tensor;
}

const valueOf = (tensor: Tensor): Value => Tensor.valueFor("attention", tensor);

/** For whole texts. `isReal` is bool [batch, positions], and false for padding. */
export function wholeTexts(positions: Tensor, isReal: Tensor | undefined): Context {
  const length = positions.shape[1];
  const padding = isReal?.reshape(isReal.shape[0], 1, 1, length);
  return {
    positions,
    attend(q, k, v, { window = length, ...options } = {}) {
      if (window >= length) return attention(q, k, v, { ...options, mask: padding, causal: true });
      const mask = Tensor.build(() => {
        const near = band(q.device, [length, length], 0, window);
        return padding ? and(near, valueOf(padding)) : near;
      });
      return attention(q, k, v, { ...options, mask, causal: true });
    },
  };
}

/** For a layer that is called by itself, on whole texts with no padding. */
export function unpadded(x: Tensor): Context {
  if (!(x instanceof Tensor) || x.shape.length < 2)
    throw new TypeError(`forward: expected a tensor of [batch, positions, …], but got ${quote(x)}.`);
  return wholeTexts(arange(x.shape[1], { dtype: "int32", device: x.device }).reshape(1, x.shape[1]), undefined);
}

/** Through `nn.attention`, which alone can show or drop its weights. The cache already has the new tokens. */
function attendOpenly(q: Tensor, cache: LayerCache, positions: Tensor, end: number, options: AttendOptions): Tensor {
  const { window = end, ...others } = options;
  const ofQueries = (): Value => reshape(valueOf(positions), [positions.shape[0], 1, -1, 1]);
  const ofKeys = (): Value => astype(countAlong(q.device, [end], [1]), "int32");
  const [keys, values] = [cache.keys, cache.values].map((array) =>
    Tensor.build(() => {
      const isWritten = le(reshape(ofKeys(), [end, 1]), slice(ofQueries(), [null, null, [-1]]));
      return where(isWritten, slice(array, [null, null, [0, end]]), 0);
    }),
  );
  const mask = Tensor.build(() => {
    const age = sub(ofQueries(), ofKeys());
    return and(ge(age, 0), lt(age, window));
  });
  return attention(q, keys, values, { ...others, mask });
}

/**
 * For tokens that follow those in a cache. No position reaches `end`. With a `start`, every row goes on from there;
 * without, each has one token, and `positions` is stored.
 */
export function afterCache(cache: KVCache, positions: Tensor, start: number | undefined, end: number): Context {
  let layers = 0;
  return {
    positions,
    attend(q, k, v, options = {}) {
      const arrays = cache.layer(layers++, valueOf(k), valueOf(v));
      const scoring = { scale: options.scale ?? q.shape[3] ** -0.5, window: options.window };
      const result = Tensor.build(() => {
        const [query, key, value] = [q, k, v].map((part) => astype(valueOf(part), arrays.keys.dtype));
        return start === undefined
          ? attendNext([query, key, value], arrays, valueOf(positions), scoring)
          : attendAfter([query, key, value], arrays, start, scoring);
      });
      return isInspecting() || options.dropout ? attendOpenly(q, arrays, positions, end, options) : result;
    },
  };
}
