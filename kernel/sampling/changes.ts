// What was done to a model's logits before they were sampled, such as a penalty.

/** A step that changed a row of logits. */
export interface Adjustment<Logits> {
  readonly cause: string;
  readonly before: Logits;
  readonly after: Logits;
}

export interface ChangedToken {
  readonly id: number;
  readonly label: string | undefined;
  /** Under a plain softmax of the whole vocabulary. */
  readonly before: number;
  readonly after: number;
  readonly effect: "raised" | "lowered" | "cut";
}

export interface Change {
  readonly cause: string;
  /** How many logits it changed, and how many of those it made impossible. */
  readonly count: number;
  readonly cut: number;
  /** Those whose probability it changed most. */
  readonly tokens: readonly ChangedToken[];
}

const MOST_SHOWN = 5;
const LEAST_SHIFT = 1e-4;

function softmax(logits: Float32Array): Float64Array {
  const greatest = logits.reduce((most, logit) => Math.max(most, logit));
  const weights = Float64Array.from(logits).map((logit) => (logit === greatest ? 1 : Math.exp(logit - greatest)));
  const total = weights.reduce((sum, weight) => sum + weight);
  return weights.map((weight) => weight / total);
}

export function changeOf(
  { cause, before, after }: Adjustment<Float32Array>,
  labelOf: (id: number) => string | undefined,
): Change {
  const [from, to] = [softmax(before), softmax(after)];
  const ids = [...before.keys()].filter((id) => before[id] !== after[id]);
  const shift = (id: number): number => Math.abs(to[id] - from[id]);
  const tokens = ids
    .sort((a, b) => shift(b) - shift(a))
    .slice(0, MOST_SHOWN)
    .filter((id, rank) => rank === 0 || shift(id) >= LEAST_SHIFT)
    .map((id): ChangedToken => {
      const effect = after[id] === -Infinity ? "cut" : after[id] < before[id] ? "lowered" : "raised";
      return { id, label: labelOf(id), before: from[id], after: to[id], effect };
    });
  return { cause, count: ids.length, cut: ids.filter((id) => after[id] === -Infinity).length, tokens };
}
