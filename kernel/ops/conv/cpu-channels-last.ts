// Cuts a convolution over two axes, or one of its gradients, into tasks for native/routines/conv-channels-last.h.

import { storedInLayout, viewInLayout } from "../../graph/channels-last.js";
import { DTYPES } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { callRoutine, cpuRoutine, enoughTasks, evenPart } from "../../graph/routine.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { sum } from "../reduce/reduce.js";
import { reshape } from "../shapes/views.js";
import { addByTap } from "./depthwise.js";
import type { Finish } from "./epilogue.js";
import { reachOf, type Convolution } from "./sliding.js";
import { suitsWinograd } from "./winograd.js";

type Method = "direct" | "winograd" | "depthwise";
type Pass = "pack" | "convolve" | "weightGradient";

/** These match the routine. */
const PANEL = 64;
const MAX_DEPTH = 1024;
const MAX_PIXELS = 210;
/** With packed weights, a task gains nothing by more. */
const TASK_PIXELS = 96;
const MAX_SCRATCH = 2 ** 19;

/** Of a depthwise task's pixels: a multiple of the routine's runs, whose source stays in the nearest cache. */
const [RUN, PATCH_SIDE] = [7, 28];

/** Winograd's method pays from here on, where each task transforms the weights in its cache. */
const LEAST_TILES = 4;
/** About how many terms are added to a sum at a time. */
const BLOCK_DEPTH = 288;
/** The sum over a batch is cut into about this many tasks whatever the cores, since the cut decides the bits. */
const GRADIENT_TASKS = 32;

interface Problem {
  readonly conv: Convolution;
  readonly isBackward: boolean;
  readonly method: Method;
  readonly images: number;
  readonly groups: number;
  /** Of the source and the target, in one group. */
  readonly channels: number;
  readonly filters: number;
  readonly taps: number;
  /** The target's pixels in one phase of the stride, or its tiles. */
  readonly places: number;
}

interface Share {
  readonly pixels?: number;
  readonly columns?: number;
  readonly filters?: number;
  readonly channels: number;
  /** Whether each task packs the weights that it needs. */
  readonly isUnpacked?: boolean;
}

const partsOf = (length: number, part: number): number => Math.ceil(length / part);

/** Whether each channel has one kernel, in numbers that suit the routine's pass for that. */
export function isDepthwise([filters, channels]: Shape, conv: Convolution): boolean {
  const { groups, kernel, stride } = conv;
  const fits = groups >= 16 && groups <= 4096 && sizeOf(kernel) <= 128 && groups * sizeOf(kernel) <= MAX_SCRATCH / 2;
  const patch = sizeOf(stride.map((step, axis) => PATCH_SIDE * step + reachOf(conv, axis)));
  return filters === groups && channels === 1 && fits && 16 * patch <= MAX_SCRATCH;
}

export function takesWinograd(images: number, weight: Shape, conv: Convolution, target: Shape): boolean {
  const fits = weight.slice(0, 2).every((count) => count % 16 === 0 && count <= MAX_DEPTH);
  return fits && suitsWinograd(images, weight, conv, target, LEAST_TILES);
}

function describe(images: number, weightShape: Shape, conv: Convolution, isBackward: boolean): Problem | undefined {
  const [own, taps] = [[weightShape[1], weightShape[0] / conv.groups], sizeOf(conv.kernel)];
  if (Math.max(taps, sizeOf(conv.stride)) > MAX_DEPTH || sizeOf(weightShape) > 2 ** 25) return undefined;
  const { groups } = conv;
  const [channels, filters] = isBackward ? own.toReversed() : own;
  const target = isBackward ? conv.input.map((length, axis) => partsOf(length, conv.stride[axis])) : conv.output;
  const [pixels, tiles] = [1, 4].map((side) => images * sizeOf(target.map((length) => partsOf(length, side))));
  const isWinograd = takesWinograd(images, weightShape, conv, target);
  const method = isWinograd ? "winograd" : isDepthwise(weightShape, conv) ? "depthwise" : "direct";
  return { conv, isBackward, method, images, groups, channels, filters, taps, places: isWinograd ? tiles : pixels };
}

