// The memory-bound kernels between products. The large cases are past the size from which a GPU thread moves packs.
import { nn, tensor } from "metalbook";
import { inBothStyles } from "../support/tensors.js";
import { chooser, compareWithTorch } from "../support/torch.js";

const { floats, integers, halves } = chooser(5);
const HALF = 1.6e-2;

const layerNorm = (a, weight, bias) => nn.layerNorm(a, { weight, bias });
const F_LAYER_NORM = (x) => `F.layer_norm(${x}, b.shape, b, c)`;

const norms = [
  [3, 5],
  [40, 130],
  [3, 4100],
  [350, 384],
  [4200, 32],
  [2100, 65],
  [67, 2052],
  [9, 20000],
].flatMap((shape) => {
  const inputs = [floats(shape), floats(shape.slice(-1)), floats(shape.slice(-1))];
  return [
    { inputs, ours: (a, b, c) => layerNorm(a, b, c).add(a), theirs: `${F_LAYER_NORM("a")} + a` },
    {
      inputs: inputs.slice(0, 2),
      ours: (a, weight) => nn.rmsNorm(a.mul(weight), { weight }),
      theirs: "F.rms_norm(a * b, b.shape, b, 1e-6)",
    },
  ];
});

const rows = [
  [7, 11],
  [1400, 96],
  [7, 20001],
  [5, 30000],
].flatMap((shape) => {
  const inputs = [floats(shape, -6, 6), floats(shape), integers(shape.slice(0, 1), 0, shape[1] - 1)];
  return [
    { inputs: inputs.slice(0, 2), ours: (a, b) => a.mul(b).softmax(), theirs: "(a * b).softmax(-1)" },
    { inputs: inputs.slice(0, 1), ours: (a) => a.logSoftmax(), theirs: "a.log_softmax(-1)" },
    {
      inputs,
      ours: (a, b, c) => nn.crossEntropy(a.add(b), c, { labelSmoothing: 0.1, reduction: "none" }),
      theirs: 'F.cross_entropy(a + b, c, label_smoothing=0.1, reduction="none")',
    },
  ];
});

/** The gradient of a gradient's weighted sum. */
const secondOrder = (name, inputs, ours, theirs) => ({
  name: `second derivative of ${name}`,
  inputs,
  ours: (...given) =>
    tensor.grad((a) =>
      ours(a, ...given.slice(1))
        .sin()
        .sum(),
    )(given[0]),
  theirs: `torch.autograd.grad((${theirs}).sin().sum(), a, create_graph=True)[0]`,
  tolerance: 1e-4,
});

const heads = (a) => a.split(3, -1).map((part) => part.reshape([...a.shape.slice(0, 2), 4, -1]).swapAxes(1, 2));
const HEADS = "[p.reshape(*a.shape[:2], 4, -1).swapaxes(1, 2) for p in (a + b).chunk(3, -1)]";

