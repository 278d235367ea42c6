import { nn, tensor } from "metalbook";
import { inBothStyles } from "../support/tensors.js";
import { chooser, compareWithTorch, py } from "../support/torch.js";

const draw = chooser(2);
const { int, one, floats, integers, halves } = draw;
const times = (count, make) => Array.from({ length: count }, make).flat();
const HALF_TOLERANCE = { float16: 2e-3, bfloat16: 1.6e-2 };

const ACTIVATIONS = {
  relu6: "relu6",
  leakyRelu: "leaky_relu",
  elu: "elu",
  selu: "selu",
  gelu: "gelu",
  silu: "silu",
  mish: "mish",
  softplus: "softplus",
  softsign: "softsign",
  logSigmoid: "logsigmoid",
  hardSigmoid: "hardsigmoid",
  hardSwish: "hardswish",
};

compareWithTorch("activations and losses", [
  ...Object.entries(ACTIVATIONS).map(([name, theirs]) => ({
    inputs: [floats([int(200, 300)], -9, 9)],
    ours: (a) => nn[name](a),
    theirs: `F.${theirs}(a)`,
    tolerance: 2e-6,
  })),
  {
    inputs: [floats([99], -9, 9)],
    ours: (a) => nn.gelu(a, { approximate: "tanh" }),
    theirs: 'F.gelu(a, approximate="tanh")',
  },
  { inputs: [floats([9, 4]), floats([4])], ours: nn.leakyRelu, theirs: "F.prelu(a, b)" },
  { inputs: [floats([9, 40], -9, 9), integers([9], 0, 39)], ours: nn.crossEntropy, theirs: "F.cross_entropy(a, b)" },
  {
    inputs: [floats([4, 5, 6]), integers([4, 6], 0, 4)],
    ours: (a, b) => nn.crossEntropy(a, b, { axis: 1, ignoreIndex: 2, labelSmoothing: 0.2 }),
    theirs: "F.cross_entropy(a, b, ignore_index=2, label_smoothing=0.2)",
  },
  {
    inputs: [floats([9, 7]), floats([9, 7])],
    ours: (a, b) => nn.crossEntropy(a, b.softmax(), { reduction: "none", labelSmoothing: 0.1 }),
    theirs: 'F.cross_entropy(a, b.softmax(-1), reduction="none", label_smoothing=0.1)',
  },
  { inputs: [floats([9, 3]), floats([9, 3])], ours: nn.mseLoss, theirs: "F.mse_loss(a, b)" },
  {
    inputs: [floats([30], -30, 30), floats([30], 0, 1)],
    ours: (a, b) => nn.binaryCrossEntropy(a, b, { reduction: "sum" }),
    theirs: 'F.binary_cross_entropy_with_logits(a, b, reduction="sum")',
  },
]);

/** Runs an operation of ours with the channels last, between transposes. */
const channelsLast = (x, run) => {
  const axes = [...x.shape.keys()];
  const layout = x.shape.length === 3 ? "NLC" : "NHWC";
  return run(x.transpose([0, ...axes.slice(2), 1]).evaluate(), layout).transpose([0, -1, ...axes.slice(1, -1)]);
};

function convolution(rank, transposed) {
  const each = (least, most) => Array.from({ length: rank }, () => int(least, most));
  const [kernel, stride, padding, dilation, groups] = [each(1, 4), each(1, 3), each(0, 2), each(1, 2), one(1, 1, 2, 3)];
  const [channels, filters] = [one(1, 2, 5), one(1, 4, 19)];
  const outputPadding = transposed ? stride.map((step) => int(0, step - 1)) : undefined;
  const options = { stride, padding, dilation, groups, ...(transposed && { outputPadding }) };
  const weight = transposed ? [channels * groups, filters, ...kernel] : [filters * groups, channels, ...kernel];
  const run = (x, w, bias, layout) =>
    nn[`conv${transposed ? "Transpose" : ""}${rank}d`](x, w, { ...options, bias, layout });
  const isLast = rank < 3 && one(false, false, true);
  return {
    inputs: [
      floats([int(1, 3), channels * groups, ...each(7, rank < 3 ? 21 : 9)]),
      floats(weight),
      floats([filters * groups]),
    ],
    ours: (a, b, c) => (isLast ? channelsLast(a, (x, layout) => run(x, b, c, layout)) : run(a, b, c)),
    theirs: transposed
      ? `F.conv_transpose${rank}d(a, b, c, ${[stride, padding, outputPadding, groups, dilation].map(py)})`
      : `F.conv${rank}d(a, b, c, ${[stride, padding, dilation, groups].map(py)})`,
  };
}

/** Large enough for cuDNN, and for several blocks and tasks on the CPU. */
function largeConvolution(input, weight, options, dtype, isLast) {
  const make = (shape) => (dtype === "float32" ? floats(shape) : halves(shape, dtype));
  const run = (x, w, layout) => nn.conv2d(x, w, { ...options, layout });
  return {
    name: `conv2d in ${dtype}${isLast ? ", channels last" : ""}`,
    inputs: [make(input), make(weight)],
    ours: (a, b) => (isLast ? channelsLast(a, (x, layout) => run(x, b, layout)) : run(a, b)),
    theirs: `F.conv2d(a, b, None, ${[options.stride ?? 1, options.padding ?? 0, 1, options.groups ?? 1].map(py)})`,
    tolerance: HALF_TOLERANCE[dtype],
    gradients: input[0] > 1,
  };
}