function run(
  problem: Problem,
  pass: Pass,
  operands: Value[],
  share: Share,
  tasks: number,
  shape: Shape,
  { bias, norm, residual, range = [-Infinity, Infinity] }: Finish = {},
): Value {
  const { conv, isBackward, method, images, groups, channels, filters } = problem;
  const { device, dtype } = operands[0];
  const [perChannel, whole] = [
    [bias, ...(norm ?? Array<undefined>(3))].map((each) => each && stored(each)),
    residual && storedInLayout(residual, true),
  ];
  const inputs = [...operands, ...[...perChannel, whole].map((each) => each ?? operands[0])];
  const integers = [
    [Number(pass === "pack"), Number(isBackward), images, groups, channels, filters],
    [share.pixels ?? 0, share.columns ?? 0, share.filters ?? 0, share.channels],
    [share.isUnpacked, bias, norm, residual].map((step) => (step ? 1 : 0)),
    ...conv.padding.map(([before], axis) => [
      ...[conv.input, conv.output, conv.kernel, conv.stride, conv.dilation].map((numbers) => numbers[axis]),
      before,
    ]),
  ].flat();
  const routine = cpuRoutine(device, "conv-channels-last", {
    ELEMENT: DTYPES[dtype].stored,
    IS_BFLOAT: Number(dtype === "bfloat16"),
    METHOD: method,
    IS_GRADIENT: Number(pass === "weightGradient"),
  });
  return callRoutine(
    { ...routine, inputs, integers, floats: range, tasks },
    pass === "convolve" ? dtype : "float32",
    shape,
  );
}

/** Whole vectors of channels, if they fit, whose windows have about `depth` elements. */
function channelsFor({ channels, taps }: Problem, depth: number): number {
  const most = Math.min(Math.max(Math.floor(depth / taps / 16), 1) * 16, Math.floor(MAX_DEPTH / taps));
  return most < 16 ? evenPart(channels, most) : Math.min(evenPart(channels, most, 16), most);
}

function blocksOf({ method, groups, channels, filters }: Problem, blockChannels: number): number {
  return method === "depthwise" ? 1 : groups * partsOf(filters, PANEL) * partsOf(channels, blockChannels);
}

function pack(problem: Problem, weight: Value): Value {
  const { method, groups, channels, filters, taps } = problem;
  const share = { channels: channelsFor(problem, 128) };
  const shape = [
    groups,
    partsOf(filters, PANEL),
    method === "winograd" ? 36 : taps,
    channels,
    Math.min(partsOf(filters, 16) * 16, PANEL),
  ];
  return run(problem, "pack", [stored(weight), stored(weight)], share, blocksOf(problem, share.channels), shape);
}

function mostPlaces({ method, channels }: Problem): number {
  if (method !== "winograd") return TASK_PIXELS;
  return Math.min(Math.floor((MAX_SCRATCH / 36 - 32) / (channels + PANEL) / 6) * 6, channels <= 128 ? 24 : 48);
}

function convolveDepthwise(problem: Problem, operands: Value[], target: Shape, size: number, finish?: Finish): Value {
  const { conv, isBackward, images, groups } = problem;
  const [height, length] = target.map((each, axis) => (isBackward ? partsOf(each, conv.stride[axis]) : each));
  const [down, across] = isBackward ? [1, 1] : conv.stride;
  const columns = evenPart(length, across > 1 ? PATCH_SIDE / 2 : PATCH_SIDE, RUN);
  const rows = evenPart(height, down > 1 ? RUN : 2 * RUN);
  const share = { pixels: rows * columns, columns, channels: 32 };
  const rectangles = images * (isBackward ? sizeOf(conv.stride) : 1) * partsOf(height, rows) * partsOf(length, columns);
  return run(problem, "convolve", operands, share, rectangles * partsOf(groups, share.channels), [size], finish);
}

