import { checkChoice, checkInteger, checkNumber, checkOptions } from "../base/validate.js";
import type { Seed } from "../ops/random/random.js";
import { MAX_WEIGHED_LENGTH } from "../ops/sort/ranking.js";
import { formatShape, type Shape } from "../graph/shape.js";

export type Order = "temperature-last" | "temperature-first";

export interface SamplingOptions {
  /** Keep only this many of the likeliest tokens. All of them by default. */
  readonly topK?: number;
  /** Keep the fewest of the likeliest tokens whose probabilities reach this sum, in (0, 1]. 1 by default. */
  readonly topP?: number;
  /** Keep only tokens that are at least this many times as likely as the likeliest, in [0, 1]. 0 by default. */
  readonly minP?: number;
  /** Below 1 favours the likeliest tokens, and above 1 flattens the choice. 1 by default. */
  readonly temperature?: number;
  /** Ignore logits past this many, such as a model's padding. By default none is ignored. */
  readonly vocabSize?: number;
  /** A number in [0, 1) that chooses the token. By default it is random. */
  readonly draw?: number;
  /** Makes the random numbers repeatable; each row gets its own. */
  readonly seed?: Seed;
  /** Whether the temperature comes after the filters or before, as in Hugging Face. "temperature-last" by default. */
  readonly order?: Order;
}

/** Options that have been checked, with the defaults filled in. */
export type Settings = Required<Omit<SamplingOptions, "draw" | "seed">> & Pick<SamplingOptions, "draw" | "seed">;

export const SAMPLING_OPTIONS = ["topK", "topP", "minP", "temperature", "vocabSize", "draw", "seed", "order"];

export function resolveSettings(
  operation: string,
  shape: Shape,
  options: SamplingOptions,
  ...extra: string[]
): Settings {
  checkOptions(operation, options, [...SAMPLING_OPTIONS, ...extra]);
  const length = shape.at(-1);
  if (!length)
    throw new RangeError(`${operation}: logits of shape ${formatShape(shape)} have no tokens to choose from.`);
  const {
    vocabSize = length,
    topK = vocabSize,
    topP = 1,
    minP = 0,
    temperature = 1,
    order = "temperature-last",
    draw,
    seed,
  } = options;
  checkInteger(operation, "vocabSize", vocabSize, 1, Math.min(length, MAX_WEIGHED_LENGTH));
  checkInteger(operation, "topK", topK, 1, vocabSize);
  checkNumber(operation, "topP", topP, "in (0, 1]", (x) => x > 0 && x <= 1);
  checkNumber(operation, "minP", minP, "in [0, 1]", (x) => x >= 0 && x <= 1);
  const hint = temperature === 0 ? " (topK: 1 always takes the likeliest token)" : "";
  checkNumber(operation, "temperature", temperature, `finite and positive${hint}`, (x) => x > 0);
  if (draw !== undefined) checkNumber(operation, "draw", draw, "in [0, 1)", (x) => x >= 0 && x < 1);
  if (draw !== undefined && seed !== undefined)
    throw new TypeError(
      `${operation}: a draw takes the place of a random number, so seed cannot apply. Give one of them.`,
    );
  checkChoice(operation, "order", order, ["temperature-last", "temperature-first"]);
  return { vocabSize, topK, topP, minP, temperature, order, draw, seed };
}
