// A language model whose KV cache is its state. It takes the new tokens, and a mask as wide as all the tokens so far,
// which gives their position.

import { stepListener } from "../../graph/steps.js";
import type { Value } from "../../graph/value.js";
import type { CausalModel, Context } from "../../models/causal-model.js";
import { attention } from "../../nn/functions.js";
import { FIELDS } from "../../tensor/parameters/owners.js";
import { arange } from "../../tensor/create.js";
import { where } from "../../tensor/combine.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Run } from "./builder.js";
import { OPERATION, type Settings } from "./options.js";
import { probesOf, type Plan, type Range } from "./plan.js";
import type { Cache } from "./states.js";
import { placeholder } from "./trace.js";

/** Stands for the cache's contents, which only the written program has. */
function extended(fresh: Tensor, cache: Cache, end: number): Tensor {
  const contents = ({ device, dtype, shape }: Value, _cache: Cache, _layer: number): Value =>
    placeholder(device, dtype, shape.with(2, end));
  const value = Tensor.valueFor(OPERATION, fresh);
  return Tensor.build(() => stepListener.current!.note("extendCache", contents, value, cache, cache.layers++));
}

function logitsOf(model: CausalModel, ids: Tensor, mask: Tensor, capacity: number): Tensor {
  const [count, end] = mask.shape.slice(2);
  const counting = (start: number): Tensor => arange(start, end, { dtype: "int32", device: ids.device });
  const valuesOf = ({ start }: Run): Value => Tensor.valueFor(OPERATION, counting(start));
  const run = { start: end - count, end, capacity };
  const positions = Tensor.build(() => stepListener.current!.note("cachePositions", valuesOf, run)).reshape(1, count);
  const caches = ["keyCache", "valueCache"].map((name): Cache => ({ name, capacity, layers: 0 }));
  const within = (window: number): Tensor =>
    where(positions.reshape(count, 1).sub(counting(0)).lt(window), 0, -Infinity);
  const attend: Context["attend"] = (q, k, v, { scale, window = capacity } = {}) => {
    const [keys, values] = [k, v].map((fresh, at) => extended(fresh, caches[at], end));
    return attention(q, keys, values, { scale, mask: window < capacity ? mask.add(within(window)) : mask });
  };
  return model.logits(model.hiddenStates(ids, { positions, attend }));
}

export function decoderPlan(model: CausalModel, capacity: number, settings: Settings): Plan {
  const { device } = model[FIELDS]()[0].tensor;
  const [count, end] = [0, 1].map((): Range => ({ least: 1, most: capacity, step: 1 }));
  // There are never more new tokens than tokens.
  const probes = probesOf([count, end]).map((lengths) => {
    const [fewer, more] = [...lengths.values()].sort((a, b) => a - b);
    return new Map([
      [count, fewer],
      [end, more],
    ]);
  });
  return {
    ...settings,
    inputs: [
      { name: "inputIds", device, dtype: "int32", shape: [1, 1], ranges: [undefined, count] },
      { name: "causalMask", device, dtype: "float16", shape: [1, 1, 1, 1], ranges: [undefined, undefined, count, end] },
    ],
    probes: [
      ...probes,
      new Map([
        [count, 2],
        [end, capacity],
      ]),
    ],
    outputType: settings.precision,
    call: ([ids, mask]) => new Map([["logits", logitsOf(model, ids, mask, capacity)]]),
  };
}
