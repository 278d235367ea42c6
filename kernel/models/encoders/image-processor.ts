// Prepares a picture as a model's preprocessor_config.json says, and as transformers does it with Pillow.

import type { Json } from "../../base/json.js";
import { isKeyed } from "../../base/validate.js";
import { upload } from "../../graph/evaluate.js";
import type { Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { toPlanes } from "../../io/planes.js";
import { div, mul, sub } from "../../ops/elementwise/elementwise.js";
import { FILTERS, resizePicture, type Filter } from "../../ops/resize/antialias.js";
import { padWith } from "../../ops/shapes/pad.js";
import { Config, isSize, isString } from "../config.js";

type Sides = readonly [height: number, width: number];

const KINDS = {
  ViT: { size: 224, filter: "bilinear", crops: false },
  DeiT: { size: 256, filter: "bicubic", crops: true },
  ConvNext: { size: 384, filter: "bicubic", crops: false },
} as const;

export type ProcessorKind = keyof typeof KINDS;

/** From this size on, ConvNeXt's processor squeezes the whole picture in, and crops nothing. */
const LEAST_SQUEEZED = 384;

function readKind(config: Config, usual: ProcessorKind): ProcessorKind {
  const fields = ["image_processor_type", "feature_extractor_type"];
  const names = fields.map((field) => config.read(field, "a name", isString, null));
  const at = names.findIndex((name) => name !== null);
  const kind = at < 0 ? usual : names[at]!.replace(/(ImageProcessor(Fast|Pil)?|FeatureExtractor)$/, "");
  if (Object.hasOwn(KINDS, kind)) return kind as ProcessorKind;
  throw config.fault(fields[at], `is ${names[at]}, but must be the processor of ${Object.keys(KINDS).join(" or ")}`);
}

/** A number is the shortest edge, unless it `isSquare`. */
function readSize(config: Config, field: string, usual: number, isSquare: boolean): Sides | number {
  if (isKeyed(config.fields[field])) {
    const size = config.section(field);
    return size.size("shortest_edge", null) ?? [size.size("height"), size.size("width")];
  }
  const isSides = (value: unknown): value is number | Sides =>
    Array.isArray(value) ? value.length === 2 && value.every(isSize) : isSize(value);
  const size = config.read(field, "a size", isSides, usual);
  return typeof size === "number" && isSquare ? [size, size] : size;
}

function readPerChannel(config: Config, field: string, channels: number): number[] {
  const isSuited = (value: unknown): value is number | number[] =>
    Array.isArray(value) ? value.length === channels && value.every(Number.isFinite) : Number.isFinite(value);
  const given = config.read(field, `a number for each of ${channels} channels`, isSuited, 0.5);
  return typeof given === "number" ? Array<number>(channels).fill(given) : given;
}

export class ImageProcessor {
  /** A number is the shortest edge. */
  readonly #size: Sides | number | undefined;
  /** Each is cut from the middle of the one before. */
  readonly #crops: Sides[] = [];
  readonly #filter: Filter;
  readonly #factor: number;
  readonly #means: readonly number[];
  readonly #deviations: readonly number[];

  constructor(
    fields: Json,
    context: string,
    usualKind: ProcessorKind,
    readonly channels: number,
  ) {
    const config = new Config(fields, context);
    const kind = readKind(config, usualKind);
    const usual = KINDS[kind];
    this.#filter = FILTERS[config.choice("resample", [...FILTERS.keys()], FILTERS.indexOf(usual.filter))];
    let size = readSize(config, "size", usual.size, config.flag("default_to_square", kind !== "ConvNext"));
    const resizes = config.flag("do_resize", true);
    if (kind === "ConvNext") {
      const share = config.positive("crop_pct", 0.875);
      if (typeof size !== "number") throw config.fault("size", "must give a shortest_edge");
      if (resizes && size < LEAST_SQUEEZED) this.#crops.push([size, size]);
      size = size < LEAST_SQUEEZED ? Math.floor(size / share) : [size, size];
    }
    this.#size = resizes ? size : undefined;
    const crop = readSize(config, "crop_size", 224, true);
    if (config.flag("do_center_crop", usual.crops)) this.#crops.push(typeof crop === "number" ? [crop, crop] : crop);

    const factor = config.positive("rescale_factor", 1 / 255);
    this.#factor = config.flag("do_rescale", true) ? factor : 1;
    const statistics = ["image_mean", "image_std"].map((name) => readPerChannel(config, name, channels));
    [this.#means, this.#deviations] = config.flag("do_normalize", true)
      ? statistics
      : [0, 1].map((each) => Array<number>(channels).fill(each));
    config.choice("do_pad", [false], false);
    config.choice("data_format", ["channels_first"], "channels_first");
    // A picture always gets the model's channels. The others say how transformers is to run.
    config.ignore("do_convert_rgb", "processor_class", "disable_grouping", "return_tensors", "device", /^_/);
    config.refuseUnread();
  }

  /** From uint8 [height, width, channels] to float32 [1, channels, height, width]. A crop past the edge is black. */
  process(picture: Value): Value {
    const resized = this.#resized(picture.shape);
    const [rows, columns] = resized.map((length, axis) => {
      let [corner, side, start, end] = [0, length, 0, length];
      for (const crop of this.#crops) {
        [corner, side] = [corner + Math.floor((side - crop[axis]) / 2), crop[axis]];
        [start, end] = [Math.max(start, corner), Math.min(end, corner + side)];
      }
      return { length, start, end, margins: [start - corner, corner + side - end] as const };
    });
    const planes = toPlanes(
      resizePicture(picture, this.#filter, rows, columns),
      this.channels === 1 ? "grayscale" : "RGB",
    );
    const [means, deviations] = [this.#means, this.#deviations].map((numbers) =>
      upload(picture.device, "float32", [this.channels, 1, 1], Float32Array.from(numbers)),
    );
    return div(
      sub(mul(padWith(planes, [[0, 0], [0, 0], rows.margins, columns.margins], 0), this.#factor), means),
      deviations,
    );
  }

  #resized([height, width]: Shape): Sides {
    const size = this.#size ?? [height, width];
    if (typeof size !== "number") return size;
    return height < width ? [size, Math.floor((size * width) / height)] : [Math.floor((size * height) / width), size];
  }
}
