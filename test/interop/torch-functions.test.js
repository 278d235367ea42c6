// NumPy's everyday functions, resizing, recurrent layers and losses.
// PyTorch is the reference where it has the same meaning, since it also gives gradients.
import { nn, tensor } from "metalbook";
import { chooser, compareWithTorch, py } from "../support/torch.js";

const { int, one, shape, floats, doubles, integers } = chooser(Number(process.env.METALBOOK_SEED ?? 180));
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const listed = (data, lengths = [data.length], dtype = "float32") => ({ data, shape: lengths, dtype });
const joined = (...parts) => tensor.concat(parts.map((part) => part.flatten()));
const JOINED = "(lambda *parts: torch.cat([torch.as_tensor(part).flatten().double() for part in parts]))";
/** An expression of NumPy's, in which the inputs are arrays. */
const numpy = (expression) => `(lambda a, b=0, c=0: np.asarray(${expression}))(*[each.detach().numpy() for each in x])`;
const ODD = [3, NaN, -Infinity, 0, -0, 3, Infinity, NaN, -2, Infinity];

function einsumCase(equation, make = floats, lengths = {}) {
  const lengthOf = (label) => (lengths[label] ??= int(2, 6));
  const terms = equation.split("->")[0].replaceAll("...", "12").split(",");
  const inputs = terms.map((term) => make([...term.trim()].map(lengthOf)));
  return [inputs, (...x) => tensor.einsum(equation, ...x), `torch.einsum(${py(equation)}, *x)`];
}

function randomEquation() {
  const terms = times(int(2, 4), () => times(int(1, 3), () => one(..."ijklm")).join(""));
  const kept = [...new Set(terms.toReversed().join(""))].filter(() => one(true, false));
  return `${terms}->${kept.join("")}`;
}

const einsums = [
  ...["ij,jk", "bhqd, bhkd -> bhqk", "ii", "iji->ji", "ba", "aB,c", "...ij,j...->i...", ",i->i", "ij,jk,kl,l"].map(
    (each) => einsumCase(each),
  ),
  ...times(4, () => einsumCase(randomEquation())),
  einsumCase("ij,jk->ki", floats, { j: 0 }),
  einsumCase("ij,kj->ik", (lengths) => integers(lengths, -9, 9)),
  [[floats([4, 1, 2, 3]), floats([5, 3, 1])], (a, b) => tensor.einsum("...ij,...jk", a, b), "a @ b"],
  [[floats([2, 1]), floats([4, 3])], (a, b) => tensor.einsum("ij,jk", a, b), "torch.einsum('ij,jk', a, b)"],
  // From left to right, this would make a matrix of 5 billion elements.
  [times(3, () => floats([70000])), (a, b, c) => tensor.einsum("i,j,j->i", a, b, c), "a * (b @ c)"],
];

const quantiles = [
  [[floats(shape(3))], (a) => a.median(-2), "a.quantile(0.5, -2)"],
  [
    [floats([int(2, 5), int(300, 900)])],
    (a) => a.quantile([0, 0.31, 0.5, 1], 1),
    "a.quantile(torch.tensor([0, 0.31, 0.5, 1]), 1)",
  ],
  [
    [floats([3000], 1, 1.0001)],
    (a) => a.quantile(0.77, 0, { method: "lower" }),
    numpy("np.quantile(a, 0.77, method='lower')"),
    0,
  ],
  [
    [floats(shape(3))],
    (a) => a.quantile([[0.2, 0.9]], [2, 0], { keepDims: true }),
    numpy("np.quantile(a, [[0.2, 0.9]], (2, 0), keepdims=True)"),
  ],
  ...["linear", "lower", "higher", "nearest", "midpoint"].map((method) => [
    [integers([3, 61], -40, 40)],
    (a) => a.quantile([0.025, 0.125, 0.375, 0.9], 1, { method }),
    numpy(`np.quantile(a, [0.025, 0.125, 0.375, 0.9], 1, method='${method}')`),
  ]),
  [[listed([1, NaN, 2, 1, Infinity, Infinity, -Infinity, 4, 5], [3, 3])], (a) => a.median(1), numpy("np.median(a, 1)")],
  [[floats([2, 0])], (a) => a.median(1), "torch.full([2], torch.nan)"],
];

