// The layers that see [batch, channels, depth, height, width].

import type { Message } from "../format/message.js";
import { like, type Layer, type Settings } from "./layer.js";

const AXES = ["Depth", "Height", "Width"];
const SIDES = ["Front", "Back", "Top", "Bottom", "Left", "Right"];

const lengthsOf = (p: Message, name: string): number[] => AXES.map((axis) => p.number(name + axis) || 1);

const geometryOf = (p: Message): Settings => ({
  strides: lengthsOf(p, "stride"),
  pad_type: p.member("paddingType", ["custom", "valid", "same"]),
  pad: SIDES.map((side) => p.number(`customPadding${side}`)),
});

const convolution3d: Layer = (p, read) => {
  const [filters, channels, groups] = [p.number("outputChannels"), p.number("inputChannels"), p.number("nGroups") || 1];
  const isTransposed = p.flag("isDeconvolution");
  const shape = isTransposed ? [channels, filters / groups] : [filters, channels / groups];
  return like(isTransposed ? "conv_transpose" : "conv", () => ({
    ...geometryOf(p),
    groups,
    dilations: lengthsOf(p, "dilation"),
    output_shape: p.numbers("outputShape"),
    weight: read(p.child("weights"), [...shape, ...lengthsOf(p, "kernel")], Number(isTransposed)),
    bias: p.flag("hasBias") ? read(p.child("bias"), [filters]) : undefined,
  }))(p, read);
};

export const VOLUME_LAYERS: Record<string, Layer> = {
  convolution3d,
  pooling3d: (p, read) =>
    like(p.member("type", ["max_pool", "avg_pool"]), () => ({
      ...geometryOf(p),
      kernel_sizes: lengthsOf(p, "kernel"),
      exclude_padding_from_average: p.flag("countExcludePadding"),
    }))(p, read),
  globalPooling3d: (p, read) =>
    like(p.member("type", ["reduce_max", "reduce_mean"]), () => ({ axes: [-3, -2, -1], keep_dims: true }))(p, read),
};
