import { tensor } from "metalbook";
import { inBothStyles } from "../support/tensors.js";
import { chooser, compareWithTorch, py } from "../support/torch.js";

const draw = chooser(1);
const { int, one, floats, integers } = draw;
const times = (count, make) => Array.from({ length: count }, make).flat();
const withTies = (shape) => ({ ...integers(shape, -3, 3), dtype: "float32" });

const DOMAINS = [
  [
    -4,
    4,
    "neg abs sign square exp exp2 expm1 sin cos atan sinh cosh tanh asinh erf sigmoid relu floor ceil round trunc",
  ],
  [0.05, 9, "sqrt rsqrt reciprocal log log2 log10 log1p"],
  [-0.95, 0.95, "tan asin acos atanh"],
  [1.1, 9, "acosh"],
];
const unary = DOMAINS.flatMap(([least, most, names]) =>
  names.split(" ").map((name) => ({
    inputs: [floats(draw.shape(int(1, 3), 9), least, most)],
    ours: (a) => a[name](),
    theirs: `torch.${name}(a)`,
  })),
);

/** Two shapes that broadcast to a third. */
function broadcasting() {
  const shape = draw.shape(int(1, 4));
  const part = () => shape.map((length) => one(length, length, 1)).slice(one(0, 0, 1));
  return [part(), part()];
}

const BINARY = { add: "add", sub: "sub", mul: "mul", div: "div", pow: "pow", mod: "remainder", atan2: "atan2" };
const COMPARING = {
  maximum: "maximum",
  minimum: "minimum",
  eq: "eq",
  ne: "ne",
  lt: "lt",
  le: "le",
  gt: "gt",
  ge: "ge",
};
const LOGICAL = { and: "logical_and", or: "logical_or", xor: "logical_xor" };
const INTEGRAL = { mod: "remainder", floorDiv: "floor_divide", mul: "mul", pow: "pow", bitwiseAnd: "bitwise_and" };
const BITS = {
  bitwiseOr: "bitwise_or",
  bitwiseXor: "bitwise_xor",
  leftShift: "bitwise_left_shift",
  rightShift: "bitwise_right_shift",
};
const binary = (table, inputsFor) =>
  Object.entries(table).map(([name, theirs]) => ({
    inputs: inputsFor(...broadcasting(), name),
    ours: (a, b) => a[name](b),
    theirs: `torch.${theirs}(a, b)`,
  }));

compareWithTorch("elementwise operations", [
  ...unary,
  ...binary(BINARY, (a, b, name) => [floats(a, name === "pow" ? 0.2 : -4, 4), floats(b, 0.5, 3)]),
  ...binary({ ...COMPARING, ...LOGICAL }, (a, b) => [withTies(a), withTies(b)]),
  ...binary({ ...INTEGRAL, ...BITS }, (a, b) => [integers(a, -20, 20), integers(b, 1, 5)]),
  {
    inputs: [floats([50], -9, 9), floats([50], -3, 3)],
    ours: (a, b) => a.floorDiv(b),
    theirs: "a.detach() // b.detach()",
  },
  { inputs: [integers([50], -9, 9), integers([50], -4, -1)], ours: (a, b) => a.floorDiv(b), theirs: "a // b" },
  { inputs: [withTies([40])], ours: (a) => a.clip(-1.5, 2.5), theirs: "a.clamp(-1.5, 2.5)" },
  { inputs: [withTies([40])], ours: (a) => a.pow(2).add(a.relu()).add(a.abs()), theirs: "a**2 + a.relu() + a.abs()" },
  { inputs: [floats([4, 9]), floats([9]), floats([4, 1])], ours: (a, b, c) => a.clip(b, c), theirs: "a.clamp(b, c)" },
  {
    inputs: [integers([3, 5], 0, 1, "bool"), floats([5]), floats([3, 1])],
    ours: tensor.where,
    theirs: "torch.where(a, b, c)",
  },
  {
    inputs: [floats([30], -1e-4, 1e-4)],
    ours: (a) => a.expm1().add(a.log1p()).add(a.erf()),
    theirs: "a.expm1() + a.log1p() + a.erf()",
    tolerance: 1e-6,
  },
  {
    name: "a second derivative",
    inputs: [floats([3, 4]), floats([4, 5], -1, 1)],
    ours: (a, b) => tensor.grad((x) => x.matmul(b).tanh().softmax().square().sum())(a),
    theirs: "torch.autograd.grad((a @ b).tanh().softmax(-1).square().sum(), a, create_graph=True)[0]",
  },
]);