const ALL = { returnIndex: true, returnInverse: true, returnCounts: true };
const picks = [
  ...[
    [integers(shape(2, 40), -20, 20)],
    [listed(ODD)],
    [floats([0])],
    [integers([40, 2, 2], 0, 1), 0],
    [integers([2, 30], 0, 2), -1],
  ].map(([input, axis]) => [
    [input],
    (a) => joined(...Object.values(a.unique({ ...ALL, axis }))),
    numpy(`${JOINED}(*np.unique(a, True, True, True, ${py(axis)}))`),
  ]),
  ...[integers([3, int(40, 60), 70], 0, 1), listed(ODD), floats([2, 0]), integers([5], 0, 0)].map((input) => [
    [input],
    (a) => tensor.stack(a.nonzero()),
    numpy("a.nonzero()"),
  ]),
  [[floats([int(90, 99), 97])], (a) => a.select(a.mul(2).gt(1)), "a[a * 2 > 1]"],
  [[floats([3, 4, 5, 2]), integers([4, 5], 0, 1, "bool")], (a, b) => a.select(b, -3), "a[:, b]"],
  [[floats([4, 3])], (a) => a.select(a.sum(1).gt(99)), "a[a.sum(1) > 99]"],
];

const shapes = [
  ...times(3, () => {
    const [offset, axes] = [int(-3, 3), one([0, 1], [-1, 0], [2, 1])];
    return [
      [floats(shape(3))],
      (a) =>
        a
          .exp()
          .flip(1)
          .diagonal(offset, ...axes),
      `a.exp().flip(1).diagonal(${offset}, ${axes})`,
    ];
  }),
  [
    [floats([3, 4])],
    (a) => joined(a.trace(), a.trace(-1), a.diagonal(9), a.slice(0), tensor.diag(a, 1)),
    `${JOINED}(a.trace(), a.diag(-1).sum(), a[0], a.diag(1))`,
  ],
  ...[0, 2, -1].map((offset) => [[floats([4])], (a) => tensor.diag(a, offset), `a.diag(${offset})`]),
  ...[
    [int(-20, 20)],
    [-9, -1],
    [
      [2, -1, 1],
      [0, 1, 0],
    ],
  ].map(([shift, axis]) => [
    [floats(shape(2))],
    (a) => a.roll(shift, axis),
    `a.roll(${py(shift)}${axis === undefined ? "" : `, ${py(axis)}`})`,
  ]),
  [[floats(shape(2))], (a) => a.diff(), "a.diff()"],
  [
    [floats([5, 3]), floats([2, 3])],
    (a, b) => a.diff(0, { n: 3, prepend: b, append: 0 }),
    "a.diff(3, 0, b, torch.zeros(1, 3))",
  ],
  [[integers([9], 0, 1, "bool")], (a) => a.diff(), "a.diff()"],
  [[floats([2, 3]), floats([4])], (a, b) => tensor.outer(a, b), "a.flatten().outer(b)"],
  ...["xy", "ij"].map((indexing) => [
    [floats([2]), floats([3]), floats([4])],
    (...x) => tensor.stack(tensor.meshgrid(...x, { indexing })),
    `torch.stack(torch.meshgrid(*x, indexing='${indexing}'))`,
  ]),
  [
    [integers(shape(2), 0, 6)],
    (a) => joined(tensor.oneHot(a), tensor.oneHot(a, 9)),
    `${JOINED}(F.one_hot(a), F.one_hot(a, 9))`,
  ],
  [
    [listed(ODD)],
    (a) => a.nanToNum({ nan: 7, posInf: 8, negInf: 9 }).add(a.isInf()),
    "a.nan_to_num(7, 8, 9) + a.isinf()",
  ],
  [[listed(ODD)], (a) => a.nanToNum(), numpy("np.nan_to_num(a.astype('float32'))"), 0],
  [
    [listed([...ODD, 1.0005, 1.002], [12, 1]), listed([...ODD, 1])],
    (a, b) => tensor.isClose(a, b, { rtol: 1e-3, equalNaN: true }),
    "a.isclose(b, 1e-3, equal_nan=True)",
  ],
];

