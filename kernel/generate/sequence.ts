// One row of a batch: its tokens and its text so far, and whether it has ended.

import type { ProcessorContext } from "./adjustments.js";
import type { EncodedPrompt } from "./prompts.js";
import type { StopReason } from "./stopping.js";
import type { TextStream } from "./text.js";

export interface Limits {
  readonly endTokens: readonly number[];
  readonly maxTokens: number;
  /** The most tokens that the model can be fed. One more can be drawn. */
  readonly capacity: number;
}

export class Sequence {
  /** The prompt, and the tokens that have been read. */
  readonly tokens: number[];
  /** The most tokens that it can gain, which is known before any is read from the device. */
  readonly mostTokens: number;
  stopReason: StopReason | undefined;
  /** How much of the prompt the cache already held. */
  reusedTokens = 0;

  constructor(
    readonly prompt: EncodedPrompt,
    /** Its place among all the prompts. */
    readonly index: number,
    readonly stream: TextStream | undefined,
    private readonly limits: Limits,
  ) {
    this.tokens = [...prompt.ids];
    this.mostTokens = Math.min(limits.maxTokens, limits.capacity - prompt.ids.length + 1);
    if (this.mostTokens === 0) this.stopReason = "maxTokens";
  }

  get generated(): number[] {
    return this.tokens.slice(this.prompt.ids.length);
  }

  get context(): ProcessorContext {
    const { generated, prompt, stream, index } = this;
    return { tokenIds: generated, promptTokenIds: [...prompt.ids], text: stream?.text ?? "", index };
  }

  /** Ignores a token that was drawn after its end. */
  add(token: number): void {
    if (this.stopReason) return;
    const count = this.tokens.push(token) - this.prompt.ids.length;
    if (this.limits.endTokens.includes(token)) return this.end("endToken");
    this.stream?.add(token);
    if (this.stream?.stopString !== undefined) this.end("stop");
    else if (count === this.mostTokens) this.end(count === this.limits.maxTokens ? "maxTokens" : "cacheFull");
  }

  end(reason: StopReason): void {
    this.stopReason ??= reason;
    this.stream?.end();
  }
}
