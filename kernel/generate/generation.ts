import { inspect, type InspectOptions } from "node:util";
import { checkInteger } from "../base/validate.js";
import { download } from "../graph/evaluate.js";
import { scoped } from "../graph/value.js";
import { widen } from "../ops/elementwise/apply.js";
import { softmax } from "../ops/norm/softmax.js";
import { topK } from "../ops/sort/sort.js";
import type { Distribution } from "../sampling/distribution.js";
import type { Message } from "./chat-template.js";
import type { Chooser } from "./chooser.js";
import { withReply } from "./conversation.js";
import type { Sequence } from "./sequence.js";
import type { StopReason } from "./stopping.js";
import type { Tokenizer } from "./tokenizer.js";

export interface Choice {
  /** The token's id. */
  readonly id: number;
  /** Its text, if there is a tokenizer. */
  readonly text: string | undefined;
  /** From 0 to 1. */
  readonly probability: number;
}

export interface Alternatives {
  /** The token that was chosen. */
  readonly drawn: Choice;
  /** The likeliest tokens, best first. */
  readonly likeliest: readonly Choice[];
}

interface Transcript {
  readonly sequence: Sequence;
  /** Its row in its batch. */
  readonly row: number;
  /** Undefined if there was no step. */
  readonly chooser: Chooser | undefined;
  readonly tokenizer: Tokenizer | undefined;
  readonly prefillMs: number;
  readonly tokensPerSecond: number;
}

/** What a model generated, and how. */
export class Generation {
  /** The prompt's text. For a conversation, this is what the chat template made of it. */
  readonly prompt: string;
  /** The tokens of the prompt. */
  readonly promptTokenIds: number[];
  /** What was generated, without the prompt, the end token or the stop string. */
  readonly text: string;
  /** The generated tokens, up to the end token or the one that completed a stop string. */
  readonly tokenIds: number[];
  /** The conversation with this reply, to go on from. It is empty if the prompt was not a conversation. */
  readonly messages: Message[];
  /** Why it ended. */
  readonly stopReason: StopReason;
  /** Which of `stop` ended it. */
  readonly stopString: string | undefined;
  /** How many of the prompt's tokens were already in `state`. */
  readonly reusedTokens: number;
  /** The time until the first token was known. */
  readonly prefillMs: number;
  /** The rate of the tokens after the first. A batch makes this many for each of its prompts. */
  readonly tokensPerSecond: number;
  readonly #record: Transcript;
  #steps: Distribution[] | undefined;

  /** @internal */
  constructor(record: Transcript) {
    const { sequence, tokenizer } = (this.#record = record);
    const { prompt, stream } = sequence;
    this.prompt = prompt.text ?? tokenizer?.decode(prompt.ids) ?? "";
    this.promptTokenIds = [...prompt.ids];
    this.text = stream?.text ?? "";
    this.tokenIds = sequence.generated;
    this.messages = withReply(sequence) ?? [];
    this.stopReason = sequence.stopReason!;
    this.stopString = stream?.stopString;
    this.reusedTokens = sequence.reusedTokens;
    this.prefillMs = record.prefillMs;
    this.tokensPerSecond = record.tokensPerSecond;
  }

  /** The distribution that each token was drawn from. Its logits stay on the device until it is first read. */
  get steps(): readonly Distribution[] {
    if (this.#steps) return this.#steps;
    const { sequence, row, chooser, tokenizer } = this.#record;
    const steps: Distribution[] = [];
    for (const step of sequence.generated.keys()) {
      let made: Distribution | undefined;
      const get = (): Distribution => (made ??= chooser!.distributionAt(row, step, tokenizer));
      Object.defineProperty(steps, step, { get, enumerable: true });
    }
    return (this.#steps = steps);
  }

  /** For each step, the model's own probabilities, before any penalty, filter or temperature: of its token, and of the likeliest. */
  alternatives(count: number = 4): Alternatives[] {
    checkInteger("alternatives", "count", count, 0, 2 ** 31);
    return this.#record.sequence.generated.map((_, step) => this.alternativesAt(step, count));
  }

  /** @internal */
  alternativesAt(step: number, count: number): Alternatives {
    const { sequence, row, chooser, tokenizer } = this.#record;
    const token = sequence.tokens[sequence.prompt.ids.length + step];
    const choice = (id: number, probability: number): Choice => ({ id, text: tokenizer?.decode([id]), probability });
    return scoped(() => {
      const probs = softmax(widen(chooser!.logitsAt(row, step)), 0);
      const { values, indices } = topK(probs, Math.min(count, probs.size), 0);
      const [ids, probabilities] = [indices, values].map((value) => Array.from(download(value) as ArrayLike<number>));
      return {
        drawn: choice(token, download(probs, token, 1)[0] as number),
        likeliest: ids.map((id, rank) => choice(id, probabilities[rank])),
      };
    });
  }

  /** @internal How many of the first steps have their logits. */
  get keptSteps(): number {
    return Math.min(this.#record.chooser?.keptSteps ?? 0, this.#record.sequence.generated.length);
  }

  /** @internal The text that each token added, or else its id. */
  get pieces(): readonly string[] {
    let left = this.text.length;
    const cut = (piece: string): string => piece.slice(0, Math.max((left -= piece.length) + piece.length, 0));
    return this.#record.sequence.stream?.pieces.map(cut) ?? this.tokenIds.map((id) => ` ${id}`);
  }

  /** @internal */
  get summary(): string {
    const rate =
      this.tokensPerSecond > 0 ? `, ${this.tokensPerSecond.toFixed(this.tokensPerSecond < 10 ? 1 : 0)} a second` : "";
    const reasons = {
      endToken: "at the end token",
      stop: `at ${JSON.stringify(this.stopString)}`,
      maxTokens: "at maxTokens",
      cacheFull: "because the cache is full",
      aborted: "by its signal",
    };
    const reuse =
      this.reusedTokens > 0 ? `; ${this.reusedTokens} of the prompt's ${this.promptTokenIds.length} were reused` : "";
    return `${this.tokenIds.length} tokens${rate}, stopped ${reasons[this.stopReason]}${reuse}`;
  }

  /** Its `text`. */
  toString(): string {
    return this.text;
  }

  [inspect.custom](depth: number | null, options: InspectOptions): string {
    const isNested = depth !== null && depth < (options.depth ?? Infinity);
    return `Generation: ${this.summary}${isNested ? "" : `\n${this.pieces.join("")}`}`;
  }
}
