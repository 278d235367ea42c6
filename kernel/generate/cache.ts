// One generation's use of a cache: what it can reuse, and the record that it leaves for the next.

import type { Tensor } from "../tensor/tensor.js";
import type { Cache, CacheContents, LanguageModel } from "./model.js";

type Rows = readonly (readonly number[])[];

export class CacheUse<Own extends Cache> {
  readonly #contents: CacheContents;

  constructor(
    private readonly model: LanguageModel<Own>,
    private readonly cache: Own,
  ) {
    this.#contents = { tokenIds: undefined, key: model.cacheKey };
  }

  /** How much of each prompt the cache already holds. The last token is always fed, for its logits. */
  reusableLengths(prompts: Rows): number[] {
    const { contents, isHalfChanged } = this.cache;
    if (!contents) throw new Error("generate: the state was changed by predict or write. Reset it first.");
    const isUsable =
      contents.tokenIds?.length === prompts.length && !isHalfChanged && contents.key === this.#contents.key;
    return prompts.map((prompt, row) => {
      const held = isUsable ? contents.tokenIds![row] : [];
      let length = 0;
      while (length < prompt.length - 1 && held[length] === prompt[length]) length++;
      return this.model.canRewind || length === held.length ? length : 0;
    });
  }

  /** The logits after each row, computed from its start on. */
  feed(rows: Rows, starts: readonly number[]): Tensor {
    const { model, cache } = this;
    const isReady = cache.contents === this.#contents ? model.canRewind : cache.contents?.tokenIds?.length === 0;
    // A reset also repairs a cache that was left half changed.
    if (starts.every((start) => start === 0) && !isReady) cache.reset();
    cache.contents = this.#contents;
    return model.feed(rows, starts, cache);
  }

  /** Records the tokens that the cache holds, or with undefined, that they are about to change. */
  record(tokenIds: Rows | undefined): void {
    this.#contents.tokenIds = tokenIds;
  }

  /** Other code runs between steps, and may have used the cache. */
  checkUnchanged(): void {
    if (this.cache.contents === this.#contents) return;
    throw new Error(
      "generate: something else changed the state during the generation. Give each its own, with state.clone().",
    );
  }
}
