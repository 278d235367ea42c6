import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { inBothStyles } from "../support/tensors.js";
import { chooser, compareWithTorch, py } from "../support/torch.js";

const { int, one, floats, integers, halves } = chooser(7);
const HALF_TOLERANCE = { float16: 2e-3, bfloat16: 1.6e-2 };

/** Each gives the mask's input, for scores of this shape. Only "learned" has a gradient. */
const MASKS = {
  bool: ([batch, , queries, keys]) => integers([batch, 1, queries, keys], 0, 1, "bool"),
  padding: ([batch, , , keys]) => integers([batch, 1, 1, keys], 0, 1, "bool"),
  rows: ([, heads, queries]) => integers([heads, queries, 1], 0, 1, "bool"),
  fixed: ([, heads, queries, keys]) => integers([heads, queries, keys], -3, 3),
  learned: ([, , queries, keys]) => floats([queries, keys]),
};

/** Each cuts the heads from [batch, positions, heads × features], in our words and in PyTorch's. */
const CUTS = {
  split: {
    ours: (x, heads, keyHeads, depth) =>
      x
        .split([heads * depth, (heads + keyHeads) * depth], -1)
        .map((part) => part.reshape([...x.shape.slice(0, 2), -1, depth]).swapAxes(1, 2)),
    theirs: (heads, keyHeads, depth) =>
      `a.unflatten(2, (-1, ${depth})).transpose(1, 2).split(${py([heads, keyHeads, keyHeads])}, 1)`,
  },
  interleaved: {
    ours: (x, heads, _, depth) =>
      [0, 1, 2].map((at) =>
        x
          .reshape([...x.shape.slice(0, 2), heads, 3, depth])
          .slice("...", at, null)
          .swapAxes(1, 2),
      ),
    theirs: (heads, _, depth) => `a.unflatten(2, (${heads}, 3, ${depth})).permute(3, 0, 2, 1, 4)`,
  },
};

function attention(queries, keys, options = {}) {
  const { mask, causal = false, dtype = "float32", depth = 16, width = depth, scale, cut } = options;
  const { batch = int(1, 2), keyHeads = int(1, 2), shared = one(1, 1, 3) } = options;
  const heads = keyHeads * shared;
  const make = (shape) => (dtype === "float32" ? floats(shape) : halves(shape, dtype));
  const operands = cut
    ? [make([batch, queries, (heads + 2 * keyHeads) * depth])]
    : [
        make([batch, heads, queries, depth]),
        make([batch, keyHeads, keys, depth]),
        make([batch, keyHeads, keys, width]),
      ];
  const given = mask ? [MASKS[mask]([batch, heads, queries, keys])] : [];
  const added = !mask ? "0" : given[0].dtype === "bool" ? "x[-1].double().log()" : "x[-1]";
  const seen = `torch.ones(${queries}, ${keys}).tril(${causal === "end" ? keys - queries : causal ? 0 : keys}).log()`;
  const theirs = cut ? CUTS[cut].theirs(heads, keyHeads, depth) : "x[:3]";
  return {
    name: `attention with ${JSON.stringify(options)}`,
    inputs: [...operands, ...given],
    ours(...inputs) {
      const [q, k, v] = cut ? CUTS[cut].ours(inputs[0], heads, keyHeads, depth) : inputs;
      const ownMask = mask && (mask === "fixed" ? inputs.at(-1).astype("float32") : inputs.at(-1));
      return nn.attention(q, k, v, { mask: ownMask, causal, scale });
    },
    theirs: `F.scaled_dot_product_attention(*${theirs}, ${seen} + ${added}, scale=${py(scale)}, enable_gqa=True)`,
    tolerance: HALF_TOLERANCE[dtype],
  };
}

/** A shader is compiled for each pair of lengths and each kind of mask, so there are few of those. */
function randomAttention() {
  const length = () => one(int(1, 4), int(5, 70), int(60, 140), int(250, 330));
  const [depth, width] = one([16, 16], [16, 16], [5, 7]);
  const [mask, causal] = [one(undefined, undefined, "bool", "padding", "rows"), one(false, true, "end")];
  return attention(length(), length(), { mask, causal, depth, width });
}

