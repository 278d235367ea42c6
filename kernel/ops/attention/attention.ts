// Scaled dot-product attention: checks the arguments, and brings them to four axes and one dtype.

import { checkSameDevice } from "../../graph/compute.js";
import { floatFor, isFloat, promote } from "../../graph/dtype.js";
import { remembering } from "../../graph/eager.js";
import { autocastDType, productDType } from "../../graph/precision.js";
import { broadcastShapes, formatShape, sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { broadcastTo, reshape } from "../shapes/views.js";
import { attendHeads } from "./forward.js";
import { attentionOf } from "./problem.js";
import { mix, probabilities } from "./unfused.js";

export interface AttentionSettings {
  readonly mask?: Value;
  readonly causal?: boolean | "end";
  readonly scale?: number;
}

/** Is shown the weights, as float32 […, heads, queries, keys]. It may give others to mix the values by. */
export type PatternWatcher = (pattern: Value) => Value | undefined;

export function attention(q: Value, k: Value, v: Value, settings: AttentionSettings, watch?: PatternWatcher): Value {
  if (watch) return attend(q, k, v, settings, watch);
  const { mask, causal, scale } = settings;
  return unwatched(mask ? [q, k, v, mask] : [q, k, v], { causal, scale })[0];
}

const unwatched = remembering<AttentionSettings>(([q, k, v, mask], settings) => [
  attend(q, k, v, { ...settings, mask }),
]);

function attend(
  q: Value,
  k: Value,
  v: Value,
  { mask, causal, scale }: AttentionSettings,
  watch?: PatternWatcher,
): Value {
  checkSameDevice("attention", mask ? [q, k, v, mask] : [q, k, v]);
  const refuse = (reason: string): RangeError => {
    const [queries, keys, values] = [q, k, v].map(({ shape }) => formatShape(shape));
    return new RangeError(`attention: queries ${queries}, keys ${keys} and values ${values} do not fit: ${reason}.`);
  };
  if ([q, k, v].some(({ shape }) => shape.length < 2)) throw refuse("each needs at least two axes");
  const [queryCount, depth] = q.shape.slice(-2);
  const [keyCount, width] = v.shape.slice(-2);
  if (k.shape.at(-1) !== depth) throw refuse("queries and keys differ in their last axis");
  if (k.shape.at(-2) !== keyCount) throw refuse("there are not as many keys as values");
  const headsOf = ({ shape }: Value): number => shape.at(-3) ?? 1;
  const keyHeads = broadcastShapes([[headsOf(k)], [headsOf(v)]])?.[0];
  const heads = headsOf(q) === 1 ? keyHeads : headsOf(q);
  if (heads === undefined || keyHeads === undefined || (heads !== keyHeads && heads % keyHeads !== 0)) {
    throw refuse("the queries' heads are not a multiple of the others'");
  }
  const batch = broadcastShapes([q, k, v].map(({ shape }) => shape.slice(0, -3)));
  if (!batch) throw refuse("the leading axes do not broadcast");
  if (mask && mask.dtype !== "bool" && !isFloat(mask.dtype)) {
    throw new TypeError(
      `attention: a mask is bool, or floats to add, not ${mask.dtype}. Convert it with astype("bool").`,
    );
  }

  const dtype = productDType(
    floatFor([k, v].reduce((common, { dtype }) => promote("attention", common, dtype), q.dtype)),
  );
  const withFourAxes = (value: Value, ...last: number[]): Value =>
    reshape(broadcastTo(value, [...batch, ...last], "attention"), [sizeOf(batch), ...last]);
  const inputs = [
    withFourAxes(astype(q, dtype), heads, queryCount, depth),
    withFourAxes(astype(k, dtype), keyHeads, keyCount, depth),
    withFourAxes(astype(v, dtype), keyHeads, keyCount, width),
    ...(mask ? [withFourAxes(mask, heads, queryCount, keyCount)] : []),
  ];
  const scoring = {
    scale: scale ?? 1 / Math.sqrt(depth || 1),
    diagonal: causal ? (causal === "end" ? keyCount - queryCount : 0) : undefined,
  };
  const rank = Math.max(...[q, k, v].map((value) => value.shape.length));
  const withCallersAxes = (value: Value, last: number): Value =>
    reshape(value, [...batch, heads, queryCount, last].slice(-rank));
  const problem = attentionOf(inputs, scoring);
  // Autocast has rounded the inputs, and the fused kernels do the rest in float32.
  const edited = watch?.(
    withCallersAxes(
      autocastDType.during(undefined, () => probabilities(problem)),
      keyCount,
    ),
  );
  const result = edited ? autocastDType.during(undefined, () => mix(problem, edited)) : attendHeads(inputs, scoring);
  return withCallersAxes(result, width);
}
