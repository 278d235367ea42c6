// What ViT and ResNet share: checks of their inputs, and the way from images to pixels or labels.

import { checkOptions } from "../../base/validate.js";
import { isFloat } from "../../graph/dtype.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import type { Folder } from "../../io/folder.js";
import { interruptible } from "../../io/interruptible.js";
import type { Conv2d } from "../../nn/layers/basic.js";
import { skipPrivateFields } from "../../nn/layers/private-fields.js";
import { concat } from "../../tensor/combine.js";
import { fromData } from "../../tensor/create.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import type { Config } from "../config.js";
import { checkTopK, type ClassifyOptions, type LabelScore } from "./classifier.js";
import { Encoder } from "./encoder.js";
import { ImageProcessor, type ProcessorKind } from "./image-processor.js";
import { pictureOf } from "./pictures.js";

const FILE = "preprocessor_config.json";
/** How many images `classify` takes at a time. A CPU is fastest while their features stay in its caches. */
const BATCH = { cpu: 2, gpu: 32 };

const isStack = (input: unknown): input is Tensor => input instanceof Tensor && input.shape.length === 4;

function imagesIn(input: unknown): unknown[] {
  if (isStack(input)) return Array.from({ length: input.shape[0] }, (_, at) => input.slice(at));
  return Array.isArray(input) ? Array.from(input) : [input];
}

/** Disposes of the parts. */
function joined(images: readonly Tensor[]): Tensor {
  if (images.length === 1) return images[0];
  const odd = images.find(({ shape }) => !sameShape(shape, images[0].shape));
  if (odd) {
    const [first, other] = [images[0], odd].map(({ shape }) => formatShape(shape));
    throw new RangeError(
      `preprocess: one image comes out as ${first} and another as ${other}. Give them one at a time.`,
    );
  }
  const all = concat(images).evaluate();
  for (const image of images) image.dispose();
  return all;
}

export abstract class ImageEncoder extends Encoder {
  readonly #channels: number;
  readonly #usualProcessor: ProcessorKind;
  #processor: ImageProcessor | undefined;

  constructor(config: Config, usualProcessor: ProcessorKind) {
    super(config);
    [this.#channels, this.#usualProcessor] = [config.size("num_channels", 3), usualProcessor];
  }

  /** The first layer, which shows the model's device and dtype. */
  protected abstract get stem(): Conv2d;

  override async preprocess(images: unknown): Promise<Tensor> {
    const list = imagesIn(images);
    if (list.length === 0) throw new RangeError("preprocess: the list of images is empty.");
    return interruptible("preprocess", async (signal) => {
      const processed: Tensor[] = [];
      for (const image of list) processed.push(await this.#process("preprocess", image, signal));
      return joined(processed);
    });
  }

  override async classify(input: unknown, options: ClassifyOptions = {}): Promise<never> {
    this.checkClassifies();
    checkOptions("classify", options, ["topK"]);
    const [topK, images] = [checkTopK(options), imagesIn(input)];
    const most = BATCH[this.stem.weight.device.backend === "cpu" ? "cpu" : "gpu"];
    return interruptible("classify", async (signal) => {
      const results: LabelScore[][] = [];
      // The device works on one batch while the next is decoded.
      let [batch, finish] = [[] as Tensor[], (): LabelScore[][] => []];
      const start = (): void => {
        using pixels = joined(batch);
        const next = this.startClassifying(topK, (x) => this.forward(x), pixels);
        results.push(...finish());
        [batch, finish] = [[], next];
      };
      for (const image of images) {
        const processed = await this.#process("classify", image, signal);
        if (batch.length > 0 && !sameShape(processed.shape, batch[0].shape)) start();
        if (batch.push(processed) === most) start();
      }
      if (batch.length > 0) start();
      results.push(...finish());
      return (Array.isArray(input) || isStack(input) ? results : results[0]) as never;
    });
  }

  /** @internal */
  override async readFiles(folder: Folder): Promise<void> {
    const fields = await folder.readJson(FILE);
    const context = `Cannot load ${folder.location}/${FILE}`;
    this.#processor = fields && new ImageProcessor(fields, context, this.#usualProcessor, this.#channels);
  }

  /** Checks the input of `forward`, and runs the layers on it. `sides` is the one size that they take, if there is one. */
  protected runLayers(
    input: TensorLike,
    sides: readonly number[] | undefined,
    layers: (pixels: Tensor) => Tensor,
  ): Tensor {
    const { device } = this.stem.weight;
    const advice = "Make them with await model.preprocess(image).";
    if (typeof input === "string") throw new TypeError(`forward: expected pixels, but got a string. ${advice}`);
    const pixels = input instanceof Tensor ? input : fromData(input, { device });
    const [, channels, ...own] = pixels.shape;
    if (!isFloat(pixels.dtype) || own.length !== 2 || channels !== this.#channels || !sameShape(own, sides ?? own)) {
      throw new RangeError(
        `forward: the pixels are ${pixels.dtype} ${formatShape(pixels.shape)}, but must be floats of ` +
          `[batch, ${this.#channels}, ${sides?.join(", ") ?? "height, width"}]. ${advice}`,
      );
    }
    return this.infer("forward", (x) => layers(x.astype(this.stem.weight.dtype)), pixels);
  }

  async #process(operation: string, image: unknown, signal: AbortSignal): Promise<Tensor> {
    if (!this.#processor) throw new Error(`${operation}: the model has no ${FILE}. Call forward with pixels.`);
    if (![1, 3].includes(this.#channels))
      throw new TypeError(`${operation}: a picture has no ${this.#channels} channels. Call forward with pixels.`);
    const processor = this.#processor;
    using picture = await pictureOf(operation, image, this.stem.weight.device);
    signal.throwIfAborted();
    return Tensor.build(() => processor.process(Tensor.valueFor(operation, picture))).evaluate();
  }
}

skipPrivateFields(ImageEncoder);
