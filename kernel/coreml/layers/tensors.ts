// The layers that work on tensors of any rank.

import type { Value } from "../../graph/value.js";
import { where } from "../../ops/elementwise/apply.js";
import * as math from "../../ops/elementwise/elementwise.js";
import { triangle } from "../../ops/shapes/triangle.js";
import { broadcastTo, reshape } from "../../ops/shapes/views.js";
import type { Message } from "../format/message.js";
import type { Args } from "../run/args.js";
import { Known, type Item } from "../run/items.js";
import { activationOf } from "./activations.js";
import { call, like, type Layer, type Settings } from "./layer.js";

/** Layers that are an op with no settings. */
const PLAIN: Record<string, string> = {
  copy: "identity",
  getShape: "shape",
  logicalOr: "logical_or",
  logicalXor: "logical_xor",
  logicalNot: "logical_not",
  logicalAnd: "logical_and",
  addBroadcastable: "add",
  subtractBroadcastable: "sub",
  multiplyBroadcastable: "mul",
  divideBroadcastable: "real_div",
  floorDivBroadcastable: "floor_div",
  modBroadcastable: "mod",
  powBroadcastable: "pow",
  minBroadcastable: "minimum",
  maxBroadcastable: "maximum",
  whereNonZero: "non_zero",
};
const SAME_NAMES = "ceil floor sign round exp2 sin cos tan asin acos atan sinh cosh tanh atanh erf".split(" ");
const COMPARISONS = {
  equal: "equal",
  notEqual: "not_equal",
  lessThan: "less",
  lessEqual: "less_equal",
  greaterThan: "greater",
  greaterEqual: "greater_equal",
};
const REDUCTIONS = {
  reduceL1: "reduce_l1_norm",
  reduceL2: "reduce_l2_norm",
  reduceMax: "reduce_max",
  reduceMin: "reduce_min",
  reduceSum: "reduce_sum",
  reduceProd: "reduce_prod",
  reduceMean: "reduce_mean",
  reduceLogSum: "reduce_log_sum",
  reduceSumSquare: "reduce_sum_square",
  reduceLogSumExp: "reduce_log_sum_exp",
};
const SCATTER_MODES = ["update", "add", "sub", "mul", "div", "max", "min"];

function table(types: Record<string, string>, layerFor: (type: string) => Layer): Record<string, Layer> {
  return Object.fromEntries(Object.entries(types).map(([name, type]) => [name, layerFor(type)]));
}

/** An op whose settings include some of the layer's inputs, which are given by their place. */
function taking(
  type: string,
  settingsOf: (p: Message, inputs: readonly (Item | undefined)[], a: Args) => Settings,
): Layer {
  return (p) => (a) => call(a, type, settingsOf(p, a.items("values"), a));
}

/** Combines all of its inputs; or, given only one, that and its `alpha`. */
function combining(type: string, hasAlpha: boolean): Layer {
  return (p) => (a) => {
    const [first, ...others] = a.items("values");
    if (others.length === 0 && hasAlpha) return call(a, type, { y: p.number("alpha") });
    return others.reduce((x, y) => call(a, type, { x, y }) as Item, first);
  };
}

const unary: Layer = (p) => {
  const [alpha, epsilon] = [p.number("alpha"), p.number("epsilon") || 1e-6];
  const apply = p.member<(x: Value) => Value>("type", [
    math.sqrt,
    (x) => math.rsqrt(math.add(x, epsilon)),
    (x) => math.reciprocal(math.add(x, epsilon)),
    (x) => math.pow(x, alpha),
    math.exp,
    (x) => math.log(math.add(x, epsilon)),
    math.abs,
    (x) => math.maximum(x, alpha),
  ]);
  return (a) => apply(math.add(math.mul(a.x, p.number("scale") || 1), p.number("shift")));
};

const axisOf = (p: Message): Settings => ({ axis: p.number("axis") });
const positionOf = (p: Message): Settings => ({ axis: p.number("axis"), keep_dims: !p.flag("removeDim") });
const scattering = (p: Message, [data, indices, updates]: readonly (Item | undefined)[]): Settings => ({
  data,
  indices,
  updates,
  mode: p.member("mode", SCATTER_MODES),
});
/** No axes mean all of them, as in the builder. */
const axesOf = (p: Message, all: string): readonly number[] | undefined =>
  p.flag(all) || p.numbers("axes").length === 0 ? undefined : p.numbers("axes");
