// One generation's use of a model: the prompt goes in by parts, and each step after the first repeats one plan.

import type { Device } from "../../device/device.js";
import type { LanguageModel } from "../../generate/model.js";
import type { Tokenizer } from "../../generate/tokenizer.js";
import { request, upload, writeBits } from "../../graph/evaluate.js";
import { planned } from "../../graph/graph.js";
import { repeatable, type Repeat } from "../../graph/repeat.js";
import { allocate, bounded, type Value } from "../../graph/value.js";
import { isInspecting } from "../../nn/inspect/index.js";
import { where } from "../../ops/elementwise/apply.js";
import { gather } from "../../ops/indexing/gather.js";
import { reshape } from "../../ops/shapes/views.js";
import { FIELDS } from "../../tensor/parameters/owners.js";
import { Tensor } from "../../tensor/tensor.js";
import type { CausalModel } from "../causal-model.js";
import { afterCache } from "./context.js";
import { hasUsersCode, identityOf } from "./identity.js";
import { KVCache } from "./kv-cache.js";
import { TransposedLinear } from "../../nn/layers/basic.js";
import { search } from "../../nn/layers/search.js";

/** A prompt goes in about this many tokens at a time, which bounds the memory for intermediate values. */
const PROMPT_TOKENS = { cpu: 512, gpu: 4096 };
const MAX_BATCH = 64;

const valueOf = (tensor: Tensor): Value => Tensor.valueFor("generate", tensor);

export class Decoder implements LanguageModel<KVCache>, Disposable {
  readonly device: Device;
  readonly maxBatch = MAX_BATCH;
  readonly hasCache = true;
  readonly canRewind = true;
  readonly canStep = true;
  readonly cacheKey: unknown;
  /** Whether each operation runs as it is called, where an inspection or a user's layer can see its result. */
  readonly #isPlain: boolean;
  #vocabSize = 0;
  /** Each row's length, in one buffer that the host writes before each step. */
  #lengths: Value | undefined;
  #repeat: Repeat | undefined;

  constructor(
    private readonly model: CausalModel,
    readonly capacity: number,
    keepsCache: boolean,
  ) {
    this.device = model[FIELDS]()[0].tensor.device;
    for (const layer of search(model).layers) if (layer instanceof TransposedLinear) layer.arrange();
    this.#isPlain = isInspecting() || hasUsersCode(model);
    this.cacheKey = keepsCache && !this.#isPlain ? identityOf(model) : Symbol();
  }

  get endTokens(): readonly number[] | undefined {
    return this.model.endTokens;
  }

  async loadTokenizer(): Promise<Tokenizer | undefined> {
    return this.model.tokenizer;
  }

  makeCache(): KVCache {
    return new KVCache();
  }

  feed(rows: readonly (readonly number[])[], starts: readonly number[], cache: KVCache): Tensor {
    this[Symbol.dispose]();
    const longest = Math.max(...rows.map((row) => row.length));
    const most = Math.ceil(PROMPT_TOKENS[this.device.backend === "cpu" ? "cpu" : "gpu"] / rows.length);
    const first = Math.min(...starts);
    const end = Math.min(first + this.#padded(longest - first), this.capacity);
    cache.reserve(end, this.capacity);
    const logits = Tensor.build(() => {
      let last: Value | undefined;
      for (let start = first; start < longest; start += most) {
        last = this.#compute(() => this.#feedPart(rows, start, Math.min(start + most, end), cache, last));
      }
      return this.#compute(() => this.#logitsOf(Tensor.of(last!)));
    });
    this.#vocabSize = logits.shape[1];
    const odd = rows.flat().find((token) => token >= this.#vocabSize);
    if (odd === undefined) return logits;
    throw new RangeError(
      `generate: token ${odd} is out of range for the model's ${this.#vocabSize} tokens. Is the tokenizer its own?`,
    );
  }

  step(tokens: Tensor, positions: readonly number[], cache: KVCache, proceed: () => boolean): Tensor | undefined {
    // `proceed` may dispose of the tokens.
    using own = Tensor.of(bounded(valueOf(tokens), { least: 0, most: this.#vocabSize - 1 }));
    if (!proceed()) return undefined;
    const [ids, end] = [valueOf(own), Math.max(...positions) + 1];
    // Without a repeat, a tensor that is not computed yet may still refer to the last step's lengths.
    if (cache.reserve(end, this.capacity) || !this.#repeat) this[Symbol.dispose]();
    return Tensor.build(() => {
      const lengths = (this.#lengths ??= allocate(this.device, "int32", [positions.length, 1]).retain());
      writeBits(lengths, Int32Array.from(positions), 0);
      if (this.#repeat) return this.#repeat.run(ids);
      const context = afterCache(
        cache,
        Tensor.of(bounded(lengths, { least: 0, most: this.capacity - 1 })),
        undefined,
        end,
      );
      const work = (): Value =>
        this.#logitsOf(this.model.hiddenStates(Tensor.of(reshape(ids, lengths.shape)), context));
      if (this.#isPlain) return work();
      const { result, repeat } = repeatable(ids, work);
      this.#repeat = repeat;
      return result;
    });
  }

  [Symbol.dispose](): void {
    const [repeat, lengths] = [this.#repeat, this.#lengths];
    [this.#repeat, this.#lengths] = [undefined, undefined];
    repeat?.[Symbol.dispose]();
    lengths?.release();
  }

  /** Planning a new length takes a GPU longer than the prompt does, so there prompts have few lengths: four an octave. */
  #padded(count: number): number {
    if (this.device.backend === "cpu" || this.#isPlain || count === 1) return count;
    const unit = Math.max(32, 2 ** (Math.floor(Math.log2(count)) - 2));
    return Math.ceil(count / unit) * unit;
  }

  #compute(work: () => Value): Value {
    return this.#isPlain ? work() : planned(() => request(work()));
  }

  /** Short rows are padded at their ends, where no real token looks. Gives each row's last hidden state so far. */
  #feedPart(rows: readonly (readonly number[])[], start: number, end: number, cache: KVCache, earlier?: Value): Value {
    const ints = (shape: number[], element: (at: number) => number): Value =>
      upload(
        this.device,
        "int32",
        shape,
        Int32Array.from({ length: shape[0] * shape[1] }, (_, at) => element(at)),
      );
    const count = end - start;
    const ids = ints([rows.length, count], (at) => rows[Math.floor(at / count)][start + (at % count)] ?? 0);
    const context = afterCache(cache, Tensor.of(ints([1, count], (at) => start + at)), start, end);
    const promptLength = Math.max(...rows.map((row) => row.length));
    const hidden = valueOf(this.model.hiddenStates(Tensor.of(ids), { ...context, promptLength }));
    const lasts = ints(
      [rows.length, 1],
      (row) => row * count + Math.max(Math.min(rows[row].length, end) - 1 - start, 0),
    );
    const last = gather(reshape(hidden, [rows.length * count, -1]), lasts, 0);
    const reaches = Uint8Array.from(rows, (row) => Number(row.length > start));
    return earlier ? where(upload(this.device, "bool", [rows.length, 1, 1], reaches), last, earlier) : last;
  }

  #logitsOf(hidden: Tensor): Value {
    return reshape(valueOf(this.model.logits(hidden)), [hidden.shape[0], -1]);
  }
}