function reduction(name, theirs, make = floats) {
  const shape = draw.shape(int(1, 4)).with(-1, one(3, 40, 130));
  const chosen = [...shape.keys()].filter(() => one(true, false));
  const [axes, keepDims] = [chosen.length > 0 ? chosen : [-1], one(true, false)];
  return {
    inputs: [make(shape)],
    ours: (a) => a[name](axes, { keepDims }),
    theirs: `${theirs}dim=${py(axes)}, keepdim=${py(keepDims)})`,
  };
}

function alongAnAxis(ours, theirs, make = floats, lengths = [5, 70, 1100]) {
  const rank = int(1, 3);
  const axis = int(0, rank - 1);
  const shape = draw.shape(rank, 4).with(axis, one(...lengths));
  return { inputs: [make(shape)], ours: (a) => ours(a, axis), theirs: theirs(axis) };
}

compareWithTorch(
  "reductions and rankings",
  [
    ...times(3, () => [reduction("sum", "a.sum("), reduction("max", "a.amax(", withTies)]),
    reduction("mean", "a.mean("),
    reduction("min", "a.amin(", withTies),
    reduction("var", "a.var(correction=0, "),
    reduction("std", "a.std(correction=0, "),
    reduction("norm", "torch.linalg.vector_norm(a, "),
    reduction("logSumExp", "a.logsumexp("),
    reduction("any", "a.any(", (shape) => integers(shape, 0, 1, "bool")),
    reduction("all", "a.all(", (shape) => integers(shape, 0, 30)),
    reduction("sum", "a.sum(", (shape) => integers(shape, -100, 100, "int8")),
    { inputs: [floats([6, 9])], ours: (a) => a.var(1, { ddof: 1 }), theirs: "a.var(1)" },
    { inputs: [withTies([30, 5])], ours: (a) => a.prod(1), theirs: "a.prod(1)" },
    { inputs: [withTies([30, 6])], ours: (a) => a.cumprod(1), theirs: "a.cumprod(1)" },
    ...times(2, () => [
      alongAnAxis(
        (a, axis) => a.argmax(axis),
        (axis) => `a.argmax(${axis})`,
        withTies,
      ),
      alongAnAxis(
        (a, axis) => a.argmin(axis),
        (axis) => `a.argmin(${axis})`,
        withTies,
      ),
      alongAnAxis(
        (a, axis) => a.softmax(axis),
        (axis) => `a.softmax(${axis})`,
      ),
      alongAnAxis(
        (a, axis) => a.logSoftmax(axis),
        (axis) => `a.log_softmax(${axis})`,
      ),
      alongAnAxis(
        (a, axis) => a.cumsum(axis),
        (axis) => `a.cumsum(${axis})`,
      ),
      alongAnAxis(
        (a, axis) => a.sort(axis),
        (axis) => `a.sort(dim=${axis}, stable=True).values`,
        withTies,
      ),
      alongAnAxis(
        (a, axis) => a.topK(4, axis).values,
        (axis) => `a.topk(4, ${axis}).values`,
      ),
    ]),
    alongAnAxis(
      (a, axis) => a.argsort(axis, { descending: true }),
      (axis) => `a.argsort(dim=${axis}, descending=True, stable=True)`,
      (shape) => integers(shape, -(2 ** 33), 2 ** 33, "int64"),
    ),
    { inputs: [floats([2, 20011], -9, 9)], ours: (a) => a.softmax(), theirs: "a.softmax(-1)" },
  ],
  inBothStyles,
);

function product(dtype) {
  const [rows, depth, columns] = [one(1, 7, 70), one(3, 64, 300), one(1, 17, 130)];
  const [left, right] = broadcasting().map((shape) => shape.slice(-2).map((length) => Math.min(length, 3)));
  const flipped = one(true, false);
  const make = (shape) => (dtype === "float32" ? floats(shape) : draw.halves(shape, dtype));
  return {
    name: `matmul in ${dtype}`,
    inputs: [make([...left, rows, depth]), make(flipped ? [...right, columns, depth] : [...right, depth, columns])],
    ours: (a, b) => a.matmul(flipped ? b.swapAxes(-1, -2) : b),
    theirs: flipped ? "a @ b.mT" : "a @ b",
    tolerance: { float32: 2e-5, float16: 1e-3, bfloat16: 8e-3 }[dtype],
  };
}

