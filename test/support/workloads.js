// Seeded work for every kind of operation, on the default device. As a program, it prints a hash of each result.
import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { nn, sampling, tensor } from "metalbook";

const uniform = (shape, seed) => tensor.rand(shape, { seed });
/** Exact on any device, unlike `randn`, so that every operation starts from the same bits. */
const signed = (shape, seed) => uniform(shape, seed).sub(0.5).evaluate();
const integers = (high, shape, seed) => tensor.randint(0, high, shape, { seed });
const gradientOf = (f, x) => tensor.grad((input) => f(input).square().sum())(x);

/** Any two devices give the same bits. */
export const EXACT = {
  rand: () => uniform([100_003], 1),
  randint: () => integers(1000, [100_003], 2),
  permutation: () => tensor.permutation(50_000, { seed: 3 }),
  "dropout's mask": () => nn.dropout(tensor.ones([10_000]), 0.3, { seed: 4 }).ne(0),
  "integer sums": () => integers(1000, [300, 1000], 5).mul(3).cumsum(1).sum(0),
  conversions: () => signed([10_000], 6).astype("float16").astype("bfloat16"),
  gather: () => signed([500, 40], 7).gather(integers(500, [900], 8)),
  argsort: () => integers(50, [20, 3000], 9).argsort(),
  topK: () => signed([4, 50_000], 10).topK(40).indices,
  max: () => signed([300, 1000], 11).max(0),
  ...Object.fromEntries(
    ["add", "sub", "mul", "div"].map((name) => [name, () => signed([10_000], 12)[name](uniform([10_000], 13))]),
  ),
  sqrt: () => uniform([10_000], 14).sqrt(),
};

/** Two devices differ by rounding. */
export const ROUNDED = {
  randn: () => tensor.randn([100_003], { seed: 1 }),
  "a fused chain": () => signed([10_000], 2).mul(3).add(0.1).tanh().exp(),
  sum: () => uniform([3_000_001], 3).sum(),
  "sums down columns": () => uniform([3001, 130], 4).sum(0),
  std: () => signed([7, 100_000], 5).std(1),
  cumsum: () => uniform([3, 2000], 6).cumsum(1),
  softmax: () => signed([9, 50_257], 7).softmax(),
  "adding scatter": () =>
    tensor.zeros([50, 8]).scatter(integers(50, [5000], 8), signed([5000, 8], 9), 0, { add: true }),
  "a wide product": () => signed([131, 700], 10).matmul(signed([700, 1003], 11)),
  "a deep product": () => signed([70, 5000], 12).matmul(signed([5000, 75], 13)),
  "a vector product": () => signed([3001], 14).matmul(signed([3001, 517], 15)),
  convolution: () => nn.conv2d(signed([1, 40, 45, 47], 16), signed([101, 40, 3, 3], 17), { padding: 1 }),
  "a convolution's gradient": () =>
    gradientOf((w) => nn.conv2d(signed([2, 16, 30, 30], 18), w, { stride: 2 }), signed([52, 16, 3, 3], 19)),
  attention: () => nn.attention(...[20, 21, 22].map((seed) => signed([1, 3, 301, 64], seed)), { causal: true }),
  "attention's gradient": () => gradientOf((q) => nn.attention(q, q, q), signed([1, 2, 130, 32], 23)),
  "an embedding's gradient": () => gradientOf((x) => x.gather(integers(30, [4000], 24)), signed([30, 16], 25)),
  layerNorm: () => nn.layerNorm(signed([70, 768], 26)),
  batchNorm: () => nn.batchNorm(signed([8, 6, 40, 40], 27)),
};

export const sampleTokens = () => sampling.sample(signed([1000, 2000], 1).mul(16), { topK: 50, topP: 0.9, seed: 2 });

/** Rounding grows from step to step, so this repeats only on one device. */
export function train() {
  tensor.seed(1);
  const [x, labels] = [tensor.randn([256, 64]), tensor.randint(0, 10, [256])];
  const model = new nn.Sequential(new nn.Linear(64, 200), nn.relu, new nn.Linear(200, 10));
  const optimizer = new nn.Adam(model);
  const gradients = tensor.grad((net) => nn.crossEntropy(net.forward(nn.dropout(x, 0.1)), labels));
  for (let step = 0; step < 10; step++) optimizer.step(gradients(model));
  return model.forward(x);
}

const halves = (shape, seed) => signed(shape, seed).astype("float16");
const ONE_DEVICE = {
  sampleTokens,
  train,
  "one long row's token": () => sampling.sample(signed([1, 500_000], 2), { topP: 0.9, seed: 3 }),
  "a product of halves": () => halves([131, 700], 1).matmul(halves([700, 259], 2)),
  "attention on halves": () => nn.attention(...[3, 4, 5].map((seed) => halves([1, 4, 256, 64], seed))),
};

export function hashes() {
  const hashOf = (result) => createHash("sha256").update(result.data()).digest("hex");
  return Object.fromEntries(
    Object.entries({ ...EXACT, ...ROUNDED, ...ONE_DEVICE }).map(([name, make]) => [name, hashOf(make())]),
  );
}

export const WORKLOADS = fileURLToPath(import.meta.url);
if (process.argv[1] === WORKLOADS) console.log(JSON.stringify(hashes()));
