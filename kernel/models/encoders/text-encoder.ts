// What BERT and DistilBERT share: checks of their inputs, and the way from texts to vectors or labels.

import { join } from "node:path";
import { checkFlag, checkOptions, isKeyed, quote } from "../../base/validate.js";
import type { Batch } from "../../generate/tokenizer.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import type { Folder } from "../../io/folder.js";
import { saveWithMetadata } from "../../io/save.js";
import type { Module } from "../../nn/layers/module.js";
import type { LayerNorm } from "../../nn/layers/norms.js";
import { skipPrivateFields } from "../../nn/layers/private-fields.js";
import { concat } from "../../tensor/combine.js";
import { fromData, zeros } from "../../tensor/create.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import type { Config } from "../config.js";
import { isBatch, refuseText } from "../text-input.js";
import { checkTopK, type ClassifyOptions, type LabelScore } from "./classifier.js";
import { Encoder } from "./encoder.js";
import { inOnePlan } from "./replays.js";
import { PLAIN_TEXT, readSentenceFiles, type TextSettings } from "./sentence-files.js";
import { Dense, SentenceHead } from "./sentence-head.js";
import { batchesOf, padded } from "./text-batches.js";

/** Ids of [batch, positions], one row of them, or all that `tokenizer.batch` gives. */
export type EncoderInput = TensorLike | Batch;

export interface EncoderOptions {
  /** Of the ids' shape: 1 or true for a token, and 0 or false for padding. */
  readonly mask?: TensorLike;
  /** Of the ids' shape: which text of a pair each token is in. Zeros by default. */
  readonly tokenTypes?: TensorLike;
}

export interface EmbedOptions {
  /** Goes before each text. */
  readonly prompt?: string;
  /** One of the model's own prompts, such as "query". */
  readonly promptName?: string;
  /** Gives each vector a length of 1. By default, as the model says. */
  readonly normalize?: boolean;
}

export interface TextPair {
  readonly text: string;
  readonly textPair: string;
}

interface Embeddings extends Module {
  readonly LayerNorm: LayerNorm;
  readonly token_type_embeddings?: Module;
  forward(ids: Tensor, tokenTypes?: Tensor): Tensor;
}

const isPair = (input: unknown): input is TextPair =>
  isKeyed(input) && typeof input.text === "string" && typeof input.textPair === "string";

export abstract class TextEncoder extends Encoder {
  /** What `embed` runs after the encoder. */
  sentence = new SentenceHead();
  readonly #positions: number;
  #settings: TextSettings = PLAIN_TEXT;

  constructor(config: Config) {
    super(config);
    this.#positions = config.size("max_position_embeddings", 512);
    config.choice("is_decoder", [false], false);
  }

  /** The model under the head. */
  protected get base(): TextEncoder {
    return this;
  }

  abstract override forward(ids: EncoderInput, options?: EncoderOptions): Tensor;