/** The convolution of `source`, or going backward the gradient of its input. Undefined if the kernel or the stride is too large. */
export function convolveChannelsLast(
  source: Value,
  weight: Value,
  conv: Convolution,
  isBackward: boolean,
  finish?: Finish,
): Value | undefined {
  const problem = describe(source.shape[0], weight.shape, conv, isBackward);
  if (!problem) return undefined;
  const { method, images, groups, filters, places } = problem;
  const isWinograd = method === "winograd";
  const shape = [images, groups * filters, ...(isBackward ? conv.input : conv.output)];
  const seen = (result: Value): Value => viewInLayout(result, shape, true);
  const asGiven = (): Value[] => [storedInLayout(source, true), stored(weight)];
  if (method === "depthwise") return seen(convolveDepthwise(problem, asGiven(), shape.slice(2), sizeOf(shape), finish));
  // Transformed weights that outgrow the caches, or serve few tiles, are better made by each task as it goes.
  const pairs = filters * problem.channels;
  if (isWinograd && pairs >= (places <= 128 ? 128 : 512) ** 2) {
    const own = { pixels: evenPart(places, 66, 6), filters: PANEL, channels: 32, isUnpacked: true };
    const count = (): number => partsOf(filters, PANEL) * partsOf(places, own.pixels);
    while (count() < enoughTasks() / 2 && own.pixels > 18) own.pixels = partsOf(own.pixels / 2, 6) * 6;
    return seen(run(problem, "convolve", asGiven(), own, count(), [sizeOf(shape)], finish));
  }
  // For few pixels, a pass that packs the weights would take longer than reading them does.
  const isUnpacked = method === "direct" && !isBackward && source.dtype !== "bfloat16" && places <= 4 * MAX_PIXELS;
  const share = {
    pixels: evenPart(places, isUnpacked ? MAX_PIXELS : mostPlaces(problem), 6),
    filters: evenPart(filters, isWinograd ? MAX_DEPTH : 512, PANEL),
    channels: isWinograd ? 128 : channelsFor(problem, BLOCK_DEPTH),
    isUnpacked,
  };
  const phases = isBackward ? sizeOf(conv.stride) : 1;
  const tasks = (): number => groups * phases * partsOf(filters, share.filters) * partsOf(places, share.pixels);
  // Tasks that share pixels each gather them, and those that share filters each pack them, so one for each core will do.
  const areFew = (): boolean => tasks() < enoughTasks() && !(isUnpacked && tasks() === enoughTasks() / 2);
  while (areFew() && share.filters > PANEL) share.filters = partsOf(share.filters / 2, PANEL) * PANEL;
  while (areFew() && share.pixels > 12) share.pixels = partsOf(share.pixels / 2, 6) * 6;
  const inputs = isUnpacked ? asGiven() : [storedInLayout(source, true), pack(problem, weight)];
  return seen(run(problem, "convolve", inputs, share, tasks(), [sizeOf(shape)], finish));
}

export function weightGradientChannelsLast(
  input: Value,
  gradient: Value,
  conv: Convolution,
  shape: Shape,
): Value | undefined {
  const problem = describe(input.shape[0], shape, conv, false);
  if (!problem) return undefined;
  const { method, groups, channels, taps, places } = problem;
  const isWinograd = method === "winograd";
  const share = { pixels: 0, channels: isWinograd ? evenPart(channels, 64, 16) : channelsFor(problem, BLOCK_DEPTH) };
  const blocks = blocksOf(problem, share.channels);
  const least = method === "direct" ? 1024 : 128;
  share.pixels = evenPart(places, Math.max(partsOf(places, partsOf(GRADIENT_TASKS, blocks)), least), 32);
  const chunks = partsOf(places, share.pixels);
  const tasks = (): number => chunks * blocksOf(problem, share.channels);
  while (tasks() < enoughTasks() && share.channels > 16) share.channels = partsOf(share.channels / 2, 16) * 16;
  const inputs = [input, gradient].map((value) => storedInLayout(value, true));
  const parts = run(problem, "weightGradient", inputs, share, tasks(), [chunks, ...shape]);
  if (method === "depthwise") return astype(addByTap(reshape(parts, [chunks, taps, groups]), shape), input.dtype);
  return astype(chunks === 1 ? reshape(parts, shape) : sum(parts, { axes: [0] }), input.dtype);
}
