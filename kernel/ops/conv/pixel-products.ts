// Convolution and its gradients for a GPU, as products whose rows are pixels. With the channels last, a 1 × 1 convolution
// needs no copy. There is one group, two axes, and the dtype is float32.

import { storedInLayout, viewInLayout } from "../../graph/channels-last.js";
import { stored } from "../../graph/evaluate.js";
import { Shader } from "../../graph/shaders/shader.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import { tidily, type Value } from "../../graph/value.js";
import { add } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { slice } from "../shapes/slice.js";
import { expandDims, reshape, swapAxes } from "../shapes/views.js";
import { covering } from "./fold.js";
import type { Convolution } from "./sliding.js";
import { productOverRows } from "./split-product.js";

const MAX_WINDOW_ELEMENTS = 2 ** 26;

const GATHER = `
  uint tap = id / p.packs, line = tap / p.kernel_x, pixel = line / p.kernel_y, row = pixel / p.output_x, image = row / p.output_y;
  // A coordinate in the padding wraps around, to past the end.
  uint y = (row - image * p.output_y) * p.stride_y + (line - pixel * p.kernel_y) * p.dilation_y - p.padding_y;
  uint x = (pixel - row * p.output_x) * p.stride_x + (tap - line * p.kernel_x) * p.dilation_x - p.padding_x;
  uint at = (((p.first + image) * p.input_y + y) * p.input_x + x) * p.packs + id - tap * p.packs;
  ((device Channels*)out)[id] = y < p.input_y && x < p.input_x ? ((device const Channels*)in)[at] : Channels(0);`;

const SCATTER = `
  uint pixel = id / p.packs, row = pixel / p.input_x, image = row / p.input_y;
  uint y = row - image * p.input_y + p.padding_y, x = pixel - row * p.input_x + p.padding_x;
  Channels total = Channels(0);
  ${covering("y")}${covering("x")}
    uint window = (image * p.output_y + oy) * p.output_x + ox;
    total += ((device const Channels*)in)[((window * p.kernel_y + ky) * p.kernel_x + kx) * p.packs + id - pixel * p.packs];
  }
  }
  ((device Channels*)out)[id] = total;`;

/** Moves elements between images and windows, from image number `first` on. A thread writes a pack of channels. */
function move(body: string, input: Value, shape: Shape, channels: number, conv: Convolution, first = 0): Value {
  const shader = new Shader(input.device, "windows");
  const width = channels % 4 === 0 ? 4 : 1;
  shader.include(`typedef ${width === 4 ? "float4" : "float"} Channels;`);
  shader.input("in", input);
  const result = shader.result("out", "float32", shape);
  const { kernel, stride, dilation, output } = conv;
  const padding = conv.padding.map(([before]) => before);
  for (const [name, [y, x]] of Object.entries({ kernel, stride, dilation, padding, input: conv.input, output }))
    shader.positions({ [`${name}_y`]: y, [`${name}_x`]: x });
  shader.positions({ packs: channels / width, first });
  shader.runThreads(body, result.size / width);
  return result;
}

function isPointwise({ kernel, stride, padding }: Convolution): boolean {
  return sizeOf([...kernel, ...stride]) === 1 && padding.flat().every((width) => width === 0);
}

/** How many images' windows fit in memory at a time. */
function imagesAtOnce(channels: number, conv: Convolution): number {
  return isPointwise(conv)
    ? Infinity
    : Math.floor(MAX_WINDOW_ELEMENTS / (channels * sizeOf(conv.kernel) * sizeOf(conv.output)));
}

/** With the channels last, and `columns` in a row. */
const asRows = (value: Value, columns: number): Value =>
  reshape(storedInLayout(value, true), [value.size / columns, columns]);

/** [pixels, taps × channels], for some of the images. */
function windowsOf(input: Value, conv: Convolution, first: number, images: number): Value {
  const channels = input.shape[1];
  if (isPointwise(conv)) return asRows(input, channels);
  const shape = [images * sizeOf(conv.output), sizeOf(conv.kernel) * channels];
  return move(GATHER, storedInLayout(input, true), shape, channels, conv, first);
}

/** `shape` is that of the result. Undefined if the windows would take too much memory. */
export function convolveByPixels(
  source: Value,
  weight: Value,
  conv: Convolution,
  shape: Shape,
  isBackward: boolean,
): Value | undefined {
  const [[images], [filters, channels]] = [shape, weight.shape];
  if (images > imagesAtOnce(channels, conv)) return undefined;
  const weights = asRows(weight, weight.size / filters);
  if (!isBackward)
    return viewInLayout(stored(matmul(windowsOf(source, conv, 0, images), swapAxes(weights, 0, 1))), shape, true);
  const windows = stored(matmul(asRows(source, filters), weights));
  return viewInLayout(
    isPointwise(conv) ? windows : move(SCATTER, windows, [sizeOf(shape)], channels, conv),
    shape,
    true,
  );
}

export function weightGradientByPixels(
  input: Value,
  gradient: Value,
  conv: Convolution,
  shape: Shape,
): Value | undefined {
  const [[images, channels], pixels] = [input.shape, sizeOf(conv.output)];
  const most = Math.min(imagesAtOnce(channels, conv), images);
  if (most === 0) return undefined;
  const [outputs, step] = [asRows(gradient, shape[0]), Math.ceil(images / Math.ceil(images / most))];
  const parts = Array.from({ length: Math.ceil(images / step) }, (_, index) =>
    tidily(() => {
      const [first, count] = [index * step, Math.min(step, images - index * step)];
      const own = slice(outputs, [[first * pixels, (first + count) * pixels]]);
      return productOverRows(expandDims(own, 0), expandDims(windowsOf(input, conv, first, count), 0));
    }),
  );
  return viewInLayout(stored(parts.reduce((total, part) => add(total, part))), shape, true);
}