const sliceSettings = (p: Message): Settings => ({
  end: p.numbers("endIds"),
  stride: p.numbers("strides"),
  // A squeezed axis takes its index whatever the mask says.
  begin_mask: p.numbers("beginMasks").map((mask, axis) => (p.numbers("squeezeMasks")[axis] ? 0 : mask)),
  end_mask: p.numbers("endMasks"),
  squeeze_mask: p.numbers("squeezeMasks"),
});

export const TENSOR_LAYERS: Record<string, Layer> = {
  ...table(PLAIN, (type) => like(type)),
  ...table(COMPARISONS, (type) => combining(type, true)),
  ...table(REDUCTIONS, (type) => like(type, (p) => ({ axes: axesOf(p, "reduceAll"), keep_dims: p.flag("keepDims") }))),
  ...Object.fromEntries(SAME_NAMES.map((name) => [name, like(name)])),
  asinh: () => (a) => math.asinh(a.x),
  acosh: () => (a) => math.acosh(a.x),
  unary,
  add: combining("add", true),
  multiply: combining("mul", true),
  max: combining("maximum", false),
  min: combining("minimum", false),
  average: () => (a) =>
    math.div(
      a.tensors("values").reduce((sum, x) => math.add(sum, x)),
      a.items("values").length,
    ),
  activation: (p, read) => {
    const activate = activationOf(p, read);
    return (a) => activate(a, a.x);
  },
  clip: like("clip", (p) => ({ alpha: p.number("minVal"), beta: p.number("maxVal") })),
  clampedReLU: like("clamped_relu", (p) => ({ alpha: p.number("alpha"), beta: p.number("beta") })),
  gelu: like("gelu", (p) => ({ mode: p.member("mode", ["exact", "tanh_approximation", "sigmoid_approximation"]) })),
  whereBroadcastable: () => (a) => where(...(a.tensors("values") as [Value, Value, Value])),
  softmaxND: like("softmax", axisOf),
  layerNormalization: like("layer_norm", (p, read) => {
    const shape = p.numbers("normalizedShape");
    const [gamma, beta] = ["gamma", "beta"].map((name) => read(p.child(name), shape));
    return { gamma, beta, axes: shape.map((_, axis) => axis - shape.length), epsilon: p.number("eps") };
  }),
  argMax: like("reduce_argmax", positionOf),
  argMin: like("reduce_argmin", positionOf),
  argSort: like("argsort", (p) => ({ ...axisOf(p), ascending: !p.flag("descending") })),
  topK: taking("topk", (p, [, k]) => ({ ...axisOf(p), k: k ?? p.number("K"), ascending: p.flag("useBottomK") })),
  cumSum: taking("cumsum", (p, [, axis]) => ({
    axis: axis ?? p.number("axis"),
    exclusive: p.flag("excludeFinalSum"),
    reverse: p.flag("reverse"),
  })),

  transpose: like("transpose", (p) => ({ perm: p.numbers("axes") })),
  expandDims: like("expand_dims", (p) => ({ axes: p.numbers("axes") })),
  squeeze: like("squeeze", (p) => ({ axes: axesOf(p, "squeezeAll") })),
  flattenTo2D: like("flatten2d", axisOf),
  reshapeStatic: like("reshape", (p) => ({ shape: p.numbers("targetShape") })),
  rankPreservingReshape: like("reshape", (p) => ({ shape: p.numbers("targetShape") })),
  reshapeDynamic: taking("reshape", (_, [, shape]) => ({ shape })),
  reshapeLike: () => (a) => reshape(a.x, a.numeric("y").shape),
  broadcastToLike: () => (a) => broadcastTo(a.x, a.numeric("y").shape),
  broadcastToStatic: (p) => (a) => broadcastTo(a.x, p.numbers("targetShape")),
  broadcastToDynamic: () => (a) => broadcastTo(a.x, a.numbers("y")),
  tile: taking("tile", (p, [, reps]) => ({ reps: reps ?? p.numbers("reps") })),
  reverse: like("reverse", (p) => ({
    axes: p.numbers("reverseDim").flatMap((reverses, axis) => (reverses ? axis : [])),
  })),
  reverseSeq: taking("reverse_sequence", (p, [, lengths]) => ({
    lengths,
    batch_axis: p.number("batchAxis"),
    seq_axis: p.number("sequenceAxis"),
  })),
  stack: like("stack", axisOf),
  concatND: like("concat", (p) => ({ ...axisOf(p), interleave: p.flag("interleave") })),
  splitND: taking("split", (p, _, a) => ({
    ...axisOf(p),
    num_splits: p.number("numSplits") || a.node.outputs.length,
    split_sizes: p.numbers("splitSizes").length > 0 ? p.numbers("splitSizes") : undefined,
  })),
  sliceStatic: like("slice_by_index", (p) => ({ ...sliceSettings(p), begin: p.numbers("beginIds") })),
  sliceDynamic: taking("slice_by_index", (p, [, ...inputs]) => {
    const given = ["begin", "end", "stride", "begin_mask", "end_mask", "squeeze_mask"].slice(0, inputs.length);
    return { ...sliceSettings(p), ...Object.fromEntries(given.map((name, index) => [name, inputs[index]])) };
  }),
  sliceBySize: taking("slice_by_size", (p, _, a) => {
    const { shape } = a.numeric("x");
    const only = (number: number, otherwise: number): number[] =>
      shape.map(() => otherwise).with(p.number("axis"), number);
    return { begin: only(a.number("y"), 0), size: only(p.number("size"), -1) };
  }),
  slidingWindows: like("sliding_windows", (p) => ({
    ...axisOf(p),
    size: p.number("windowSize"),
    stride: p.number("step") || 1,
  })),
  constantPad: taking("pad", (p, _, a) => {
    const amounts = a.numbers("y", p.numbers("padAmounts"));
    const upTo = (length: number, at: number): number => Math.max(length - a.x.shape[at >> 1], 0);
    return { pad: p.flag("padToGivenOutputSizeMode") ? amounts.map(upTo) : amounts, constant_val: p.number("value") };
  }),
  matrixBandPart: like("band_part", (p) => ({ lower: p.number("numLower"), upper: p.number("numUpper") })),
  lowerTriangular: (p) => (a) => triangle("tril", a.x, p.number("k")),
  upperTriangular: (p) => (a) => triangle("triu", a.x, p.number("k")),

  gather: taking("gather", (p, [, indices]) => ({ ...axisOf(p), indices })),
  gatherAlongAxis: taking("gather_along_axis", (p, [, indices]) => ({ ...axisOf(p), indices })),
  gatherND: taking("gather_nd", (_, [, indices]) => ({ indices })),
  scatter: taking("scatter", (p, inputs) => ({ ...axisOf(p), ...scattering(p, inputs) })),
  scatterAlongAxis: taking("scatter_along_axis", (p, inputs) => ({ ...axisOf(p), ...scattering(p, inputs) })),
  scatterND: taking("scatter_nd", scattering),
  oneHot: taking("one_hot", (p, [indices, size]) => ({
    ...axisOf(p),
    indices,
    one_hot_vector_size: size ?? p.number("oneHotVectorSize"),
    on_value: p.number("onValue"),
    off_value: p.number("offValue"),
  })),

  loadConstantND: (p, read) => {
    const data = read(p.child("data"), p.numbers("shape"));
    // A short vector may be a shape, which planning needs to know.
    if (data.shape.length > 1 || data.size > 8) return () => data;
    const known = Object.assign(Known.read(data), { resident: data });
    return () => known;
  },
  fillStatic: like("fill", (p) => ({ shape: p.numbers("targetShape"), value: p.number("value") })),
  fillDynamic: taking("fill", (p, [shape]) => ({ shape, value: p.number("value") })),
  fillLike: taking("fill_like", (p, [like]) => ({ ref_tensor: like, value: p.number("value") })),
  rangeStatic: like("range_1d", (p) => ({
    start: p.number("startValue"),
    end: p.number("endValue"),
    step: p.number("stepSizeValue") || 1,
  })),
  rangeDynamic: taking("range_1d", (p, [end, start, step]) => ({
    end,
    start: start ?? p.number("startValue"),
    step: step ?? (p.number("stepSizeValue") || 1),
  })),
};
