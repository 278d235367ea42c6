// Convolution, pooling and resizing as MIL ops.

import type { Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import type { Averaging } from "../../ops/conv/pool-shader.js";
import { reachOf, type Convolution, type ConvParams, type Sliding } from "../../ops/conv/sliding.js";
import type { Interpolation, Stretch } from "../../ops/resize/interpolate.js";
import type { Widths } from "../../ops/shapes/pad.js";
import type { Argument, Builder, Lowering, Var } from "./builder.js";
import { Inexpressible } from "./problems.js";
import { padded } from "./shapes.js";

function paddingOf(widths: Widths): Record<string, Argument> {
  const pad = widths.flat();
  return { pad, pad_type: pad.some((width) => width > 0) ? "custom" : "valid" };
}

const geometryOf = ({ stride, dilation, groups }: Convolution): Record<string, Argument> => ({
  strides: stride,
  dilations: dilation,
  groups,
});

const withZeros = (b: Builder, x: Var, widths: Widths): Var => padded(b, x, [[0, 0], [0, 0], ...widths]);

function pool(
  b: Builder,
  type: string,
  x: Var,
  sliding: Sliding,
  shape: Shape,
  others: Record<string, Argument> = {},
): Var {
  const { kernel, stride, dilation, padding } = sliding;
  if (dilation.some((step) => step > 1)) throw new Inexpressible("pooling with a dilation");
  return b.on(
    type,
    x,
    { kernel_sizes: kernel, strides: stride, ...paddingOf(padding), ceil_mode: false, ...others },
    shape,
  );
}

export const WINDOWS: Record<string, Lowering> = {
  conv: (b, [{ shape }], [x, weight]: Value[], { conv }: ConvParams) =>
    b.on(
      "conv",
      b.of(x, b.precision),
      { weight: b.weight(weight), ...geometryOf(conv), ...paddingOf(conv.padding) },
      shape,
    ),

  "conv input gradient"(b, [{ shape }], [x, weight]: Value[], { conv }: ConvParams) {
    if (!b.isConstant(weight)) throw new Inexpressible("a transposed convolution whose weight depends on the inputs");
    // How far the windows reach past the result. An output padding may take it further than they go.
    const excess = conv.input.map(
      (length, axis) =>
        (conv.output[axis] - 1) * conv.stride[axis] + reachOf(conv, axis) - conv.padding[axis][0] - length,
    );
    const cut = excess.map((after, axis) => [conv.padding[axis][0], Math.max(after, 0)] as const);
    const missing = excess.map((after) => [0, Math.max(-after, 0)] as const);
    const reached = shape.map((length, axis) => length - (missing[axis - 2]?.[1] ?? 0));
    const settings = { weight: b.weight(weight), ...geometryOf(conv), ...paddingOf(cut) };
    return withZeros(b, b.on("conv_transpose", b.of(x, b.precision), settings, reached), missing);
  },

  "max pool": (b, [{ shape }], [x]: Value[], sliding: Sliding) =>
    pool(b, "max_pool", b.of(x, b.precision), sliding, shape),

  /** The op counts all of the padding or none, so any that counts only in part is added first. */
  "average pool"(b, [{ shape }], [value]: Value[], averaging: Averaging) {
    const { padding, counted, input } = averaging;
    const counts = padding.map(
      ([before, after], axis) =>
        [before - counted[axis][0], Math.min(counted[axis][1] - before - input[axis], after)] as const,
    );
    const rest = padding.map(([before, after], axis) => [before - counts[axis][0], after - counts[axis][1]] as const);
    const [x, excludes] = [b.of(value, b.precision), rest.flat().some((width) => width > 0)];
    const settings = { exclude_padding_from_average: excludes };
    if (!excludes) return pool(b, "avg_pool", x, averaging, shape, settings);
    return pool(b, "avg_pool", withZeros(b, x, counts), { ...averaging, padding: rest }, shape, settings);
  },

  interpolate(
    b,
    [{ dtype, shape }],
    image: Value,
    stretches: readonly Stretch[],
    { method, alignCorners }: Interpolation,
  ) {
    const x = b.of(image, b.precision);
    const [height, width] = stretches.map(({ length }, at) => length / image.shape[2 + at]);
    const factors = { scale_factor_height: height, scale_factor_width: width };
    if (method === "nearest") return b.cast(b.on("upsample_nearest_neighbor", x, factors, shape), b.elementFor(dtype));
    if (
      stretches.every(({ scale }) => Number.isInteger(1 / scale)) &&
      Number.isInteger(height) &&
      Number.isInteger(width)
    )
      return b.on(
        "upsample_bilinear",
        x,
        { ...factors, align_corners: alignCorners, half_pixel_centers: !alignCorners },
        shape,
      );
    const sampling_mode = alignCorners ? "STRICT_ALIGN_CORNERS" : "UNALIGN_CORNERS";
    return b.on(
      "resize_bilinear",
      x,
      { target_size_height: shape[2], target_size_width: shape[3], sampling_mode },
      shape,
    );
  },
};