function pooling(rank, kind) {
  const each = (least, most) => Array.from({ length: rank }, () => int(least, most));
  const [size, stride, ceilMode, counts, dilation] = [
    each(2, 4),
    each(1, 3),
    one(true, false),
    one(true, false),
    each(1, 2),
  ];
  const padding = size.map((length) => int(0, length >> 1));
  const options = { stride, padding, ceilMode, ...(kind === "max" ? { dilation } : { countIncludePad: counts }) };
  const run = (x, layout) => nn[`${kind}Pool${rank}d`](x, size, { ...options, layout });
  const isLast = one(false, false, true);
  const settings = [size, stride, padding, ...(kind === "max" ? [dilation, ceilMode] : [ceilMode, counts])];
  return {
    inputs: [{ ...integers([2, 3, ...each(8, 15)], -4, 4), dtype: "float32" }],
    ours: (a) => (isLast ? channelsLast(a, run) : run(a)),
    theirs: `F.${kind}_pool${rank}d(a, ${settings.map(py)})`,
  };
}

compareWithTorch("convolution and pooling", [
  ...times(9, () => convolution(2, false)),
  ...times(3, () => [convolution(1, false), convolution(2, true)]),
  convolution(1, true),
  convolution(3, false),
  {
    inputs: [floats([3, 9, 8]), floats([5, 3, 4, 3])],
    ours: (a, b) => nn.conv2d(a, b, { padding: "same" }),
    theirs: "F.conv2d(F.pad(a, (1, 1, 1, 2)), b)",
  },
  {
    inputs: [floats([2, 4, 5]), floats([4, 3, 3])],
    ours: (a, b) => nn.convTranspose1d(a, b, { dilation: 3, outputPadding: 2 }),
    theirs: "F.conv_transpose1d(a, b, dilation=3, output_padding=2)",
  },
  largeConvolution([2, 70, 40, 37], [50, 70, 3, 3], { padding: 1 }, "float32"),
  largeConvolution([1, 300, 30, 30], [40, 300, 1, 1], {}, "float32", true),
  largeConvolution([1, 3, 9, 2500], [20, 3, 7, 7], { padding: 3, stride: 2 }, "float32"),
  largeConvolution([1, 64, 28, 28], [64, 32, 3, 3], { padding: 1, groups: 2 }, "float16", true),
  largeConvolution([1, 3, 75, 90], [32, 3, 7, 6], { padding: [3, 2], stride: 2 }, "float16", true),
  largeConvolution([1, 64, 28, 28], [128, 64, 3, 3], { stride: 2 }, "bfloat16"),
  ...times(4, () => [pooling(2, "max"), pooling(2, "avg")]),
  pooling(1, "max"),
  pooling(1, "avg"),
  {
    inputs: [floats([2, 3, 7, 10])],
    ours: (a) => nn.adaptiveAvgPool2d(a, [3, 4]),
    theirs: "F.adaptive_avg_pool2d(a, (3, 4))",
  },
  { inputs: [floats([2, 3, 7, 7])], ours: (a) => nn.adaptiveAvgPool2d(a, 1), theirs: "F.adaptive_avg_pool2d(a, 1)" },
  {
    inputs: [floats([2, 3, 8, 8]), floats([4, 3, 3, 3]), floats([4]), floats([4], 0.5, 2), floats([4])],
    ours: (a, b, c, d, weight) =>
      nn.convNormActivation(a, b, { norm: { mean: c.detach(), variance: d.detach(), weight }, activation: "silu" }),
    theirs: "F.silu(F.batch_norm(F.conv2d(a, b), c.detach(), d.detach(), e))",
  },
]);

compareWithTorch(
  "norms",
  [
    ...[5, 100, 1300].map((length) => ({
      inputs: [floats([3, 4, length], 5, 9), floats([length]), floats([length])],
      ours: (a, weight, bias) => nn.layerNorm(a, { weight, bias }),
      theirs: "F.layer_norm(a, b.shape, b, c)",
    })),
    {
      inputs: [floats([3, 4, 6]), floats([4, 6])],
      ours: (a, weight) => nn.rmsNorm(a, { weight }),
      theirs: "F.rms_norm(a, b.shape, b, 1e-6)",
    },
    {
      inputs: [halves([9, 70], "float16")],
      ours: (a) => nn.layerNorm(a, { eps: 0.1 }),
      theirs: "F.layer_norm(a, (70,), eps=0.1)",
      tolerance: 1e-3,
    },
    {
      inputs: [floats([3, 4, 5, 6]), floats([4]), floats([4])],
      ours: (a, weight, bias) => channelsLast(a, (x, layout) => nn.batchNorm(x, { weight, bias, layout })),
      theirs: "F.batch_norm(a, None, None, b, c, training=True)",
    },
    {
      inputs: [floats([2, 6, 5]), floats([6]), floats([6])],
      ours: (a, weight, bias) => nn.groupNorm(a, 3, { weight, bias }),
      theirs: "F.group_norm(a, 3, b, c)",
    },
  ],
  inBothStyles,
);

