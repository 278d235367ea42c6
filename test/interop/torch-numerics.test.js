// float64, complex64, FFTs and linear algebra, with their gradients. Complex numbers go in and out as their parts.
import { nn, tensor } from "metalbook";
import { chooser, compareWithTorch, py } from "../support/torch.js";

const { int, one, shape, floats, doubles, integers } = chooser(Number(process.env.METALBOOK_SEED ?? 18));
const { fft, linalg } = tensor;
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at)).flat();
const sumOf = (terms) => terms.reduce((sum, term) => sum.add(term));
const joined = (...parts) => tensor.concat(parts.map((part) => part.flatten()));
const JOINED = "(lambda *parts: torch.cat([part.flatten() for part in parts]))";

// A sum of functions is one shader, and one step in float32 would spoil it.
const functions = [
  [-4, 4, "neg abs sign square exp exp2 expm1 sin cos atan sinh cosh"],
  [-4, 4, "tanh asinh erf sigmoid relu floor ceil round trunc"],
  [0.05, 9, "sqrt rsqrt reciprocal log log2 log10 log1p"],
  [-0.95, 0.95, "tan asin acos atanh"],
  [1.1, 9, "acosh"],
].map(([least, most, names]) => ({
  inputs: [doubles(shape(2, 9), least, most)],
  ours: (a) => sumOf(names.split(" ").map((name) => a[name]())),
  theirs: names.replace(/\w+/g, "a.$&()").replaceAll(" ", " + "),
}));
const activations = ["gelu silu mish softplus softsign", "elu selu relu6 leakyRelu logSigmoid hardSwish"].map(
  (names) => ({
    inputs: [doubles([50], -7, 7)],
    ours: (a) => sumOf(names.split(" ").map((name) => nn[name](a))),
    theirs: names.toLowerCase().replace("leaky", "leaky_").replace(/\w+/g, "F.$&(a)").replaceAll(" ", " + "),
  }),
);
const matrix = () => doubles([int(3, 9), int(40, 90)]);
const float64 = [
  ...functions,
  ...activations,
  [[doubles([50], -7, 7)], (a) => nn.gelu(a, { approximate: "tanh" }), "F.gelu(a, approximate='tanh')"],
  [
    [doubles([7, 1], 0.1), doubles([5], 0.1)],
    (a, b) => a.pow(b).add(a.mod(b)).add(a.atan2(b)).add(a.maximum(b)).div(b).mul(0.1).sub(a.clip(0.3, 1.1)),
    "(a**b + a % b + a.atan2(b) + a.maximum(b)) / b * 0.1 - a.clip(0.3, 1.1)",
  ],
  [[doubles([9]), doubles([9])], (a, b) => a.floorDiv(b).add(a.round(9)), "(a // b + a.round(decimals=9)).detach()"],
  [
    [doubles([3], 0.1), integers([3], 2, 9)],
    (a, b) => b.pow(a).add([0.1, 0.2, 0.3]),
    "b**a + torch.tensor([0.1, 0.2, 0.3])",
  ],
  [
    [matrix()],
    (a) => joined(a.sum(0), a.mean(1), a.prod(0), a.max(1)),
    `${JOINED}(a.sum(0), a.mean(1), a.prod(0), a.amax(1))`,
  ],
  [
    [matrix()],
    (a) => joined(a.std(1), a.norm(), a.logSumExp(1)),
    `${JOINED}(a.std(1, correction=0), a.norm(), a.logsumexp(1))`,
  ],
  [[matrix()], (a) => a.cumsum(1).add(a.cumprod(0)), "a.cumsum(1) + a.cumprod(0)"],
  [[matrix()], (a) => a.softmax().add(a.logSoftmax(0)), "a.softmax(1) + a.log_softmax(0)"],
  [
    [doubles([3, 70], 1, 1 + 1e-8)],
    (a) => joined(a.argsort(), a.argmax(1), a.topK(3).indices),
    `${JOINED}(a.argsort(), a.argmax(1), a.topk(3)[1])`,
  ],
  [
    [matrix()],
    (a) => a.sort().gather([2, 0, 2]).pad(1, { value: 0.1 }),
    "F.pad(a.sort()[0][[2, 0, 2]], (1, 1, 1, 1), value=0.1)",
  ],
  [
    [doubles([5, 3]), doubles([3, 3])],
    (a, b) => a.scatter([1, 4, 1], b, 0, { add: true }),
    "a.index_add(0, torch.tensor([1, 4, 1]), b)",
  ],
  ...times(3, () => {
    const [rows, depth, columns] = [int(2, 420), int(2, 300), int(2, 220)];
    return [[[doubles([rows, depth]), doubles([columns, depth])], (a, b) => a.matmul(b.transpose()), "a @ b.T"]];
  }),
  [[doubles([2, 1, 5, 7]), doubles([3, 7, 4]), doubles([4])], (a, b, c) => a.matmul(b).matmul(c), "a @ b @ c"],
];

