// What a convolutional network's training step runs, which is other code than its inference.
import { nn, tensor } from "metalbook";
import { inBothStyles } from "../support/tensors.js";
import { chooser, compareWithTorch, py } from "../support/torch.js";

const { int, one, floats, integers, halves } = chooser(16);
const times = (count, make) => Array.from({ length: count }, make).flat();
const pair = (least, most) => [int(least, most), int(least, most)];
const TOLERANCES = { float32: 2e-5, float16: 2e-3, bfloat16: 1.6e-2 };

/** The value of `work` while it is being differentiated. */
const whileTraining =
  (work) =>
  (...inputs) => {
    let result;
    tensor.grad((watched) => (result = work(...watched)).sum())(inputs);
    return result;
  };

/** The result as training computes it, and the gradients. */
const trained = ({ ours, ...rest }) => [
  { ...rest, ours },
  { ...rest, name: `in training, ${rest.name ?? rest.theirs}`, ours: whileTraining(ours), gradients: false },
];

function convolution(input, weight, options = {}, dtype = "float32") {
  const { stride = 1, padding = 0, dilation = 1, groups = 1, outputPadding } = options;
  const make = (shape) => (dtype === "float32" ? floats(shape) : halves(shape, dtype));
  const theirs = outputPadding
    ? `F.conv_transpose2d(a, b, None, ${[stride, padding, outputPadding, groups, dilation].map(py)})`
    : `F.conv2d(a, b, None, ${[stride, padding, dilation, groups].map(py)})`;
  return trained({
    name: `${theirs} in ${dtype}`,
    inputs: [make(input), make(weight)],
    ours: (a, b) => (outputPadding ? nn.convTranspose2d : nn.conv2d)(a, b, options),
    theirs,
    tolerance: TOLERANCES[dtype],
  });
}

const geometry = () => ({ stride: pair(1, 3), padding: pair(0, 3), dilation: pair(1, 2) });

function anyConvolution(dtype) {
  const [groups, channels, filters] = [one(1, 1, 1, 2), one(1, 3, 8, 18, 37, 70), one(1, 3, 16, 21, 66, 130)];
  const input = [int(1, 3), groups * channels, ...pair(9, 17)];
  return convolution(input, [groups * filters, channels, ...pair(1, 4)], { ...geometry(), groups }, dtype);
}

function transposed() {
  const [options, channels] = [geometry(), one(5, 32)];
  const outputPadding = options.stride.map((step) => int(0, step - 1));
  return convolution([2, channels, ...pair(8, 11)], [channels, one(1, 3, 20), ...pair(2, 4)], {
    ...options,
    outputPadding,
  });
}

function depthwise(dtype) {
  const groups = one(3, 16, 27, 80);
  return convolution(
    [int(1, 4), groups, ...pair(13, 20)],
    [groups, 1, ...pair(1, 7)],
    { ...geometry(), groups },
    dtype,
  );
}

function winograd(dtype) {
  const [channels, filters] = [16 * int(1, 5), 16 * int(1, 5)];
  return convolution([int(3, 5), channels, ...pair(11, 19)], [filters, channels, 3, 3], { padding: pair(0, 3) }, dtype);
}

/** The gradient of a gradient, both with respect to the first input. */
function secondOrder(inputs, ours, theirs) {
  return {
    name: `the second derivative of ${theirs}`,
    inputs,
    ours: (a, ...rest) =>
      tensor.grad((x) =>
        ours(x, ...rest)
          .sin()
          .sum(),
      )(a),
    theirs: `torch.autograd.grad((${theirs}).sin().sum(), a, create_graph=True)[0]`,
    tolerance: 1e-4,
  };
}

compareWithTorch(
  "training a convolution",
  [
    ...times(8, () => anyConvolution("float32")),
    ...times(4, () => anyConvolution("bfloat16")),
    ...times(3, transposed),
    ...times(4, () => depthwise("float32")),
    ...depthwise("bfloat16"),
    ...times(4, () => winograd("float32")),
    ...winograd("bfloat16"),
    ...winograd("float16"),
    // The sum over the batch is in several chunks.
    ...convolution([9, 16, 30, 32], [16, 16, 3, 3], { padding: 1 }),
    ...convolution([5, 32, 24, 24], [24, 32, 1, 1]),
    ...convolution([4, 144, 8, 12], [160, 144, 3, 3], { padding: 1 }),
    ...convolution([3, 288, 7, 7], [272, 288, 3, 3], { padding: 1 }),
    ...convolution([2, 8, 9, 9], [8, 8, 1, 1], { stride: 3 }),
    secondOrder(
      [floats([2, 3, 7, 8]), floats([4, 3, 3, 2], -0.5, 0.5)],
      (a, b) => nn.conv2d(a, b, { stride: 2, padding: 1 }),
      "F.conv2d(a, b, None, 2, 1)",
    ),
    secondOrder(
      [floats([4, 3, 3, 2], -0.5, 0.5), floats([2, 3, 7, 8])],
      (a, b) => nn.conv2d(b, a, { stride: 2 }),
      "F.conv2d(b, a, None, 2)",
    ),
  ],
  inBothStyles,
);

