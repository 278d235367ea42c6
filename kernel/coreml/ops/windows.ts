// Convolution and pooling.

import { convTranspose } from "../../ops/conv/conv.js";
import { convolveLayer } from "../../ops/conv/layer.js";
import { avgPool, maxPool, type PoolSettings } from "../../ops/conv/pool.js";
import { resolveSliding } from "../../ops/conv/sliding.js";
import type { Value } from "../../graph/value.js";
import { astype, widen } from "../../ops/elementwise/apply.js";
import { add, mul, sqrt, square } from "../../ops/elementwise/elementwise.js";
import { widenOnCpu } from "../../ops/elementwise/widen-halves.js";
import { gather } from "../../ops/indexing/gather.js";
import { padWith, type Widths } from "../../ops/shapes/pad.js";
import { slice } from "../../ops/shapes/slice.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { QuantizedFilters } from "../run/items.js";
import { alongAxis } from "./elementwise.js";
import { safeIndices } from "./indexing.js";
import { widthsFor } from "./shapes.js";

const PAD_TYPES = { valid: "valid", custom: "custom", same: "same", same_lower: "same_lower" } as const;

interface Geometry {
  readonly stride: Shape;
  readonly dilation: Shape;
  readonly padding: Widths;
}

function geometryOf(a: Args, kernel: Shape): Geometry {
  const { x } = a;
  const ones = kernel.map(() => 1);
  const [stride, dilation] = [a.numbers("strides", ones), a.numbers("dilations", ones)];
  const type = a.choice("pad_type", PAD_TYPES, "valid");
  if (type === "valid" || type === "custom") {
    return { stride, dilation, padding: widthsFor(x, type === "custom" ? a.numbers("pad", []) : [], 2).slice(2) };
  }
  const { padding } = resolveSliding("pad_type", x.shape.slice(2), kernel, { stride, dilation, padding: "same" });
  return { stride, dilation, padding: type === "same" ? padding : padding.map(([before, after]) => [after, before]) };
}

function withBias(a: Args, result: Value): Value {
  return a.has("bias") ? add(widen(result), alongAxis(a.tensor("bias"), result, 1)) : result;
}

/** `mergeConvolutions` gives it the residual and the range. */
function convolve(a: Args, weight: Value | QuantizedFilters): Value {
  const kernel = (weight instanceof QuantizedFilters ? weight.filterShape : weight.shape).slice(2);
  return convolveLayer({
    x: a.x,
    weight,
    ...geometryOf(a, kernel),
    groups: a.number("groups", 1),
    bias: a.optional("bias"),
    residual: a.optional("residual"),
    range: a.has("range") ? (a.numbers("range") as [number, number]) : undefined,
  });
}

/** Works out the whole result, and then takes from it the part that the padding and the stated shape leave. */
const transposed: Op = (a) => {
  const [x, weight] = [a.x, a.tensor("weight")];
  const kernel = weight.shape.slice(2);
  const ones = kernel.map(() => 1);
  const [stride, dilation] = [a.numbers("strides", ones), a.numbers("dilations", ones)];
  const whole = convTranspose("conv_transpose", x, weight, { stride, dilation, groups: a.number("groups", 1) });
  const [type, stated] = [
    a.choice("pad_type", PAD_TYPES, "valid"),
    a.numbers("output_shape", []).slice(-kernel.length),
  ];
  const custom = type === "custom" ? a.numbers("pad", []) : [];
  const parts = kernel.map((_, axis): [number, number] => {
    const [input, full] = [x.shape[2 + axis], whole.shape[2 + axis]];
    const [before = 0, after = 0] = custom.slice(2 * axis);
    if (!type.startsWith("same")) return [before, before + (stated[axis] ?? full - before - after)];
    const length = stated[axis] ?? input * stride[axis];
    const excess = Math.max(full - length, 0);
    const first = type === "same" ? Math.floor(excess / 2) : Math.ceil(excess / 2);
    return [first, first + length];
  });
  const missing = parts.flatMap(([, end], axis) => [0, Math.max(end - whole.shape[2 + axis], 0)]);
  return withBias(a, slice(padWith(whole, widthsFor(whole, missing), 0), [null, null, ...parts]));
};

function pooling(pool: (a: Args, kernel: Shape, settings: PoolSettings) => Value): Op {
  return (a) => {
    const kernel = a.numbers("kernel_sizes");
    const { stride, padding } = geometryOf(a, kernel);
    return pool(a, kernel, { stride, padding, ceilMode: a.flag("ceil_mode") });
  };
}

const DEQUANTIZERS: Record<string, (weight: Value, a: Args) => Value> = {
  linear: (weight, a) => {
    const [scale, bias] = ["quant_scale", "quant_bias"].map((name) => alongAxis(a.tensor(name), weight, 0));
    return add(mul(widen(weight), scale), bias);
  },
  lut: (weight, a) => gather(a.tensor("quant_scale"), safeIndices(a.tensor("quant_scale"), 0, weight), 0),
};

export const WINDOWS: Record<string, Op> = {
  conv: (a) => {
    const weight = a.item("weight");
    return convolve(a, weight instanceof QuantizedFilters ? weight : a.tensor("weight"));
  },
  conv_quantized: (a) =>
    convolve(a, astype(a.choice("quantization_type", DEQUANTIZERS)(a.tensor("weight"), a), a.x.dtype)),
  conv_transpose: transposed,
  max_pool: pooling((a, kernel, settings) => maxPool("max_pool", widenOnCpu(a.x), kernel, settings)),
  avg_pool: pooling((a, kernel, settings) =>
    avgPool("avg_pool", a.x, kernel, { ...settings, countIncludePad: !a.flag("exclude_padding_from_average") }),
  ),
  l2_pool: pooling((a, kernel, settings) =>
    sqrt(mul(avgPool("l2_pool", square(a.wide), kernel, settings), sizeOf(kernel))),
  ),
};
