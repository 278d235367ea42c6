import { checkChoice, checkFlag, checkNumber, checkOptions, quote } from "../base/validate.js";
import { formatShape, type Shape } from "../graph/shape.js";
import { channelsFirst, perAxis, type Layout, type PerAxis } from "../ops/conv/sliding.js";
import { interpolate as stretch, type Method, type Stretch } from "../ops/resize/interpolate.js";
import type { Tensor, TensorLike } from "../tensor/tensor.js";
import { onValue } from "./arguments.js";

/** Those that blend neighbours are named for their number of axes. */
const MODES = {
  nearest: { method: "nearest", rank: undefined },
  "nearest-exact": { method: "nearest-exact", rank: undefined },
  area: { method: "area", rank: undefined },
  linear: { method: "bilinear", rank: 1 },
  bilinear: { method: "bilinear", rank: 2 },
  trilinear: { method: "bilinear", rank: 3 },
  bicubic: { method: "bicubic", rank: 2 },
} satisfies Record<string, { method: Method; rank: number | undefined }>;

type Mode = keyof typeof MODES;

export interface InterpolateOptions {
  /** The new length of each spatial axis. Give this or `scaleFactor`. */
  readonly size?: PerAxis;
  /** What each length is multiplied by, before it is rounded down. */
  readonly scaleFactor?: PerAxis;
  /** How to fill in between the elements. "linear", "bilinear" and "trilinear" are for one, two and three axes. */
  readonly mode?: Mode;
  /** Line up the centres of the corner pixels, and not their outer edges. False by default. */
  readonly alignCorners?: boolean;
  /** Widen the filter as the image shrinks, as Pillow does. False by default. */
  readonly antialias?: boolean;
  /** Where the channels are. Channels first by default. */
  readonly layout?: Layout;
}

const NAME = "interpolate";
/** The weights along an axis are worked out in JavaScript. */
const MAX_LENGTH = 2 ** 24;

function stretchesOf(lengths: Shape, { size, scaleFactor }: InterpolateOptions): Stretch[] {
  if (size !== undefined) {
    return perAxis(NAME, "size", size, lengths.length, 1).map((length, at) => ({
      length,
      scale: lengths[at] / length,
    }));
  }
  const factors = Array.isArray(scaleFactor) ? scaleFactor : lengths.map(() => scaleFactor);
  if (factors.length !== lengths.length) {
    throw new RangeError(
      `${NAME}: scaleFactor must be a number, or ${lengths.length} of them, but is ${quote(scaleFactor)}.`,
    );
  }
  return lengths.map((old, at) => {
    const factor = checkNumber(NAME, "scaleFactor", factors[at], "a positive number", (x) => x > 0);
    return { length: Math.floor(old * factor), scale: 1 / factor };
  });
}

/** Resizes [batch, channels, …] along its one, two or three spatial axes: `nn.interpolate(x, { scaleFactor: 2 })`. */
export function interpolate(x: TensorLike, options: InterpolateOptions): Tensor {
  checkOptions(NAME, options, ["size", "scaleFactor", "mode", "alignCorners", "antialias", "layout"]);
  const { size, scaleFactor, layout } = options;
  if ((size === undefined) === (scaleFactor === undefined)) {
    throw new TypeError(`${NAME}: give either size or scaleFactor, as in { size: [224, 224] } or { scaleFactor: 2 }.`);
  }
  const mode = checkChoice(NAME, "mode", options.mode ?? "nearest", Object.keys(MODES) as Mode[]);
  const { method, rank: named } = MODES[mode];
  const [alignCorners, antialias] = (["alignCorners", "antialias"] as const).map((name) => {
    const isSet = checkFlag(NAME, name, options[name]);
    if (isSet && !named) throw new TypeError(`${NAME}: ${name} needs a mode such as "bilinear", not "${mode}".`);
    return isSet;
  });
  return onValue(NAME, x, (value) => {
    const listed = [size, scaleFactor].find(Array.isArray);
    const rank = named ?? listed?.length ?? (typeof layout === "string" ? layout.length : value.shape.length) - 2;
    if (rank < 1 || rank > 3) {
      throw new RangeError(
        `${NAME}: expected [batch, channels, …] with one to three more axes, but got ${formatShape(value.shape)} and ${quote(options)}.`,
      );
    }
    return channelsFirst(NAME, value, rank, layout, (image) => {
      const old = image.shape.slice(2);
      const stretches = stretchesOf(old, options);
      const lengths = stretches.map(({ length }) => length);
      if (old.includes(0) || lengths.some((length) => length < 1 || length > MAX_LENGTH)) {
        throw new RangeError(
          `${NAME}: cannot go from ${formatShape(old)} to ${formatShape(lengths)}. A length is from 1 to 2^24.`,
        );
      }
      return stretch(image, stretches, { method, alignCorners, antialias });
    });
  });
}