compareWithTorch("random attention", Array.from({ length: 24 }, randomAttention), inBothStyles);

compareWithTorch(
  "attention",
  [
    attention(70, 130, { depth: 40, width: 72 }),
    attention(131, 20, { causal: "end" }),
    attention(17, 70, { mask: "fixed", causal: "end" }),
    attention(17, 70, { mask: "learned" }),
    attention(3, 41, { mask: "fixed", scale: -0.3 }),
    attention(1, 700, { depth: 80, width: 48 }),
    attention(67, 67, { causal: true, cut: "split", shared: 2 }),
    attention(9, 9, { cut: "interleaved", shared: 1, keyHeads: 2 }),
    attention(70, 70, { causal: true, cut: "split", dtype: "bfloat16" }),
    attention(20, 300, { dtype: "float16", causal: "end" }),
    // With this many heads, one threadgroup takes several tiles of keys.
    attention(260, 260, { causal: true, depth: 4, batch: 1, keyHeads: 64, shared: 1 }),
    attention(66, 66, { causal: true, depth: 4, batch: 12, keyHeads: 64, shared: 1, cut: "split" }),
    attention(9, 70, { depth: 200, width: 24 }),
    attention(6, 9, { depth: 300, width: 2, scale: 0.1 }),
    {
      name: "attention where a float mask hides a whole row with the least float",
      inputs: [floats([9, 16]), floats([70, 16]), floats([70, 16]), integers([9, 1], 0, 1, "bool")],
      ours: (q, k, v, rows) => nn.attention(q, k, v, { mask: tensor.where(rows, 0, -3.4028234e38) }),
      theirs: "(a @ b.T / 4 + torch.where(d, 0, -3.4028234e38)).softmax(-1) @ c",
    },
    {
      name: "attention's second derivative",
      inputs: [floats([2, 9, 96])],
      ours: tensor.grad((x) =>
        nn
          .attention(...CUTS.split.ours(x, 2, 2, 16), { causal: true })
          .sin()
          .sum(),
      ),
      theirs:
        "torch.autograd.grad((lambda q, k, v: (q @ k.mT / 4 + torch.ones(9, 9).tril().log()).softmax(-1) @ v)" +
        `(*${CUTS.split.theirs(2, 2, 16)}).sin().sum(), a, create_graph=True)[0]`,
    },
  ],
  inBothStyles,
);

compareWithTorch(
  "attention at a size for cuDNN",
  [
    attention(1030, 1030, { dtype: "float16", depth: 64, batch: 1, keyHeads: 2, shared: 2, causal: true }),
    attention(520, 1100, { dtype: "bfloat16", depth: 128, batch: 1, keyHeads: 4, shared: 1 }),
    attention(512, 512, { dtype: "bfloat16", depth: 64, batch: 4, keyHeads: 4, shared: 1, causal: true, cut: "split" }),
    // Tensor cores round the weights to halves. PyTorch's own gradients on a GPU are as far from the exact ones.
  ].map((each) => ({ ...each, tolerance: 2 * each.tolerance })),
);

describe("attention's gradient", () =>
  onEveryDevice(() =>
    inBothStyles(() =>
      it("takes memory in proportion to the positions, and not to their square", () => {
        const [short, long] = [512, 1024].map((positions) => {
          const inputs = [1, 2, 3].map((seed) => tensor.randn([positions, 16], { seed }).evaluate());
          const gradient = tensor.grad((operands) => nn.attention(...operands, { causal: true }).sum());
          return tensor.profile(() => gradient(inputs)).peakBytes;
        });
        expect(long).to.be.within(short, 2.1 * short);
        expect(long, "beside one matrix of scores").to.be.below((4 * 1024 ** 2) / 4);
      }),
    ),
  ));
