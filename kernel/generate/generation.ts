import { inspect, type InspectOptions } from "node:util";
import { distribution, type Distribution } from "../sampling/distribution.js";
import type { SamplingOptions } from "../sampling/options.js";
import type { Tokenizer } from "./tokenizer.js";
import { checkInteger } from "../base/validate.js";
import { download } from "../graph/evaluate.js";
import { scoped } from "../graph/value.js";
import { widen } from "../ops/elementwise/apply.js";
import { softmax } from "../ops/norm/softmax.js";
import { topK } from "../ops/sort/sort.js";
import { Tensor } from "../tensor/tensor.js";
import type { StopReason } from "./stopping.js";
import { reshape } from "../ops/shapes/views.js";

/** What one token was drawn from. */
export interface Draw {
  readonly token: number;
  readonly logits: Tensor;
  readonly options: SamplingOptions;
}

export interface Choice {
  readonly id: number;
  readonly text: string | undefined;
  readonly probability: number;
}

export interface Alternatives {
  readonly drawn: Choice;
  readonly likeliest: readonly Choice[];
}

interface Transcript {
  readonly prompt: string;
  readonly promptTokenIds: number[];
  readonly pieces: readonly string[] | undefined;
  readonly draws: readonly Draw[];
  readonly tokenizer: Tokenizer | undefined;
  readonly stopReason: StopReason;
  readonly prefillMs: number;
  readonly decodeMs: number;
}

export class Generation {
  readonly prompt: string;
  readonly promptTokenIds: number[];
  /** What was generated, without the prompt or the end token. */
  readonly text: string;
  /** The generated tokens, the end token included. */
  readonly tokenIds: number[];
  /** The distribution that each token was drawn from. Its logits stay on the device until it is first read. */
  readonly steps: readonly Distribution[];
  readonly stopReason: StopReason;
  /** The time until the first token was known. */
  readonly prefillMs: number;
  /** The rate of the tokens after the first. */
  readonly tokensPerSecond: number;
  readonly #record: Transcript;

  /** @internal */
  constructor(record: Transcript) {
    const { draws, tokenizer } = (this.#record = record);
    this.prompt = record.prompt;
    this.promptTokenIds = record.promptTokenIds;
    this.text = record.pieces?.join("") ?? "";
    this.tokenIds = draws.map(({ token }) => token);
    this.stopReason = record.stopReason;
    this.prefillMs = record.prefillMs;
    this.tokensPerSecond = draws.length > 1 ? (1000 * (draws.length - 1)) / record.decodeMs : 0;
    const steps: Distribution[] = [];
    draws.forEach(({ logits, options }, index) => {
      let made: Distribution | undefined;
      const get = (): Distribution => (made ??= distribution(logits, { ...options, labels: tokenizer }));
      Object.defineProperty(steps, index, { get, enumerable: true });
    });
    this.steps = steps;
  }

  /** For each step, the model's own probabilities, before any filter or temperature: of its token, and of the likeliest. */
  alternatives(count: number = 4): Alternatives[] {
    checkInteger("alternatives", "count", count, 0, 2 ** 31);
    const { draws, tokenizer } = this.#record;
    return draws.map(({ token, logits }) =>
      scoped(() => {
        const probs = softmax(widen(reshape(Tensor.valueFor("alternatives", logits), [-1])), 0);
        const { values, indices } = topK(probs, Math.min(count, probs.size), 0);
        const [ids, probabilities] = [indices, values].map((value) => Array.from(download(value) as ArrayLike<number>));
        const choice = (id: number, probability: number): Choice => ({
          id,
          text: tokenizer?.decode([id]),
          probability,
        });
        return {
          drawn: choice(token, download(probs, token, 1)[0] as number),
          likeliest: ids.map((id, rank) => choice(id, probabilities[rank])),
        };
      }),
    );
  }

  /** @internal The text that each token added, or else its id. */
  get pieces(): readonly string[] {
    return this.#record.pieces ?? this.tokenIds.map((id) => ` ${id}`);
  }

  /** @internal */
  get summary(): string {
    const rate =
      this.tokensPerSecond > 0 ? `, ${this.tokensPerSecond.toFixed(this.tokensPerSecond < 10 ? 1 : 0)} a second` : "";
    const reasons = {
      endToken: "at the end token",
      maxTokens: "at maxTokens",
      cacheFull: "because the cache is full",
      aborted: "by its signal",
    };
    return `${this.tokenIds.length} tokens${rate}, stopped ${reasons[this.stopReason]}`;
  }

  toString(): string {
    return this.text;
  }

  [inspect.custom](depth: number | null, options: InspectOptions): string {
    const isNested = depth !== null && depth < (options.depth ?? Infinity);
    return `Generation: ${this.summary}${isNested ? "" : `\n${this.pieces.join("")}`}`;
  }
}