const views = [
  ...[
    [2, 3, 24],
    [8, 130, 384],
  ].map((shape) => ({
    inputs: [floats(shape), floats(shape.slice(-1))],
    ours: (a, b) => heads(a.add(b)).reduce((product, part) => product.mul(part).sin()),
    theirs: `(lambda q, k, v: ((q * k).sin() * v).sin())(*${HEADS})`,
  })),
  {
    inputs: [floats([6, 10])],
    ours: (a) =>
      a
        .slice([0, 4], [1, 9, 2])
        .mul(a.slice([5, 1, -1], [3, 7]))
        .add(a.transpose().slice([2, 6], [2, 6])),
    theirs: "a[0:4, 1:9:2] * a[2:6, 3:7].flip(0) + a.T[2:6, 2:6]",
  },
  {
    inputs: [floats([4, 5, 6]), floats([5, 1])],
    ours: (a, b) => a.mul(b).reshape([10, 12]).slice([1, 9], [3, 8]).add(a.mul(b).transpose().slice(2, 1).sum()),
    theirs: "(a * b).reshape(10, 12)[1:9, 3:8] + (a * b).permute(2, 1, 0)[2, 1].sum()",
  },
  {
    inputs: [floats([4, 5, 6]), floats([6])],
    ours: (a, b) => a.add(b).swapAxes(0, 1).reshape([20, 6]).slice([3, 17]).tanh(),
    theirs: "(a + b).swapaxes(0, 1).reshape(20, 6)[3:17].tanh()",
  },
  {
    inputs: [halves([520, 264], "bfloat16"), halves([256], "bfloat16")],
    ours: (a, b) =>
      a
        .slice(null, [8])
        .mul(b)
        .add(a.slice(null, [3, 259])),
    theirs: "a[:, 8:] * b + a[:, 3:259]",
    tolerance: HALF,
  },
  { inputs: [floats([3, 208, 256])], ours: (a) => a.swapAxes(1, 2).exp(), theirs: "a.swapaxes(1, 2).exp()" },
  { inputs: [halves([272, 512], "bfloat16")], ours: (a) => a.transpose().neg(), theirs: "-a.T", tolerance: HALF },
  { inputs: [floats([300, 512])], ours: (a) => a.transpose().exp().flip(0), theirs: "a.T.exp().flip(0)" },
];

const sums = [
  [1500, 384],
  [400, 384],
  [20, 8192],
  [140000, 4],
].flatMap((shape) =>
  [0, 1].map((axis) => ({
    inputs: [floats(shape), floats(shape)],
    ours: (a, b) => a.mul(b).sum(axis).sin(),
    theirs: `(a * b).sum(${axis}).sin()`,
    tolerance: 2e-3,
  })),
);

const lookUps = [
  [[5, 7], [3, 400], 0],
  [[300, 33], [5000], 0],
  [[4100, 67], [700], 0],
  [[3, 4, 5], [100], 1],
  [[900, 2], [20], 0],
  [[2, 3], [], 0],
].map(([table, ids, axis]) => ({
  inputs: [floats(table), integers(ids, 0, table[axis] - 1)],
  ours: (a, b) => a.gather(b, axis),
  theirs: axis === 0 ? "a[b]" : "a[:, b]",
}));

compareWithTorch(
  "row kernels and views",
  [
    ...norms,
    ...rows,
    ...views,
    ...sums,
    ...lookUps,
    {
      inputs: [halves([1400, 96], "bfloat16"), integers([1400], 0, 95)],
      ours: nn.crossEntropy,
      theirs: "F.cross_entropy(a, b)",
      tolerance: HALF,
    },
    {
      inputs: [floats([350, 384]), floats([384]), floats([384]), { ...integers([384, 8], -1, 1), dtype: "float32" }],
      ours: (a, b, c, d) => nn.autocast("bfloat16", () => layerNorm(a, b, c).matmul(d)),
      theirs: `${F_LAYER_NORM("a")} @ d`,
      tolerance: HALF,
    },
    secondOrder(
      "layer norm",
      [floats([5, 9]), floats([9]), floats([9])],
      (a, b, c) => layerNorm(a, b, c).mul(a),
      `${F_LAYER_NORM("a")} * a`,
    ),
    secondOrder(
      "softmax",
      [floats([5, 9])],
      (a) => a.softmax().add(a.logSoftmax()),
      "a.softmax(-1) + a.log_softmax(-1)",
    ),
    secondOrder("cross entropy", [floats([5, 9]), integers([5], 0, 8)], nn.crossEntropy, "F.cross_entropy(a, b)"),
    secondOrder("slices", [floats([5, 9])], (a) => a.slice([1, 4]).mul(a.slice(0)), "a[1:4] * a[0]"),
    secondOrder("a lookup", [floats([5, 9]), integers([40], 0, 4)], (a, b) => a.gather(b), "a[b]"),
  ],
  inBothStyles,
);