/** Gives both layers the same random state, by PyTorch's names, and compares their outputs and all their gradients. */
function layer(make, theirs, shape, { run = (ours, x) => ours.forward(x), inputs = "a", result = "" } = {}) {
  const state = Object.entries(make().state());
  const names = state.map(([name]) => name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`));
  return {
    name: theirs,
    inputs: [floats(shape), ...state.map(([name, { shape }]) => floats(shape, name.endsWith("Var") ? 0.2 : -0.6, 0.6))],
    ours: (x, ...tensors) => {
      const given = tensors.map((each, index) => [
        names[index],
        names[index].includes("running") ? each.detach() : each,
      ]);
      return run(make().load(Object.fromEntries(given)), x);
    },
    theirs: `call(${theirs}, ${py(names)}, x[1:], ${inputs})${result}`,
    tolerance: 1e-4,
  };
}

const sequence = (layers) => `torch.nn.Sequential(__import__("collections").OrderedDict(${layers}))`;
const encoder = "torch.nn.TransformerEncoderLayer(16, 4, 24, dropout=0, batch_first=True";

compareWithTorch("layers", [
  layer(() => new nn.Linear(7, 5), "torch.nn.Linear(7, 5)", [2, 3, 7]),
  layer(() => new nn.Conv1d(4, 6, 3, { groups: 2 }), "torch.nn.Conv1d(4, 6, 3, groups=2)", [2, 4, 9]),
  layer(() => new nn.ConvTranspose2d(4, 3, 2, { stride: 2 }), "torch.nn.ConvTranspose2d(4, 3, 2, 2)", [2, 4, 3, 3]),
  layer(() => new nn.BatchNorm1d(4).eval(), "torch.nn.BatchNorm1d(4).eval()", [5, 4]),
  layer(() => new nn.RMSNorm(6), "torch.nn.RMSNorm(6, 1e-6)", [5, 6]),
  layer(
    () => new nn.ConvBlock(3, 5, 3, { stride: 2 }),
    sequence("conv=torch.nn.Conv2d(3, 5, 3, 2, 1, bias=False), norm=torch.nn.BatchNorm2d(5), act=torch.nn.ReLU()"),
    [2, 3, 7, 7],
  ),
  layer(() => new nn.ResidualBlock(3, 5, { stride: 2 }), "BasicBlock(3, 5, 2)", [2, 3, 7, 7]),
  layer(
    () => new nn.FeedForward(6, 10, { activation: "gelu" }),
    sequence("linear1=torch.nn.Linear(6, 10), act=torch.nn.GELU(), linear2=torch.nn.Linear(10, 6)"),
    [5, 6],
  ),
  layer(() => new nn.MultiHeadAttention(16, 4), "torch.nn.MultiheadAttention(16, 4, batch_first=True)", [2, 9, 16], {
    run: (ours, x) => ours.forward(x, { context: x.slice(null, [2]) }),
    inputs: "a, a[:, 2:], a[:, 2:]",
    result: "[0]",
  }),
  layer(() => new nn.TransformerEncoderLayer(16, 4, { hidden: 24 }), `${encoder})`, [2, 9, 16]),
  layer(
    () => new nn.TransformerEncoderLayer(16, 4, { hidden: 24, normFirst: true }),
    `${encoder}, norm_first=True)`,
    [2, 9, 16],
    {
      run: (ours, x) => ours.forward(x, { causal: true }),
      inputs: "a, torch.ones(9, 9).triu(1) > 0",
    },
  ),
  {
    name: "running statistics",
    inputs: [floats([3, 4, 5, 2])],
    ours: (a) => {
      const norm = new nn.BatchNorm2d(4);
      [a, a.exp()].forEach((x) => norm.forward(x));
      return tensor.stack([norm.runningMean, norm.runningVar]);
    },
    theirs: "[n := torch.nn.BatchNorm2d(4), n(a), n(a.exp()), torch.stack([n.running_mean, n.running_var])][-1]",
  },
  ...[
    ["SGD", { lr: 0.1 }, "lr=0.1"],
    [
      "SGD",
      { lr: 0.1, momentum: 0.9, nesterov: true, weightDecay: 0.1 },
      "lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.1",
    ],
    ["Adam", { lr: 0.1, betas: [0.8, 0.9], weightDecay: 0.1 }, "lr=0.1, betas=(0.8, 0.9), weight_decay=0.1"],
    ["AdamW", { lr: 0.1 }, "lr=0.1"],
  ].map(([name, options, theirs]) => ({
    inputs: [floats([30])],
    ours: (a) => {
      const optimizer = new nn[name](a, options);
      for (let step = 0; step < 6; step++) optimizer.step(nn.clipGradNorm(optimizer.target.cos().mul(step), 9));
      return optimizer.target;
    },
    theirs: `optimize(a, lambda p: torch.optim.${name}(p, ${theirs}))`,
  })),
]);