compareWithTorch(
  "products and indexing",
  [
    ...times(8, () => product("float32")),
    ...times(2, () => [product("float16"), product("bfloat16")]),
    { inputs: [floats([530, 260]), floats([530, 600])], ours: (a, b) => a.transpose().matmul(b), theirs: "a.T @ b" },
    { inputs: [floats([9]), floats([2, 9, 4])], ours: (a, b) => a.matmul(b), theirs: "a @ b" },
    { inputs: [integers([9, 20], -99, 99), integers([20, 5], -99, 99)], ours: (a, b) => a.matmul(b), theirs: "a @ b" },
    { inputs: [floats([3, 6, 4]), integers([2, 5], -6, 5)], ours: (a, b) => a.gather(b, 1), theirs: "a[:, b]" },
    { inputs: [floats([5, 6]), integers([5, 9], 0, 5)], ours: (a, b) => a.takeAlongAxis(b), theirs: "a.gather(1, b)" },
    {
      inputs: [floats([3, 5, 4]), integers([11], 0, 4), floats([3, 11, 4])],
      ours: (a, b, c) => a.scatter(b, c, 1, { add: true }),
      theirs: "a.index_add(1, b, c)",
    },
    {
      inputs: [floats([6, 4]), floats([3, 4])],
      ours: (a, b) => a.scatter([4, 0, -1], b),
      theirs: "a.index_copy(0, torch.tensor([4, 0, 5]), b)",
    },
    {
      inputs: [floats([5, 6]), integers([9, 6], 0, 4), floats([9, 6])],
      ours: (a, b, c) => a.putAlongAxis(b, c, 0, { add: true }),
      theirs: "a.scatter_add(0, b, c)",
    },
    {
      inputs: [floats([5, 6]), integers([5, 1], 0, 5)],
      ours: (a, b) => a.putAlongAxis(b, 7),
      theirs: "a.scatter(1, b, 7)",
    },
  ],
  inBothStyles,
);

const cube = () => floats(draw.shape(3).map((length) => length + 2));
const arranging = [
  [(a) => a.transpose([1, 2, 0]).reshape([-1]), "a.permute(1, 2, 0).reshape(-1)"],
  [(a) => a.slice([1, null, 2], -1, [null, -1]), "a[1::2, -1, :-1]"],
  [(a) => a.slice("...", 2).expandDims(1).flatten(1), "a[..., 2]"],
  [(a) => a.flip([0, 2]), "a.flip(0, 2)"],
  [
    (a) =>
      a
        .slice([0, 1])
        .squeeze()
        .broadcastTo([2, ...a.shape]),
    "a[0].expand(2, *a.shape)",
  ],
  [(a) => a.tile([2, 1, 1, 3]), "a.tile(2, 1, 1, 3)"],
  [(a) => a.repeat(3, 1), "a.repeat_interleave(3, 1)"],
  [(a) => a.tril(-1).add(a.triu(2).mul(2)), "a.tril(-1) + 2 * a.triu(2)"],
  [(a) => tensor.concat(a.split([1, 3], 2).reverse(), 2), "torch.cat(a.tensor_split([1, 3], 2)[::-1], 2)"],
  [(a) => tensor.stack([a, a.exp()], 2), "torch.stack([a, a.exp()], 2)"],
  [(a) => a.sliceUpdate(a.slice(0).square(), [1, 3]), "torch.cat([a[:1], a[:1] ** 2, a[:1] ** 2, a[3:]])"],
  [(a) => a.mul(a.detach()).astype("float32"), "a * a.detach()"],
  ...Object.entries({ constant: "constant", edge: "replicate", reflect: "reflect", wrap: "circular" }).map(
    ([mode, theirs]) => [
      (a) =>
        a.pad(
          [
            [0, 0],
            [1, 3],
            [2, 0],
          ],
          { mode },
        ),
      `F.pad(a, (2, 0, 1, 3), "${theirs}")`,
    ],
  ),
];
compareWithTorch(
  "arranging",
  arranging.map(([ours, theirs]) => ({ inputs: [cube()], ours, theirs })),
);
