// Convolution and its gradients as products with a matrix of windows, which any device can run.

import { sizeOf } from "../../graph/shape.js";
import { tidily, type Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { add } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { sumOfProducts } from "../reduce/reduce.js";
import { concat } from "../shapes/concat.js";
import { slice } from "../shapes/slice.js";
import { moveAxis, reshape, swapAxes } from "../shapes/views.js";
import type { Convolution } from "./sliding.js";
import { fold, unfold } from "./windows.js";

/** The windows of a batch are copied into a matrix, a few images at a time if it would be larger than this. */
const MAX_WINDOW_ELEMENTS = 2 ** 26;

/** Runs `work` on slices of the batch. Each frees its temporaries before the next begins. */
function inParts(
  batch: number,
  channels: number,
  conv: Convolution,
  work: (part: (of: Value) => Value) => Value,
): Value[] {
  const step = Math.max(
    Math.floor(MAX_WINDOW_ELEMENTS / (channels * sizeOf(conv.kernel) * sizeOf(conv.output) || 1)),
    1,
  );
  return Array.from({ length: Math.ceil(batch / step) || 1 }, (_, index) =>
    tidily(() => work((value) => slice(value, [[index * step, (index + 1) * step]]))),
  );
}

const joined = (parts: Value[]): Value => (parts.length === 1 ? parts[0] : concat(parts, 0));

/** [groups, channels / groups × kernel, batch × output] */
function windowMatrix(input: Value, conv: Convolution): Value {
  const [batch, channels] = input.shape;
  const windows = moveAxis(unfold(input, conv), 0, conv.kernel.length + 1);
  return reshape(windows, [conv.groups, (channels / conv.groups) * sizeOf(conv.kernel), batch * sizeOf(conv.output)]);
}

/** [groups, filters / groups, channels / groups × kernel] */
function weightMatrix(weight: Value, { groups }: Convolution): Value {
  return reshape(weight, [groups, weight.shape[0] / groups, sizeOf(weight.shape.slice(1))]);
}

/** [groups, filters / groups, batch × output] */
function outputMatrix(output: Value, conv: Convolution): Value {
  const [batch, filters] = output.shape;
  return reshape(swapAxes(output, 0, 1), [conv.groups, filters / conv.groups, batch * sizeOf(conv.output)]);
}

/** With one channel in a group there is no matrix to speak of, and the windows are folded where they lie. */
function convolveEachChannel(input: Value, weight: Value, conv: Convolution): Value {
  const { groups, kernel, output } = conv;
  const [batch, filters] = [input.shape[0], weight.shape[0]];
  const windows = reshape(unfold(input, conv), [batch, groups, 1, ...kernel, ...output]);
  const weights = reshape(weight, [groups, filters / groups, ...kernel, ...output.map(() => 1)]);
  const folding = { axes: kernel.map((_, axis) => 3 + axis), short: true };
  return reshape(sumOfProducts(windows, weights, folding, input.dtype), [batch, filters, ...output]);
}

export function convolveByProducts(input: Value, weight: Value, conv: Convolution): Value {
  const [filters, inEachGroup] = weight.shape;
  const parts = inParts(input.shape[0], input.shape[1], conv, (part) => {
    const images = part(input);
    if (inEachGroup === 1 && filters <= 4 * conv.groups) return convolveEachChannel(images, weight, conv);
    const product = matmul(weightMatrix(weight, conv), windowMatrix(images, conv));
    return swapAxes(reshape(product, [filters, images.shape[0], ...conv.output]), 0, 1);
  });
  return joined(parts);
}

export function spreadByProducts(output: Value, weight: Value, conv: Convolution): Value {
  const channels = weight.shape[1] * conv.groups;
  const parts = inParts(output.shape[0], channels, conv, (part) => {
    const images = part(output);
    const product = matmul(swapAxes(weightMatrix(weight, conv), 1, 2), outputMatrix(images, conv));
    const windows = reshape(product, [channels, ...conv.kernel, images.shape[0], ...conv.output]);
    return fold(moveAxis(windows, conv.kernel.length + 1, 0), conv);
  });
  return joined(parts);
}

export function weightGradientByProducts(input: Value, output: Value, conv: Convolution): Value {
  const parts = inParts(input.shape[0], input.shape[1], conv, (part) =>
    matmul(outputMatrix(part(output), conv), swapAxes(windowMatrix(part(input), conv), 1, 2)),
  );
  const total = parts.reduce((sum, part) => add(widen(sum), part));
  return reshape(astype(total, input.dtype), [output.shape[1], input.shape[1] / conv.groups, ...conv.kernel]);
}
