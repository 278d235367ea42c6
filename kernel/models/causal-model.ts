import { checkOptions, quote } from "../base/validate.js";
import type { Generation } from "../generate/generation.js";
import { generateWith } from "../generate/generate.js";
import {
  checkGenerationOptions,
  type GenerationOptions,
  type ManyPrompts,
  type OnePrompt,
} from "../generate/options.js";
import type { Batch } from "../generate/tokenizer.js";
import { formatShape, sameShape } from "../graph/shape.js";
import { skipPrivateFields } from "../nn/layers/private-fields.js";
import { fromData } from "../tensor/create.js";
import { FIELDS } from "../tensor/parameters/owners.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import type { Config } from "./config.js";
import { unpadded, wholeTexts, type Context } from "./decoding/context.js";
import { Decoder } from "./decoding/decoder.js";
import { KVCache } from "./decoding/kv-cache.js";
import { isBatch, refuseText } from "./text-input.js";
import { PretrainedModel } from "./pretrained-model.js";

export { unpadded, type Context };

export interface CausalOptions {
  /** [batch, positions]: 1 or true for a token, and 0 or false for padding, on either side. */
  readonly mask?: TensorLike;
}

/** A language model, in which each token sees only those before it. */
export abstract class CausalModel extends PretrainedModel {
  readonly #capacity: number;

  /** @internal `capacity` is the most tokens that a text can have. */
  constructor(config: Config, capacity: number) {
    super(config);
    this.#capacity = capacity;
  }

  /** @internal */
  get capacity(): number {
    return this.#capacity;
  }

  /** @internal From ids [batch, positions] to the last layer's output, after its norm. */
  abstract hiddenStates(ids: Tensor, context: Context): Tensor;

  /** From hidden states to a score for each token of the vocabulary. */
  abstract logits(hidden: Tensor): Tensor;

  /** The logits [batch, positions, vocabulary] of each next token. One row of ids is a batch of one. */
  forward(ids: TensorLike | Batch, options: CausalOptions = {}): Tensor {
    checkOptions("forward", options, ["mask"]);
    if (isBatch(ids)) return this.forward(ids.ids, { mask: options.mask ?? ids.mask });
    refuseText(ids);
    const { device } = this[FIELDS]()[0].tensor;
    const rowsOf = (given: TensorLike): Tensor => {
      const rows = given instanceof Tensor ? given : fromData(given, { device });
      return rows.shape.length === 1 ? rows.reshape(1, -1) : rows;
    };
    const rows = rowsOf(ids);
    const isReal = options.mask === undefined ? undefined : rowsOf(options.mask).astype("bool");
    const length = rows.shape[1];
    if (rows.shape.length !== 2)
      throw new RangeError(`forward: ids are [batch, positions], not ${formatShape(rows.shape)}.`);
    if (length > this.#capacity)
      throw new RangeError(`forward: there are ${length} positions, and the model takes at most ${this.#capacity}.`);
    if (isReal && !sameShape(isReal.shape, rows.shape))
      throw new RangeError(
        `forward: the mask is ${formatShape(isReal.shape)}, but the ids are ${formatShape(rows.shape)}.`,
      );
    // Padding takes up no positions, so a padded text gives the logits that it would alone.
    const positions = isReal?.astype("int32").cumsum(1).sub(1).maximum(0).astype("int32");
    return this.logits(this.hiddenStates(rows, positions ? wholeTexts(positions, isReal) : unpadded(rows)));
  }

  /** Continues a prompt or a conversation. */
  override generate(options: OnePrompt<GenerationOptions<KVCache>>): Promise<Generation>;
  /** Continues each of several. */
  override generate(options: ManyPrompts<GenerationOptions<KVCache>>): Promise<Generation[]>;
  override async generate(given: GenerationOptions<KVCache>): Promise<Generation | Generation[]> {
    const options = checkGenerationOptions(given, []);
    const { state } = options;
    if (state !== undefined && !(state instanceof KVCache))
      throw new TypeError(`generate: state must come from the model's makeState(), but is ${quote(state)}.`);
    if (state?.disposed) throw new Error("generate: the state has been disposed.");
    using decoder = new Decoder(this, this.#capacity, state !== undefined);
    return await generateWith(decoder, options);
  }

  /** An empty cache. Pass it to each `generate` of a conversation, as `state`, and only new tokens are computed. */
  override makeState(): KVCache {
    return new KVCache();
  }
}

skipPrivateFields(CausalModel);