const PARTS = (code) => `(lambda z, w=None: torch.view_as_real((${code}) + 0j))(*map(torch.complex, x[::2], x[1::2]))`;
function ofComplex(shapes, ours, theirs) {
  return {
    name: theirs,
    inputs: shapes.flatMap((each) => [floats(each), floats(each)]),
    ours: (...parts) => {
      const result = ours(...shapes.map((_, at) => tensor.complex(parts[2 * at], parts[2 * at + 1])));
      return tensor.stack([result.real(), result.imag()], -1);
    },
    theirs: PARTS(theirs),
    tolerance: 3e-6,
  };
}
const complex64 = [
  ofComplex(
    [[4, 1], [5]],
    (z, w) => z.mul(w.conj()).sub(z.div(w)).add(w.square().neg()),
    "z * w.conj() - z / w - w * w",
  ),
  ofComplex(
    [[9]],
    (z) => z.exp().mul(z.abs()).add(z.angle()).add(z.reciprocal()),
    "z.exp() * z.abs() + z.angle() + 1 / z",
  ),
  ofComplex(
    [[5, 70]],
    (z) => joined(z.sum(0), z.mean(1), z.gather([3, 3])),
    `${JOINED}(z.sum(0), z.mean(1), z[[3, 3]])`,
  ),
];

// Every radix, larger primes, and the shortest.
const LENGTHS = [1, 2, 512, 60, 7 * 11 * 13, 17, 2 * 1031, int(2, 300), int(2, 300)];
const transforms = LENGTHS.map((length, at) => {
  const name = ["fft", "ifft", "rfft", "irfft"][at % 4];
  const lengths = shape(int(1, 3), 4);
  const [axis, norm] = [int(0, lengths.length - 1), one("backward", "forward", "ortho")];
  return ofComplex(
    [lengths.with(axis, Math.max(length + one(0, -3, 3), 1))],
    (z) => fft[name](name === "rfft" ? z.real() : z, { n: length, axis, norm }),
    `torch.fft.${name}(${name === "rfft" ? "z.real" : "z"}, ${length}, ${axis}, "${norm}")`,
  );
});
transforms.push(
  ofComplex([[3, 9]], (z) => fft.irfft(z), "torch.fft.irfft(z)"),
  ofComplex([[3, 2, 120]], (z) => fft.rfft(z.real()), "torch.fft.rfft(z.real)"),
  // Too long for threadgroup memory.
  ofComplex([[2, 4609]], (z) => fft.rfft(fft.irfft(z).square()), "torch.fft.rfft(torch.fft.irfft(z).square())"),
  ofComplex([[2, 5, 8]], (z) => fft.fftshift(fft.fft2(z)), "torch.fft.fftshift(torch.fft.fft2(z))"),
  ofComplex(
    [[5, 2, 8]],
    (z) => fft.ifft2(fft.ifftshift(z, 0), { s: [4, 6], axes: [2, 0] }),
    "torch.fft.ifft2(torch.fft.ifftshift(z, 0), (4, 6), (2, 0))",
  ),
);