const histogramCase = (inputs, options, theirs) => [
  inputs,
  (a, weights) => joined(...Object.values(tensor.histogram(a, { ...options, weights }))),
  numpy(`${JOINED}(*np.histogram(${theirs}))`),
];
const counts = [
  [[integers([int(9000, 20000)], 0, 30)], (a) => tensor.bincount(a, { minLength: 40 }), "a.bincount(minlength=40)"],
  [[integers([500], 0, 9000)], (a) => tensor.bincount(a), "a.bincount()"],
  [[integers([0], 0, 0)], (a) => tensor.bincount(a, { minLength: 2 }), "a.bincount(minlength=2)"],
  [
    [integers([700], 0, 8), floats([700])],
    (a, weights) => tensor.bincount(a, { weights, length: 9 }),
    "torch.zeros(9).index_add(0, a, b)",
  ],
  histogramCase([floats(shape(2, 90))], {}, "a.astype('float32')"),
  histogramCase([integers([300], -20, 20)], { bins: 8, range: [-10, 10] }, "a, 8, (-10, 10)"),
  histogramCase([listed(ODD)], { bins: [-Infinity, 0, 0.5, 3] }, "a, [-np.inf, 0, 0.5, 3]"),
  histogramCase(
    [floats([99]), floats([99], 0)],
    { bins: [-1, 0, 1.5], density: true },
    "a, [-1, 0, 1.5], density=True, weights=b",
  ),
  histogramCase([listed([4, 4])], { bins: 3 }, "a, 3"),
  histogramCase([floats([0])], { bins: 2 }, "a, 2"),
  ...["left", "right"].flatMap((side) => [
    [
      [listed(ODD), listed([...ODD, 1, 9])],
      (a, b) => tensor.searchSorted(a.sort(), b, { side }),
      numpy(`np.sort(a).searchsorted(b, '${side}')`),
    ],
    [
      [integers([3, int(1, 70)], 0, 20), integers([3, 30], -1, 21)],
      (a, b) => tensor.searchSorted(a.sort(), b, { side }),
      `torch.searchsorted(a.sort()[0], b, side='${side}')`,
    ],
  ]),
];

const knots = () => listed([-1.5, -1, 0.25, 0.5, 1.75]);
const statistics = [
  [
    [listed([...ODD, ...knots().data, 0.3]), knots(), floats([5])],
    (a, b, c) => tensor.interp(a, b, c, { right: 7 }),
    numpy("np.interp(a, b, c, right=7)"),
  ],
  [
    [floats([20], -9, 9), floats([6], -9, 9), floats([6])],
    (a, b, c) => tensor.interp(a, b, c, { period: 4 }),
    numpy("np.interp(a, b, c, period=4)"),
    1e-4,
  ],
  [
    [floats([9]), listed([0.5]), listed([3])],
    (a, b, c) => tensor.interp(a, b, c, { left: 1 }),
    numpy("np.interp(a, b, c, left=1)"),
  ],
  [
    [integers([9], 17e8, 17e8 + 9), listed([17e8 + 1, 17e8 + 8], [2], "int32"), floats([2])],
    tensor.interp,
    numpy("np.interp(a, b, c)"),
  ],
  [
    [floats(shape(2)), knots(), floats([5])],
    tensor.interp,
    "c[0] + ((a[..., None] - b[:-1]) / b.diff()).clamp(0, 1) @ c.diff()",
  ],
  [[floats([int(2, 6), int(9, 50)])], (a) => tensor.cov(a), "a.cov()"],
  [
    [floats([30, 3]), floats([30])],
    (a, b) => tensor.cov(a, b, { rowVar: false, ddof: 0 }),
    "torch.vstack([a.T, b]).cov(correction=0)",
  ],
  [[integers([9], 17e8, 17e8 + 9)], (a) => tensor.cov(a), numpy("np.cov(a)")],
  [[floats([int(9, 50), 4])], (a) => tensor.corrcoef(a, { rowVar: false }), "a.T.corrcoef()"],
  [[floats([9]), floats([9])], tensor.corrcoef, "torch.stack(x).corrcoef()"],
];

const keywords = (options) =>
  Object.entries(options)
    .map(([name, value]) => `${name.replace(/[A-Z]/g, "_$&").toLowerCase()}=${py(value)}`)
    .join();

