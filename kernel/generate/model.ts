// All that generation needs of a language model. Each source of models implements it.

import type { Device } from "../device/device.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Tokenizer } from "./tokenizer.js";

/** What generation has put in a cache. */
export interface CacheContents {
  /** The tokens of each row. Undefined while tokens are being added, and so after a generation that was cut short. */
  tokenIds: readonly (readonly number[])[] | undefined;
  /** The `cacheKey` of the model that computed them. */
  readonly key?: unknown;
}

/** What a model keeps between calls, such as its keys and values. */
export interface Cache extends Disposable {
  /** Generation maintains this. The cache sets it to undefined when anything else changes its arrays. */
  contents: CacheContents | undefined;
  /** Whether a call of the model began to change it and did not finish. */
  readonly isHalfChanged: boolean;
  /** Empties it, and sets `contents` to `{ tokenIds: [] }`. */
  reset(): void;
}

export interface LanguageModel<Own extends Cache = Cache> {
  readonly device: Device;
  /** The most tokens that a row can have. May be Infinity. */
  readonly capacity: number;
  /** The most rows that it takes at once. Further prompts run in turn. Above 1, it must have a cache that can rewind. */
  readonly maxBatch: number;
  /** Without a cache, each call of `feed` starts at 0. */
  readonly hasCache: boolean;
  /** Whether `feed` may start before the end of what the cache holds, and write over the rest. */
  readonly canRewind: boolean;
  /** Whether `step` may be called. */
  readonly canStep: boolean;
  /** Stands for whatever besides the tokens decides a cache's contents. Contents are reused only under the same key. */
  readonly cacheKey?: unknown;
  /** The ids that end a text, if the model names any. */
  readonly endTokens: readonly number[] | undefined;

  /** The model's own tokenizer, if it has one. Called only if the user gives none. `chats` says that it needs a chat template. */
  loadTokenizer(chats: boolean): Promise<Tokenizer | undefined>;
  makeCache(): Own;
  /**
   * The logits after each row, of shape [rows, vocabulary]. The rows are whole texts, each of its own length. The cache
   * already holds the first `starts[row]` tokens of each, and at least one more follows. If the count of rows is not
   * that of the last call, the cache has been reset.
   */
  feed(rows: readonly (readonly number[])[], starts: readonly number[], cache: Own): Tensor;
  /**
   * The logits after one more token in each row, of shape [rows, vocabulary]. `tokens` is int32 [rows], and still on
   * the device. Each position is below `capacity`; a row that has ended repeats its position, with any token.
   *
   * It calls `proceed` once, as late as it can before it changes the cache, since that call may wait for the device.
   * If the answer is false, it returns undefined.
   *
   * The caller owns the logits of `feed` and `step`: it may dispose them, or keep them while later steps run.
   */
  step(tokens: Tensor, positions: readonly number[], cache: Own, proceed: () => boolean): Tensor | undefined;
}
