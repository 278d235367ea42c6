// The ops that resize images, or sample them at points.

import type { Value } from "../../graph/value.js";
import { astype, where, widen, type Operand } from "../../ops/elementwise/apply.js";
import * as math from "../../ops/elementwise/elementwise.js";
import { gather } from "../../ops/indexing/gather.js";
import { GRIDS, resize, type Grid } from "../../ops/resize/resize.js";
import { blendedAt, mirrored, overChannels, pixelsAt } from "../../ops/resize/sample.js";
import { slice } from "../../ops/shapes/slice.js";
import { broadcastTo, reshape, swapAxes } from "../../ops/shapes/views.js";
import { checkShape } from "../../graph/shape.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { Known } from "../run/items.js";
import { safeIndices } from "./indexing.js";
import { coordinates } from "./shapes.js";

const { add, sub, mul, and } = math;

/** A float32 factor may fall just short of the whole length that it stands for. */
export function scaledLengths({ shape }: Value, factors: readonly number[]): number[] {
  return shape.slice(-2).map((length, axis) => Math.floor(Math.fround(length * factors[axis])));
}

const scaled = (a: Args): number[] =>
  scaledLengths(a.x, [a.number("scale_factor_height", 1), a.number("scale_factor_width", 1)]);
const targets = (a: Args): number[] => [a.number("target_size_height", 1), a.number("target_size_width", 1)];

const PADDINGS: Record<string, (position: Value, length: number) => Value> = {
  constant: (position) => position,
  border: (position) => position,
  reflection: (position, length) => mirrored(position, 0, length - 1),
  symmetric: (position, length) => mirrored(position, -0.5, length),
};

const SHARES: Record<string, ((coordinate: Value) => Value) | undefined> = {
  unnormalized: undefined,
  normalized_zero_to_one: (coordinate) => coordinate,
  normalized_minus_one_to_one: (coordinate) => mul(add(coordinate, 1), 0.5),
};

function resample(a: Args, down: Value, across: Value): Value {
  const image = a.x;
  const [shareOf, padded] = [a.choice("coordinates_mode", SHARES), a.choice("padding_mode", PADDINGS)];
  const [y, x] = [down, across].map((coordinate, axis) => {
    const [length, share] = [image.shape[2 + axis], shareOf?.(widen(coordinate))];
    const position = !share
      ? widen(coordinate)
      : a.flag("align_corners")
        ? mul(share, length - 1)
        : sub(mul(share, length), 0.5);
    return padded(position, length);
  });
  const outside = padded === PADDINGS.constant ? a.number("padding_value", 0) : undefined;
  const isNearest = a.choice("sampling_mode", { bilinear: false, nearest: true });
  return isNearest ? pixelsAt(image, math.round(y), math.round(x), outside) : blendedAt(image, y, x, outside);
}

const affine: Op = (a) => {
  const shape = [1, a.number("output_height"), a.number("output_width")];
  const [y, x] = [1, 2].map((axis) =>
    sub(mul(widen(coordinates(a, shape, axis)), 2 / Math.max(shape[axis] - 1, 1)), 1),
  );
  const entry = (index: number): Operand => reshape(slice(a.tensor("transform_matrix"), [null, index]), [-1, 1, 1]);
  const [across, down] = [0, 3].map((first) =>
    add(add(mul(x, entry(first)), mul(y, entry(first + 1))), entry(first + 2)),
  );
  return resample(a, down, across);
};

const BOX_MODES = {
  corners_height_first: { centered: false, first: 0 },
  corners_width_first: { centered: false, first: 1 },
  center_size_height_first: { centered: true, first: 0 },
  center_size_width_first: { centered: true, first: 1 },
};

/** Cuts box i, of [count, 4], from image i. */
function cropEach(a: Args, images: Value, boxes: Value): Value {
  const { centered, first } = a.choice("box_coordinate_mode", BOX_MODES, "corners_height_first");
  const grid: Grid = a.choice("sampling_mode", GRIDS, "default");
  const [y, x] = ["target_height", "target_width"].map((name, axis) => {
    const scale = a.number("spatial_scale", 1) * (a.flag("normalized_coordinates") ? images.shape[2 + axis] - 1 : 1);
    const [one, other] = [0, 2].map((at) =>
      mul(widen(reshape(slice(boxes, [null, at + (axis ^ first)]), [-1, 1, 1])), scale),
    );
    const [start, span] = centered ? [sub(one, mul(other, 0.5)), other] : [one, sub(other, one)];
    const [count] = checkShape(name, [a.number(name, 1)]);
    const [shares, pixels] = [0, 1].map((part) => {
      const data = Array.from({ length: count }, (_, i) => grid(i, count)[part]);
      return new Known("float32", axis === 0 ? [count, 1] : [count], data).on(a.device);
    });
    return add(add(start, mul(span, shares)), pixels);
  });
  // A box that ends on the last pixel has samples up to one pixel past it.
  const isNear = (position: Value, length: number): Value => and(math.gt(position, -1), math.lt(position, length));
  const shown = and(isNear(y, images.shape[2]), isNear(x, images.shape[3]));
  return where(overChannels(shown), blendedAt(images, y, x, undefined), a.number("pad_value", 0));
}

const cropResize: Op = (a) => {
  const { x } = a;
  const pick = (indices: Value): Value => gather(x, safeIndices(x, 0, indices), 0);
  if (a.has("boxes")) {
    const boxes = a.tensor("boxes");
    return cropEach(a, pick(a.optional("box_indices") ?? coordinates(a, [boxes.shape[0]], 0)), boxes);
  }
  const regions = reshape(a.tensor("roi"), [a.tensor("roi").shape[0], -1]);
  const [[count, numbers], [batch]] = [regions.shape, x.shape];
  if (numbers === 5)
    return overChannels(cropEach(a, pick(astype(slice(regions, [null, 0]), "int32")), slice(regions, [null, [1]])));
  const boxes = reshape(broadcastTo(regions, [batch, count, 4]), [-1, 4]);
  const crops = cropEach(a, pick(reshape(coordinates(a, [batch, count], 0), [-1])), boxes);
  return swapAxes(reshape(crops, [batch, count, ...crops.shape.slice(1)]), 0, 1);
};

export const RESIZING: Record<string, Op> = {
  upsample_nearest_neighbor: (a) => resize(a.x, scaled(a), GRIDS.default, Math.floor),
  resize_nearest_neighbor: (a) => resize(a.x, targets(a), GRIDS.unalign_corners, Math.round),
  resize_bilinear: (a) => resize(a.x, targets(a), a.choice("sampling_mode", GRIDS, "default")),
  upsample_bilinear: (a) => {
    const aligns = a.flag("align_corners", true);
    return resize(
      a.x,
      scaled(a),
      aligns ? GRIDS.strict_align_corners : a.flag("half_pixel_centers", true) ? GRIDS.unalign_corners : GRIDS.default,
    );
  },
  resize: (a) => {
    const count = a.number("resized_dims");
    const lengths = a
      .numbers("shape")
      .slice(-count)
      .map((length, index) => length || a.x.shape.at(index - count)!);
    const grid: Grid = a.choice("sampling_mode", GRIDS, "default");
    const nearest = grid === GRIDS.default ? Math.floor : Math.round;
    return resize(
      a.x,
      lengths,
      grid,
      a.choice("interpolation_mode", { linear: undefined, nearest_neighbor: nearest }, "linear"),
    );
  },
  resample: (a) => resample(a, slice(a.tensor("coordinates"), ["...", 1]), slice(a.tensor("coordinates"), ["...", 0])),
  affine,
  crop_resize: cropResize,
};
