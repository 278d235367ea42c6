// Carries what a model finds in its input back to the picture that was fitted to it.

import { upload } from "../graph/evaluate.js";
import { formatShape } from "../graph/shape.js";
import type { Value } from "../graph/value.js";
import type { Fitted } from "../io/fit.js";
import { widen } from "../ops/elementwise/apply.js";
import { mul, sub } from "../ops/elementwise/elementwise.js";
import { gather } from "../ops/indexing/gather.js";
import { padWith } from "../ops/shapes/pad.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { Known } from "./run/items.js";

/** Where a picture lies in a model's input. */
export class Placement {
  /** Its left edge, in the input's pixels. An edge that was cropped is negative. */
  readonly left: number;
  /** Its top edge, in the input's pixels. An edge that was cropped is negative. */
  readonly top: number;
  /** Its width, in the input's pixels. */
  readonly width: number;
  /** Its height, in the input's pixels. */
  readonly height: number;
  readonly #axes: readonly Fitted[];

  /** @internal */
  constructor(axes: readonly Fitted[]) {
    [{ offset: this.top, length: this.height }, { offset: this.left, length: this.width }] = this.#axes = axes;
  }

  /** From [..., 4] of left, top, right and bottom in the input's pixels, to the same in the picture's. */
  boxes(boxes: TensorLike): Tensor {
    return this.#map("boxes", boxes, [4], 4, "[..., 4], for left, top, right and bottom");
  }

  /** From [..., 2] of x and y in the input's pixels, to the same in the picture's. A third number is kept. */
  points(points: TensorLike): Tensor {
    return this.#map("points", points, [2, 3], 2, "[..., 2], for x and y, or [..., 3] with a confidence");
  }

  /** From [..., rows, columns] that span the input, to the picture's size. What the model did not see is 0. */
  mask(mask: TensorLike): Tensor {
    return Tensor.build(() => {
      const value = Tensor.valueFor("placement.mask", mask);
      const rank = value.shape.length;
      if (rank < 2 || value.shape.slice(-2).includes(0))
        throw new RangeError(`placement.mask: expected [..., rows, columns], but got ${formatShape(value.shape)}.`);
      const widths = value.shape.map((_, axis) => [0, Number(axis >= rank - 2)] as const);
      const stretch = (partial: Value, { source, length, offset, frame }: Fitted, at: number): Value => {
        const count = value.shape[rank - 2 + at];
        const cells = Int32Array.from({ length: source }, (_, pixel) => {
          const cell = Math.floor(((offset + ((pixel + 0.5) * length) / source) * count) / frame);
          return cell >= 0 && cell < count ? cell : count;
        });
        return gather(partial, upload(value.device, "int32", [source], cells), rank - 2 + at);
      };
      return this.#axes.reduce(stretch, padWith(value, widths, 0));
    });
  }

  /** The first `count` numbers of each row are x and y in turn. */
  #map(name: string, given: TensorLike, widths: readonly number[], count: number, expected: string): Tensor {
    return Tensor.build(() => {
      const value = Tensor.valueFor(`placement.${name}`, given);
      if (value.size === 0) return widen(value);
      const width = value.shape.at(-1)!;
      if (!widths.includes(width))
        throw new RangeError(`placement.${name}: expected ${expected}, but got ${formatShape(value.shape)}.`);
      const row = (of: (axis: Fitted) => number, otherwise: number): Value => {
        const numbers = Array.from({ length: width }, (_, at) =>
          at < count ? of(this.#axes[1 - (at % 2)]) : otherwise,
        );
        return new Known("float32", [width], numbers).on(value.device);
      };
      const [offsets, scales] = [row(({ offset }) => offset, 0), row(({ source, length }) => source / length, 1)];
      return mul(sub(widen(value), offsets), scales);
    });
  }
}
