// What ViT and ResNet share: checks of their inputs, and the way from images to pixels or labels.

import { checkOptions } from "../../base/validate.js";
import { isFloat } from "../../graph/dtype.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import type { Folder } from "../../io/folder.js";
import { interruptible } from "../../io/interruptible.js";
import type { Conv2d } from "../../nn/layers/basic.js";
import { skipPrivateFields } from "../../nn/layers/private-fields.js";
import { fromData } from "../../tensor/create.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import type { Config } from "../config.js";
import { checkTopK, type ClassifyOptions, type LabelScore } from "./classifier.js";
import { Encoder, inOnePlan } from "./encoder.js";
import { ImageProcessor, type ProcessorKind } from "./image-processor.js";
import { pictureOf } from "./pictures.js";

const FILE = "preprocessor_config.json";
/** How many images `classify` takes at a time. A CPU is fastest while their features stay in its caches. */
const BATCH = { cpu: 2, gpu: 32 };

type Processed = ReturnType<ImageProcessor["process"]>;

const isStack = (input: unknown): input is Tensor => input instanceof Tensor && input.shape.length === 4;

function imagesIn(input: unknown): unknown[] {
  if (isStack(input)) return Array.from({ length: input.shape[0] }, (_, at) => input.slice(at));
  return Array.isArray(input) ? Array.from(input) : [input];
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
      const processed: Processed[] = [];
      for (const image of list) processed.push(await this.#process("preprocess", image, signal));
      return this.#stack(processed);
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
      let [batch, finish] = [[] as Processed[], (): LabelScore[][] => []];
      const start = (): void => {
        using pixels = this.#stack(batch);
        const next = this.startClassifying(() => this.forward(pixels), topK);
        results.push(...finish());
        [batch, finish] = [[], next];
      };
      for (const image of images) {
        const processed = await this.#process("classify", image, signal);
        if (batch.length > 0 && !sameShape(processed.sides, batch[0].sides)) start();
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
  protected encode(
    input: TensorLike,
    sides: readonly number[] | undefined,
    layers: (pixels: Tensor) => Tensor,
  ): Tensor {
    const { device, dtype } = this.stem.weight;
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
    return inOnePlan(() => layers(pixels.astype(dtype)));
  }

  async #process(operation: string, image: unknown, signal: AbortSignal): Promise<Processed> {
    if (!this.#processor) throw new Error(`${operation}: the model has no ${FILE}. Call forward with pixels.`);
    if (![1, 3].includes(this.#channels))
      throw new TypeError(`${operation}: a picture has no ${this.#channels} channels. Call forward with pixels.`);
    const picture = await pictureOf(operation, image, this.#channels);
    signal.throwIfAborted();
    return this.#processor.process(picture);
  }

  #stack(images: readonly Processed[]): Tensor {
    const [{ sides, pixels: first }] = images;
    const odd = images.find((image) => !sameShape(image.sides, sides));
    if (odd) {
      throw new RangeError(
        `preprocess: one image comes out as ${formatShape(sides)} and another as ${formatShape(odd.sides)}. Give them one at a time.`,
      );
    }
    const all = new Float32Array(images.length * first.length);
    images.forEach(({ pixels }, at) => all.set(pixels, at * first.length));
    return fromData(all, { shape: [images.length, this.#channels, ...sides], device: this.stem.weight.device });
  }
}

skipPrivateFields(ImageEncoder);