  override embed(texts: string | readonly string[], options: EmbedOptions = {}): Tensor {
    checkOptions("embed", options, ["prompt", "promptName", "normalize"]);
    const [{ sentence }, prompt] = [this, this.#promptFor(options)];
    checkFlag("embed", "normalize", options.normalize);
    const list: unknown[] = Array.isArray(texts) ? Array.from(texts) : [texts];
    const odd = list.findIndex((text) => typeof text !== "string");
    if (odd >= 0)
      throw new TypeError(`embed: expected a string, or an array of strings, but found ${quote(list[odd])}.`);
    const { device, shape } = this.#norm;
    if (list.length === 0)
      return zeros([0, Math.min(sentence.widthFrom(shape[0]), sentence.truncation ?? Infinity)], { device });

    const rows = this.#tokenize(
      "embed",
      list.map((text) => prompt + text),
    );
    // The prompt's own last token is the one that ends every text.
    const promptLength = prompt ? this.#tokenize("embed", [prompt])[0].length - 1 : 0;
    const batches = batchesOf(rows, device);
    const { normalize } = options;
    const vectorsOf = (ids: Tensor, mask: Tensor): Tensor =>
      this.sentence.forward(this.base.forward(ids, { mask }), mask, promptLength, normalize);
    const parts = batches.map((batch) =>
      this.infer(`embed ${promptLength} ${normalize}`, vectorsOf, ...padded(rows, batch, this.#positions, device)),
    );
    if (list.length === 1) return Array.isArray(texts) ? parts[0] : parts[0].squeeze(0);
    const places = new Int32Array(list.length);
    batches.flat().forEach((index, place) => (places[index] = place));
    return inOnePlan(() => concat(parts).gather(fromData(places, { device })));
  }

  override async classify(input: unknown, options: ClassifyOptions = {}): Promise<never> {
    this.checkClassifies();
    checkOptions("classify", options, ["topK"]);
    const topK = checkTopK(options);
    const list: unknown[] = Array.isArray(input) ? Array.from(input) : [input];
    const pairs = list.length > 0 && list.every(isPair) ? list : undefined;
    const odd = pairs ? -1 : list.findIndex((text) => typeof text !== "string");
    if (odd >= 0) {
      throw new TypeError(
        `classify: expected a text, a { text, textPair }, or an array of either kind, but found ${quote(list[odd])}.`,
      );
    }
    const [texts, seconds] = [
      pairs?.map(({ text }) => text) ?? (list as string[]),
      pairs?.map(({ textPair }) => textPair),
    ];
    const rows = this.#tokenize("classify", texts, seconds);
    const { device } = this.#norm;
    const results: LabelScore[][] = [];
    const logitsOf = (ids: Tensor, mask: Tensor, tokenTypes?: Tensor): Tensor =>
      this.forward({ ids, mask, tokenTypes } as Batch);
    for (const batch of batchesOf(rows, device)) {
      const pick = (all: readonly string[]): string[] => batch.map((index) => this.#cased(all[index]));
      const maxLength = this.#maxLength;
      const both =
        seconds &&
        this.tokenizer!.batch(pick(texts), { textPair: pick(seconds), maxLength, paddingSide: "right", device });
      const [ids, mask] = both ? [both.ids, both.mask] : padded(rows, batch, this.#positions, device);
      const ranked = this.startClassifying(topK, logitsOf, ids, mask, both?.tokenTypes)();
      batch.forEach((index, at) => (results[index] = ranked[at]));
    }
    return (Array.isArray(input) ? results : results[0]) as never;
  }

  /** The most tokens that `embed` and `classify` read of a text. They cut off the rest. */
  get #maxLength(): number {
    return Math.min(this.#settings.maxLength ?? this.tokenizer?.maxLength ?? Infinity, this.#positions);
  }

  /** @internal sentence-transformers' name. */
  encode(..._texts: unknown[]): never {
    throw new TypeError(
      "A model has no encode. Write model.embed(texts) for vectors, or model.tokenizer.encode(text) for ids.",
    );
  }

  /** @internal */
  override async readFiles(folder: Folder): Promise<void> {
    const { shape, device } = this.#norm;
    const found = await readSentenceFiles(folder, shape[0], device);
    if (found) [this.sentence, this.#settings] = [found.head, found.settings];
  }

  /** @internal */
  override async writeFiles(folder: string): Promise<void> {
    for (const step of this.sentence.steps)
      if (step instanceof Dense)
        await saveWithMetadata("save", join(folder, step.file), step.state(), { format: "pt" });
  }

  /** Checks the inputs of `forward`, and runs the embeddings and then the layers on them. */
  protected runLayers(
    input: EncoderInput,
    options: EncoderOptions,
    layers: (x: Tensor, mask: Tensor | undefined) => Tensor,
  ): Tensor {
    const embeddings = this.#embeddings;
    const hasTypes = embeddings.token_type_embeddings !== undefined;
    checkOptions("forward", options, hasTypes ? ["mask", "tokenTypes"] : ["mask"]);
    refuseText(input);
    const given: Partial<Batch> = isBatch(input) ? input : {};
    const { device } = embeddings.LayerNorm.weight;
    const asTensor = (data: TensorLike): Tensor =>
      data instanceof Tensor ? data : Tensor.build(() => Tensor.valueFor("forward", data, device));
    const ids = asTensor(given.ids ?? (input as TensorLike));
    const length = ids.shape.at(-1)!;
    if (ids.shape.length < 1 || ids.shape.length > 2 || length === 0)
      throw new RangeError(`forward: the ids have shape ${formatShape(ids.shape)}, but must be [batch, positions].`);
    if (length > this.#positions) {
      throw new RangeError(
        `forward: a row has ${length} tokens, and the model has ${this.#positions} positions. ` +
          `Cut the texts with tokenizer.batch(texts, { maxLength: ${this.#positions} }).`,
      );
    }
    const [mask, tokenTypes] = (["mask", "tokenTypes"] as const).map((name) => {
      const data = options[name] ?? given[name];
      const own = data === undefined ? undefined : asTensor(data);
      if (!own || sameShape(own.shape, ids.shape)) return own?.reshape(-1, length);
      throw new RangeError(
        `forward: ${name} has shape ${formatShape(own.shape)}, but the ids have ${formatShape(ids.shape)}.`,
      );
    });
    const statesOf = (rows: Tensor, seen?: Tensor, types?: Tensor): Tensor =>
      layers(this.#embeddings.forward(rows, types), seen?.astype("bool").reshape(-1, 1, 1, length));
    return this.infer("forward", statesOf, ids.reshape(-1, length), mask, tokenTypes);
  }

  get #embeddings(): Embeddings {
    return (this.base as TextEncoder & { embeddings: Embeddings }).embeddings;
  }

  /** A weight that is never quantised, and shows the model's device and width. */
  get #norm(): Tensor {
    return this.#embeddings.LayerNorm.weight;
  }

  #cased(text: string): string {
    return this.#settings.lowersCase ? text.toLowerCase() : text;
  }

  #tokenize(operation: string, texts: readonly string[], seconds?: readonly string[]): number[][] {
    const { tokenizer } = this;
    if (!tokenizer) throw new Error(`${operation}: the model's folder has no tokenizer. Call forward with ids.`);
    const [first, textPair] = [texts, seconds].map((list) => list?.map((text) => this.#cased(text)));
    return tokenizer.encode(first!, { maxLength: this.#maxLength, textPair });
  }

  #promptFor({ prompt, promptName }: EmbedOptions): string {
    const { prompts, usualPrompt } = this.#settings;
    if (prompt !== undefined && promptName !== undefined)
      throw new TypeError("embed: give prompt or promptName, not both.");
    if (prompt !== undefined && typeof prompt !== "string")
      throw new TypeError(`embed: prompt must be a string, but is ${quote(prompt)}.`);
    if (promptName === undefined) return prompt ?? usualPrompt;
    if (Object.hasOwn(prompts, promptName)) return prompts[promptName];
    const names = Object.keys(prompts).join(", ") || "none";
    throw new RangeError(`embed: the model has no prompt named ${quote(promptName)}. It has ${names}.`);
  }
}

skipPrivateFields(TextEncoder);
