import type { Untyped } from "../base/untyped.js";
import { isKeyed } from "../base/validate.js";
import type { Generation } from "../generate/generation.js";
import type { GenerationOptions, ManyPrompts, OnePrompt } from "../generate/options.js";
import type { LoadedTokenizer } from "../generate/tokenizer.js";
import { Module } from "../nn/layers/module.js";
import { skipPrivateFields } from "../nn/layers/private-fields.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Config, ModelConfig } from "./config.js";
import type { Folder } from "../io/folder.js";
import type { Location } from "../io/location.js";
import type { ClassifyOptions, LabelScore } from "./encoders/classifier.js";
import type { ImageLike } from "./encoders/pictures.js";
import type { EmbedOptions, EncoderInput, EncoderOptions, TextPair } from "./encoders/text-encoder.js";
import type { Origin } from "./origin.js";
import { saveModel } from "./save.js";
import type { KVCache } from "./decoding/kv-cache.js";
import { formatSummary, summaryOf } from "./summary.js";

/** A model from `models.load`. Its layers and parameters have Hugging Face's names. */
export abstract class PretrainedModel extends Module {
  // These are private so that a search for parameters passes them by.
  readonly #config: ModelConfig;
  readonly #labels: readonly string[] | undefined;
  #origin: Origin | undefined;

  /** @internal */
  constructor(config: Config) {
    super();
    this.#config = config.fields;
    const labels = config.read("id2label", "an object", isKeyed, null);
    this.#labels = labels ? Object.freeze(Object.values(labels).map(String)) : undefined;
  }

  /** Its config.json. */
  get config(): ModelConfig {
    return this.#config;
  }

  /** Undefined if its folder has none. */
  get tokenizer(): LoadedTokenizer | undefined {
    return this.#origin?.tokenizer?.();
  }

  /** The name of each class, if its config has any. */
  get labels(): readonly string[] | undefined {
    return this.#labels;
  }

  /** @internal The ids that end a text, if the model names any. */
  get endTokens(): readonly number[] | undefined {
    return this.#origin?.endTokens;
  }

  /** @internal The small files that came with it, such as its tokenizer's. */
  get files(): Origin["files"] {
    return this.#origin?.files;
  }

  /**
   * Runs the model on token ids, on what `tokenizer.batch` gives, or on what `preprocess` gives. A language model gives
   * logits of [batch, positions, vocabulary], a classifier one for each label, and a bare encoder its hidden states.
   */
  abstract override forward(inputs: EncoderInput, options?: EncoderOptions): Tensor;

  /** Continues a prompt or a conversation. For a language model. */
  generate(options: OnePrompt<GenerationOptions<KVCache>>): Promise<Generation>;
  /** Continues each of several. */
  generate(options: ManyPrompts<GenerationOptions<KVCache>>): Promise<Generation[]>;
  async generate(_options: GenerationOptions<KVCache>): Promise<Generation | Generation[]> {
    throw this.#lacks("generate", "a language model, such as GPT-2 or Llama");
  }

  /** An empty cache for `generate`. For a language model. */
  makeState(): KVCache {
    throw this.#lacks("makeState", "a language model, such as GPT-2 or Llama");
  }

  /** Float32 [texts, features], or [features] for one string. For an encoder of text. */
  embed(_texts: string | readonly string[], _options?: EmbedOptions): Tensor {
    throw this.#lacks("embed", "an encoder of text, such as BERT");
  }

  /** The likeliest labels of an image or a text, best first. An array of inputs gives a list for each. */
  async classify<Input extends ImageLike | TextPair | readonly (ImageLike | TextPair)[]>(
    _input: Input,
    _options?: ClassifyOptions,
  ): Promise<Input extends readonly unknown[] ? LabelScore[][] : LabelScore[]> {
    throw this.#lacks("classify", "a model with a classification head");
  }

  /** What `forward` takes for one or more images: float32 [images, channels, height, width]. For a model of images. */
  async preprocess(_images: ImageLike | readonly ImageLike[]): Promise<Tensor> {
    throw this.#lacks("preprocess", "a model of images, such as ViT or ResNet");
  }

  /** Writes a folder that `models.load` and transformers both open: the weights, the config and the tokenizer. */
  async save(folder: Location): Promise<void> {
    await saveModel(this, this.#origin!, folder);
  }

  override toString(): string {
    return formatSummary(summaryOf(this));
  }

  /** @internal */
  setOrigin(origin: Origin): void {
    this.#origin = origin;
  }

  /** @internal Reads any other files that it needs. This comes before its weights are fetched. */
  async readFiles(_folder: Folder): Promise<void> {}

  /** @internal It has all of its weights now. */
  finishLoading(): void {}

  /** @internal Saves the tensors that `readFiles` read. */
  async writeFiles(_folder: string): Promise<void> {}

  #lacks(method: string, needed: string): TypeError {
    return new TypeError(`${method} needs ${needed}, but this is a ${this.constructor.name}.`);
  }
}

/** Which layers it has, such as `lm_head`, is known only once its config has been read. */
export type ModelWithLayers = PretrainedModel & Record<string, Untyped>;

skipPrivateFields(PretrainedModel);