function batchNorm(shape, layout) {
  const channels = shape.at(layout ? -1 : 1);
  const normalized = (x) => `F.batch_norm(${x}, None, None, b, c, training=True)`;
  return {
    inputs: [floats(shape), floats([channels]), floats([channels])],
    ours: (a, weight, bias) => nn.batchNorm(a, { weight, bias, layout }),
    theirs: layout ? `${normalized("a.movedim(-1, 1)")}.movedim(1, -1)` : normalized("a"),
  };
}

/** Distinct elements and ties, after a convolution that leaves them alone but for their layout. */
function pooling(kind) {
  const [size, stride, ceilMode, channels] = [pair(2, 4), pair(1, 3), one(true, false), one(3, 20, 260)];
  const padding = size.map((length) => int(0, length >> 1));
  const [counts, dilation] = [one(true, false), pair(1, 2)];
  const options = { stride, padding, ceilMode, ...(kind === "max" ? { dilation } : { countIncludePad: counts }) };
  const settings = [size, stride, padding, ...(kind === "max" ? [dilation, ceilMode] : [ceilMode, counts])];
  const identity = () => tensor.eye(channels).reshape([channels, channels, 1, 1]);
  return trained({
    inputs: [{ ...integers([2, channels, ...pair(8, 13)], -4, 4), dtype: "float32" }],
    ours: (a) => nn[`${kind}Pool2d`](nn.conv2d(a, identity()), size, options),
    theirs: `F.${kind}_pool2d(a, ${settings.map(py)})`,
  });
}

const normed = (x, weight) => nn.batchNorm(nn.conv2d(x, weight, { padding: 1 }));
const theirNormed = (x, weight) => `F.batch_norm(F.conv2d(${x}, ${weight}, padding=1), None, None, training=True)`;

compareWithTorch(
  "training with batch norm and pooling",
  [
    batchNorm([700, 5]),
    batchNorm([3, 530, 2, 2]),
    batchNorm([2, 3, 900]),
    batchNorm([300, 3, 7]),
    batchNorm([30, 20, 16, 16]),
    batchNorm([30, 16, 16, 20], "NHWC"),
    batchNorm([3, 9, 9, 530], "NHWC"),
    {
      name: "a mean that is a thousand times the deviation",
      inputs: [floats([40, 3, 30, 30], 999, 1001)],
      ours: (a) => nn.batchNorm(a),
      theirs: "F.batch_norm(a, None, None, training=True)",
      tolerance: 5e-4,
    },
    ...trained({
      name: "a residual block",
      inputs: [floats([8, 32, 24, 24]), floats([32, 32, 3, 3]), floats([32, 32, 3, 3])],
      ours: (a, b, c) => {
        const h = normed(a, b).tanh();
        return normed(normed(h, c).tanh(), b).add(h).tanh().mean([2, 3]);
      },
      theirs: `[h := ${theirNormed("a", "b")}.tanh(), (${theirNormed(`${theirNormed("h", "c")}.tanh()`, "b")} + h).tanh().mean((2, 3))][1]`,
      tolerance: 1e-4,
    }),
    ...times(3, () => [...pooling("max"), ...pooling("avg")]),
    secondOrder(
      [floats([4, 3, 5]), floats([3])],
      (a, weight) => nn.batchNorm(a, { weight }),
      "F.batch_norm(a, None, None, b, training=True)",
    ),
    secondOrder(
      [floats([2, 3, 7, 8])],
      (a) => nn.maxPool2d(a, 3, { stride: 2, padding: 1 }),
      "F.max_pool2d(a, 3, 2, 1)",
    ),
    secondOrder(
      [floats([2, 3, 7, 8])],
      (a) => nn.avgPool2d(a, 3, { stride: 2, padding: 1 }),
      "F.avg_pool2d(a, 3, 2, 1)",
    ),
  ],
  inBothStyles,
);