const gram = (a) => a.matmul(a.swapAxes(-1, -2));
// A vector's sign is arbitrary, so only what does not depend on it is compared.
const FACTORISATIONS = {
  square: [
    [linalg.inv, "torch.linalg.inv(a)"],
    [(a) => joined(linalg.det(a), ...Object.values(linalg.slogdet(a))), `${JOINED}(a.det(), *a.slogdet())`],
    [(a) => linalg.cholesky(gram(a)), "torch.linalg.cholesky(a @ a.mT)"],
    [
      (a) => (({ values, vectors }) => joined(values, vectors.square()))(linalg.eigh(a.add(a.swapAxes(-1, -2)))),
      `(lambda w, v: ${JOINED}(w, v * v))(*torch.linalg.eigh(a + a.mT))`,
    ],
    [linalg.solve, "torch.linalg.solve(a, b)", 2],
  ],
  any: [
    [(a) => joined(...Object.values(linalg.qr(a))), `${JOINED}(*torch.linalg.qr(a))`],
    [
      (a) => (({ u, s, vh }) => joined(u.square(), s, vh.square(), u.matmul(vh)))(linalg.svd(a)),
      `(lambda u, s, vh: ${JOINED}(u * u, s, vh * vh, u @ vh))(*torch.linalg.svd(a, full_matrices=False))`,
    ],
    [linalg.pinv, "torch.linalg.pinv(a)"],
    [linalg.lstsq, "torch.linalg.lstsq(a, b, driver='gelsd')[0]", 2],
  ],
};
const square = (size) => [size, size];
const SHAPES = {
  square: [square(1), [2, 3, ...square(int(2, 8))], square(int(9, 32)), square(int(66, 120))],
  any: [
    [2, 3, ...square(int(2, 8))],
    [int(70, 99), int(33, 69)],
    [2, int(2, 40), int(41, 80)],
    [int(2100, 3000), int(2, 9)],
  ],
};
const factorisations = Object.entries(FACTORISATIONS).flatMap(([kind, list]) =>
  list.flatMap(([ours, theirs, count = 1]) =>
    SHAPES[kind].map((each) => ({
      inputs: [doubles(each), doubles(each.with(-1, 2))].slice(0, count),
      ours,
      theirs,
      tolerance: 1e-8,
    })),
  ),
);
const ORDS = [1, -1, 2, -2, Infinity, -Infinity];
const ordOf = (ord) => (typeof ord === "string" ? py(ord) : `float('${ord}')`);
factorisations.push(
  ...[
    [1, [...ORDS, 0, 3]],
    [
      [2, 0],
      [...ORDS, "fro", "nuc"],
    ],
  ].map(([axis, ords]) => ({
    name: `norms over ${axis}`,
    inputs: [doubles([3, 4, 5])],
    ours: (a) => joined(...ords.map((ord) => linalg.norm(a, { ord, axis }))),
    theirs: `${JOINED}(${ords.map((ord) => `torch.linalg.norm(a, ${ordOf(ord)}, ${py(axis)})`)})`,
    gradients: false,
    tolerance: 1e-12,
  })),
  {
    inputs: [doubles([30, 3]), doubles([3, 8]), doubles([30])],
    ours: (a, b, c) => linalg.lstsq(a.matmul(b), c),
    theirs: "torch.linalg.pinv(a @ b) @ c",
    tolerance: 1e-9,
  },
);

const inFull = (each) => ({
  ...(Array.isArray(each) ? { inputs: each[0], ours: each[1], theirs: each[2] } : each),
  tolerance: 1e-12,
});
const cases = [...float64.map(inFull), ...complex64, ...transforms, ...factorisations];
compareWithTorch("Numerics", cases, undefined, ["cpu", "cuda"]);