const sizes = (rank) => times(rank, () => int(1, 19));
const resizings = [
  [2, { size: sizes(2) }],
  [1, { scaleFactor: 1.7, mode: "nearest-exact" }],
  [2, { size: sizes(2), mode: "area" }],
  [1, { size: int(1, 19), mode: "linear", alignCorners: true }],
  [2, { scaleFactor: [2.3, 0.6], mode: "bilinear" }],
  [3, { size: sizes(3), mode: "trilinear" }],
  [2, { size: sizes(2), mode: "bicubic", alignCorners: one(true, false) }],
  [2, { size: [3, 17], mode: one("bilinear", "bicubic"), antialias: true }],
].map(([rank, options]) => [
  [floats([2, 3, ...times(rank, () => int(5, 13))])],
  (a) => nn.interpolate(a, options),
  `F.interpolate(a${(options.mode ?? "nearest").startsWith("nearest") ? ".float()" : ""}, ${keywords(options)})`,
]);
resizings.push([
  [integers([5, 4, 3], 0, 255, "uint8")],
  (a) => nn.interpolate(a, { scaleFactor: 2, layout: "NHWC" }),
  "a.repeat_interleave(2, 0).repeat_interleave(2, 1)",
]);

const recurrences = [
  ["LSTM", {}, [5, 2, 3]],
  ["LSTM", { numLayers: 2, bidirectional: true, batchFirst: true, projSize: 2 }, [6, 3, 3], [4, 6, 2], [4, 6, 4]],
  ["GRU", { numLayers: 2, bidirectional: true }, [int(1, 6), 2, 3], [4, 2, 4]],
  ["GRU", { bias: false }, [4, 3], [1, 4]],
  ["GRU", {}, [1, 2, 3], [1, 2, 4]],
  ["GRU", { bidirectional: true }, [3, 2, 3], [2, 2, 4]],
  ["LSTM", { bidirectional: true, batchFirst: true }, [7, 3, 3], [2, 7, 4], [2, 7, 4]],
].map(([kind, options, ...given]) => {
  const parameters = Object.entries(new nn[kind](3, 4, { ...options, device: "cpu" }).parameters());
  const names = parameters.map(([name]) => name);
  const ours = (...x) => {
    const layer = Object.assign(
      new nn[kind](3, 4, options),
      Object.fromEntries(names.map((name, at) => [name, x[given.length + at]])),
    );
    return joined(...layer.forward(x[0], [undefined, x[1], x.slice(1, 3)][given.length - 1]).flat());
  };
  const state = ["None", "b", "(b, c)"][given.length - 1];
  return [
    [...given, ...parameters.map(([, each]) => each.shape)].map((lengths) => floats(lengths, -1, 1)),
    ours,
    `(lambda y, s: ${JOINED}(y, *s))(*call(torch.nn.${kind}(3, 4, ${keywords(options)}), ${py(names)}, x[${given.length}:], a, ${state}))`,
  ];
});

const losses = [
  ["l1Loss", {}],
  ["huberLoss", { delta: 0.7, reduction: "none" }],
  ["klDiv", { reduction: "batchmean" }],
  ["klDiv", { reduction: "sum", logTarget: true }],
].map(([name, options]) => [
  [floats([4, 7]), floats([4, 7], 0.01, 1)],
  (a, b) => nn[name](a, b, options),
  `F.${name.replace(/[A-Z]/, "_$&").toLowerCase()}(a, b, ${keywords(options)})`,
]);

const caseOf = ([inputs, ours, theirs, tolerance]) => ({ inputs, ours, theirs, tolerance });

// One step in float32 would spoil these.
const float64 = [
  einsumCase("ij,jk,k", doubles),
  [[doubles([60])], (a) => a.quantile([0.1, 0.7]), "a.quantile(torch.tensor([0.1, 0.7]))"],
  [[doubles([3, 9])], (a) => tensor.corrcoef(a), "a.corrcoef()"],
  [
    [doubles([9], 0, 1)],
    (a) => tensor.interp(a, [0.1, 0.7], [0.2, 0.9]),
    numpy("np.interp(a, [0.1, 0.7], [0.2, 0.9])"),
  ],
  histogramCase([doubles([50], 1, 1 + 1e-9), doubles([50])], {}, "a, weights=b"),
].map((each) => ({ ...caseOf(each), tolerance: 1e-13 }));

compareWithTorch(
  "everyday functions",
  [
    ...[einsums, quantiles, picks, shapes, counts, statistics, resizings, recurrences, losses].flat().map(caseOf),
    ...float64,
  ],
  undefined,
  ["cpu", "cuda"],
);
