import { inspect, type InspectOptions } from "node:util";
import { refuseHabits } from "../device/habits.js";
import { quote } from "../base/validate.js";
import { floatFor } from "../graph/dtype.js";
import { verify } from "../graph/checks.js";
import { download } from "../graph/evaluate.js";
import { allocate, scoped, type Value } from "../graph/value.js";
import { decode } from "../graph/host/elements.js";
import { astype, widen } from "../ops/elementwise/apply.js";
import { ge } from "../ops/elementwise/elementwise.js";
import { sum } from "../ops/reduce/reduce.js";
import { slice } from "../ops/shapes/slice.js";
import { topK } from "../ops/sort/sort.js";
import { reshape } from "../ops/shapes/views.js";
import { formatShape } from "../graph/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { type Adjustment, changeOf } from "./changes.js";
import { explain, type Explanation, labelOf, type Labels } from "./explanation.js";
import { describeSettings, formatExplanation } from "./format.js";
import { resolveSettings, type SamplingOptions, type Settings } from "./options.js";
import { readReport, REPORT_BYTES } from "./report.js";
import { runSampler, type StepDraws } from "./sampler.js";

export interface DistributionOptions extends SamplingOptions {
  /** The tokens' text: an array, a function of the id, or a tokenizer. */
  readonly labels?: Labels;
}

/** How many tokens past the last survivor are fetched, to show what was cut. */
const RUNNERS_UP = 32;
const LOWEST_FLOAT32 = -(2 ** 128 - 2 ** 104);

/** The tokens that sampling can choose, and the one that it chose. */
export class Distribution {
  /** The surviving tokens, likeliest first. */
  readonly tokenIds: number[];
  /** Each survivor's chance of being drawn. They sum to 1. */
  readonly probabilities: number[];
  /** The token that was drawn. */
  readonly token: number;
  readonly #explanation: Explanation;

  /** @internal */
  constructor(tokenIds: number[], probabilities: number[], token: number, explanation: Explanation) {
    this.tokenIds = tokenIds;
    this.probabilities = probabilities;
    this.token = token;
    this.#explanation = explanation;
    Object.freeze(this);
  }

  /** @internal */
  get explanation(): Explanation {
    return this.#explanation;
  }

  /** A table of the tokens and their chances. */
  toString(): string {
    return formatExplanation(this.#explanation);
  }

  [inspect.custom](depth: number | null, options: InspectOptions): string {
    const isNested = depth !== null && depth < (options.depth ?? Infinity);
    return isNested ? `Distribution: ${describeSettings(this.#explanation).join(", ")}` : this.toString();
  }
}

refuseHabits(Distribution, "Its tokenIds and its probabilities are, likeliest first, and its token is the one drawn.");

function checkLabels(labels: unknown): void {
  const decodes = typeof (labels as { decode?: unknown } | null)?.decode === "function";
  if (labels !== undefined && !Array.isArray(labels) && typeof labels !== "function" && !decodes) {
    throw new TypeError(`distribution: labels must be an array, a function or a tokenizer, but is ${quote(labels)}.`);
  }
}

/** Samples from one row of logits as `sample` does, and shows which tokens had a chance and why. */
export function distribution(logits: TensorLike, options: DistributionOptions = {}): Distribution {
  return scoped(() => {
    const value = Tensor.valueFor("distribution", logits);
    const settings = resolveSettings("distribution", value.shape, options, "labels");
    checkLabels(options.labels);
    if (value.size !== value.shape.at(-1)) {
      throw new RangeError(
        `distribution: expected one row of logits, but the shape is ${formatShape(value.shape)}. Pick one with slice().`,
      );
    }
    return distributionOf(value, settings, options.labels);
  });
}

/** The best tokens, with the lower id first in a tie, and how many of the whole row have any chance. */
interface Ranking {
  readonly ids: Int32Array;
  readonly scores: Float32Array;
  readonly possible: number;
}

/** A shorter row is ranked in under a millisecond, and is not worth five compiles. */
const LEAST_ON_DEVICE = 1024;

const leastWithChance = (best: number): number => (best === Infinity ? Infinity : LOWEST_FLOAT32);

function rankOnHost(row: Value, count: number): Ranking {
  const all = decode(download(row), row.dtype) as Float32Array;
  const ids = Int32Array.from([...all.keys()].sort((a, b) => all[b] - all[a] || a - b).slice(0, count));
  const scores = Float32Array.from(ids, (id) => all[id]);
  return { ids, scores, possible: all.filter((score) => score >= leastWithChance(scores[0])).length };
}

function rankOnDevice(row: Value, count: number): Ranking {
  const { values, indices } = topK(row, count, 0);
  const scores = decode(download(values), row.dtype) as Float32Array;
  const possible = sum(ge(widen(row), leastWithChance(scores[0])), { axes: [0] });
  return { ids: download(indices) as Int32Array, scores, possible: Number(download(possible)[0]) };
}

/** `adjustments` are what led to these logits. */
export function distributionOf(
  value: Value,
  settings: Settings,
  labels: Labels | undefined,
  adjustments: readonly Adjustment<Value>[] = [],
  byStep?: StepDraws,
): Distribution {
  const rowOf = (logits: Value): Value =>
    astype(slice(reshape(logits, [-1]), [[0, settings.vocabSize]]), floatFor(logits.dtype));
  const numbersOf = (logits: Value): Float32Array => scoped(() => download(widen(rowOf(logits)))) as Float32Array;
  const { report, possible, ids, scores } = scoped(() => {
    const row = rowOf(value);
    const reports = row.device.scratch(REPORT_BYTES);
    runSampler("distribution", row, settings, allocate(row.device, "int32", []), reports, byStep);
    const report = readReport(reports);
    reports.dispose();
    verify(value.checks);
    if (report.fault) throw new RangeError(`distribution: row 0 of the logits ${report.fault}.`);
    const rank = row.size < LEAST_ON_DEVICE ? rankOnHost : rankOnDevice;
    return { report, ...rank(row, Math.min(report.afterMinP + RUNNERS_UP, row.size)) };
  });

  const weigh = (rank: number, temperature: number): number =>
    scores[rank] === scores[0] ? 1 : Math.exp((scores[rank] - scores[0]) / temperature);
  const tokenIds = Array.from(ids.subarray(0, report.afterMinP));
  const weights = tokenIds.map((_, rank) => weigh(rank, settings.temperature));
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  const probabilities = weights.map((weight) => weight / total);
  const changes = adjustments.map(({ cause, before, after }) =>
    changeOf({ cause, before: numbersOf(before), after: numbersOf(after) }, (id) => labelOf(labels, id)),
  );
  const explanation = explain({ settings, report, possible, ids, weigh, probabilities, labels, changes });
  return new Distribution(tokenIds, probabilities, report.token, explanation);
}
