// Convolution for a GPU in which each channel has a kernel of its own, over two axes with the channels last. A thread takes
// four channels.

import { storedInLayout, viewInLayout } from "../../graph/channels-last.js";
import { DTYPES } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { Shader } from "../../graph/shaders/shader.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { sum } from "../reduce/reduce.js";
import { reshape, swapAxes } from "../shapes/views.js";
import type { Convolution } from "./sliding.js";
import { declareAxes, overAxis } from "./window-loops.js";

/** Neighbouring pixels that a thread takes together, which share their loads. */
const RUN = 4;
const ENOUGH_THREADS = 2 ** 17;
const MOST_TAPS = 81;

export function suitsDepthwise([filters, channels]: Shape, { groups, kernel }: Convolution): boolean {
  return filters === groups && channels === 1 && groups % 4 === 0 && kernel.length === 2 && sizeOf(kernel) <= MOST_TAPS;
}

/** [taps, channels], in float32. */
function weightsByTap(weight: Value): Value {
  return stored(widen(swapAxes(reshape(weight, [weight.shape[0], -1]), 0, 1)));
}

/** From [chunks, taps, channels] to the weight's shape. */
export function addByTap(parts: Value, shape: Shape): Value {
  return reshape(swapAxes(sum(parts, { axes: [0] }), 0, 1), shape);
}

function shaderFor(name: string, source: Value, target: Shape, conv: Convolution): Shader {
  const shader = new Shader(source.device, name);
  shader.include(`typedef vec<${DTYPES[source.dtype].stored}, 4> Pack;`);
  shader.input("in", storedInLayout(source, true));
  declareAxes(shader, source.shape, target, conv);
  shader.scalar("packs", "uint", conv.groups / 4);
  shader.scalar("runs", "uint", Math.ceil(target[3] / RUN));
  return shader;
}

const ELEMENT = `uint pixel = (image * p.source0 + (fits0 ? place0 : 0)) * p.source1 + (fits1 ? place1 : 0);
  float4 element = float4(((device const Pack*)in)[pixel * p.packs + pack]);`;
const EACH_PIXEL = `#pragma unroll
  for (int j = 0; j < ${RUN}; j++) {
    int to1 = side + j;`;

/** The convolution of `source`, or going backward the gradient of its input. `shape` is that of the result. */
export function convolveDepthwise(
  source: Value,
  weight: Value,
  conv: Convolution,
  shape: Shape,
  isBackward: boolean,
): Value {
  const shader = shaderFor("depthwise", source, shape, conv);
  shader.input("weights", weightsByTap(weight));
  const result = shader.result("out", source.dtype, [sizeOf(shape)]);
  const body = `
    uint run = id / p.packs, pack = id - run * p.packs, row = run / p.runs, image = row / p.target0;
    int to0 = row - image * p.target0, side = (run - row * p.runs) * ${RUN};
    float4 totals[${RUN}] = {};
    ${overAxis(conv, 0, isBackward)}
      ${EACH_PIXEL}
        ${overAxis(conv, 1, isBackward)}
          ${ELEMENT}
          uint tap = min(k0, ${conv.kernel[0] - 1}) * ${conv.kernel[1]} + min(k1, ${conv.kernel[1] - 1});
          float4 weight = ((device const float4*)weights)[tap * p.packs + pack];
          if (fits0 && fits1) totals[j] += element * weight;
        }
      }
    }
    ${EACH_PIXEL}
      if (uint(to1) < p.target1) ((device Pack*)out)[(row * p.target1 + to1) * p.packs + pack] = Pack(totals[j]);
    }`;
  shader.runThreads(body, (shape[0] * shape[2] * Math.ceil(shape[3] / RUN) * conv.groups) / 4);
  return viewInLayout(result, shape, true);
}

/** A thread adds up one row of the kernel over a chunk of the runs. */
export function weightGradientDepthwise(input: Value, gradient: Value, conv: Convolution, shape: Shape): Value {
  const [[images, channels, down, across], [height, width]] = [gradient.shape, conv.kernel];
  const [all, team] = [images * down * Math.ceil(across / RUN), (height * channels) / 4];
  const chunk = Math.max(Math.ceil((all * team) / ENOUGH_THREADS), 4);
  const chunks = Math.ceil(all / chunk);
  const shader = shaderFor("depthwise_weight_gradient", input, gradient.shape, conv);
  shader.input("gradient", storedInLayout(gradient, true));
  const parts = shader.result("out", "float32", [chunks, height * width, channels]);
  shader.scalar("all", "uint", all);
  shader.scalar("chunk", "uint", chunk);
  const body = `
    uint line = id / p.packs, pack = id - line * p.packs, part = line / ${height};
    int k0 = line - part * ${height};
    float4 totals[${width}] = {};
    for (uint run = part * p.chunk; run < min(part * p.chunk + p.chunk, p.all); run++) {
      uint row = run / p.runs, image = row / p.target0;
      int side = (run - row * p.runs) * ${RUN};
      int place0 = int(row - image * p.target0) * ${conv.stride[0]} + k0 * ${conv.dilation[0]} - p.before0;
      bool fits0 = uint(place0) < p.source0;
      ${EACH_PIXEL}
        float4 given = float4(((device const Pack*)gradient)[(row * p.target1 + min(uint(to1), p.target1 - 1)) * p.packs + pack]);
        ${overAxis(conv, 1, false)}
          ${ELEMENT}
          if (fits0 && fits1 && uint(to1) < p.target1) totals[k1] += element * given;
        }
      }
    }
    #pragma unroll
    for (uint k1 = 0; k1 < ${width}; k1++) ((device float4*)out)[(line * ${width} + k1) * p.packs + pack] = totals[k1];`;
  shader.runThreads(body, chunks * team);
  return astype(addByTap(parts, shape), input.dtype);
}
